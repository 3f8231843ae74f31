"""Exports columns to Arrow arrays on the host."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from ...errors import DataError
from ...kernels.heaps.dense import Dense, narrow_integers, to_dense
from ...layout.table_data import TableData
from ...layout.types import (
    WITH_OFFSETS,
    Kind,
    fields_of,
    has_wide_offsets,
    is_list_view,
    kind_of,
    storage_type,
    width_of,
    with_fields,
)
from ...runtime.call import Call
from ...runtime.memory.allocation import Allocation, Buffer
from ...runtime.transfers import download
from .enums import type_with_updated_enums
from .nullability import type_allowing_nulls

OnHost = Dense[NDArray[np.uint8]]

# The most that 32-bit offsets reach.
NARROW_LIMIT = 2**31 - 1
# Columns are downloaded together up to this size, since a transfer for each would leave the bus idle between them.
_GROUP_BYTES = 2**27
# Below this many rows, a launch to narrow offsets costs more than it saves.
_NARROWED_ROWS = 2**14


class _TooLarge(Exception):
    """The rows from `stop` on do not fit the offsets or the dictionary codes of the same array as those before."""

    def __init__(self, stop: int) -> None:
        self.stop = stop


def download_columns(
    call: Call, column_types: Sequence[pa.DataType], data: TableData, *, narrow: bool = False
) -> list[OnHost]:
    """Downloads the columns, and waits. Large ones go singly, so the device needs room for one and its dense copy."""
    data.select([]).acquire(call)
    call.wait()
    columns: list[OnHost] = []
    while len(columns) < len(column_types):
        group: list[Dense[Buffer]] = []
        buffers: list[Buffer] = []
        held: set[Allocation] = set()
        room = call.memory.fit_to_limit(_GROUP_BYTES)
        while room > 0 and (number := len(columns) + len(group)) < len(column_types):
            (view,) = data.select([number]).acquire_columns(call)
            group.append(to_dense(call, column_types[number], view, data.length, shares_validity=True))
            if narrow:
                narrow_offsets(call, column_types[number], group[-1])
            buffers += group[-1].buffers()
            newly_held = {buffer.allocation for buffer in group[-1].buffers()} - held
            room -= sum(allocation.size for allocation in newly_held)
            held |= newly_held
        arrived = iter(download(call, buffers))
        columns += [dense.map(lambda _, arrived=arrived: next(arrived)) for dense in group]  # type: ignore[misc]
        call.memory.release_holds()
    return columns


def narrow_offsets(call: Call, type: pa.DataType, dense: Dense[Buffer]) -> None:
    """Narrows offsets on the device where Arrow wants 32 bits and those suffice, to halve their download."""
    if kind_of(type) in (Kind.BYTES, Kind.LIST) and not has_wide_offsets(type) and dense.values:
        total = dense.data.size if dense.data else dense.children[0].length
        if total <= NARROW_LIMIT and dense.length >= _NARROWED_ROWS:
            dense.values = narrow_integers(call, dense.values, 4)
    for field, child in zip(fields_of(type), dense.children, strict=True):
        narrow_offsets(call, field.type, child)


def export_arrow(call: Call, column_types: Sequence[pa.DataType], data: TableData) -> list[pa.ChunkedArray]:
    pairs = zip(column_types, download_columns(call, column_types, data, narrow=True), strict=True)
    return [_chunked_array(_exported_type(type, dense), dense) for type, dense in pairs]


def _exported_type(type: pa.DataType, dense: OnHost) -> pa.DataType:
    """Returns the type with `ordered` cleared in each dictionary that was joined from orders that disagree."""
    if dense.rankings:
        return pa.dictionary(storage_type(type).index_type, storage_type(type).value_type)
    if not dense.children:
        return type
    own = fields_of(type)
    fields = [f.with_type(_exported_type(f.type, child)) for f, child in zip(own, dense.children, strict=True)]
    return type if fields == own else with_fields(storage_type(type), fields)


def _chunked_array(type: pa.DataType, dense: OnHost) -> pa.ChunkedArray:
    chunks = _chunks(type, dense, 0, dense.length)
    # A scatter in place through another view may have put a null where this type has none.
    if (allowing := type_with_updated_enums(type_allowing_nulls(type, chunks), chunks)) is not type:
        chunks = _chunks(allowing, dense, 0, dense.length)
    return pa.chunked_array(chunks, allowing)


def _chunks(type: pa.DataType, dense: OnHost, start: int, end: int) -> list[pa.Array]:
    """Cuts the rows into arrays that are as long as fits. Each try is at most twice the last array, to stay cheap."""
    chunks: list[pa.Array] = []
    stop = end
    while start < end or not chunks:
        try:
            chunks.append(_array(type, dense, start, stop))
            start, stop = stop, min(end, stop + 2 * (stop - start))
        except _TooLarge as too_large:
            if (stop := too_large.stop) <= start:
                raise DataError(f"row {start} alone is too large for the offsets or codes of {type}") from None
    return chunks


def _array(type: pa.DataType, dense: OnHost, start: int, stop: int) -> pa.Array:
    if isinstance(type, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(type, _array(type.storage_type, dense, start, stop))
    if type in WITH_OFFSETS:
        return _array(WITH_OFFSETS[type], dense, start, stop).cast(type)
    kind, rows = kind_of(type), stop - start
    values = np.empty(0, np.uint8) if dense.values is None else dense.values
    if kind is Kind.NULL:
        return pa.nulls(rows)
    if kind is Kind.DICTIONARY:
        return _dictionary_array(type, values.view(np.int64)[start:stop], dense.children[0], start)

    buffers: list[NDArray[Any]] = []
    first, last = start, stop  # the rows of the children
    if kind is Kind.FIXED:
        buffers = [values[start * width_of(type) : stop * width_of(type)]]
    elif kind is Kind.BOOL:
        buffers = [np.packbits(values[start:stop], bitorder="little")]
    elif kind is Kind.FIXED_LIST:
        first, last = start * type.list_size, stop * type.list_size
    elif kind in (Kind.BYTES, Kind.LIST):
        offsets = values.view(f"i{values.size // (dense.length + 1)}")[start : stop + 1]
        first, last = int(offsets[0]), int(offsets[-1])
        buffers = _offset_buffers(type, offsets - first if first else offsets, start)
        buffers += [] if dense.data is None else [dense.data[first:last]]
    pairs = zip(fields_of(type), dense.children, strict=True)
    try:
        children = [_array(field.type, child, first, last) for field, child in pairs]
    except _TooLarge as in_child:
        if kind is Kind.LIST:
            raise _TooLarge(start + int(np.searchsorted(offsets, in_child.stop, "right")) - 1) from None
        raise _TooLarge(in_child.stop // type.list_size if kind is Kind.FIXED_LIST else in_child.stop) from None
    if types.is_map(type) and (children[0].null_count or children[0].field(0).null_count):
        raise DataError("a map has a null key, which Arrow does not allow")
    validity, nulls = _validity(dense, start, stop)
    all_buffers = [validity, *map(pa.py_buffer, buffers)]
    return pa.Array.from_buffers(type, rows, all_buffers, null_count=nulls, children=children or None)


def _validity(dense: OnHost, start: int, stop: int) -> tuple[pa.Buffer | None, int]:
    if dense.validity is None:
        return None, 0
    bits = pa.Array.from_buffers(pa.bool_(), dense.length, [None, pa.py_buffer(dense.validity)])[start:stop]
    if not (nulls := bits.false_count):
        return None, 0
    return (pa.concat_arrays([bits]) if start else bits).buffers()[1], nulls


def _offset_buffers(type: pa.DataType, offsets: NDArray[Any], start: int) -> list[NDArray[Any]]:
    if not has_wide_offsets(type):
        if offsets[-1] > NARROW_LIMIT:
            raise _TooLarge(start + int(np.searchsorted(offsets, NARROW_LIMIT, "right")) - 1)
        offsets = offsets.astype(np.int32, copy=False)
    return [offsets[:-1], np.diff(offsets)] if is_list_view(type) else [offsets]


def _dictionary_array(type: pa.DataType, codes: NDArray[Any], values: OnHost, start: int) -> pa.Array:
    """Makes an array with each distinct entry once. It drops unused entries only if the index type is too narrow."""
    if values.distinct is None or values.distinct[0].type != type.value_type:  # it is the same for every chunk
        try:
            dictionary, renumbered = distinct_entries(_array(type.value_type, values, 0, values.length))
        except _TooLarge:
            raise DataError(f"the dictionary is too large for the offsets or codes of {type.value_type}") from None
        values.distinct = dictionary, np.append(renumbered, -1)
    dictionary, renumbered = values.distinct
    codes = renumbered[codes]
    index_dtype = np.dtype(type.index_type.to_pandas_dtype())
    capacity = int(np.iinfo(index_dtype).max) + 1
    if len(dictionary) > capacity:
        used, first_uses = np.unique(codes, return_index=True)
        used, first_uses = used[used >= 0], first_uses[used >= 0]
        if len(used) > capacity:
            raise _TooLarge(start + int(np.sort(first_uses)[capacity]))
        dictionary, codes = take_rising(dictionary, used), np.where(codes < 0, -1, np.searchsorted(used, codes))
    indices = pa.array(np.maximum(codes, 0).astype(index_dtype), mask=codes < 0)
    return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=type.ordered, safe=False)


def distinct_entries(values: pa.Array) -> tuple[pa.Array, NDArray[Any]]:
    """Returns the distinct values in order of appearance, and each value's index among them (-1 if null)."""
    if types.is_nested(storage_type(values.type)) or kind_of(values.type) in (Kind.NULL, Kind.DICTIONARY):
        return values, np.arange(len(values))  # pyarrow cannot compare these
    if isinstance(values, pa.ExtensionArray):
        distinct, indices = distinct_entries(values.storage)
        return pa.ExtensionArray.from_storage(values.type, distinct), indices
    # Comparing bytes keeps 0.0 and -0.0 apart, and works for types that pyarrow cannot hash.
    by_bytes = kind_of(values.type) is Kind.FIXED
    encoded = (values.view(pa.binary(width_of(values.type))) if by_bytes else values).dictionary_encode()
    return encoded.dictionary.view(values.type), encoded.indices.fill_null(-1).to_numpy().astype(np.int64)


def take_rising(values: pa.Array, rows: NDArray[Any]) -> pa.Array:
    """Takes rising rows, with one slice for each run of neighbours. pyarrow's own `take` refuses string views."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1) if len(rows) else []
    return pa.concat_arrays([values[:0], *(values[run[0] : run[-1] + 1] for run in runs)])

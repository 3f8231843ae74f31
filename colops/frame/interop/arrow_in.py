"""Imports Arrow arrays from the host."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...kernels.heaps.dense import Dense, from_dense
from ...kernels.heaps.heap import INLINE_BYTES
from ...kernels.primitives.numbers import resize_integers
from ...layout.heap import rankings_of
from ...layout.storage import Storage, bitmap_bytes
from ...layout.types import (
    MOST_LEVELS,
    WITH_OFFSETS,
    WITH_WIDE_OFFSETS,
    Kind,
    fields_of,
    has_wide_offsets,
    is_list_view,
    kind_of,
    storage_type,
    width_of,
)
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from ...runtime.transfers import upload_each

# One buffer of a chunked array, as a NumPy array for each chunk. The upload joins them, so the host makes no copy.
ChunkedBuffer = list[NDArray[Any]]
_Column = tuple[pa.DataType, Dense[ChunkedBuffer]]

# Columns are uploaded together up to this size, since a transfer for each would leave the bus idle between them.
_GROUP_BYTES = 2**28


def import_arrow(call: Call, array: pa.Array | pa.ChunkedArray) -> Storage:
    return _import_group(call, [_laid_out(array)])[0]


def import_columns(call: Call, columns: Sequence[pa.Array | pa.ChunkedArray]) -> list[Storage]:
    """Imports the columns. Earlier ones may spill for later ones, so together they can exceed the memory limit."""
    storages: list[Storage] = []
    group: list[_Column] = []
    room = most = call.memory.fit_to_limit(_GROUP_BYTES)
    for type, dense in map(_laid_out, columns):
        size = sum([part.nbytes for parts in dense.buffers() for part in parts])
        if group and size > room:
            storages += _import_group(call, group)
            call.memory.release_holds()
            group, room = [], most
        group.append((type, dense))
        room -= size
    return storages + _import_group(call, group)


def _laid_out(array: pa.Array | pa.ChunkedArray) -> _Column:
    return array.type, _dense(array.type, array.chunks if isinstance(array, pa.ChunkedArray) else [array])


def _import_group(call: Call, columns: Sequence[_Column]) -> list[Storage]:
    parts = [
        arrays.ends() if isinstance(arrays, _Offsets) else arrays for _, dense in columns for arrays in dense.buffers()
    ]
    uploaded = deque(upload_each(call, parts))

    def on_device(arrays: ChunkedBuffer) -> Buffer:
        return _joined_offsets(call, arrays, uploaded.popleft()) if isinstance(arrays, _Offsets) else uploaded.popleft()

    return [from_dense(call, type, dense.map(on_device)) for type, dense in columns]


class _Offsets(ChunkedBuffer):
    """Each chunk's offsets as Arrow has them. The device widens them, and counts them from one start."""

    def ends(self) -> ChunkedBuffer:
        """Returns each chunk's offsets without its first, which leaves the end of each row."""
        return [offsets[1:] for offsets in self]


def _joined_offsets(call: Call, arrays: _Offsets, uploaded: Buffer) -> Buffer:
    """Returns the offsets of the whole column. `uploaded` has the chunks' `ends`."""
    ends = arrays.ends()
    joined = call.memory.allocate(8 + 8 * sum(map(len, ends)))
    call.stream.fill(call.memory.use(joined), 0, 8)
    source, target, total = 0, 8, 0
    for offsets, own in zip(arrays, ends, strict=True):
        own_source, own_target = uploaded.part(source, own.nbytes), joined.part(target, 8 * len(own))
        resize_integers(call, own_source, own_target, len(own), add=total - int(offsets[0]))
        source, target, total = (
            source + own.nbytes,
            target + own_target.size,
            total + int(offsets[-1]) - int(offsets[0]),
        )
    return joined


def _dense(
    type: pa.DataType, chunks: Sequence[pa.Array], level: int = 0, may_be_hidden: bool = False
) -> Dense[ChunkedBuffer]:
    """Lays the chunks out as one column. With `may_be_hidden`, rows may lie in a null parent, and hold anything."""
    if level > MOST_LEVELS:
        raise ValueError(f"a type may be nested {MOST_LEVELS} levels deep at most")
    while isinstance(type, pa.BaseExtensionType):
        type, chunks = type.storage_type, [chunk.storage for chunk in chunks]
    kind = kind_of(type)
    dense = Dense[ChunkedBuffer](sum(len(chunk) for chunk in chunks))
    if kind is not Kind.NULL and any(chunk.null_count for chunk in chunks):
        bits = _bytes(pa.concat_arrays([chunk.is_valid() for chunk in chunks]), 1)[: (dense.length + 7) // 8]
        dense.validity = [bits, np.zeros(bitmap_bytes(dense.length) - bits.size, np.uint8)]

    children: list[Sequence[pa.Array]] = []
    if kind is Kind.FIXED:
        width = width_of(type)
        dense.values = [_bytes(c, 1)[c.offset * width : (c.offset + len(c)) * width] for c in chunks] if width else None
    elif kind is Kind.BOOL:
        dense.values = [_bools(chunk) for chunk in chunks]
    elif kind is Kind.BYTES:
        wide = WITH_WIDE_OFFSETS.get(WITH_OFFSETS.get(type))  # views are cast to large_string or large_binary
        _fill_strings(dense, chunks if wide is None else [chunk.cast(wide) for chunk in chunks])
    elif kind is Kind.LIST:
        lists = [_offsets_and_items(chunk) for chunk in chunks]
        dense.values, children = _Offsets([offsets for offsets, _ in lists]), [[items for _, items in lists]]
    elif kind is Kind.DICTIONARY:
        dense.values, dictionaries = _codes_and_dictionaries(chunks, may_be_hidden)
        children = [dictionaries]
        dense.rankings = rankings_of(map(len, dictionaries)) if type.ordered else None
    elif kind is Kind.FIXED_LIST:
        size = storage_type(type).list_size
        children = [[chunk.values.slice(chunk.offset * size, len(chunk) * size) for chunk in chunks]]
    elif kind is Kind.STRUCT:
        children = [[chunk.field(number) for chunk in chunks] for number in range(type.num_fields)]
    pairs, hides = zip(fields_of(type), children, strict=True), may_be_hidden or dense.validity is not None
    dense.children = [_dense(field.type, child, level + 1, hides) for field, child in pairs]
    return dense


def _bytes(array: pa.Array, number: int) -> NDArray[np.uint8]:
    return np.frombuffer(array.buffers()[number] or b"", np.uint8)


def _bools(array: pa.Array) -> NDArray[np.uint8]:
    skip, start = divmod(array.offset, 8)
    return np.unpackbits(_bytes(array, 1)[skip:], count=start + len(array), bitorder="little")[start:]


def offsets_of(array: pa.Array) -> NDArray[Any]:
    if not len(array):
        return np.zeros(1, np.int64)
    dtype = np.dtype(np.int64 if has_wide_offsets(array.type) else np.int32)
    return np.frombuffer(array.buffers()[1], dtype, len(array) + 1, array.offset * dtype.itemsize)


def _fill_strings(dense: Dense[ChunkedBuffer], chunks: Sequence[pa.Array]) -> None:
    offsets = [offsets_of(chunk) for chunk in chunks]
    dense.values = _Offsets(offsets)
    dense.data = [_bytes(chunk, 2)[own[0] : own[-1]] for chunk, own in zip(chunks, offsets, strict=True)]
    # Strings that all fit in their rows need no heap, so scattering them into another column adds no segment to it.
    # Only a small column is checked, since those are what programs scatter again and again.
    dense.all_inline = dense.length <= 2**16 and all(np.diff(own).max(initial=0) <= INLINE_BYTES for own in offsets)


def _offsets_and_items(array: pa.Array) -> tuple[NDArray[Any], pa.Array]:
    if is_list_view(array.type):
        sizes = array.value_lengths().fill_null(0).to_numpy()
        return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)]), array.flatten()
    offsets = offsets_of(array)
    return offsets, array.values.slice(int(offsets[0]), int(offsets[-1] - offsets[0]))


def _codes_and_dictionaries(chunks: Sequence[pa.Array], may_be_hidden: bool) -> tuple[ChunkedBuffer, list[pa.Array]]:
    codes: ChunkedBuffer = []
    dictionaries: list[pa.Array] = []
    start = 0
    for chunk in chunks:
        if not dictionaries or not _has_entries(chunk, dictionaries[-1]):
            start += len(dictionaries[-1]) if dictionaries else 0
            dictionaries.append(chunk.dictionary)
        if may_be_hidden and not len(chunk.dictionary):  # pyarrow gives hidden rows the code 0, even with no entries
            codes.append(np.full(len(chunk), -1, np.int64))
        else:
            codes.append(chunk.indices.fill_null(0).to_numpy().astype(np.int64) + start)
    return codes, dictionaries


def _has_entries(chunk: pa.Array, entries: pa.Array) -> bool:
    """Tells whether a chunk can share another's dictionary. Writers repeat all ordered categories in each chunk."""
    is_exact = kind_of(entries.type) is Kind.BYTES or pa.types.is_integer(entries.type)  # but -0.0 equals 0.0
    own = chunk.dictionary
    return _same_memory(own, entries) or (chunk.type.ordered and is_exact and own.equals(entries))


def _same_memory(first: pa.Array, other: pa.Array) -> bool:
    def identity(array: pa.Array) -> tuple[Any, ...]:
        return array.offset, len(array), [buffer and buffer.address for buffer in array.buffers()]

    # An array's buffers show neither its children's offsets nor its own dictionary.
    return not fields_of(first.type) and identity(first) == identity(other)

"""Implements `pack` and `unpack`. docs/packed-format.md gives the layout."""

import copyreg
import itertools
import pickle
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import DataError
from ..frame.column import Column
from ..frame.interop.arrays import as_array, buffer_of
from ..frame.interop.arrow_in import import_arrow
from ..frame.interop.dictionaries import distinct_dictionary
from ..frame.table import Table, require_table
from ..kernels.heaps.dense import Dense, from_dense, to_dense
from ..kernels.moves.concat import concat_rows
from ..kernels.primitives.ranges import Ranges
from ..layout.storage import ColumnView, bitmap_bytes
from ..layout.table_data import TableData
from ..layout.types import Kind, fields_of, is_ordered, kind_of, storage_type, width_of
from ..runtime.call import Call
from ..runtime.current import context_on
from ..runtime.devices.discovery import find_device
from ..runtime.memory.allocation import Buffer
from ..runtime.transfers import download, export_array
from .packed_schema import NESTED, UNNESTED, read_schema, write_schema

_MAGIC, _ALIGNMENT = b"colops", 64
_HEAD = struct.Struct("<6sHqq")  # magic, version, rows, the schema's size
_NODE = struct.Struct("<qqq")  # rows, whether it has a validity, the bytes of its strings or the number of its rankings


class Packed:
    """A table as `metadata`, which is bytes, and `data`, one array of `uint8` on the table's device.

    `Packed(metadata, data)` takes the two back from wherever they were sent, with `data` as bytes or
    an array. Pickling one copies its data to the host, and so waits.

    >>> colops.pack(colops.table({"a": [1, 2]}))
    <colops.Packed of 64 bytes>
    """

    def __init__(self, metadata: bytes, data: Any) -> None:
        self.metadata = bytes(metadata)
        self.data = data
        self._origin: TableData | None = None  # has no columns, but records the call that made `data`

    def __repr__(self) -> str:
        return f"<colops.Packed of {len(self.data):,} bytes>"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        data = data_on_host(self)
        # The data goes as plain bytes, so that a stored pickle names nothing but colops.
        return Packed, (self.metadata, pickle.PickleBuffer(data) if protocol >= 5 else bytes(data))


def data_on_host(packed: Packed) -> Any:
    """Returns the packed bytes in host memory. Waits."""
    origin, array = packed._origin, as_array(packed.data)
    if origin is None and (array is None or isinstance(array, np.ndarray)):
        return packed.data
    device = origin.device if origin else find_device(f"cuda:{array.device.id}")
    with device.stream().made_current(), Call("pickle", context_on(device)) as call:
        if origin:
            origin.acquire(call)
        return download(call, [buffer_of(call, array)])[0]


def _records(dense: Dense[Buffer]) -> Iterator[bytes]:
    """Yields the metadata of a column. Rankings that disagree are kept, so that a sort still refuses them."""
    rankings = dense.rankings or ()
    yield _NODE.pack(dense.length, bool(dense.validity), dense.data.size if dense.data else len(rankings))
    yield from (_NODE.pack(start, stop, 0) for start, stop in rankings)
    for child in dense.children:
        yield from _records(child)


def _starts(sizes: list[int]) -> list[int]:
    """Returns where each buffer starts in the packed data, and then the total size, which is never 0."""
    starts = [0]
    for size in sizes:
        starts.append(starts[-1] + size + -size % _ALIGNMENT)
    return [*starts[:-1], max(starts[-1], _ALIGNMENT)]


def pack(table: Table) -> Packed:
    """Copies a table into one buffer, with the metadata that `unpack` needs. Waits if there are strings or lists.

    It also waits to merge ordered dictionaries that were joined. The layout is versioned, and is the same on every
    device.

    >>> packed = colops.pack(colops.table({"a": [1, None]}))
    >>> colops.unpack(colops.Packed(packed.metadata, packed.data)).to_arrow().to_pydict()
    {'a': [1, None]}
    """
    require_table(table, "pack")
    return _pack(table, waits_anyway=False)


def pack_to_send(frame: Table | Column) -> Packed:
    """Packs a table for a caller that will wait for the result. A column goes as a table of one column."""
    if isinstance(frame, Column):
        frame = Table(pa.schema([pa.field("", frame.type, metadata=frame._metadata)]), frame._data)
    return _pack(frame, waits_anyway=True)


def _drop_repeated_entries(call: Call, type: pa.DataType, dense: Dense[Buffer]) -> Dense[Buffer]:
    """Drops repeats from joined dictionaries, or they would multiply as unpacked tables are joined. Waits."""
    if not dense.is_joined or dense.rankings:
        pairs = zip(fields_of(type), dense.children, strict=True)
        return replace(dense, children=[_drop_repeated_entries(call, field.type, child) for field, child in pairs])
    codes, distinct = distinct_dictionary(call, type, dense)
    entries = to_dense(call, distinct.type, ColumnView(import_arrow(call, distinct)), len(distinct))
    return replace(codes, children=[entries])


def dense_columns(call: Call, table: Table, *, waits_anyway: bool) -> list[Dense[Buffer]]:
    """Makes each column dense. A call that waits also drops the repeats from joined dictionaries."""
    pairs = zip(table.schema.types, table._data.acquire_columns(call), strict=True)
    columns = [to_dense(call, type, view, len(table)) for type, view in pairs]
    if waits_anyway or call.has_waited:
        return [_drop_repeated_entries(call, *pair) for pair in zip(table.schema.types, columns, strict=True)]
    return columns


def _pack(table: Table, *, waits_anyway: bool) -> Packed:
    version, schema = write_schema(table.schema)
    with table._call("pack") as call:
        columns = dense_columns(call, table, waits_anyway=waits_anyway)
        buffers = [buffer for column in columns for buffer in column.buffers()]
        *starts, size = _starts([buffer.size for buffer in buffers])
        whole = call.memory.allocate(size, fill=0)
        with Ranges(call) as ranges:
            for buffer, start in zip(buffers, starts, strict=True):
                ranges.copy_bytes(call.memory.use(buffer), call.memory.use(whole) + start, buffer.size)
        described = (record for column in columns for record in _records(column))
        metadata = b"".join([_HEAD.pack(_MAGIC, version, len(table), len(schema)), schema, *described])
        packed = Packed(metadata, export_array(call, whole, (size,), np.uint8))
        packed._origin = TableData.from_storages(call, 0, [])
        return packed


def unpack(packed: Packed) -> Table:
    """Returns the table that `pack` was given, on the current device. Does not wait.

    The rows are copied, so a scatter in place changes neither `packed` nor another table from it. The
    bytes of strings and the items of lists are shared, if they are on the device already. Metadata that
    does not fit the data is a `DataError` at once, and bad offsets or codes are one at the next wait.

    >>> colops.unpack(colops.pack(colops.table({"a": ["x"]}))).num_rows
    1
    """
    if not isinstance(packed, Packed):
        raise TypeError(f"unpack takes a Packed, not a {type(packed).__name__}")
    schema, rows, columns = _read_metadata(packed.metadata)
    array = as_array(packed.data)
    array = np.frombuffer(packed.data, np.uint8) if array is None else array
    *starts, size = _starts([size for column in columns for size in column.buffers()])
    if array.dtype != np.uint8 or array.shape != (size,):
        raise DataError(f"the metadata describes {size} bytes, but the data is {array.dtype} of shape {array.shape}")
    with Call("unpack") as call:
        if packed._origin is not None and packed._origin.device is call.device:
            packed._origin.acquire(call)
        whole: Buffer = buffer_of(call, array)
        is_shared = whole.allocation.is_imported
        if call.memory.use(whole) % 16:
            whole = buffer_of(call, array.copy())
        next_starts = iter(starts)
        placed = [column.map(lambda size: whole.part(next(next_starts), size)) for column in columns]
        storages = [from_dense(call, type, dense) for type, dense in zip(schema.types, placed, strict=True)]
        data = TableData.from_storages(call, rows, storages)
        return Table(schema, concat_rows(call, [data]) if is_shared else data)


def _read_metadata(metadata: bytes) -> tuple[pa.Schema, int, list[Dense[int]]]:
    """Returns the schema, the number of rows, and the columns with sizes in place of buffers."""
    if len(metadata) < _HEAD.size or not metadata.startswith(_MAGIC):
        raise DataError("this is not the metadata of a packed table")
    _, version, rows, schema_size = _HEAD.unpack_from(metadata)
    if version not in (NESTED, UNNESTED):
        raise DataError(f"the table is packed in format {version}, but this colops reads up to {UNNESTED}; upgrade it")
    try:
        schema = read_schema(version, metadata[_HEAD.size : _HEAD.size + schema_size])
        nodes = _NODE.iter_unpack(metadata[_HEAD.size + schema_size :])
        columns = [_read_column_sizes(field.type, rows, nodes) for field in schema]
        if rows < 0 or next(nodes, None):
            raise ValueError("its counts do not fit its schema")
    except (pa.ArrowException, OSError, ValueError, TypeError, RecursionError, struct.error) as error:
        raise DataError(f"the packed table's metadata is damaged: {error}") from error
    return schema, rows, columns


def _read_column_sizes(type: pa.DataType, expected: int | None, nodes: Iterator[tuple[int, ...]]) -> Dense[int]:
    kind, (rows, nullable, data) = kind_of(type), next(nodes, (-1, 0, 0))
    if not 0 <= rows < 2**56 or expected not in (None, rows) or nullable not in (0, 1) or data < 0:
        raise ValueError("its counts do not fit its schema")
    values = 8 * (rows + 1) if kind in (Kind.BYTES, Kind.LIST) else rows * width_of(type) if width_of(type) else None
    below = rows if kind is Kind.STRUCT else rows * storage_type(type).list_size if kind is Kind.FIXED_LIST else None
    rankings = tuple((start, stop) for start, stop, _ in itertools.islice(nodes, data if is_ordered(type) else 0))
    children = [_read_column_sizes(field.type, below, nodes) for field in fields_of(type)]
    if rankings and (
        any(start >= stop for start, stop in rankings)
        or any(low > high for low, high in itertools.pairwise([0, *itertools.chain(*rankings), children[0].length]))
    ):
        raise ValueError("its rankings do not fit its dictionary")
    validity = bitmap_bytes(rows) if nullable else None
    return Dense(rows, validity, values, data if kind is Kind.BYTES else None, children, rankings=rankings or None)


def unpack_column(packed: Packed) -> Column:
    return unpack(packed)[""]


# Pickles name `unpack`, `unpack_column` and `Packed` by this module, so they must stay importable here.
copyreg.pickle(Table, lambda table: (unpack, (pack_to_send(table),)))
copyreg.pickle(Column, lambda column: (unpack_column, (pack_to_send(column),)))

"""Between rows that point into a heap and offsets or codes (see heap.cu)."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from ...layout.storage import NO_HEAP, ColumnView, Heap, Storage, reserve_addresses
from ...layout.table_data import TableData, validity_address, values_address
from ...layout.types import Kind
from ...native import abi
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from ...runtime.transfers import read_count, upload
from ..moves.concat import concat_rows
from ..moves.gather import gather_rows
from ..primitives.indices import ONE_BASED, Indices, warps_for
from ..primitives.prefix_sum import allocate_counts, scan

INLINE_BYTES = abi.constant("INLINE_BYTES")
ListFit = abi.enum("ListFit")

_MEASURE, _LAY_OUT = abi.Kernel("measure_rows"), abi.Kernel("lay_out_rows")
_POSITIONS, _FROM_OFFSETS = abi.Kernel("list_positions"), abi.Kernel("views_from_offsets")
_TO_CODES, _FROM_CODES = abi.Kernel("codes_from_addresses"), abi.Kernel("addresses_from_codes")
_FIXED_POSITIONS, _LENGTHS = abi.Kernel("fixed_positions"), abi.Kernel("row_lengths")
_HeapRows = abi.enum("HeapRows")
_ITEM_SPAN = abi.constant("ITEM_SPAN")
_pack_segments = abi.packer("Segments").pack


class Segments(NamedTuple):
    packed: bytes
    owner: Buffer | None
    table: list[tuple[int, int]]


def _segments(call: Call, places: dict[int, int], earlier: Segments | None = None) -> Segments:
    """From each segment's first address to where it really starts."""
    call.recorder.note_heap_use()
    table = sorted((first, (place - first) % 2**64) for first, place in places.items())
    if len(table) < 2:
        return Segments(_pack_segments(0, 0, table[0][1] if table else 0), None, table)
    uploaded = earlier.owner if earlier and earlier.table == table else upload(call, np.array(table, np.uint64))
    return Segments(_pack_segments(call.memory.use(uploaded), len(table), 0), uploaded, table)


def byte_segments(call: Call, heap: Heap, earlier: Segments | None = None) -> Segments:
    """`earlier` saves an upload unless a segment has moved. The call must already follow the one that made it."""
    places = {first: call.memory.use(data) for first, data in heap.items() if isinstance(data, Buffer)}
    return _segments(call, places, earlier)


def joined_items(call: Call, heap: Heap) -> tuple[TableData, Segments]:
    """The items of a list's or a dictionary's heap as one column, and how addresses map to its rows."""
    items = {first: part for first, part in heap.items() if isinstance(part, Storage)}
    parts = [TableData.from_storages(call, part.length, [part]) for part in items.values()]
    starts = itertools.accumulate((part.length for part in parts), initial=0)
    segments = _segments(call, dict(zip(items, starts, strict=False)))
    return parts[0] if len(parts) == 1 else concat_rows(call, parts), segments


class _Measured:
    """Rows whose sizes have been summed. Making one waits, for the total."""

    def __init__(self, call: Call, view: ColumnView, rows: int, kind: int) -> None:
        self._call, self._rows = call, rows
        self._source = (values_address(call, view), validity_address(call, view), rows, kind)
        self._starts = allocate_counts(call, warps_for(rows))
        self._launch(_MEASURE)
        self.total = read_count(call, scan(call, self._starts))

    def offsets(self, **outputs: Any) -> Buffer:
        offsets = allocate_counts(self._call, self._rows)
        self.lay_out(offsets=offsets, **outputs)
        return offsets

    def lay_out(self, **outputs: Any) -> None:
        self._launch(_LAY_OUT, **outputs)

    def _launch(
        self,
        kernel: abi.Kernel,
        heap: Heap = NO_HEAP,
        offsets: Buffer | None = None,
        data: Buffer | None = None,
        views: Buffer | None = None,
        address: int = 0,
    ) -> None:
        call = self._call
        segments = byte_segments(call, heap)
        outputs = (call.memory.use(buffer) for buffer in (self._starts, offsets, data, views))
        call.launch(kernel, warps_for(self._rows), *self._source, segments.packed, *outputs, address)


def dense_strings(call: Call, view: ColumnView, rows: int) -> tuple[Buffer, Buffer]:
    """64-bit offsets and the bytes. Waits."""
    measured = _Measured(call, view, rows, _HeapRows.STRINGS)
    data = call.memory.allocate(measured.total)
    return measured.offsets(heap=view.storage.heap, data=data), data


def compact_strings(call: Call, storage: Storage) -> Heap:
    """Points the views at a new heap with only their bytes. Waits."""
    measured = _Measured(call, ColumnView(storage), storage.length, _HeapRows.LONG_STRINGS)
    data, address = call.memory.allocate(measured.total), reserve_addresses(measured.total)
    measured.lay_out(heap=storage.heap, data=data, views=storage.values, address=address)
    return {address: data} if data.size else NO_HEAP


def dense_lists(call: Call, view: ColumnView, rows: int) -> tuple[Buffer, TableData]:
    """64-bit offsets and the items. Waits."""
    measured = _Measured(call, view, rows, _HeapRows.LISTS)
    offsets, positions = measured.offsets(), call.memory.allocate(8 * measured.total)
    items, segments = joined_items(call, view.storage.heap)
    call.launch(
        _POSITIONS,
        warps_for(measured.total, _ITEM_SPAN),
        *(values_address(call, view), call.memory.use(offsets), rows, measured.total),
        *(segments.packed, call.memory.use(positions)),
    )
    return offsets, gather_rows(call, items, Indices.in_buffer(call, positions, 8))


def fixed_lists(call: Call, view: ColumnView, rows: int, width: int, fit: int) -> tuple[TableData, Indices]:
    """A list's items, and the indices that lay them out `width` to a row."""
    items, segments = joined_items(call, view.storage.heap)
    positions = call.memory.allocate(8 * rows * width)
    call.launch(
        _FIXED_POSITIONS,
        warps_for(rows * width, _ITEM_SPAN),
        *(call.report, values_address(call, view), validity_address(call, view), rows, width, fit),
        *(segments.packed, call.memory.use(positions)),
    )
    return items, Indices.in_buffer(call, positions, 8, ONE_BASED)


def dense_codes(call: Call, view: ColumnView, rows: int) -> tuple[Buffer, TableData]:
    """64-bit codes, with -1 for none, and the dictionary that they count in."""
    items, segments = joined_items(call, view.storage.heap)
    codes = call.memory.allocate(8 * rows)
    source = values_address(call, view), validity_address(call, view)
    call.launch(_TO_CODES, warps_for(rows), call.report, *source, rows, segments.packed, 0, 0, call.memory.use(codes))
    return codes, items


def dictionary_values(call: Call, column: TableData) -> TableData:
    """A dictionary column's rows as plain values."""
    return look_up(call, *dense_codes(call, column.acquire_columns(call)[0], column.length))


def look_up(call: Call, codes: Buffer, entries: TableData) -> TableData:
    indices = Indices.in_buffer(call, codes, 8)  # as unsigned, -1 is outside
    return gather_rows(call, entries, indices, policy=0, null_rows=True)


def row_lengths(call: Call, view: ColumnView, rows: int, kind: Kind) -> Buffer:
    """The 64-bit size of each string or list. Null rows have 0."""
    lengths, views = call.memory.allocate(8 * rows), values_address(call, view)
    heap_rows = _HeapRows.STRINGS if kind is Kind.BYTES else _HeapRows.LISTS
    source = (views, validity_address(call, view), rows, heap_rows)
    call.launch(_LENGTHS, warps_for(rows), *source, b"", 0, call.memory.use(lengths), 0, 0, 0)
    return lengths


def views_from_offsets(
    call: Call, offsets: Buffer, content: Buffer | Storage, into: Buffer | None = None
) -> tuple[Buffer, Heap]:
    """Strings over bytes, or lists over items. The offsets are checked."""
    rows = offsets.size // 8 - 1
    limit, data = (content.size, call.memory.use(content)) if isinstance(content, Buffer) else (content.length, 0)
    views, address = into or call.memory.allocate(16 * rows), reserve_addresses(limit)
    call.launch(
        _FROM_OFFSETS,
        warps_for(rows),
        call.report,
        call.memory.use(offsets),
        rows,
        limit,
        data,
        address,
        call.memory.use(views),
    )
    return views, {address: content}


def addresses_from_codes(
    call: Call, codes: Buffer | None, validity: Buffer | None, items: Storage, into: Buffer | None = None
) -> tuple[Buffer, Heap]:
    """The codes are checked. Without any, each item is a row."""
    rows = codes.size // 8 if codes else items.length
    addresses, first = into or call.memory.allocate(8 * rows), reserve_addresses(items.length)
    source = call.memory.use(codes), call.memory.use(validity) * 8
    call.launch(
        _FROM_CODES, warps_for(rows), call.report, *source, rows, b"", first, items.length, call.memory.use(addresses)
    )
    return addresses, {first: items}

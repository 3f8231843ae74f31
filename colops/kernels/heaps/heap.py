"""Between rows that point into a heap and offsets or codes (see heap.cu)."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from ...layout.table_data import Rows, validity_address, values_address
from ...layout.storage import NO_HEAP, Heap, Storage, Window, reserve_addresses
from ...layout.types import Kind
from ...native import abi
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from ..primitives.indices import ONE_BASED, Indices, warps_for
from ..moves.concat import join
from ..primitives.prefix_sum import allocate_counts, scan
from ..moves.gather import take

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
    if call.context._recording:
        call.context._recording.depends_on_heaps = True
    table = sorted((first, (place - first) % 2**64) for first, place in places.items())
    if len(table) < 2:
        return Segments(_pack_segments(0, 0, table[0][1] if table else 0), None, table)
    uploaded = earlier.owner if earlier and earlier.table == table else call.upload(np.array(table, np.uint64))
    return Segments(_pack_segments(call.use(uploaded), len(table), 0), uploaded, table)


def byte_segments(call: Call, heap: Heap, earlier: Segments | None = None) -> Segments:
    """`earlier` saves an upload unless a segment has moved. The call must already follow the one that made it."""
    places = {first: call.use(data) for first, data in heap.items() if isinstance(data, Buffer)}
    return _segments(call, places, earlier)


def joined_items(call: Call, heap: Heap) -> tuple[Rows, Segments]:
    """The items of a list's or a dictionary's heap as one column, and how addresses map to its rows."""
    items = {first: part for first, part in heap.items() if isinstance(part, Storage)}
    parts = [Rows.made(call, part.length, [part]) for part in items.values()]
    starts = itertools.accumulate((part.length for part in parts), initial=0)
    segments = _segments(call, dict(zip(items, starts, strict=False)))
    return parts[0] if len(parts) == 1 else join(call, parts), segments


class _Measured:
    """Rows whose sizes have been summed. Making one waits, for the total."""

    def __init__(self, call: Call, window: Window, rows: int, kind: int) -> None:
        self._call, self._rows = call, rows
        self._source = (values_address(call, window), validity_address(call, window), rows, kind)
        self._starts = allocate_counts(call, warps_for(rows))
        self._launch(_MEASURE)
        self.total = call.read_count(scan(call, self._starts))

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
        outputs = (call.use(buffer) for buffer in (self._starts, offsets, data, views))
        call.launch(kernel, warps_for(self._rows), *self._source, segments.packed, *outputs, address)


def dense_strings(call: Call, window: Window, rows: int) -> tuple[Buffer, Buffer]:
    """64-bit offsets and the bytes. Waits."""
    measured = _Measured(call, window, rows, _HeapRows.STRINGS)
    data = call.allocate(measured.total)
    return measured.offsets(heap=window.storage.heap, data=data), data


def compact_strings(call: Call, storage: Storage) -> Heap:
    """Points the views at a new heap with only their bytes. Waits."""
    measured = _Measured(call, Window(storage), storage.length, _HeapRows.LONG_STRINGS)
    data, address = call.allocate(measured.total), reserve_addresses(measured.total)
    measured.lay_out(heap=storage.heap, data=data, views=storage.values, address=address)
    return {address: data} if data.size else NO_HEAP


def dense_lists(call: Call, window: Window, rows: int) -> tuple[Buffer, Rows]:
    """64-bit offsets and the items. Waits."""
    measured = _Measured(call, window, rows, _HeapRows.LISTS)
    offsets, positions = measured.offsets(), call.allocate(8 * measured.total)
    items, segments = joined_items(call, window.storage.heap)
    call.launch(
        _POSITIONS,
        warps_for(measured.total, _ITEM_SPAN),
        *(values_address(call, window), call.use(offsets), rows, measured.total),
        *(segments.packed, call.use(positions)),
    )
    return offsets, take(call, items, Indices.in_buffer(call, positions, 8))


def fixed_lists(call: Call, window: Window, rows: int, width: int, fit: int) -> tuple[Rows, Indices]:
    """A list's items, and the indices that lay them out `width` to a row."""
    items, segments = joined_items(call, window.storage.heap)
    positions = call.allocate(8 * rows * width)
    call.launch(
        _FIXED_POSITIONS,
        warps_for(rows * width, _ITEM_SPAN),
        *(call.report, values_address(call, window), validity_address(call, window), rows, width, fit),
        *(segments.packed, call.use(positions)),
    )
    return items, Indices.in_buffer(call, positions, 8, ONE_BASED)


def dense_codes(call: Call, window: Window, rows: int) -> tuple[Buffer, Rows]:
    """64-bit codes, with -1 for none, and the dictionary that they count in."""
    items, segments = joined_items(call, window.storage.heap)
    codes = call.allocate(8 * rows)
    source = values_address(call, window), validity_address(call, window)
    call.launch(_TO_CODES, warps_for(rows), call.report, *source, rows, segments.packed, 0, 0, call.use(codes))
    return codes, items


def dictionary_values(call: Call, column: Rows) -> Rows:
    """A dictionary column's rows as plain values."""
    return look_up(call, *dense_codes(call, column.opened(call)[0], column.length))


def look_up(call: Call, codes: Buffer, entries: Rows) -> Rows:
    indices = Indices.in_buffer(call, codes, 8)  # as unsigned, -1 is outside
    return take(call, entries, indices, policy=0, null_rows=True)


def row_lengths(call: Call, window: Window, rows: int, kind: Kind) -> Buffer:
    """The 64-bit size of each string or list. Null rows have 0."""
    lengths, views = call.allocate(8 * rows), values_address(call, window)
    heap_rows = _HeapRows.STRINGS if kind is Kind.BYTES else _HeapRows.LISTS
    source = (views, validity_address(call, window), rows, heap_rows)
    call.launch(_LENGTHS, warps_for(rows), *source, b"", 0, call.use(lengths), 0, 0, 0)
    return lengths


def views_from_offsets(
    call: Call, offsets: Buffer, content: Buffer | Storage, into: Buffer | None = None
) -> tuple[Buffer, Heap]:
    """Strings over bytes, or lists over items. The offsets are checked."""
    rows = offsets.size // 8 - 1
    limit, data = (content.size, call.use(content)) if isinstance(content, Buffer) else (content.length, 0)
    views, address = into or call.allocate(16 * rows), reserve_addresses(limit)
    call.launch(
        _FROM_OFFSETS, warps_for(rows), call.report, call.use(offsets), rows, limit, data, address, call.use(views)
    )
    return views, {address: content}


def addresses_from_codes(
    call: Call, codes: Buffer | None, validity: Buffer | None, items: Storage, into: Buffer | None = None
) -> tuple[Buffer, Heap]:
    """The codes are checked. Without any, each item is a row."""
    rows = codes.size // 8 if codes else items.length
    addresses, first = into or call.allocate(8 * rows), reserve_addresses(items.length)
    source = call.use(codes), call.use(validity) * 8
    call.launch(_FROM_CODES, warps_for(rows), call.report, *source, rows, b"", first, items.length, call.use(addresses))
    return addresses, {first: items}

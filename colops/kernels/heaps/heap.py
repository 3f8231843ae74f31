"""Converts rows that point into a heap to and from offsets and dictionary codes (see heap.cu)."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from ...layout.storage import NO_HEAP, ColumnView, Heap, Storage, reserve_addresses
from ...layout.table_data import TableData, validity_address, values_address
from ...layout.types import Kind
from ...native import abi
from ...runtime.call import Call
from ...runtime.launch import launcher
from ...runtime.memory.allocation import Buffer
from ...runtime.transfers import read_count, upload
from ..moves.concat import concat_rows
from ..moves.gather import gather_rows
from ..primitives.indices import ONE_BASED, Indices, warps_for
from ..primitives.prefix_sum import allocate_counts, exclusive_scan

INLINE_BYTES = abi.constant("INLINE_BYTES")
ListFit = abi.enum("ListFit")

_launch_measure_rows, _launch_lay_out_rows = launcher("measure_rows"), launcher("lay_out_rows")
_launch_row_lengths, _launch_views_from_offsets = launcher("row_lengths"), launcher("views_from_offsets")
_launch_list_positions, _launch_fixed_positions = launcher("list_positions"), launcher("fixed_positions")
_launch_codes_from_addresses = launcher("codes_from_addresses")
_launch_addresses_from_codes = launcher("addresses_from_codes")
_HeapRows = abi.enum("HeapRows")
_ITEMS_PER_WARP = abi.constant("ITEMS_PER_WARP")
_build_segments = abi.builder("Segments")


class Segments(NamedTuple):
    """What kernels need to resolve the addresses of one heap. Keep it until they are launched."""

    struct: bytes
    uploaded: Buffer | None  # the table on the device, if there are two segments or more
    table: list[tuple[int, int]]  # each segment's first address and its shift (see heap.cuh)


def _segments(call: Call, places: dict[int, int], earlier: Segments | None = None) -> Segments:
    """`places` maps each segment's first heap address to what that address should resolve to."""
    call.recorder.note_heap_use()
    table = sorted((first, (place - first) % 2**64) for first, place in places.items())
    if len(table) < 2:
        return Segments(_build_segments(only_shift=table[0][1] if table else 0), None, table)
    uploaded = earlier.uploaded if earlier and earlier.table == table else upload(call, np.array(table, np.uint64))
    return Segments(_build_segments(table=call.memory.use(uploaded), count=len(table)), uploaded, table)


def byte_segments(call: Call, heap: Heap, earlier: Segments | None = None) -> Segments:
    """Resolves the addresses of strings to their bytes.

    An `earlier` result for the same heap saves an upload, unless a segment has spilled since. This call must
    already be ordered after the one that made it.
    """
    places = {first: call.memory.use(data) for first, data in heap.items() if isinstance(data, Buffer)}
    return _segments(call, places, earlier)


def concat_items(call: Call, heap: Heap) -> tuple[TableData, Segments]:
    """The items of a list's or a dictionary's heap as one column, and what resolves addresses to its rows."""
    items = {first: part for first, part in heap.items() if isinstance(part, Storage)}
    parts = [TableData.from_storages(call, part.length, [part]) for part in items.values()]
    starts = itertools.accumulate((part.length for part in parts), initial=0)
    segments = _segments(call, dict(zip(items, starts, strict=False)))
    return parts[0] if len(parts) == 1 else concat_rows(call, parts), segments


def _heap_rows(call: Call, view: ColumnView, rows: int) -> dict[str, Any]:
    """The fields with which a kernel reads a column of strings or lists."""
    return {"views": values_address(call, view), "validity": validity_address(call, view), "rows": rows}


class _MeasuredRows:
    """Strings or lists whose sizes have been summed, ready to be laid end to end. Making one waits, for the total."""

    def __init__(self, call: Call, view: ColumnView, rows: int, kind: int) -> None:
        self._call, self._warps = call, warps_for(rows)
        self._starts = allocate_counts(call, self._warps)
        self._fields = _heap_rows(call, view, rows) | {"kind": kind, "starts": call.memory.use(self._starts)}
        _launch_measure_rows(call, self._warps, **self._fields)
        self.total = read_count(call, exclusive_scan(call, self._starts))

    def lay_out(self, heap: Heap = NO_HEAP, new_address: int = 0, **outputs: Buffer | None) -> None:
        """`outputs` are any of the kernel's `offsets`, `bytes` and `new_views`."""
        call = self._call
        segments = byte_segments(call, heap)
        addresses = {name: call.memory.use(buffer) for name, buffer in outputs.items()}
        _launch_lay_out_rows(
            call, self._warps, **self._fields, **addresses, segments=segments.struct, new_address=new_address
        )


def dense_strings(call: Call, view: ColumnView, rows: int) -> tuple[Buffer, Buffer]:
    """Returns 64-bit offsets, and the strings' bytes end to end. Waits."""
    measured = _MeasuredRows(call, view, rows, _HeapRows.STRINGS)
    data, offsets = call.memory.allocate(measured.total), allocate_counts(call, rows)
    measured.lay_out(view.storage.heap, offsets=offsets, bytes=data)
    return offsets, data


def compact_strings(call: Call, storage: Storage) -> Heap:
    """Copies the bytes of the storage's long strings to a new heap, and points its rows there. Waits."""
    measured = _MeasuredRows(call, ColumnView(storage), storage.length, _HeapRows.LONG_STRINGS)
    data, address = call.memory.allocate(measured.total), reserve_addresses(measured.total)
    measured.lay_out(storage.heap, address, bytes=data, new_views=storage.values)
    return {address: data} if data.size else NO_HEAP


def dense_lists(call: Call, view: ColumnView, rows: int) -> tuple[Buffer, TableData]:
    """Returns 64-bit offsets, and the lists' items end to end. Waits."""
    measured = _MeasuredRows(call, view, rows, _HeapRows.LISTS)
    offsets, positions = allocate_counts(call, rows), call.memory.allocate(8 * measured.total)
    measured.lay_out(offsets=offsets)
    items, segments = concat_items(call, view.storage.heap)
    _launch_list_positions(
        call,
        warps_for(measured.total, _ITEMS_PER_WARP),
        views=values_address(call, view),
        offsets=call.memory.use(offsets),
        rows=rows,
        items=measured.total,
        segments=segments.struct,
        positions=call.memory.use(positions),
    )
    return offsets, gather_rows(call, items, Indices.in_buffer(call, positions, 8))


def fixed_lists(call: Call, view: ColumnView, rows: int, width: int, fit: int) -> tuple[TableData, Indices]:
    """Returns the lists' items, and the indices that gather them `width` to a row. `fit` is a `ListFit`."""
    items, segments = concat_items(call, view.storage.heap)
    positions = call.memory.allocate(8 * rows * width)
    _launch_fixed_positions(
        call,
        warps_for(rows * width, _ITEMS_PER_WARP),
        **_heap_rows(call, view, rows),
        width=width,
        fit=fit,
        segments=segments.struct,
        positions=call.memory.use(positions),
    )
    return items, Indices.in_buffer(call, positions, 8, ONE_BASED)


def dense_codes(call: Call, view: ColumnView, rows: int) -> tuple[Buffer, TableData]:
    """Returns a dictionary column's 64-bit codes, with -1 for a null, and the entries that they number."""
    entries, segments = concat_items(call, view.storage.heap)
    codes = call.memory.allocate(8 * rows)
    _launch_codes_from_addresses(
        call,
        warps_for(rows),
        source=values_address(call, view),
        validity=validity_address(call, view),
        rows=rows,
        segments=segments.struct,
        target=call.memory.use(codes),
    )
    return codes, entries


def dictionary_values(call: Call, column: TableData) -> TableData:
    """A dictionary column's rows as plain values."""
    return look_up_codes(call, *dense_codes(call, column.acquire_columns(call)[0], column.length))


def look_up_codes(call: Call, codes: Buffer, entries: TableData) -> TableData:
    indices = Indices.in_buffer(call, codes, 8)  # read as unsigned, the code -1 is out of bounds, and so gives a null
    return gather_rows(call, entries, indices, policy=0, null_rows=True)


def row_lengths(call: Call, view: ColumnView, rows: int, kind: Kind) -> Buffer:
    """The 64-bit size of each string or list. Null rows have 0."""
    lengths = call.memory.allocate(8 * rows)
    _launch_row_lengths(
        call,
        warps_for(rows),
        **_heap_rows(call, view, rows),
        kind=_HeapRows.STRINGS if kind is Kind.BYTES else _HeapRows.LISTS,
        offsets=call.memory.use(lengths),
    )
    return lengths


def views_from_offsets(
    call: Call, offsets: Buffer, content: Buffer | Storage, into: Buffer | None = None
) -> tuple[Buffer, Heap]:
    """Makes the rows and the heap of strings over bytes, or of lists over items. The kernel checks the offsets."""
    rows, use = offsets.size // 8 - 1, call.memory.use
    limit, data = (content.size, use(content)) if isinstance(content, Buffer) else (content.length, 0)
    views, address = into or call.memory.allocate(16 * rows), reserve_addresses(limit)
    _launch_views_from_offsets(
        call,
        warps_for(rows),
        offsets=use(offsets),
        rows=rows,
        limit=limit,
        bytes=data,
        address=address,
        views=use(views),
    )
    return views, {address: content}


def addresses_from_codes(
    call: Call, codes: Buffer | None, validity: Buffer | None, entries: Storage, into: Buffer | None = None
) -> tuple[Buffer, Heap]:
    """Makes the rows and the heap of a dictionary column. The kernel checks the codes; with none, row k is entry k."""
    rows = codes.size // 8 if codes else entries.length
    addresses, first = into or call.memory.allocate(8 * rows), reserve_addresses(entries.length)
    _launch_addresses_from_codes(
        call,
        warps_for(rows),
        source=call.memory.use(codes),
        validity=call.memory.use(validity) * 8,
        rows=rows,
        address=first,
        limit=entries.length,
        target=call.memory.use(addresses),
    )
    return addresses, {first: entries}

"""Launches a scatter (see put.cu)."""

import bisect
import itertools
import struct
from collections.abc import Iterator

from ...layout.storage import bitmap_bytes, merge_heaps
from ...layout.table_data import FlatTable, TableData, invalidate_flat_tables
from ...layout.table_layout import TableLayout, merge_layouts
from ...native import abi
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from ..primitives.indices import ONE_BASED, OUTSIDE_FAILS, Indices, warps_for
from ..primitives.ranges import Ranges
from .concat import concat_rows
from .gather import gather_rows

_CLAIM, _PUT = abi.Kernel("claim"), abi.Kernel("put")
_CLAIM_SPAN = abi.constant("CLAIM_SPAN")
_pack_claims = abi.packer("Claims").pack

# With more rows than this for each index, nothing is done for every row but to copy it.
SPARSE = 16
# Each band reads all indices again. Past this many, that costs more than the cache saves.
MOST_BANDS = 24


def scatter_rows(call: Call, target: TableData, indices: Indices, values: TableData, *, unique: bool) -> TableData:
    """A copy of `target` with `values` written to it."""
    form = merge_layouts(target.acquire(call).layout, values.acquire(call).layout)
    if target.length > SPARSE * indices.length and target.length * form.row_bytes > call.device.cache_bytes:
        copy = concat_rows(call, [target], form)
        _put(call, copy, indices, values, unique=unique, unless_failed=False)
        return copy
    slots, width, _ = _claim(call, indices, target.length, hashed=False)
    return gather_rows(call, values, Indices.in_buffer(call, slots, width, ONE_BASED), fallback=target)


def scatter_in_place(call: Call, target: TableData, indices: Indices, values: TableData, *, unique: bool) -> None:
    """Writes nothing if an index is bad, or if any call since the last wait has failed."""
    strips, new = target.acquire(call), values.acquire(call)
    call.require_good_inputs()
    if overlaps(strips, new):
        values = concat_rows(call, [values])
    if _overlap(_byte_ranges(strips), _index_ranges(indices)):
        indices = _copy_of(call, indices)
    call.recorder.note_write(strips)
    if new.heaps:
        call.recorder.note_heap_use()
    claim_for_writing(call, strips)
    _put(call, target, indices, values, unique=unique, unless_failed=True)


def claim_for_writing(call: Call, strips: FlatTable) -> None:
    """Orders the call after other streams' reads of these strips, and their later reads after it."""
    buffers = [b for storage in strips.storages for b in (storage.values, storage.validity) if b is not None]
    if any(buffer.allocation.is_read_only for buffer in buffers):
        raise ValueError("data that came by the Arrow device interface is read-only; scatter into a `compact` copy")
    for trail in set().union(*(buffer.allocation.users() for buffer in buffers)):
        call.stream.follow(trail)
    moved = any(not s.writer or s.writer.status.stream is not call.stream for s in strips.storages)
    for storage in strips.storages:
        storage.writer = call.epoch
    if moved:
        invalidate_flat_tables()


def make_room(call: Call, target: FlatTable, values: FlatTable) -> None:
    """Gives the target the validity and heap segments that rows of `values` need."""
    for storage, new in zip(target.storages, values.storages, strict=True):
        heap = merge_heaps([storage.heap, new.heap])
        needs_validity = new.validity is not None and storage.validity is None
        if needs_validity:
            memory = call.recorder.memory_beside(storage.own_buffers(), call.memory)
            storage.validity = memory.allocate(bitmap_bytes(storage.length), 0xFF)
        if needs_validity or heap is not storage.heap:
            storage.heap = heap
            invalidate_flat_tables()


def _put(
    call: Call, target: TableData, indices: Indices, values: TableData, *, unique: bool, unless_failed: bool
) -> None:
    checked = indices.pack(target.length, OUTSIDE_FAILS)
    if unique:
        claims = _pack_claims(0, 0, 0)
        call.launch(_CLAIM, warps_for(indices.length, _CLAIM_SPAN), call.report, checked, claims, target.length)
    else:
        _slots, _, claims = _claim(call, indices, target.length, hashed=target.length > SPARSE * indices.length)
    new = values.acquire(call)
    make_room(call, target.acquire(call), new)
    strips = target.acquire(call)
    for number, (repeat, members) in enumerate(strips.layout.launches):
        call.launch(
            _PUT,
            warps_for(indices.length * repeat),
            *(call.report, checked, claims, repeat, len(members), unless_failed),
            *(new.sources[number], strips.sources[number], _widths(strips.layout, members)),
        )


def _widths(form: TableLayout, members: tuple[int, ...]) -> bytes:
    return struct.pack(f"{len(members)}i", *(form.columns[number].width for number in members))


def _claim(call: Call, indices: Indices, rows: int, *, hashed: bool) -> tuple[Buffer, int, bytes]:
    """The slots, their width, and the `Claims` struct."""
    width = 4 if indices.length < 2**32 else 8
    hash_bits = indices.length.bit_length() + 1 if hashed else 0
    slots = call.memory.allocate(width * (2**hash_bits if hashed else rows), fill=0)
    bands = warps_for(slots.size, call.device.cache_bytes)
    if hashed or not 1 <= bands <= MOST_BANDS:
        bands = 1
    claims = _pack_claims(call.memory.use(slots), width, hash_bits)
    warps = bands * warps_for(indices.length, _CLAIM_SPAN)
    call.launch(_CLAIM, warps, call.report, indices.pack(rows, OUTSIDE_FAILS), claims, warps_for(rows, bands))
    return slots, width, claims


def overlaps(first: FlatTable, other: FlatTable) -> bool:
    return _overlap(_byte_ranges(first), _byte_ranges(other))


def _byte_ranges(strips: FlatTable) -> Iterator[tuple[int, int]]:
    length = strips.length
    for strip, (values, validity) in zip(strips.layout.columns, strips.addresses, strict=True):
        yield values, values + length * strip.repeat * strip.width
        if validity:
            yield validity // 8, (validity + length * strip.repeat + 7) // 8


def _index_ranges(indices: Indices) -> Iterator[tuple[int, int]]:
    yield indices.address, indices.address + indices.length * indices.width
    if indices.validity:
        yield indices.validity // 8, (indices.validity + indices.length + 7) // 8


def _overlap(first: Iterator[tuple[int, int]], other: Iterator[tuple[int, int]]) -> bool:
    ranges = sorted(first)
    reach = [0, *itertools.accumulate((end for _, end in ranges), max)]
    return any(start < end and reach[bisect.bisect_left(ranges, (end,))] > start for start, end in other)


def _copy_of(call: Call, indices: Indices) -> Indices:
    values = call.memory.allocate(indices.length * indices.width)
    validity = call.memory.allocate(bitmap_bytes(indices.length)) if indices.validity else None
    with Ranges(call) as ranges:
        ranges.copy_bytes(indices.address, call.memory.use(values), values.size)
        if validity:
            ranges.copy_bitmap(indices.validity, call.memory.use(validity), indices.length)
    return indices._replace(
        address=call.memory.use(values), validity=call.memory.use(validity) * 8, owner=(values, validity)
    )

"""Launches a scatter (see put.cu)."""

import bisect
import itertools
import struct
from collections.abc import Iterator

from ...layout.table_layout import Form, join_forms
from ...layout.table_data import Rows, Strips, storage_changed
from ...layout.storage import bitmap_bytes, join_heaps
from ...native import abi
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from ..primitives.indices import ONE_BASED, OUTSIDE_FAILS, Indices, warps_for
from .concat import join
from ..primitives.ranges import Ranges
from .gather import take

_CLAIM, _PUT = abi.Kernel("claim"), abi.Kernel("put")
_CLAIM_SPAN = abi.constant("CLAIM_SPAN")
_pack_claims = abi.packer("Claims").pack

# With more rows than this for each index, nothing is done for every row but to copy it.
SPARSE = 16
# Each band reads all indices again. Past this many, that costs more than the cache saves.
MOST_BANDS = 24


def scattered(call: Call, target: Rows, indices: Indices, values: Rows, *, unique: bool) -> Rows:
    """A copy of `target` with `values` written to it."""
    form = join_forms(target.strips(call).form, values.strips(call).form)
    if target.length > SPARSE * indices.length and target.length * form.row_bytes > call.device.cache_bytes:
        copy = join(call, [target], form)
        _put(call, copy, indices, values, unique=unique, unless_failed=False)
        return copy
    slots, width, _ = _claim(call, indices, target.length, hashed=False)
    return take(call, values, Indices.in_buffer(call, slots, width, ONE_BASED), fallback=target)


def scatter_in_place(call: Call, target: Rows, indices: Indices, values: Rows, *, unique: bool) -> None:
    """Writes nothing if an index is bad, or if any call since the last wait has failed."""
    strips, new = target.strips(call), values.strips(call)
    call.require_good_inputs()
    if overlaps(strips, new):
        values = join(call, [values])
    if _overlap(_byte_ranges(strips), _index_ranges(indices)):
        indices = _copy_of(call, indices)
    if recording := call.context._recording:
        recording.written.append(strips)
        recording.depends_on_heaps |= bool(new.heaps)
    claim_for_writing(call, strips)
    _put(call, target, indices, values, unique=unique, unless_failed=True)


def claim_for_writing(call: Call, strips: Strips) -> None:
    """Orders the call after other streams' reads of these strips, and their later reads after it."""
    buffers = [b for storage in strips.storages for b in (storage.values, storage.validity) if b is not None]
    if any(buffer.allocation.is_frozen for buffer in buffers):
        raise ValueError("data that came by the Arrow device interface is read-only; scatter into a `compact` copy")
    for trail in set().union(*(buffer.allocation.trails() for buffer in buffers)):
        call.stream.follow(trail)
    moved = any(not s.writer or s.writer.status.stream is not call.stream for s in strips.storages)
    for storage in strips.storages:
        storage.writer = call.span
    if moved:
        storage_changed()


def make_room(call: Call, target: Strips, values: Strips) -> None:
    """Gives the target the validity and heap segments that rows of `values` need."""
    for storage, new in zip(target.storages, values.storages, strict=True):
        heap = join_heaps([storage.heap, new.heap])
        needs_validity = new.validity is not None and storage.validity is None
        if needs_validity:
            # A replay must not reset the validity of a target that outlasts it.
            recording = call.context._recording
            lasts = recording and all(buffer.allocation.stream is not call.stream for buffer in storage.own_buffers())
            storage.validity = (recording.outer if recording and lasts else call).allocate(
                bitmap_bytes(storage.length), 0xFF
            )
        if needs_validity or heap is not storage.heap:
            storage.heap = heap
            storage_changed()


def _put(call: Call, target: Rows, indices: Indices, values: Rows, *, unique: bool, unless_failed: bool) -> None:
    checked = indices.pack(target.length, OUTSIDE_FAILS)
    if unique:
        claims = _pack_claims(0, 0, 0)
        call.launch(_CLAIM, warps_for(indices.length, _CLAIM_SPAN), call.report, checked, claims, target.length)
    else:
        _slots, _, claims = _claim(call, indices, target.length, hashed=target.length > SPARSE * indices.length)
    new = values.strips(call)
    make_room(call, target.strips(call), new)
    strips = target.strips(call)
    for number, (repeat, members) in enumerate(strips.form.launches):
        call.launch(
            _PUT,
            warps_for(indices.length * repeat),
            *(call.report, checked, claims, repeat, len(members), unless_failed),
            *(new.packed[number], strips.packed[number], _widths(strips.form, members)),
        )


def _widths(form: Form, members: tuple[int, ...]) -> bytes:
    return struct.pack(f"{len(members)}i", *(form.strips[number].width for number in members))


def _claim(call: Call, indices: Indices, rows: int, *, hashed: bool) -> tuple[Buffer, int, bytes]:
    """The slots, their width, and the `Claims` struct."""
    width = 4 if indices.length < 2**32 else 8
    hash_bits = indices.length.bit_length() + 1 if hashed else 0
    slots = call.allocate(width * (2**hash_bits if hashed else rows), fill=0)
    bands = warps_for(slots.size, call.device.cache_bytes)
    if hashed or not 1 <= bands <= MOST_BANDS:
        bands = 1
    claims = _pack_claims(call.use(slots), width, hash_bits)
    warps = bands * warps_for(indices.length, _CLAIM_SPAN)
    call.launch(_CLAIM, warps, call.report, indices.pack(rows, OUTSIDE_FAILS), claims, warps_for(rows, bands))
    return slots, width, claims


def overlaps(first: Strips, other: Strips) -> bool:
    return _overlap(_byte_ranges(first), _byte_ranges(other))


def _byte_ranges(strips: Strips) -> Iterator[tuple[int, int]]:
    length = strips.length
    for strip, (values, validity) in zip(strips.form.strips, strips.addresses, strict=True):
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
    values = call.allocate(indices.length * indices.width)
    validity = call.allocate(bitmap_bytes(indices.length)) if indices.validity else None
    with Ranges(call) as ranges:
        ranges.copy_bytes(indices.address, call.use(values), values.size)
        if validity:
            ranges.copy_bitmap(indices.validity, call.use(validity), indices.length)
    return indices._replace(address=call.use(values), validity=call.use(validity) * 8, owner=(values, validity))

"""`CallMemory`: how one call allocates buffers and gets their addresses."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from ..devices.device import Stream
from ..devices.stats import Stats
from .allocation import Allocation, Buffer
from .buffer_set import BufferSet
from .spilling import Budget, active_holders

# `allocate_many` puts small buffers together in blocks of at most this size.
_SHARED_BLOCK_BYTES = 2**25
_new_tuple = tuple.__new__  # this takes a third of the time of a NamedTuple's own constructor
_next_holder = itertools.count(-1, -1).__next__  # these never meet the calls' own numbers, which are positive


class CallMemory:
    """The memory of one call, as `call.memory`. What it allocates or uses cannot spill until the call ends."""

    __slots__ = ("stream", "budget", "stats", "holder")

    def __init__(self, stream: Stream, budget: Budget, stats: Stats, holder: int) -> None:
        self.stream = stream
        self.budget = budget
        self.stats = stats
        self.holder = holder  # the number under which this call holds spillable blocks

    def on(self, stream: Stream) -> CallMemory:
        """Returns the same call's memory, for work on another stream."""
        return CallMemory(stream, self.budget, self.stats, self.holder)

    def for_uploads(self) -> CallMemory:
        """Returns the same call's memory on the upload stream. Only buffers made there can be uploaded into."""
        stream = self.stream.device.private_stream()
        return self if self.stream is stream else self.on(stream)

    # Existing memory

    def use(self, buffer: Buffer | None) -> int:
        """Returns a buffer's address, or 0 for None, for the work that this call queues.

        It brings a spilled buffer back, and keeps the memory from being reused before this stream is done with it.
        """
        if buffer is None:
            return 0
        allocation: Any = buffer.allocation
        if allocation.is_spillable:
            allocation.hold(self.holder, self.stats)
        if allocation.stream is not self.stream:
            allocation.record_use(self.stream)
        return allocation.address + buffer.offset

    def use_all(self, buffers: Iterable[Buffer | None]) -> None:
        """Uses buffers that kernels will reach through addresses taken earlier."""
        for buffer in {buffer.allocation: buffer for buffer in buffers if buffer}.values():
            self.use(buffer)

    def use_each(self, buffers: Sequence[Buffer | None]) -> list[int]:
        """Returns what `use` gives for each buffer, but works only once for those that share a block."""
        self.use_all(buffers)
        return [buffer.allocation.address + buffer.offset if buffer else 0 for buffer in buffers]

    def use_set(self, buffers: BufferSet) -> int:
        """Uses many buffers in one step. Returns a number that changes whenever one of their addresses may have."""
        return buffers.use(self.stream, self.holder, self.stats)

    def use_array(self, array: Any) -> int:
        """Returns the address of a contiguous device array that the caller keeps until its kernels are queued."""
        return self.stream.device.address_of(array)

    def wrap(self, array: Any) -> Buffer:
        """Makes a buffer over a contiguous array of the device's own, without a copy."""
        device = self.stream.device
        allocation = Allocation(array, device.address_of(array), array.nbytes, self.stream)
        allocation.is_imported = True
        if device.is_borrowed(array):
            # Its owner frees it on a stream that we do not know, so a use on this stream needs a lease too.
            allocation.stream = device.private_stream()
            allocation.is_read_only = device.is_read_only(array)
        return Buffer(allocation, 0, allocation.size)

    def pin(self, buffer: Buffer) -> Any:
        """Returns an object that keeps the buffer alive and at its address. This call must have used the buffer."""
        allocation: Any = buffer.allocation
        return allocation.pin() if allocation.is_spillable else allocation

    def release_holds(self) -> None:
        """Lets the buffers used so far spill again. The addresses that `use` gave are then stale."""
        active_holders.discard(self.holder)
        self.holder = _next_holder()

    # New memory

    def allocate(self, size: int, fill: int | None = None) -> Buffer:
        """Allocates a buffer, and sets each of its bytes to `fill` if that is given."""
        stream, allocation = self.stream, None
        if size < self.budget.smallest:
            try:
                owner, address = stream.allocate(size)
                allocation = Allocation(owner, address, size, stream)
            except MemoryError:
                pass  # the budget may be able to spill something
        allocation = allocation or self.budget.allocate(stream, size, self.holder, self.stats)
        if fill is not None:
            stream.fill(allocation.address, fill, size)
        return _new_tuple(Buffer, (allocation, 0, size))

    def allocate_rounded(self, size: int, fill: int | None = None) -> Buffer:
        """Allocates a little more than `size`, so that the pool can reuse the block for a batch of a similar size."""
        step = 1 << max(size.bit_length() - 3, 0)
        return self.allocate(size + -size % step, fill).part(0, size)

    def allocate_many(self, sizes: Sequence[int], fill: int | None = None) -> list[Buffer]:
        """Allocates buffers. Small ones share blocks, since an allocation for each would cost more than their use."""
        starts = list(itertools.accumulate([size + -size % 256 for size in sizes], initial=0))
        block_bytes = self.fit_to_limit(_SHARED_BLOCK_BYTES)
        buffers: list[Buffer] = []
        while (first := len(buffers)) < len(sizes):
            last = max(bisect.bisect_right(starts, starts[first] + block_bytes) - 1, first + 1)
            block = self.allocate(starts[last] - starts[first], fill).allocation
            buffers += [_new_tuple(Buffer, (block, starts[n] - starts[first], sizes[n])) for n in range(first, last)]
        return buffers

    def allocate_if_free(self, size: int) -> Buffer | None:
        """Allocates scratch that only makes the call faster. Returns None rather than spill anything for it."""
        try:
            if size < self.budget.smallest:
                allocation = Allocation(*self.stream.allocate(size), size, self.stream)
            else:
                allocation = self.budget.allocate(self.stream, size, self.holder, self.stats, may_spill=False)
        except MemoryError:
            return None
        return _new_tuple(Buffer, (allocation, 0, size))

    def require_room(self, size: int, what: str) -> None:
        """Refuses a size from a file that the device could never hold, before anything is allocated for it."""
        device = self.stream.device
        if size > (capacity := device.capacity()):
            raise MemoryError(f"{what} need {size:,} bytes, but {device.name} has {capacity:,} in all")

    def fit_to_limit(self, size: int) -> int:
        """Cuts a size for scratch to an eighth of the context's `memory_limit`, if it has one."""
        return self.budget.fit_to_limit(size)

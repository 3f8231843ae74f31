"""Keeps device memory within a limit, by moving the least recently used blocks to the host and then to disk.

A *block* is the memory of one `Allocation`, and a `Budget` counts blocks towards a limit. A block moves whole, and
comes back at another address. So every address comes from `call.memory.use`, which brings the block back and *holds*
it in place until the call ends. A `Pin` keeps it in place for longer.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...native.locks import Lock, fork_safe_lock
from ..devices.cpu import CPU
from ..devices.device import Device, Stream, copy_ranges
from ..devices.stats import Stats
from .allocation import Allocation
from .spill_file import PORTION_BYTES, SpillFile

Result = TypeVar("Result")

# Without a memory limit, smaller blocks never spill: moving them would free too little to repay the bookkeeping.
SMALLEST_UNLIMITED = 2**22
_LEAST_ROUNDED = 2**16

# All budgets share one lock, since a device that is really full makes them all spill.
_lock = fork_safe_lock()
_budgets: weakref.WeakSet[Budget] = weakref.WeakSet()
# Each running call that holds a block has a number in this set. Removing it releases all of that call's holds.
active_holders: set[int] = set()


# Each thread inside `brief_holds` has a lock here, which it releases as it leaves.
_brief_holders: dict[int, Lock] = {}
os.register_at_fork(after_in_child=_brief_holders.clear)


@contextmanager
def brief_holds() -> Iterator[None]:
    """Marks work that holds blocks briefly, such as a transfer. A thread that finds no room waits for it to end."""
    with (lock := Lock()):
        try:
            _brief_holders[threading.get_ident()] = lock
            yield
        finally:
            _brief_holders.pop(threading.get_ident(), None)


def _with_room(take_room: Callable[..., Result], *arguments: Any) -> Result:
    """Calls a function under the lock. If it finds no room beside `brief_holds`, it tries again after them."""
    with _lock:
        # A thread inside `brief_holds` waits for no other, since two of them might wait for each other.
        locks = list(_brief_holders.values()) if _brief_holders and threading.get_ident() not in _brief_holders else ()
        try:
            return take_room(*arguments)
        except MemoryError:
            if not locks:
                raise
    for lock in locks:
        with lock:
            pass
    with _lock:
        return take_room(*arguments)


def _with_holder(holders: list[int], holder: int) -> list[int]:
    """Makes `holder` active, and returns it after those of `holders` that still are. Call it under the lock."""
    active_holders.add(holder)
    return [other for other in holders if other != holder and other in active_holders] + [holder]


class Pin:
    """Keeps a block alive and at its address for as long as this object lives."""

    def __init__(self, allocation: Allocation) -> None:
        self.allocation = allocation


class HostRoom:
    """Room on the host for spilled data that is no block."""

    def __init__(self, freed: deque[int], size: int) -> None:
        self._freed, self._size = freed, size

    def __del__(self) -> None:
        self._freed.append(self._size)  # this runs on any thread at any moment, so it takes no lock


class SpillableAllocation(Allocation):
    __slots__ = ("budget", "holders", "pins", "sets", "restores", "spilled", "__weakref__")

    def __init__(self, owner: Any, address: int, size: int, stream: Stream, budget: Budget) -> None:
        super().__init__(owner, address, size, stream)
        self.is_spillable = True
        self.budget = budget
        self.holders: list[int] = []  # the calls that have used it and may still be running, latest last
        self.pins: weakref.WeakSet[Pin] | None = None
        self.sets: weakref.WeakSet[BlockSet] | None = None
        self.restores = 0  # how often its address has changed
        self.spilled: NDArray[np.uint8] | SpillFile | None = None  # its bytes, while they are off the device

    def __del__(self) -> None:
        self.budget.dropped.append(id(self))  # this runs on any thread at any moment, so it takes no lock

    def hold(self, holder: int, stats: Stats) -> None:
        """Brings the block back if it has spilled, and keeps it in place while `holder` is active."""
        if self.holders[-1] != holder or self.spilled is not None:
            _with_room(self._hold, holder, stats)

    def _hold(self, holder: int, stats: Stats) -> None:
        self.holders = _with_holder(self.holders, holder)
        if self.spilled is not None:
            self.budget.restore(self, stats)
        self.budget.on_device.blocks.move_to_end(id(self))

    def pin(self) -> Pin:
        """Keeps the block in place for as long as the result lives. The block must be held when this is called."""
        pin = Pin(self)
        with _lock:
            self.pins = self.pins or weakref.WeakSet()
            self.pins.add(pin)
        return pin

    def may_move(self) -> bool:
        is_held = any(not active_holders.isdisjoint(held.holders) for held in (self, *(self.sets or ())))
        return self.size > 0 and not self.pins and not is_held


class BlockSet:
    """Blocks that a call holds in one step, as long as none of them has spilled."""

    # Up to this many are held one by one all the same, which also marks each as recently used.
    FEW_BLOCKS = 16

    def __init__(self, blocks: list[SpillableAllocation]) -> None:
        self.blocks = blocks
        self.holders: list[int] = []
        self.has_spilled = True  # a block may be off the device
        self._version = 0
        with _lock:
            for block in blocks:
                block.sets = block.sets or weakref.WeakSet()
                block.sets.add(self)

    def hold(self, holder: int, stats: Stats) -> int:
        """Holds all the blocks. Returns a version, which changes whenever a block may have moved."""
        return _with_room(self._hold, holder, stats)

    def _hold(self, holder: int, stats: Stats) -> int:
        self.holders = _with_holder(self.holders, holder)
        if self.has_spilled or len(self.blocks) <= self.FEW_BLOCKS:
            for block in self.blocks:
                if block.holders[-1] != holder or block.spilled is not None:
                    block._hold(holder, stats)
        self._version += self.has_spilled
        self.has_spilled = False
        return self._version


class _Tier:
    """The blocks on the device, or those in host memory, least recently used first."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.used = 0
        self.blocks: OrderedDict[int, tuple[weakref.ref[SpillableAllocation], int]] = OrderedDict()

    def add(self, block: SpillableAllocation, room: int) -> None:
        self.blocks[id(block)] = (weakref.ref(block), room)
        self.used += room

    def remove(self, key: int) -> None:
        self.used -= self.blocks.pop(key, (None, 0))[1]

    def oldest_movable(self, wanted: float) -> list[SpillableAllocation]:
        """Returns the least recently used blocks that may move: enough for `wanted` bytes, or else all of them."""
        chosen, in_use = [], []
        for key, (reference, size) in self.blocks.items():
            if wanted <= 0:
                break
            if (block := reference()) and block.may_move():
                chosen.append(block)
                wanted -= size
            else:
                in_use.append(key)
        for key in in_use:  # or every later search would pass over them again
            self.blocks.move_to_end(key)
        return chosen


class Budget:
    """Tracks the blocks of one context that has a limit, or of all contexts on a device that have none."""

    def __init__(self, device: Device, limit: int | None, host_limit: int | None, folder: str | None) -> None:
        self.device, self.limit, self.folder = device, limit, folder
        self.smallest = SMALLEST_UNLIMITED if limit is None else 0  # smaller blocks are not tracked
        self.on_device = _Tier(float("inf") if limit is None else limit)
        self._on_host = _Tier(CPU.capacity() // 4 if host_limit is None else host_limit)
        self.dropped: deque[int] = deque()  # the ids of blocks that are gone, but still counted
        self.freed_on_host: deque[int] = deque()  # the sizes of reservations that are gone, but still counted
        self._repeating_jobs: set[object] = set()
        with _lock:
            _budgets.add(self)

    def change_limit(self, limit: int | None) -> None:
        """Sets another limit, down to which the next allocation spills."""
        self.limit, self.on_device.limit = limit, float("inf") if limit is None else limit

    def fit_to_limit(self, size: int) -> int:
        """Cuts a size for scratch to an eighth of the limit, if there is one."""
        return size if self.limit is None else min(size, self.limit // 8 + 1)

    def reserve_on_host(self, size: int) -> HostRoom | None:
        """Counts bytes towards the host's limit for as long as the result lives. Returns None if they do not fit."""
        with _lock:
            if not self._make_room_on_host(size):
                return None
            self._on_host.used += size
            return HostRoom(self.freed_on_host, size)

    def allocate(self, stream: Stream, size: int, holder: int, stats: Stats, *, may_spill: bool = True) -> Allocation:
        """Allocates a block, which `holder` then holds."""
        if may_spill:
            return _with_room(self._allocate, stream, size, holder, stats, True)
        with _lock:
            return self._allocate(stream, size, holder, stats, False)

    def _allocate(self, stream: Stream, size: int, holder: int, stats: Stats, may_spill: bool) -> Allocation:
        room = self._room_for(size)
        owner, address = self._find_room(stream, room, stats, may_spill)
        if size < self.smallest:
            return Allocation(owner, address, size, stream)
        block = SpillableAllocation(owner, address, size, stream, self)
        self._forget_dropped()  # a dropped block may have had the same id
        self.on_device.add(block, room)
        active_holders.add(holder)
        block.holders = [holder]
        return block

    def _room_for(self, size: int) -> int:
        is_rounded = self._repeating_jobs and self.limit and _LEAST_ROUNDED <= size <= self.limit // 4
        return size + -size % (1 << size.bit_length() - 4) if is_rounded else size

    @contextmanager
    def for_similar_steps(self) -> Iterator[None]:
        """Rounds sizes up while the block runs, by an eighth at most, so that a step can reuse earlier blocks.

        Otherwise the pool fills with blocks that are a little too small, and must be emptied to keep the limit.
        """
        job = object()
        try:
            self._repeating_jobs.add(job)
            yield
        finally:
            self._repeating_jobs.discard(job)

    def restore(self, block: SpillableAllocation, stats: Stats) -> None:
        """Copies a spilled block back to the device."""
        stream = self.device.private_stream()
        (owner, address), done = self._find_room(stream, block.size, stats, True), 0
        portions: Any = block.spilled.portions() if isinstance(block.spilled, SpillFile) else [block.spilled]
        for portion in portions:
            stream.upload(copy_ranges([(portion.ctypes.data, address + done, portion.size)]))
            done += portion.size
        stream.wait()  # this waits for the copy alone, after which any stream may use the block
        stats.waits += 1
        block.owner, block.address, block.stream, block.spilled = owner, address, stream, None
        block.restores += 1
        self._on_host.remove(id(block))
        self.on_device.add(block, block.size)

    def _forget_dropped(self) -> None:
        while self.dropped:
            key = self.dropped.popleft()
            self.on_device.remove(key)
            self._on_host.remove(key)
        while self.freed_on_host:
            self._on_host.used -= self.freed_on_host.popleft()

    def _find_room(self, stream: Stream, size: int, stats: Stats, may_spill: bool) -> tuple[Any, int]:
        """Calls `stream.allocate`, after spilling whatever the limit or a full device demands."""
        tier = self.on_device
        self._forget_dropped()
        if (excess := tier.used + size - tier.limit) > 0:
            oldest = tier.oldest_movable(excess) if may_spill else []
            if (movable := sum(tier.blocks[id(block)][1] for block in oldest)) < excess:
                raise MemoryError(
                    f"{size:,} more bytes do not fit the memory_limit of {self.limit:,}: "
                    f"{tier.used - movable:,} are in use by this call or shared with arrays, and cannot be spilled"
                )
            self._spill(oldest, stats)
        while True:
            try:
                block = stream.allocate_or_wait(size, stats)
            except MemoryError as error:
                budgets = (budget for budget in _budgets if budget.device is self.device)
                may_help = may_spill and size <= self.device.capacity()
                if not may_help or not any(b._spill(b.on_device.oldest_movable(size), stats) for b in budgets):
                    raise MemoryError(
                        f"{self.device.name} has no room for {size:,} more bytes, and nothing can be spilled: {error}"
                    ) from None
            else:
                stats.peak_bytes = max(stats.peak_bytes, tier.used + size)
                # This comes last, since a block that the pool had cached adds nothing to it.
                if self.limit is not None and tier.used + size + self.device.cached_bytes() > self.limit:
                    stats.waits += 1  # CUDA waits for the whole device before it frees memory
                    self.device.release_cached()
                return block

    def _spill(self, blocks: list[SpillableAllocation], stats: Stats) -> bool:
        """Spills the blocks, and returns whether there were any. It waits, and allocates nothing on the device."""
        stats.waits += bool(blocks)
        for block in blocks:
            self._move_out(block)
            stats.spilled_bytes += block.size
        return bool(blocks)

    def _move_out(self, block: SpillableAllocation) -> None:
        stream = self.device.private_stream()
        for user in block.users():
            stream.follow(user)

        def download(start: int, size: int) -> NDArray[np.uint8]:
            array = np.empty(size, np.uint8)
            stream.download(copy_ranges([(array.ctypes.data, block.address + start, size)]))
            return array

        if self._make_room_on_host(block.size):
            block.spilled = download(0, block.size)
            self._on_host.add(block, block.size)
        else:
            portions = (download(at, min(PORTION_BYTES, block.size - at)) for at in range(0, block.size, PORTION_BYTES))
            block.spilled = SpillFile(self.folder, portions)
        self.on_device.remove(id(block))
        block.release()
        for held_with in block.sets or ():
            held_with.has_spilled = True

    def _make_room_on_host(self, size: int) -> bool:
        """Moves older blocks from host memory to files. Returns False if `size` more bytes still do not fit."""
        tier = self._on_host
        self._forget_dropped()
        for block in tier.oldest_movable(tier.used + size - tier.limit) if size <= tier.limit else ():
            assert isinstance(block.spilled, np.ndarray)
            block.spilled = SpillFile(self.folder, [block.spilled])
            tier.remove(id(block))
        return tier.used + size <= tier.limit


_unlimited: dict[Device, Budget] = {}


def unlimited_budget(device: Device) -> Budget:
    """Returns the budget that all contexts without a limit share on this device."""
    with _lock:
        if device not in _unlimited:
            # Moving a block from the `cpu` device to host memory would free nothing, so it goes straight to disk.
            _unlimited[device] = Budget(device, None, 0 if device is CPU else None, None)
        return _unlimited[device]

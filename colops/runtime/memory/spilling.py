"""Keeps device memory within a limit, by moving the least recently used blocks to the host and then to disk.

A block moves whole, and comes back at another address. That is why every address comes from
`Call.use`, which brings the block back and holds it in place until the call ends.
"""

from __future__ import annotations

import threading
import weakref
from collections import OrderedDict, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..devices.cpu import CPU
from ..devices.device import Device, Stream, pieces_of
from .allocation import Allocation
from .spill_file import PIECE_BYTES, SpillFile
from ...native.threads import fork_safe

if TYPE_CHECKING:
    from ..call import Call

# With no limit, smaller blocks are not worth the bookkeeping: moving them would free little.
SMALLEST_UNLIMITED = 2**22

# One lock, since a real shortage reaches across budgets.
_lock = fork_safe(threading.RLock())
_budgets: weakref.WeakSet[Budget] = weakref.WeakSet()
running_calls: set[int] = set()


class Loan:
    """Holds a block in place for as long as this lives."""

    def __init__(self, allocation: Allocation) -> None:
        self.allocation = allocation


class Movable(Allocation):
    __slots__ = ("budget", "calls", "loans", "moves", "spilled", "__weakref__")

    def __init__(self, block: Allocation, budget: Budget) -> None:
        super().__init__(block.memory, block.address, block.size, block.stream)
        self.is_movable = True
        self.budget = budget
        self.calls: list[int] = []  # that have used it, and may still be running
        self.loans: weakref.WeakSet[Loan] | None = None
        self.moves = 0
        self.spilled: NDArray[np.uint8] | SpillFile | None = None

    def __del__(self) -> None:
        self.budget.dropped.append(id(self))  # no lock: this runs on any thread, at any moment

    def hold(self, call: Call) -> None:
        """Brings it back if need be, and keeps it in place until the call ends."""
        if self.calls[-1] == call.token and self.spilled is None:
            return
        with _lock:
            running_calls.add(call.token)
            self.calls = [token for token in self.calls if token != call.token and token in running_calls]
            self.calls.append(call.token)
            if self.spilled is not None:
                self.budget.restore(call, self)
            self.budget.on_device.blocks.move_to_end(id(self))

    def lend(self) -> Loan:
        """Call it while the block is held."""
        loan = Loan(self)
        with _lock:
            self.loans = self.loans or weakref.WeakSet()
            self.loans.add(loan)
        return loan

    def may_move(self) -> bool:
        return self.size > 0 and not self.loans and running_calls.isdisjoint(self.calls)


class _Tier:
    """Blocks in one place, least recently used first."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.used = 0
        self.blocks: OrderedDict[int, tuple[weakref.ref[Movable], int]] = OrderedDict()

    def add(self, block: Movable) -> None:
        self.blocks[id(block)] = (weakref.ref(block), block.size)
        self.used += block.size

    def remove(self, key: int) -> None:
        self.used -= self.blocks.pop(key, (None, 0))[1]

    def oldest_first(self) -> Iterator[Movable]:
        return (block for reference, _ in list(self.blocks.values()) if (block := reference()))


class Budget:
    """The blocks of one context with a limit, or of all those on a device that have none."""

    def __init__(self, device: Device, limit: int | None, host_limit: int | None, folder: str | None) -> None:
        self.device, self.limit, self._folder = device, limit, folder
        self.smallest = SMALLEST_UNLIMITED if limit is None else 0
        self.on_device = _Tier(float("inf") if limit is None else limit)
        self._on_host = _Tier(CPU.capacity() // 4 if host_limit is None else host_limit)
        self.dropped: deque[int] = deque()
        with _lock:
            _budgets.add(self)

    def allocate(self, call: Call, size: int, *, may_spill: bool = True) -> Allocation:
        with _lock:
            block = self._block(call, call.stream, size, may_spill)
            if size < self.smallest:
                return block
            movable = Movable(block, self)
            self._forget_dropped()  # one of them may have had the same id
            self.on_device.add(movable)
            running_calls.add(call.token)
            movable.calls = [call.token]
            return movable

    def _forget_dropped(self) -> None:
        while self.dropped:
            key = self.dropped.popleft()
            self.on_device.remove(key)
            self._on_host.remove(key)

    def _block(self, call: Call, stream: Stream, size: int, may_spill: bool) -> Allocation:
        tier = self.on_device
        self._forget_dropped()
        if tier.used + size > tier.limit:
            held = sum(block.size for block in tier.oldest_first() if not block.may_move())
            if not may_spill or held + size > tier.limit:
                raise MemoryError(
                    f"{size:,} more bytes do not fit the memory_limit of {self.limit:,}: "
                    f"{held:,} are in use by this call or shared with arrays, and cannot be spilled"
                )
            self._spill(call, tier.used + size - int(tier.limit))
        if self.limit is not None and tier.used + size + self.device.cached_bytes() > self.limit:
            self.device.release_cached()
        while True:
            try:
                block = stream.allocate(size)
            except MemoryError as error:
                budgets = (budget for budget in _budgets if budget.device is self.device)
                if not may_spill or size > self.device.capacity() or not any(b._spill(call, size) for b in budgets):
                    raise MemoryError(
                        f"{self.device.name} has no room for {size:,} more bytes, and nothing can be spilled: {error}"
                    ) from None
            else:
                call.context.stats.peak_bytes = max(call.context.stats.peak_bytes, tier.used + size)
                return block

    def _spill(self, call: Call, wanted: int) -> int:
        """Returns the bytes that it freed. It waits, and allocates nothing on the device."""
        freed = 0
        for block in self.on_device.oldest_first():
            if freed < wanted and block.may_move():
                call.context.stats.waits += not freed
                self._move_out(block)
                call.context.stats.spilled_bytes += block.size
                freed += block.size
        return freed

    def _move_out(self, block: Movable) -> None:
        stream = self.device.private_stream()
        for user in block.trails():
            stream.follow(user)

        def download(start: int, size: int) -> NDArray[np.uint8]:
            array = np.empty(size, np.uint8)
            stream.download(pieces_of([(array.ctypes.data, block.address + start, size)]))
            return array

        if self._make_room_on_host(block.size):
            block.spilled = download(0, block.size)
            self._on_host.add(block)
        else:
            starts = range(0, block.size, PIECE_BYTES)
            block.spilled = SpillFile(self._folder, (download(at, min(PIECE_BYTES, block.size - at)) for at in starts))
        self.on_device.remove(id(block))
        block.release()

    def _make_room_on_host(self, size: int) -> bool:
        tier = self._on_host
        self._forget_dropped()
        for block in tier.oldest_first():
            if size <= tier.limit < tier.used + size and isinstance(block.spilled, np.ndarray) and block.may_move():
                block.spilled = SpillFile(self._folder, [block.spilled])
                tier.remove(id(block))
        return tier.used + size <= tier.limit

    def restore(self, call: Call, block: Movable) -> None:
        stream = self.device.private_stream()
        new, done = self._block(call, stream, block.size, True), 0
        pieces: Any = block.spilled.pieces() if isinstance(block.spilled, SpillFile) else [block.spilled]
        for piece in pieces:
            stream.upload(pieces_of([(piece.ctypes.data, new.address + done, piece.size)]))
            done += piece.size
        stream.wait()  # for this copy alone, so that any stream may use the block from now on
        block.memory, block.address, block.stream, block.spilled = new.memory, new.address, stream, None
        block.moves += 1
        self._on_host.remove(id(block))
        self.on_device.add(block)


_unlimited: dict[Device, Budget] = {}


def unlimited_budget(device: Device) -> Budget:
    with _lock:
        if device not in _unlimited:
            # Moving from the `cpu` device to the host would free nothing.
            _unlimited[device] = Budget(device, None, 0 if device is CPU else None, None)
        return _unlimited[device]

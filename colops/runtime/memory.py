"""Device memory: who owns it, and when it may be reused."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .device import Stream


class Allocation:
    """One block of device memory.

    `memory` is whatever frees the block when dropped. CuPy's pool then offers it again at once on
    `stream`, which is safe only if no other stream has work pending on it. `Lease` covers the rest.
    """

    __slots__ = ("memory", "address", "size", "stream", "lease", "imported", "is_frozen", "is_movable")

    def __init__(self, memory: Any, address: int, size: int, stream: Stream) -> None:
        self.memory = memory
        self.address = address
        self.size = size
        self.stream = stream
        self.lease: Lease | None = None
        self.imported = False  # others see its bytes, so only a scatter in place may change them
        self.is_frozen = False  # its owner forbids that too
        self.is_movable = False  # see spilling.py

    def used_on(self, stream: Stream) -> None:
        if stream is not self.stream:
            if self.lease is None:
                self.lease = Lease(self.memory, stream.device.retired)
            self.lease.streams.add(stream)

    def release(self) -> None:
        """Frees the block at once. No stream may have work pending on it."""
        if self.lease:
            self.lease.streams.clear()
        self.memory = self.lease = None

    def streams(self) -> set[Stream]:
        """All that may have work pending on it."""
        return {self.stream} | (self.lease.streams if self.lease else set())


class Lease:
    """Keeps a dropped block out of the pool until the other streams that used it have caught up."""

    __slots__ = ("streams", "_retired")

    # Held from here, so that the collector cannot destroy a stream along with a lease that names it.
    _held: dict[int, tuple[Any, set[Stream]]] = {}

    def __init__(self, memory: Any, retired: deque[tuple[Any, set[Stream]]]) -> None:
        self.streams: set[Stream] = set()
        self._retired = retired
        self._held[id(self)] = (memory, self.streams)

    def __del__(self) -> None:
        # No CUDA call here: this runs on any thread, at any moment. The device reclaims it later.
        held = self._held.pop(id(self), None)  # an interrupt may have cut `__init__` short
        if held and self.streams:
            self._retired.append(held)


class Buffer(NamedTuple):
    """A range of an allocation. `Call.use` gives its address."""

    allocation: Allocation
    offset: int
    size: int

    def part(self, offset: int, size: int) -> Buffer:
        return Buffer(self.allocation, self.offset + offset, size)

"""Device memory: who owns it, and when it may be reused."""

from __future__ import annotations

import weakref
from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ..devices.device import Stream


# A long-lived table may meet a new stream for each request. Past this many, those that have ended are forgotten.
FEW_STREAMS = 8


class Trail:
    """What data keeps of a stream that used it: enough to wait for that work, but not the `Stream` itself.

    So a `Stream` lives only while something can still queue work through it.
    """

    __slots__ = ("stream", "pointer", "queue")

    def __init__(self, stream: Stream, queue: Any) -> None:
        self.stream = weakref.ref(stream)
        self.pointer = stream.pointer
        self.queue = queue  # the CuPy stream, or None on `cpu`

    def is_idle(self) -> bool:
        return self.queue is None or self.queue.done

    def is_needless_beside(self, other: Trail) -> bool:
        """No more work can come, and what came has ended or is ahead of the other's."""
        return self.stream() is None and (self.pointer == other.pointer or self.is_idle())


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
        if stream is self.stream:
            return
        if self.lease is None:
            lease = Lease(self.memory, stream.device.retired)
            self.lease = self.lease or lease  # another thread may have come first
        trails, new = self.lease.trails, stream.trail
        if new not in trails:
            trails.add(new)
            if len(trails) > FEW_STREAMS:
                trails -= {trail for trail in trails.copy() if trail.is_needless_beside(new)}

    def release(self) -> None:
        """Frees the block at once. No stream may have work pending on it."""
        if self.lease:
            self.lease.trails.clear()
        self.memory = self.lease = None

    def trails(self) -> set[Trail]:
        """Of all streams that may have work pending on it."""
        return {self.stream.trail} | (self.lease.trails if self.lease else set())


class Lease:
    """Keeps a dropped block out of the pool until the other streams that used it have caught up."""

    __slots__ = ("trails", "_retired")

    # Held from here, so that the collector cannot destroy a stream along with a lease that names it.
    _held: dict[int, tuple[Any, set[Trail]]] = {}

    def __init__(self, memory: Any, retired: deque[tuple[Any, set[Trail]]]) -> None:
        self.trails: set[Trail] = set()
        self._retired = retired
        self._held[id(self)] = (memory, self.trails)

    def __del__(self) -> None:
        # No CUDA call here: this runs on any thread, at any moment. The device reclaims it later.
        held = self._held.pop(id(self), None)  # an interrupt may have cut `__init__` short
        if held and self.trails:
            self._retired.append(held)


class Buffer(NamedTuple):
    """A range of an allocation. `Call.use` gives its address."""

    allocation: Allocation
    offset: int
    size: int

    def part(self, offset: int, size: int) -> Buffer:
        return Buffer(self.allocation, self.offset + offset, size)

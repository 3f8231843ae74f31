"""`Device` and `Stream`: the interface that the `cpu` and `cuda` devices both implement."""

from __future__ import annotations

import ctypes
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...native import abi, library
from .stats import Stats

# One range of bytes that a transfer copies. Its host side is in a file, or in memory if its `file` is IN_MEMORY.
COPY_RANGE = abi.dtype("CopyRange")
IN_MEMORY = -1

# A long-lived table may meet a new stream for each request. Once something remembers this many streams, it
# forgets those that have ended.
REMEMBERED_STREAMS = 8

FILE_CHANGED = abi.constant("FILE_CHANGED")
_TRANSFER_ARGUMENTS = (ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
_upload = library.function("upload", *_TRANSFER_ARGUMENTS)
_start_upload = library.function("start_upload", *_TRANSFER_ARGUMENTS, ctypes.c_void_p)
_start_writing = library.function("start_writing", *_TRANSFER_ARGUMENTS, ctypes.c_void_p, ctypes.c_int64)
_finish_transfer = library.function("finish_transfer", ctypes.c_void_p, ctypes.c_int64)
_download = library.function("download", *_TRANSFER_ARGUMENTS)


def copy_ranges(ranges: Iterable[tuple[int, int, int]]) -> NDArray[Any]:
    """Makes a transfer's ranges from (host address, device address, size)."""
    return np.array([(IN_MEMORY, *entry) for entry in ranges], COPY_RANGE)


def new_staging(**fields: int) -> NDArray[Any]:
    """Makes a `Staging` struct (see native/transfer.h), which the host library changes as it copies."""
    return np.frombuffer(bytearray(abi.builder("Staging")(**fields)), np.uint8)


class Device(ABC):
    name: str
    number = 0
    lanes = 1  # threads in a warp
    busy_warps: int  # how many warps a launch needs to keep the whole device busy until it ends
    cache_bytes: int  # how much randomly read data stays in the last cache level

    def __init__(self) -> None:
        # Dropped blocks, each with the other streams that used it. A `Lease` adds them, and the device frees them.
        self.retired: deque[tuple[Any, set[StreamRef]]] = deque()

    @abstractmethod
    def stream(self, handle: Any = None) -> Stream:
        """Wraps the user's stream, or else the one that is current on this thread."""

    def new_stream(self) -> Stream:
        """Makes a stream that does not wait for the default stream."""
        return self.stream()

    def default_stream(self) -> Stream:
        return self.stream()

    def lasting_stream(self, pointer: int) -> Stream | None:
        """Wraps a stream that another library names by pointer. None if it might be destroyed while we hold it."""
        return None

    @abstractmethod
    def private_stream(self, number: int = 0) -> Stream:
        """Returns one of this thread's own streams, which never wait for the user's work. Uploads use number 0."""

    @abstractmethod
    def staging(self) -> NDArray[Any]:
        """Returns this thread's `Staging` struct: the host buffers through which its transfers pass."""

    @abstractmethod
    def allocate_page_locked(self, size: int) -> NDArray[np.uint8]:
        """Allocates host memory that the device can copy to without blocking."""

    @abstractmethod
    def capacity(self) -> int:
        """Returns the bytes of all the device's memory."""

    @abstractmethod
    def owns(self, array: Any) -> bool:
        """Tells whether an array is one of the device's own: CuPy's on this GPU, or NumPy's on `cpu`."""

    @abstractmethod
    def address_of(self, array: Any) -> int: ...

    @abstractmethod
    def array(self, owner: Any, address: int, size: int, offset: int, shape: tuple[int, ...], dtype: Any) -> Any:
        """Makes an array that starts `offset` bytes into a block of `size` bytes. The array keeps `owner` alive."""

    def new_array(self, shape: tuple[int, ...], dtype: Any) -> Any:
        """Allocates an array for the current stream. Returns None if dropped blocks should be freed first."""
        return np.empty(shape, dtype)

    def is_borrowed(self, array: Any) -> bool:
        """Tells whether another library owns the array's memory, and so frees it in the order of its own stream."""
        return False

    def is_read_only(self, array: Any) -> bool:
        """Tells whether the library that lent the array's memory forbids writes to it."""
        return False

    def function(self, kernel: abi.Kernel) -> int:
        """Returns the driver's handle of a kernel, for the host library to launch it, or 0 on `cpu`."""
        return 0

    def prepare(self, kernels: Iterable[abi.Kernel]) -> None:  # noqa: B027 (the host's kernels are built already)
        """Compiles kernels in parallel. Launching them would compile one at a time."""

    def leave_cores_free(self) -> None:  # noqa: B027 (on `cpu`, kernels take all cores anyway)
        """Makes this thread's transfers use fewer threads. Call it before the first."""

    def wait_for_leases(self) -> bool:
        """Frees the dropped blocks that other streams still use, by waiting for those. False if there are none."""
        return False

    def free_bytes(self) -> int:
        """Returns how much a long call may take. On `cpu` that is half of all, since others need the memory too."""
        return self.capacity() // 2

    def cached_bytes(self) -> int:
        """Returns the size of the free blocks that the allocator still holds."""
        return 0

    def release_cached(self) -> None:  # noqa: B027 (NumPy keeps none)
        """Makes the allocator give its free blocks back to the driver."""

    def check(self, result: int) -> None:
        """Raises the error that a result of the host library stands for, if any."""
        if result == FILE_CHANGED:
            raise EOFError("a file changed while it was read")
        if result < 0:
            library.check(result)


class Stream(ABC):
    """A queue of work on a device. On `cpu` each step is done before its method returns."""

    device: Device
    pointer: int
    ref: StreamRef

    @abstractmethod
    def allocate(self, size: int) -> tuple[Any, int]:
        """Returns an object that frees the new block when it is dropped, and the block's address."""

    def allocate_or_wait(self, size: int, stats: Stats) -> tuple[Any, int]:
        """Allocates a block. If the device is full, it waits for the blocks that leases keep, and tries again."""
        while True:
            try:
                return self.allocate(size)
            except MemoryError:
                if not self.device.wait_for_leases():
                    raise
            stats.waits += 1

    @abstractmethod
    def launch(self, kernel: abi.Kernel, arguments: bytes, warps: int) -> None: ...

    @abstractmethod
    def fill(self, address: int, byte: int, size: int) -> None: ...

    @abstractmethod
    def copy_and_wait(self, host_address: int, address: int, size: int) -> None:
        """Copies to page-locked host memory, and waits for that copy and all work before it."""

    @abstractmethod
    def follow(self, other: Stream | StreamRef) -> None:
        """Makes later work on this stream run after all that `other` has queued. The host does not wait."""

    def new_event(self) -> Any:
        """Records a CuPy event after the work queued so far, for another library to wait on. None on `cpu`."""
        return None

    def follow_event(self, event: int) -> None:  # noqa: B027 (the host has no events)
        """Makes later work on this stream run after another library's event."""

    @abstractmethod
    def wait(self) -> None:
        """Blocks the host until all queued work has ended."""

    def is_current(self) -> bool:
        """Tells whether this is CuPy's current device and stream."""
        return True

    @abstractmethod
    def made_current(self) -> Any:
        """Returns a context manager that makes this CuPy's current stream. Such blocks may end in any order."""

    def upload(self, ranges: NDArray[Any]) -> None:
        """Reads the host side in full before it returns. That may block on the stream, so use a private one."""
        staging = self.device.staging()
        self.device.check(_upload(ranges.ctypes.data, len(ranges), staging.ctypes.data, self.pointer))

    def uploading(self, ranges: NDArray[Any]) -> AbstractContextManager[None]:
        """Uploads on other threads while the `with` block runs. An exception in the block cancels the rest."""
        return self._in_background(_start_upload, ranges)

    def writing(self, ranges: NDArray[Any], threads: int) -> AbstractContextManager[None]:
        """Downloads to files on other threads while the `with` block runs."""
        return self._in_background(_start_writing, ranges, threads)

    @contextmanager
    def _in_background(self, start: Callable[..., int], ranges: NDArray[Any], *more: int) -> Iterator[None]:
        staging, handle = self.device.staging(), ctypes.byref(ctypes.c_void_p())
        try:
            library.check(start(ranges.ctypes.data, len(ranges), staging.ctypes.data, self.pointer, handle, *more))
            yield
            self.device.check(_finish_transfer(handle, False))
        finally:
            _finish_transfer(handle, True)

    def download(self, ranges: NDArray[Any]) -> None:
        """Returns when the bytes have arrived on the host."""
        staging = self.device.staging()
        self.device.check(_download(ranges.ctypes.data, len(ranges), staging.ctypes.data, self.pointer))


class StreamRef:
    """What data remembers of a stream that used it: enough to wait for that work, but not the `Stream` itself.

    A `Stream` therefore lives only while something can still queue work through it.
    """

    __slots__ = ("stream", "pointer", "cupy_stream")

    def __init__(self, stream: Stream, cupy_stream: Any) -> None:
        self.stream = weakref.ref(stream)
        self.pointer = stream.pointer
        self.cupy_stream = cupy_stream  # None on `cpu`

    def is_idle(self) -> bool:
        return self.cupy_stream is None or self.cupy_stream.done

    def is_covered_by(self, other: StreamRef) -> bool:
        """Tells whether waiting for `other` will do: this stream gets no more work, and is idle or the same queue."""
        return self.stream() is None and (self.pointer == other.pointer or self.is_idle())

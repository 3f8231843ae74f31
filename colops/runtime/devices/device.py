"""What the `cpu` and `cuda` devices have in common."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...native import abi, library
from ..memory.allocation import Allocation, Trail

PIECE = abi.dtype("Piece")
IN_MEMORY = -1

_FILE_ENDED = abi.constant("FILE_ENDED")
_TRANSFER_ARGUMENTS = (ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
_upload = library.function("upload", *_TRANSFER_ARGUMENTS)
_start_upload = library.function("start_upload", *_TRANSFER_ARGUMENTS, ctypes.c_void_p)
_finish_upload = library.function("finish_upload", ctypes.c_void_p, ctypes.c_int64)
_download = library.function("download", *_TRANSFER_ARGUMENTS)


def pieces_of(ranges: Iterable[tuple[int, int, int]]) -> NDArray[Any]:
    """A transfer's pieces, from (host address, device address, size)."""
    return np.array([(IN_MEMORY, *entry) for entry in ranges], PIECE)


class Device(ABC):
    name: str
    number = 0
    lanes = 1  # in a warp
    busy_warps: int  # how many pieces of work keep all of it busy to the end
    cache_bytes: int  # how much randomly read data stays in the last cache level

    def __init__(self) -> None:
        self.retired: deque[tuple[Any, set[Trail]]] = deque()

    @abstractmethod
    def stream(self, handle: Any = None) -> Stream:
        """The given stream, or the one that is current on this thread."""

    def new_stream(self) -> Stream:
        """One that does not wait for the default stream."""
        return self.stream()

    def default_stream(self) -> Stream:
        return self.stream()

    def lasting_stream(self, pointer: int) -> Stream | None:
        """The stream that another library names, if it can be kept from being destroyed."""
        return None

    @abstractmethod
    def private_stream(self, number: int = 0) -> Stream:
        """A stream of this thread that never waits for the user's work."""

    @abstractmethod
    def staging(self) -> NDArray[Any]:
        """This thread's `Staging` struct."""

    @abstractmethod
    def pinned(self, size: int) -> NDArray[np.uint8]:
        """Host memory that the device can copy to without blocking."""

    @abstractmethod
    def capacity(self) -> int:
        """All its memory, in bytes."""

    @abstractmethod
    def owns(self, array: Any) -> bool:
        """Whether this is one of the device's own arrays."""

    @abstractmethod
    def address_of(self, array: Any) -> int: ...

    @abstractmethod
    def array(self, allocation: Allocation, owner: Any, offset: int, shape: tuple[int, ...], dtype: Any) -> Any:
        """An array over part of an allocation. It keeps `owner` alive."""

    def is_borrowed(self, array: Any) -> bool:
        """Whether another library frees one of the device's own arrays, in the order of a stream of its own."""
        return False

    def prepare(self, kernels: Iterable[abi.Kernel]) -> None:  # noqa: B027 (the host's are built already)
        """Compiles kernels side by side, where launching them would compile one at a time."""

    def cached_bytes(self) -> int:
        """Free blocks that the allocator still holds."""
        return 0

    def release_cached(self) -> None:  # noqa: B027 (NumPy keeps none)
        """Gives those back."""

    def check(self, result: int) -> None:
        """Raises what a result of the host library stands for."""
        if result == _FILE_ENDED:
            raise EOFError("the file became shorter while it was read")
        library.check(result)


class Stream(ABC):
    """A queue of work on a device. On `cpu` each step is done before its method returns."""

    device: Device
    pointer: int
    trail: Trail

    @abstractmethod
    def allocate(self, size: int) -> Allocation: ...

    @abstractmethod
    def launch(self, kernel: abi.Kernel, arguments: bytes, warps: int) -> None: ...

    @abstractmethod
    def fill(self, address: int, byte: int, size: int) -> None: ...

    @abstractmethod
    def copy_and_wait(self, pinned: int, address: int, size: int) -> None:
        """Copies to pinned host memory, and waits for that and all work before it."""

    @abstractmethod
    def follow(self, other: Stream | Trail) -> None:
        """Orders later work here after what `other` has queued, without the host waiting."""

    def new_event(self) -> Any:
        """A CuPy event at the end of what is queued now, for another library. None on `cpu`."""
        return None

    def follow_event(self, event: int) -> None:  # noqa: B027 (the host has none)
        """`follow`, for another library's event."""

    @abstractmethod
    def wait(self) -> None: ...

    @abstractmethod
    def made_current(self) -> Any:
        """A context manager that makes this CuPy's current device and stream."""

    def upload(self, pieces: NDArray[Any]) -> None:
        """Reads the host side in full before it returns. Use it on private streams only."""
        staging = self.device.staging()
        self.device.check(_upload(pieces.ctypes.data, len(pieces), staging.ctypes.data, self.pointer))

    @contextmanager
    def uploading(self, pieces: NDArray[Any]) -> Iterator[None]:
        """`upload`, on other threads while the block runs. An exception there cancels what is left of it."""
        staging, handle = self.device.staging(), ctypes.byref(ctypes.c_void_p())
        try:
            library.check(_start_upload(pieces.ctypes.data, len(pieces), staging.ctypes.data, self.pointer, handle))
            yield
            self.device.check(_finish_upload(handle, False))
        finally:
            _finish_upload(handle, True)

    def download(self, pieces: NDArray[Any]) -> None:
        """Returns when the bytes have arrived."""
        staging = self.device.staging()
        self.device.check(_download(pieces.ctypes.data, len(pieces), staging.ctypes.data, self.pointer))

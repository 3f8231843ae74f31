"""The `cpu` device: the same kernels, built with one lane, over NumPy memory."""

from __future__ import annotations

import ctypes
import os
from contextlib import nullcontext
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...native import abi, library
from .device import Device, Stream
from ..memory.allocation import Allocation, Trail

_run = library.function("run", ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_int64] * 3)
_kernel_address = cache(library.address)


class CpuStream(Stream):
    pointer = 0

    def __init__(self, device: Device) -> None:
        self.device = device
        self.trail = Trail(self, None)

    def allocate(self, size: int) -> Allocation:
        memory = np.empty(size or 1, np.uint8)
        return Allocation(memory, ctypes.addressof(ctypes.c_char.from_buffer(memory.data)), size, self)

    def launch(self, kernel: abi.Kernel, arguments: bytes, warps: int) -> None:
        if result := _run(_kernel_address(kernel.name), arguments, warps, library.THREADS, kernel.is_heavy):
            library.check(result)

    def fill(self, address: int, byte: int, size: int) -> None:
        ctypes.memset(address, byte, size)

    def copy_and_wait(self, pinned: int, address: int, size: int) -> None:
        ctypes.memmove(pinned, address, size)

    def follow(self, other: Stream | Trail) -> None:
        """Nothing is ever pending."""

    def wait(self) -> None:
        """Nothing is ever pending."""

    def made_current(self) -> Any:
        return nullcontext()


class _ArrayOwner:
    def __init__(self, owner: Any, address: int, size: int) -> None:
        self.owner = owner
        data = (address, False)
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": data}


class Cpu(Device):
    name = "cpu"
    busy_warps = 4 * library.THREADS
    cache_bytes = 2**62  # the paths that keep random reads in a GPU's cache do not pay here

    def __init__(self) -> None:
        super().__init__()
        self._stream = CpuStream(self)

    def stream(self, handle: Any = None) -> Stream:
        if handle is not None:
            raise ValueError("the cpu device has no streams")
        return self._stream

    def private_stream(self, number: int = 0) -> Stream:
        return self._stream

    def staging(self) -> NDArray[Any]:
        return np.array([(0, 0, 2**21, library.THREADS, 0, 0)], abi.dtype("Staging"))

    def pinned(self, size: int) -> NDArray[np.uint8]:
        return np.empty(size, np.uint8)

    def capacity(self) -> int:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def owns(self, array: Any) -> bool:
        return isinstance(array, np.ndarray) and not isinstance(array, np.ma.MaskedArray)

    def address_of(self, array: Any) -> int:
        return int(array.ctypes.data)

    def array(self, allocation: Allocation, owner: Any, offset: int, shape: tuple[int, ...], dtype: Any) -> Any:
        return np.ndarray(
            shape, dtype, np.asarray(_ArrayOwner(owner, allocation.address + offset, allocation.size - offset))
        )


CPU = Cpu()

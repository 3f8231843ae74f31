"""Loads the host library. ctypes releases the GIL for every call into it."""

import ctypes
import errno
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from . import sources

THREADS = len(os.sched_getaffinity(0))

_library = ctypes.CDLL(str(sources.PACKAGE / "native" / "libcolops.so"))


def function(name: str, *arguments: Any) -> Callable[..., int]:
    """Returns the library's `colops_<name>`, which returns a 64-bit integer."""
    found = _library[f"colops_{name}"]
    found.argtypes, found.restype = arguments, ctypes.c_int64
    return found


if function("source_hash")() != sources.source_hash():
    raise ImportError("colops's C++ sources changed after its library was built: run `make build`")

_take_results = function("take_results", ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
_Ranges = ctypes.c_int64 * (2 * sources.constants()["MOST_TABLES"])


def check(result: int) -> None:
    """Raises the error for a negative result, which is minus an errno."""
    if result == -errno.ENOMEM:
        raise MemoryError("the host has no memory left")
    if result < 0:
        raise OSError(-result, os.strerror(-result))


def host_bytes(size: int) -> NDArray[np.uint8]:
    """Allocates host memory. Arrow's pool keeps what is freed, where `malloc` would take page faults each time."""
    is_pooled = 2**17 <= size <= 2**26
    return np.frombuffer(pa.allocate_buffer(size), np.uint8) if is_pooled else np.empty(size, np.uint8)


def tables(function: Callable[..., int], arguments: Sequence[Any], *dtypes: Any) -> list[NDArray[Any]]:
    """Calls a function that returns arrays through results.h, and gives them these dtypes. It may return fewer."""
    if (size := function(*arguments)) < 0:
        check(size)
    block, ranges = host_bytes(size), _Ranges()
    if (count := _take_results(block.ctypes.data, ranges, THREADS)) < 0:
        check(count)
    return [block[ranges[2 * n] : ranges[2 * n + 1]].view(dtypes[n]) for n in range(count)]


def address(name: str) -> int:
    return ctypes.cast(_library[f"colops_{name}"], ctypes.c_void_p).value or 0

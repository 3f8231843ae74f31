"""Loads the host library. ctypes releases the GIL for every call into it."""

import ctypes
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import sources

THREADS = len(os.sched_getaffinity(0))

_library = ctypes.CDLL(str(sources.PACKAGE / "native" / "libcolops.so"))


def function(name: str, *arguments: Any) -> Callable[..., int]:
    """The library's `colops_<name>`, which returns a 64-bit integer."""
    found = _library[f"colops_{name}"]
    found.argtypes, found.restype = arguments, ctypes.c_int64
    return found


RECEIVER = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int64)


def tables(function: Callable[..., int], arguments: Sequence[Any], *dtypes: Any) -> list[NDArray[Any]]:
    """Calls a function whose last argument is a `Receiver` (see results.h). It may give fewer tables, or none."""
    received: list[NDArray[np.uint8]] = []
    problems: list[BaseException] = []

    def receive(size: int) -> int | None:
        # An exception cannot pass through C++, so it is raised once the function has returned.
        try:
            received.append(np.empty(size, np.uint8))
            return received[-1].ctypes.data
        except BaseException as problem:
            problems.append(problem)
            return None

    function(*arguments, RECEIVER(receive))
    if problems:
        raise problems[0]
    return [np.frombuffer(table, dtype) for table, dtype in zip(received, dtypes, strict=False)]


def address(name: str) -> int:
    return ctypes.cast(_library[f"colops_{name}"], ctypes.c_void_p).value or 0


if function("source_hash")() != sources.source_hash():
    raise ImportError("colops's C++ sources changed after its library was built: run `make build`")

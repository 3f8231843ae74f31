"""Zstd and Gzip on the GPU, by NVIDIA's nvCOMP 5.3 or 6.0. It is not safe on damaged input."""

import ctypes
import importlib
import itertools
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..native import abi
from ..runtime.call import Call
from ..runtime.memory import Buffer

# Zstd needs three times its output as scratch, so a batch goes in turns of this much.
TURN_BYTES = 2**27

_pointer, _size = ctypes.c_void_p, ctypes.c_size_t
_NAMES = {abi.enum("Codec").ZSTD: "Zstd", abi.enum("Codec").GZIP: "Gzip"}
_OLDEST = 5300
_CUDA_KERNELS = 2  # not the hardware engine, which has a size limit and needs special memory
_FINISH = abi.Kernel("finish_nvcomp")
_pack_inflate_args = abi.packer("InflateArgs").pack


class _Options(ctypes.Structure):
    _fields_ = (("backend", ctypes.c_int), ("zeros", ctypes.c_int * 15))


_OPTIONS = _Options(_CUDA_KERNELS)


@cache
def _library() -> Any:
    try:
        library = importlib.import_module("nvidia.libnvcomp").load_library()
    except ImportError:
        return None
    properties = (ctypes.c_uint32 * 2)()
    return library if library and not library.nvcompGetProperties(properties) and properties[0] >= _OLDEST else None


def reads(codec: int) -> bool:
    return codec in _NAMES and _library() is not None


def _check(status: int) -> None:
    if status:
        raise RuntimeError(f'nvCOMP failed with status {status}; decompress="host" does without it')


class Batch:
    """Pages of one codec, largest first. Making it sends what the launch needs."""

    def __init__(self, call: Call, codec: int, jobs: NDArray[Any], table: Buffer, send: Callable[..., Buffer]) -> None:
        self._call, self._table, self._count = call, table, len(jobs)
        self._name = f"nvcompBatched{_NAMES[codec]}Decompress"
        prefix = jobs["prefix"].astype(np.uint64)
        self._sizes = jobs["to_size"].astype(np.uint64) - prefix
        stored = jobs["from_size"].astype(np.uint64) - prefix
        self._arrays = send(jobs["from"] + prefix, stored, self._sizes, jobs["to"] + prefix)

    def _scratch_bytes(self, first: int, last: int) -> int:
        sizes, needed = self._sizes[first:last], _size()
        arguments = (_size(len(sizes)), _size(sizes.max()), _OPTIONS, ctypes.byref(needed), _size(sizes.sum()))
        if query := getattr(_library(), f"{self._name}GetTempSizeAsync", None):  # 5.3
            _check(query(*arguments))
        else:
            _check(_library()[f"{self._name}GetTempSize"](*arguments, _pointer(self._call.stream.pointer)))
        return needed.value

    def launch(self) -> None:
        call, count = self._call, self._count
        turns = (np.cumsum(self._sizes) - self._sizes) // call.fit_to_limit(TURN_BYTES)
        if not self._scratch_bytes(0, count):
            turns[:] = 0
        bounds = list(itertools.pairwise([0, *(np.flatnonzero(np.diff(turns)) + 1).tolist(), count]))
        scratch = call.allocate(max(self._scratch_bytes(*turn) for turn in bounds))
        results = call.allocate(12 * count, fill=0)
        made, statuses = call.use(results), call.use(results) + 8 * count
        for first, last in bounds:
            *inputs, targets = (_pointer(call.use(self._arrays) + 8 * (count * n + first)) for n in range(4))
            inputs += [_pointer(made + 8 * first)]
            work = (_size(last - first), _pointer(call.use(scratch)), _size(scratch.size), targets, _OPTIONS)
            ends = (_pointer(statuses + 4 * first), _pointer(call.stream.pointer))
            _check(_library()[f"{self._name}Async"](*inputs, *work, *ends))
        call.launch(_FINISH, count, _pack_inflate_args(call.report, call.use(self._table), count), statuses, made)

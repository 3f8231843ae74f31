"""Zstd and Gzip on the GPU, by NVIDIA's nvCOMP 5.3 or 6.0. It is not safe on damaged input."""

import ctypes
import importlib
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..native import abi
from ..runtime.call import Call
from ..runtime.memory import Buffer

_NAMES = {abi.enum("Codec").ZSTD: "Zstd", abi.enum("Codec").GZIP: "Gzip"}
_OLDEST = 5300
_CUDA_KERNELS = 2  # not the hardware engine, which has a size limit and needs special memory
_FINISH = abi.Kernel("finish_nvcomp")
_pack_inflate_args = abi.packer("InflateArgs").pack


class _Options(ctypes.Structure):
    _fields_ = (("backend", ctypes.c_int), ("zeros", ctypes.c_int * 15))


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
    """Pages of one codec. Making it uploads what the launch needs."""

    def __init__(self, call: Call, codec: int, jobs: NDArray[Any], table: Buffer) -> None:
        self._call, self._table, self._count = call, table, len(jobs)
        self._name = f"nvcompBatched{_NAMES[codec]}Decompress"
        prefix = jobs["prefix"].astype(np.uint64)
        sizes = jobs["to_size"].astype(np.uint64) - prefix
        self._largest, self._total = int(sizes.max()), int(sizes.sum())
        stored = jobs["from_size"].astype(np.uint64) - prefix
        self._arrays = call.upload(jobs["from"] + prefix, stored, sizes, jobs["to"] + prefix)

    def _scratch_bytes(self) -> int:
        size, needed = ctypes.c_size_t, ctypes.c_size_t()
        arguments = [
            size(self._count),
            size(self._largest),
            _Options(_CUDA_KERNELS),
            ctypes.byref(needed),
            size(self._total),
        ]
        if query := getattr(_library(), f"{self._name}GetTempSizeAsync", None):  # 5.3
            _check(query(*arguments))
        else:
            _check(_library()[f"{self._name}GetTempSize"](*arguments, ctypes.c_void_p(self._call.stream.pointer)))
        return needed.value

    def launch(self) -> None:
        call, count, pointer, size = self._call, self._count, ctypes.c_void_p, ctypes.c_size_t
        scratch, results = call.allocate(self._scratch_bytes()), call.allocate(12 * count, fill=0)
        sources, stored, capacities, targets = (pointer(call.use(self._arrays) + 8 * count * n) for n in range(4))
        made, statuses = call.use(results), call.use(results) + 8 * count
        _check(
            _library()[f"{self._name}Async"](
                *(
                    sources,
                    stored,
                    capacities,
                    pointer(made),
                    size(count),
                    pointer(call.use(scratch)),
                    size(scratch.size),
                ),
                *(targets, _Options(_CUDA_KERNELS), pointer(statuses), pointer(call.stream.pointer)),
            )
        )
        call.launch(_FINISH, count, _pack_inflate_args(call.report, call.use(self._table)), statuses, made)

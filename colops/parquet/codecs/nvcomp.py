"""Zstd and Gzip on the GPU, by NVIDIA's nvCOMP 5.3 or 6.0. It is not safe on damaged input."""

import ctypes
import importlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import ParquetError
from ...native import abi
from ...runtime.call import Call
from ...runtime.devices.device import pieces_of
from ...runtime.memory.allocation import Buffer
from ..format.descriptors import Codec

# The bound on Zstd's scratch is three times its output. Past this size, nvCOMP reads the pages to tell what they need.
MEASURED_SCRATCH_BYTES = 2**28

_pointer, _size = ctypes.c_void_p, ctypes.c_size_t
_NAMES = {Codec.ZSTD: "Zstd", Codec.GZIP: "Gzip"}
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
    except (ImportError, OSError):
        return None
    properties = (ctypes.c_uint32 * 2)()
    return library if library and not library.nvcompGetProperties(properties) and properties[0] >= _OLDEST else None


@cache
def reads(codec: int) -> bool:
    """Pages lie at any address, so a version that needs them aligned is not used."""
    if codec not in _NAMES or _library() is None:
        return False
    alignments = (_size * 3)()
    status = _library()[f"nvcompBatched{_NAMES[codec]}DecompressGetRequiredAlignments"](_OPTIONS, alignments)
    return not status and alignments[0] == alignments[1] == 1


class Batch:
    """Pages of one codec. Making it sends what the launch needs."""

    def __init__(self, call: Call, codec: int, jobs: NDArray[Any], table: Buffer, send: Callable[..., Buffer]) -> None:
        self._call, self._table, self._count, self._places = call, table, len(jobs), jobs["place"]
        self._name = f"nvcompBatched{_NAMES[codec]}Decompress"
        prefix = jobs["prefix"].astype(np.uint64)
        sizes = jobs["to_size"].astype(np.uint64) - prefix
        self._largest, self._total = _size(sizes.max()), _size(sizes.sum())
        stored = jobs["from_size"].astype(np.uint64) - prefix
        self._arrays = send(jobs["from"] + prefix, stored, sizes, jobs["to"] + prefix)

    def _run(self, function: str, *arguments: Any) -> None:
        if status := _library()[self._name + function](*arguments):
            raise RuntimeError(f'nvCOMP failed with status {status}; decompress="host" does without it')

    def launch(self, describe: Callable[[int], str]) -> None:
        call, count, stream = self._call, _size(self._count), _pointer(self._call.stream.pointer)
        sources, stored, sizes, targets = (
            _pointer(call.memory.use(self._arrays) + 8 * self._count * n) for n in range(4)
        )
        results, needed = call.memory.allocate(12 * self._count, fill=0), _size()
        made, statuses = call.memory.use(results), call.memory.use(results) + 8 * self._count
        bound = (count, self._largest, _OPTIONS, ctypes.byref(needed), self._total)
        if hasattr(_library(), f"{self._name}GetTempSizeAsync"):  # 5.3
            self._run("GetTempSizeAsync", *bound)
        else:
            self._run("GetTempSize", *bound, stream)
        if needed.value > MEASURED_SCRATCH_BYTES:  # this waits for the private stream alone
            measured = (count, self._largest, ctypes.byref(needed), self._total, _OPTIONS)
            self._run("GetTempSizeSync", sources, stored, *measured, _pointer(statuses), stream)
            self._refuse_unparsed(statuses, describe)
        scratch = call.memory.allocate(needed.value)
        work = (count, _pointer(call.memory.use(scratch)), needed, targets, _OPTIONS)
        self._run("Async", sources, stored, sizes, _pointer(made), *work, _pointer(statuses), stream)
        jobs = _pack_inflate_args(call.report, call.memory.use(self._table), self._count)
        call.launch(_FINISH, self._count, jobs, statuses, made)

    def _refuse_unparsed(self, statuses: int, describe: Callable[[int], str]) -> None:
        found = np.empty(self._count, np.int32)
        self._call.stream.download(pieces_of([(found.ctypes.data, statuses, found.nbytes)]))
        if found.any():
            raise ParquetError(f"{describe(int(self._places[found != 0].min()))}: the compressed data is damaged")

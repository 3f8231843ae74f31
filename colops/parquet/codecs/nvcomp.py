"""Decompresses pages on the GPU with NVIDIA's nvCOMP 5.3 or 6.0, which is not safe on damaged input."""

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
from ...runtime.launch import launcher
from ...runtime.memory.allocation import Buffer
from .codec_table import CODECS

# nvCOMP's quick bound on Zstd's scratch is three times the output. If the bound is above this size, we have nvCOMP
# read the pages and say what they really need.
MEASURED_SCRATCH_BYTES = 2**28

_pointer, _size = ctypes.c_void_p, ctypes.c_size_t
_NAMES = {number: codec.nvcomp_name for number, codec in CODECS.items() if codec.nvcomp_name}
_OLDEST_VERSION = 5300
# This backend runs CUDA kernels. The other is the hardware engine, which has a size limit and needs special memory.
_CUDA_KERNELS = 2
_launch_finish = launcher("finish_nvcomp")
_build_decompress_args = abi.builder("DecompressArgs")


class _Options(ctypes.Structure):
    _fields_ = (("backend", ctypes.c_int), ("zeros", ctypes.c_int * 15))


class _Properties(ctypes.Structure):
    _fields_ = (("version", ctypes.c_uint32), ("cudart_version", ctypes.c_uint32))


class _Alignments(ctypes.Structure):
    _fields_ = (("input", _size), ("output", _size), ("temp", _size))


_OPTIONS = _Options(_CUDA_KERNELS)


@cache
def _library() -> Any:
    try:
        library = importlib.import_module("nvidia.libnvcomp").load_library()
    except (ImportError, OSError):
        return None
    properties = _Properties()
    if not library or library.nvcompGetProperties(ctypes.byref(properties)):
        return None
    return library if properties.version >= _OLDEST_VERSION else None


@cache
def reads(codec: int) -> bool:
    """Whether nvCOMP is installed and takes this codec's pages. They lie at any address, so it must not need any
    alignment.
    """
    if codec not in _NAMES or _library() is None:
        return False
    alignments = _Alignments()
    get_alignments = _library()[f"nvcompBatched{_NAMES[codec]}DecompressGetRequiredAlignments"]
    return not get_alignments(_OPTIONS, ctypes.byref(alignments)) and alignments.input == alignments.output == 1


class NvcompBatch:
    """The jobs of one codec in one batch. Making it sends the arrays that nvCOMP takes.

    `table` is the device's copy of `jobs`, and `send` is as in `decompress.prepare_on_device`.
    """

    def __init__(self, call: Call, codec: int, jobs: NDArray[Any], table: Buffer, send: Callable[..., Buffer]) -> None:
        self._call, self._table, self._count, self._places = call, table, len(jobs), jobs["place"]
        self._name = f"nvcompBatched{_NAMES[codec]}Decompress"
        prefix = jobs["prefix"].astype(np.uint64)
        sizes = jobs["target_size"].astype(np.uint64) - prefix
        self._largest, self._total = _size(sizes.max()), _size(sizes.sum())
        stored = jobs["source_size"].astype(np.uint64) - prefix
        self._arrays = send(jobs["source"] + prefix, stored, sizes, jobs["target"] + prefix)

    def _run(self, function: str, *arguments: Any) -> None:
        if status := _library()[self._name + function](*arguments):
            raise RuntimeError(f'nvCOMP failed with status {status}; decompress="host" does without it')

    def launch(self, describe: Callable[[int], str]) -> None:
        call, count, stream = self._call, _size(self._count), _pointer(self._call.stream.pointer)
        sources, stored, sizes, targets = (
            _pointer(call.memory.use(self._arrays) + 8 * self._count * n) for n in range(4)
        )
        # For each page nvCOMP writes the size that it made, in 8 bytes, and a status, in 4.
        results, needed = call.memory.allocate(12 * self._count, fill=0), _size()
        made, statuses = call.memory.use(results), call.memory.use(results) + 8 * self._count
        bound = (count, self._largest, _OPTIONS, ctypes.byref(needed), self._total)
        if hasattr(_library(), f"{self._name}GetTempSizeAsync"):  # its name in version 5.3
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
        jobs = _build_decompress_args(report=call.report, jobs=call.memory.use(self._table), count=self._count)
        _launch_finish(call, self._count, decompress=jobs, statuses=statuses, sizes=made)

    def _refuse_unparsed(self, statuses: int, describe: Callable[[int], str]) -> None:
        """Raises for the first page that nvCOMP could not parse while it measured the scratch."""
        found = np.empty(self._count, np.int32)
        self._call.stream.download(pieces_of([(found.ctypes.data, statuses, found.nbytes)]))
        if found.any():
            raise ParquetError(f"{describe(int(self._places[found != 0].min()))}: the compressed data is damaged")

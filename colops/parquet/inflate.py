"""Decompresses pages: by our kernels, by nvCOMP, or by pyarrow's codecs on the host."""

import ctypes
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..errors import ParquetError
from ..native import abi, library
from ..runtime.call import Call
from ..runtime.cpu import CPU
from ..runtime.device import Device
from ..runtime.memory import Buffer
from ..runtime.status import new_status, read_failure
from . import nvcomp

Codec = abi.enum("Codec")
INFLATION = abi.dtype("Inflation")

# With `decompress="auto"`, host threads take reads below this size and pages above this one. A warp
# needs several times as long for a page as a core does, and wins only when there are many.
SMALL_READ_BYTES = 2**25
GIANT_PAGE_BYTES = 2**22

_LZ4 = abi.Kernel("inflate_lz4", is_heavy=True)
_KERNELS = {Codec.SNAPPY: abi.Kernel("inflate_snappy", is_heavy=True), Codec.LZ4: _LZ4, Codec.LZ4_RAW: _LZ4}


def device_page_limits(device: Device, chunks: NDArray[Any], decompress: str) -> NDArray[np.int64]:
    """For each chunk, the largest page that the device is to decompress."""
    is_small = decompress == "auto" and chunks["declared_bytes"].sum() < SMALL_READ_BYTES
    if decompress == "host" or (is_small and device is not CPU):
        return np.zeros(len(chunks), np.int64)
    limit = GIANT_PAGE_BYTES if decompress == "auto" and device is not CPU else 2**31
    codecs = chunks["codec"].tolist()
    able = {codec for codec in set(codecs) if codec in _KERNELS or (device is not CPU and nvcomp.reads(codec))}
    return np.array([codec in able for codec in codecs]) * limit


def _by_codec(jobs: NDArray[Any]) -> Iterator[tuple[int, int, int]]:
    """Each codec with the range of its jobs, which are sorted by it."""
    bounds = np.searchsorted(jobs["codec"], range(len(Codec) + 1)).tolist()
    return ((codec, first, last) for codec, (first, last) in enumerate(itertools.pairwise(bounds)) if first < last)


def prepare_on_device(call: Call, jobs: NDArray[Any]) -> list[Callable[[], None]]:
    """Uploads the jobs, and returns what launches them."""
    launches: list[Callable[[], None]] = []
    for codec, first, last in _by_codec(jobs):
        table = call.upload(jobs[first:last])
        if codec in _KERNELS:
            launches.append(partial(_launch, call, _KERNELS[codec], table))
        else:
            launches.append(nvcomp.Batch(call, codec, jobs[first:last], table).launch)
    return launches


def _launch(call: Call, kernel: abi.Kernel, jobs: Buffer) -> None:
    call.launch(kernel, jobs.size // INFLATION.itemsize, call.report, call.use(jobs))


def inflate_on_host(call: Call, jobs: NDArray[Any], describe: Callable[[int], str]) -> None:
    """The jobs' addresses are in host memory. Raises at once."""
    for codec, first, last in _by_codec(jobs):
        own = jobs[first:last]
        if codec in _KERNELS:
            status = new_status(CPU.stream())
            host = call.on(CPU.stream(), status)
            host.launch(_KERNELS[codec], len(own), host.report, own.ctypes.data)
            if failure := read_failure(status):
                raise failure.error(failure.message)
            continue
        threads = min(library.THREADS, len(own), int(own["to_size"].sum()) // 2**18 + 1)
        queue = iter(own.tolist())
        with ThreadPoolExecutor(threads) as pool:
            helpers = [pool.submit(_drain, queue, describe) for _ in range(threads - 1)]
            _drain(queue, describe)
            for helper in helpers:
                helper.result()


def _memory(address: int, size: int) -> Any:
    return (ctypes.c_char * size).from_address(address)


def _drain(jobs: Iterator[Any], describe: Callable[[int], str]) -> None:
    for source, target, stored, size, prefix, codec, place in jobs:
        ctypes.memmove(target, source, prefix)
        compressed = pa.foreign_buffer(source + prefix, stored - prefix)
        # A stream says how much it made, which pyarrow's one-shot call does not.
        try:
            with pa.CompressedInputStream(pa.BufferReader(compressed), Codec(codec).name.lower()) as stream:
                made = stream.readinto(_memory(target + prefix, size - prefix)) + len(stream.read(1))
        except (OSError, pa.ArrowInvalid) as error:
            raise ParquetError(f"{describe(place)}: the compressed data is damaged ({error})") from None
        if made != size - prefix:
            found = made if made < size - prefix else "more"
            raise ParquetError(f"{describe(place)}: it decompresses to {found} bytes, not {size - prefix}")

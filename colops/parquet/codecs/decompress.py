"""Chooses where pages are decompressed, and hands each codec's pages to our kernel, to nvCOMP or to pyarrow."""

import bisect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...native import abi
from ...runtime.call import Call
from ...runtime.devices.cpu import CPU
from ...runtime.devices.device import Device
from ...runtime.launch import launcher
from ...runtime.memory.allocation import Buffer
from ...runtime.status import StatusVector
from . import nvcomp, pyarrow_codecs, snappy
from .codec_table import CODECS

DECOMPRESS_JOB = abi.dtype("DecompressJob")

# With `decompress="auto"`, host threads take reads below the first size and pages above the second. A warp needs
# several times as long for a page as a core does, so the GPU wins only when there are many pages. A codec that
# splits its pages into blocks is exempt, since one page then keeps many warps busy.
SMALL_READ_BYTES = 2**25
GIANT_PAGE_BYTES = 2**22

_ANY_SIZE = 2**31
_build_limits = abi.builder("DecompressLimits")
_LAUNCHERS = {number: launcher(codec.kernel, is_heavy=True) for number, codec in CODECS.items() if codec.kernel}


def decompress_limits(device: Device, chunks: NDArray[Any], decompress: str) -> bytes:
    """Makes the `DecompressLimits` struct (see codec_table.h) for a read of these chunks."""
    largest = np.zeros(len(CODECS), np.int64)
    for codec in set(chunks["codec"].tolist()) if decompress != "host" else ():
        if codec not in _LAUNCHERS and (device is CPU or not nvcomp.reads(codec)):
            continue
        if decompress == "device" or device is CPU or CODECS[codec].splits_into_blocks:
            largest[codec] = _ANY_SIZE
        elif chunks["declared_bytes"].sum() >= SMALL_READ_BYTES:
            largest[codec] = GIANT_PAGE_BYTES
    # Finding a page's blocks costs a core half as much as decompressing them. That pays only if other cores would
    # be idle, so `cpu` splits giant pages alone.
    largest_for_one_warp = GIANT_PAGE_BYTES if device is CPU else snappy.BLOCK_BYTES
    return _build_limits(largest_on_device=largest.tobytes(), largest_for_one_warp=largest_for_one_warp)


def prepare_on_device(
    call: Call, jobs: NDArray[Any], send: Callable[..., Buffer], describe: Callable[[int], str]
) -> list[Callable[[], None]]:
    """Returns a function for each codec that launches its jobs. Call those once the upload is queued.

    `send` adds host arrays to that upload, and returns the device buffer in which they will lie end to end.
    `describe` puts a page's place in words.
    """

    def prepare(codec: int, codec_jobs: NDArray[Any], on_device: Buffer) -> Callable[[], None]:
        if codec in _LAUNCHERS:
            return lambda: _launch(call, codec, codec_jobs, call.memory.use(on_device))
        return partial(nvcomp.NvcompBatch(call, codec, codec_jobs, on_device, send).launch, describe)

    return [prepare(codec, codec_jobs, send(codec_jobs)) for codec, codec_jobs in _by_codec(jobs)]


def decompress_on_host(call: Call, jobs: NDArray[Any], describe: Callable[[int], str]) -> None:
    """Runs jobs whose addresses are in host memory. Damage is raised at once."""
    for codec, codec_jobs in _by_codec(jobs):
        if codec in _LAUNCHERS:
            status = StatusVector(CPU.stream(), call.stats)
            _launch(call.on(CPU.stream(), status), codec, codec_jobs, codec_jobs.ctypes.data)
            if failure := status.read_failure():
                raise failure.error(failure.message)
        else:
            pyarrow_codecs.decompress_pages(CODECS[codec], codec_jobs, describe)


def _by_codec(jobs: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yields each codec with its slice of the jobs, which read/load.h has sorted by codec."""
    codecs = jobs["codec"].tolist()
    for codec in sorted(set(codecs)):
        yield codec, jobs[bisect.bisect_left(codecs, codec) : bisect.bisect_right(codecs, codec)]


def _launch(call: Call, codec: int, jobs: NDArray[Any], address: int) -> None:
    if CODECS[codec].splits_into_blocks:
        snappy.launch(call, jobs, address)
    else:
        _LAUNCHERS[codec](call, len(jobs), jobs=address, count=len(jobs))

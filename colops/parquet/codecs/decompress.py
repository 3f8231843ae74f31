"""Decompresses pages: by our kernels, by nvCOMP, or by pyarrow's codecs on the host."""

import bisect
import ctypes
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...errors import ParquetError
from ...native import abi, library
from ...native.threads import for_each
from ...runtime.call import Call
from ...runtime.devices.cpu import CPU
from ...runtime.devices.device import Device
from ...runtime.memory.allocation import Buffer
from ...runtime.status import StatusVector
from ..format.descriptors import Codec
from . import nvcomp

INFLATION = abi.dtype("Inflation")

# With `decompress="auto"`, host threads take reads below this size and pages above this one. A warp needs several
# times as long for a page as a core does, and wins only when there are many. Snappy's pages are many blocks.
SMALL_READ_BYTES = 2**25
GIANT_PAGE_BYTES = 2**22

# Takes host arrays, and gives the buffer in which they will lie end to end.
Send = Callable[..., Buffer]

_JOB_FIELDS = ["from", "to", "from_size", "to_size", "prefix", "codec", "place"]
_ANY_SIZE = 2**31
_SNAPPY, _OURS = int(Codec.SNAPPY), {int(codec) for codec in (Codec.SNAPPY, Codec.LZ4, Codec.LZ4_RAW)}
_BLOCK_BYTES = abi.constant("SNAPPY_BLOCK_BYTES")
_LZ4, _SURVEY, _LINK, _BLOCKS, _RETRY = (
    abi.Kernel(name, is_heavy=True)
    for name in ("inflate_lz4", "survey_snappy", "link_snappy", "inflate_snappy", "retry_snappy")
)


def routing(device: Device, chunks: NDArray[Any], decompress: str) -> bytes:
    """The `Routing` struct (see headers.h)."""
    limits = np.zeros(len(Codec), np.int64)
    for codec in set(chunks["codec"].tolist()) if decompress != "host" else ():
        if codec not in _OURS and (device is CPU or not nvcomp.reads(codec)):
            continue
        if decompress == "device" or device is CPU or codec == _SNAPPY:
            limits[codec] = _ANY_SIZE
        elif chunks["declared_bytes"].sum() >= SMALL_READ_BYTES:
            limits[codec] = GIANT_PAGE_BYTES
    # Finding the blocks costs a core half as much as decompressing them, so it must have others idle.
    whole_limit = GIANT_PAGE_BYTES if device is CPU else _BLOCK_BYTES
    return abi.packer("Routing").pack(limits.tobytes(), whole_limit)


def _by_codec(jobs: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """The jobs are sorted by it."""
    codecs = jobs["codec"].tolist()
    for codec in sorted(set(codecs)):
        yield codec, jobs[bisect.bisect_left(codecs, codec) : bisect.bisect_right(codecs, codec)]


def prepare_on_device(
    call: Call, jobs: NDArray[Any], send: Send, describe: Callable[[int], str]
) -> list[Callable[[], None]]:
    """Sends the jobs, and returns what launches them."""

    def launcher(codec: int, own: NDArray[Any], table: Buffer) -> Callable[[], None]:
        if codec in _OURS:
            return lambda: _launch(call, codec, own, call.memory.use(table))
        return partial(nvcomp.Batch(call, codec, own, table, send).launch, describe)

    return [launcher(codec, own, send(own)) for codec, own in _by_codec(jobs)]


def _launch(call: Call, codec: int, jobs: NDArray[Any], address: int) -> None:
    launches = [(_LZ4, len(jobs))]
    if codec == _SNAPPY:  # it is the first codec, so its warps count from 0
        surveys, blocks = int(jobs["surveys_through"][-1]), int(jobs["blocks_through"][-1])
        pages = len(jobs) if surveys else 0
        launches = [(_SURVEY, surveys), (_LINK, pages), (_BLOCKS, blocks), (_RETRY, pages)]
    for kernel, warps in launches:
        call.launch(kernel, warps, call.report, address, len(jobs))


def inflate_on_host(call: Call, jobs: NDArray[Any], describe: Callable[[int], str]) -> None:
    """The jobs' addresses are in host memory. Raises at once."""
    for codec, own in _by_codec(jobs):
        if codec in _OURS:
            status = StatusVector(CPU.stream())
            _launch(call.on(CPU.stream(), status), codec, own, own.ctypes.data)
            if failure := status.read_failure():
                raise failure.error(failure.message)
        else:
            threads = min(library.THREADS, int(own["to_size"].sum()) // 2**18 + 1)
            for_each(partial(_inflate_page, describe), own[_JOB_FIELDS].tolist(), threads)


def _inflate_page(describe: Callable[[int], str], job: tuple[int, ...]) -> None:
    source, target, stored, size, prefix, codec, place = job
    if prefix:
        ctypes.memmove(target, source, prefix)
    compressed, wanted = pa.foreign_buffer(source + prefix, stored - prefix), size - prefix
    try:
        made = _inflate(codec, compressed, target + prefix, wanted)
    except (OSError, pa.ArrowInvalid) as error:
        raise ParquetError(f"{describe(place)}: the compressed data is damaged ({error})") from None
    if made != wanted:
        found = made if made < wanted else "more"
        raise ParquetError(f"{describe(place)}: it decompresses to {found} bytes, not {wanted}")


def _inflate(codec: int, compressed: pa.Buffer, target: int, size: int) -> int:
    # pyarrow's one-shot call is faster, but refuses a short output for Zstd alone. A stream says how much it made.
    if codec == Codec.ZSTD:
        inflated = pa.decompress(compressed, size, "zstd")
        ctypes.memmove(target, inflated.address, size)
        return size
    with pa.CompressedInputStream(pa.BufferReader(compressed), Codec(codec).name.lower()) as stream:
        return int(stream.readinto((ctypes.c_char * size).from_address(target))) + len(stream.read(1))

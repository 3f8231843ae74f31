"""Brings pages to the device, uncompressed, a batch at a time (see plan.h)."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..layout.storage import NO_HEAP, Heap, reserve_addresses
from ..native import abi, library
from ..runtime.call import Call
from ..runtime.cpu import CPU
from ..runtime.device import PIECE
from .headers import Walked
from .inflate import INFLATION, inflate_on_host, prepare_on_device

PAGE_PADDING = abi.constant("PAGE_PADDING")

_pointer = ctypes.c_void_p
_touch = library.function("touch", _pointer, ctypes.c_int64, ctypes.c_int64)
_plan_load = library.function("plan_load", _pointer, ctypes.c_int64, _pointer, _pointer, _pointer, library.RECEIVER)


def starts_of(sizes: NDArray[Any]) -> NDArray[np.uint64]:
    """Where each item starts when they lie end to end along the first axis."""
    return (np.cumsum(sizes, axis=0) - sizes).astype(np.uint64)


def scratch_bytes(chunks: NDArray[Any]) -> NDArray[Any]:
    """What each chunk needs only until it is decoded."""
    return np.add(chunks["arriving_bytes"], chunks["inflated_bytes"])


def allocate_kept(call: Call, walked: Walked) -> list[Heap]:
    """Gives each string leaf a heap for the pages that its views will point into."""
    chunks = walked.by_leaf(walked.chunks)
    totals = chunks["kept_bytes"].sum(axis=0).tolist()
    having = [leaf for leaf, total in enumerate(totals) if total]
    heaps, places, addresses = [NO_HEAP] * len(totals), [0] * len(totals), [0] * len(totals)
    for leaf, buffer in zip(having, call.allocate_many([totals[leaf] + PAGE_PADDING for leaf in having]), strict=True):
        places[leaf], addresses[leaf] = call.use(buffer), reserve_addresses(buffer.size)
        heaps[leaf] = {addresses[leaf]: buffer}
    starts = starts_of(chunks["kept_bytes"])
    chunks["kept"] = starts + np.array(places, np.uint64)
    chunks["kept_address"] = starts + np.array(addresses, np.uint64)
    return heaps


class Load:
    """One batch on a private stream. Making it queues the copies, and `launch` the decompression.

    The two are apart so that other uploads can go between: a copy queued behind a kernel would hold
    its staging slot until that kernel had ended.
    """

    def __init__(self, call: Call, walked: Walked, chunks: NDArray[Any]) -> None:
        self.scratch = call.allocate(int(scratch_bytes(chunks).sum()) + PAGE_PADDING)
        host = np.empty(int(chunks["host_bytes"].sum()), np.uint8)
        with walked.readable(chunks):
            arguments = (
                chunks.ctypes.data,
                len(chunks),
                walked.pages.ctypes.data,
                call.use(self.scratch),
                host.ctypes.data,
            )
            tables = library.tables(_plan_load, arguments, PIECE, INFLATION, PIECE, INFLATION)
            assert tables is not None
            reads, host_jobs, uploads, device_jobs = tables
            if len(host_jobs):
                _touch(host.ctypes.data, host.size, library.THREADS)
                CPU.stream().upload(reads)
                inflate_on_host(call, host_jobs, walked.names)
            call.stream.upload(uploads)
        self._launches: Sequence[Any] = prepare_on_device(call, device_jobs) if len(device_jobs) else ()

    def launch(self) -> None:
        for launch in self._launches:
            launch()

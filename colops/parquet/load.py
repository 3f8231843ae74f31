"""Brings pages to the device, uncompressed, a batch at a time (see plan.h)."""

import ctypes
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..layout.storage import NO_HEAP, Heap, reserve_addresses
from ..native import abi, library
from ..runtime.call import Call
from ..runtime.cpu import CPU
from ..runtime.device import PIECE, pieces_of
from ..runtime.memory import Buffer
from .headers import Walked, pick, whole
from .inflate import INFLATION, inflate_on_host, prepare_on_device

PAGE_PADDING = abi.constant("PAGE_PADDING")

_LOAD_TABLES = (PIECE, INFLATION, PIECE, INFLATION)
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
    """One batch on a private stream. Other threads copy it from `start` on, and `finish` queues its decompression."""

    def __init__(self, call: Call, walked: Walked, numbers: NDArray[Any]) -> None:
        self.call, self.numbers = call, numbers
        self._walked = walked
        self._held: list[NDArray[Any]] = []  # what the copies read
        self._sent: list[tuple[int, int, int]] = []
        self._under_way = ExitStack()

    def start(self) -> None:
        call, walked, chunks = self.call, self._walked, pick(self._walked.chunks, self.numbers)
        self.scratch = call.allocate(int(scratch_bytes(chunks).sum()) + PAGE_PADDING)
        host = np.empty(int(chunks["host_bytes"].sum()), np.uint8)
        self._held.append(host)
        self._under_way.enter_context(walked.readable(chunks))
        places = (walked.pages.ctypes.data, call.use(self.scratch), host.ctypes.data)
        tables = library.tables(_plan_load, (chunks.ctypes.data, len(chunks), *places), *_LOAD_TABLES)
        reads, host_jobs, uploads, device_jobs = tables
        if len(host_jobs):
            _touch(host.ctypes.data, host.size, library.THREADS)
            CPU.stream().upload(reads)
            inflate_on_host(call, host_jobs, walked.names)
        self._launches = prepare_on_device(call, device_jobs, self._send)
        pieces = np.concatenate([whole(uploads), whole(pieces_of(self._sent))])
        self._under_way.enter_context(call.stream.uploading(pieces))

    def _send(self, *arrays: NDArray[Any]) -> Buffer:
        """Has tables cross with the pages. The padding keeps a copy from running on into the next allocation."""
        buffer = self.call.allocate(sum(array.nbytes for array in arrays) + PAGE_PADDING)
        address = self.call.use(buffer)
        for array in arrays:
            self._held.append(array)
            self._sent.append((array.ctypes.data, address, array.nbytes))
            address += array.nbytes
        return buffer

    def finish(self) -> None:
        self._under_way.close()
        self._held.clear()
        while self._launches:
            self._launches.pop()()

    def cancel(self, error: BaseException) -> None:
        self._under_way.__exit__(type(error), error, error.__traceback__)

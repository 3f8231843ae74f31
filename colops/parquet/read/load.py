"""Brings pages to the device, uncompressed, a batch at a time (see load.h)."""

import ctypes
import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...layout.storage import NO_HEAP, Heap, reserve_addresses
from ...native import abi, library
from ...native.threads import in_background
from ...runtime.call import Call
from ...runtime.devices.cpu import CPU
from ...runtime.devices.device import IN_MEMORY, PIECE
from ...runtime.memory.allocation import Buffer
from ..codecs.decompress import INFLATION, inflate_on_host, prepare_on_device
from ..format.descriptors import PAGE_PADDING, scratch_bytes
from .batches import Batch
from .page_table import PageTable

# Uploads and jobs for the device; then reads, jobs and uploads for the host.
_LOAD_TABLES = (PIECE, INFLATION, PIECE, INFLATION, PIECE)
_KEPT, _pack_piece = abi.packer("Kept"), abi.packer("Piece").pack
_pointer, _integer = ctypes.c_void_p, ctypes.c_int64
_touch = library.function("touch", _pointer, _integer, _integer)
_plan_load = library.function("plan_load", *(_pointer, _integer, _pointer) * 2, _pointer)


class KeptPages:
    """A heap for each leaf, of the pages that its string views will point into."""

    def __init__(self, call: Call, page_table: PageTable) -> None:
        totals = page_table.by_leaf(page_table.chunks)["kept_bytes"].sum(axis=0).tolist()
        call.memory.require_room(sum(totals), "the pages of string columns")
        having = [leaf for leaf, total in enumerate(totals) if total]
        self.buffers = call.memory.allocate_many([totals[leaf] + PAGE_PADDING for leaf in having])
        self.heaps: list[Heap] = [NO_HEAP] * len(totals)
        self.cursors = ctypes.create_string_buffer(_KEPT.size * len(totals))
        for leaf, buffer in zip(having, self.buffers, strict=True):
            address = reserve_addresses(buffer.size)
            self.heaps[leaf] = {address: buffer}
            _KEPT.pack_into(self.cursors, _KEPT.size * leaf, call.memory.use(buffer), address)


class Load:
    """One batch on a private stream. Other threads copy it from `start` on, and `finish` queues its decompression."""

    def __init__(self, call: Call, page_table: PageTable, batch: Batch) -> None:
        self.call, self.batch = call, batch
        self._page_table = page_table
        self._held: list[NDArray[Any]] = []  # what the copies read
        self._sent: list[tuple[int, ...]] = []
        self._under_way = ExitStack()

    def start(self, kept: KeptPages) -> None:
        call, page_table, chunks = self.call, self._page_table, self.batch.chunks
        self.scratch = call.memory.allocate(int(scratch_bytes(chunks).sum()) + PAGE_PADDING)
        host = np.empty(int(chunks["host_bytes"].sum()), np.uint8)
        page_table.open(chunks, self._under_way)
        places = (kept.cursors, len(kept.heaps), call.memory.use(self.scratch), host.ctypes.data)
        arguments = (chunks.ctypes.data, len(chunks), page_table.pages.ctypes.data, *places)
        uploads, device_jobs, *on_host = library.tables(_plan_load, arguments, *_LOAD_TABLES)
        self._launches = prepare_on_device(call, device_jobs, self._send, page_table.names)
        if on_host:
            self._under_way.enter_context(self._inflating(host, *on_host))
        pieces = np.frombuffer(b"".join([uploads.data, *itertools.starmap(_pack_piece, self._sent)]), PIECE)
        self._under_way.enter_context(call.stream.uploading(pieces))

    @contextmanager
    def _inflating(
        self, host: NDArray[Any], reads: NDArray[Any], jobs: NDArray[Any], uploads: NDArray[Any]
    ) -> Iterator[None]:
        def inflate() -> None:
            _touch(host.ctypes.data, host.size, library.THREADS)
            CPU.stream().upload(reads)
            inflate_on_host(self.call, jobs, self._page_table.names)

        with in_background(inflate):
            yield
        self.call.stream.upload(uploads)

    def _send(self, *arrays: NDArray[Any]) -> Buffer:
        """Has tables cross with the pages. The padding keeps a copy from running on into the next allocation."""
        buffer = self.call.memory.allocate(sum(array.nbytes for array in arrays) + PAGE_PADDING)
        address = self.call.memory.use(buffer)
        for array in arrays:
            self._held.append(array)
            self._sent.append((IN_MEMORY, array.ctypes.data, address, array.nbytes))
            address += array.nbytes
        return buffer

    def finish(self) -> None:
        self._under_way.close()
        self._held.clear()
        while self._launches:
            self._launches.pop()()

    def cancel(self, error: BaseException) -> None:
        self._under_way.__exit__(type(error), error, error.__traceback__)

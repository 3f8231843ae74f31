"""Runs batches of chunks through upload, decompression and decode, on private streams.

While the GPU works on one batch, host threads upload the next ones on other streams, and this thread plans.
A batch's scratch is allocated on its stream and dropped at once, so the next batch there reuses it. Nothing
here waits for the user's stream. At the end, that stream is made to follow the private ones, by events.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from ...errors import ParquetError
from ...layout.table_data import TableData
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from ...runtime.ordering import inherit_failure
from ...runtime.sites import Places
from ...runtime.status import StatusVector
from ..encodings.encoding_table import WAITING_ENCODINGS
from ..format.descriptors import copy_of, pick, scratch_bytes, stored_bytes
from .batches import batches_of, stream_count
from .decode import BatchDecode
from .load import BatchLoad, StringHeaps
from .outputs import Outputs
from .page_table import PageTable

# A function that is told how many bytes of the files have just been read.
Progress = Callable[[int], Any] | None
# This many batches are being uploaded while this thread works on another.
PREFETCHED_BATCHES = 2
# Finishing a batch may wait for its first kernels, so this many later ones are started meanwhile.
UNFINISHED_BATCHES = 2


class _PrivateStreams:
    """The streams of one read. They share a status of their own, which the user's call inherits in `join`.

    Buffers that outlast a batch are made on the stream `first`. Small uploads use that stream too, so it gets a batch
    only if the read has just one. A copy that is queued behind a kernel blocks its staging slot until the kernel ends.
    """

    def __init__(self, call: Call, page_table: PageTable) -> None:
        call.name_places(Places(page_table.names, ParquetError))
        self._call, self._page_table = call, page_table
        self._batches = batches = batches_of(call, page_table)
        self._status = StatusVector(call.device.private_stream(), call.stats)
        self.first = call.on(self._status.stream, self._status)
        numbers = range(1, min(len(batches), stream_count(page_table)) + 1) if len(batches) > 1 else ()
        self._others = [call.on(call.device.private_stream(number), self._status) for number in numbers]
        for other in self._others:
            self._status.allocation.record_use(other.stream)
        self._shared: list[Buffer] = []
        self.strings = StringHeaps(self.first, page_table)
        self.share(self.strings.buffers)

    def share(self, buffers: Iterable[Buffer | None]) -> None:
        """Lets the other streams use buffers that were made on the first, and that batches reach by address."""
        self._shared += (distinct := {buffer.allocation: buffer for buffer in buffers if buffer}.values())
        for other in self._others:
            other.stream.follow(self.first.stream)
            other.memory.use_all(distinct)

    def join(self) -> None:
        """Makes the user's stream follow all the private ones, and the user's call fail if any of their work did."""
        for private in (self.first, *self._others):
            self._call.stream.follow(private.stream)
        self._call.memory.use_all(self._shared)
        inherit_failure(self._call, self._status, self._call.number)

    def load_batches(
        self,
        on_loaded: Callable[[BatchLoad], None],
        while_uploading: Callable[[], Any] | None = None,
        keeps_scratch: bool = False,
    ) -> None:
        """Loads every batch, and calls `on_loaded` for each once its decompression is queued.

        If there are several batches, `while_uploading` is called once, while other threads upload the first ones.
        """
        calls, chunk_sizes = self._others or [self.first], scratch_bytes(self._page_table.chunks)
        sizes = [int(chunk_sizes[batch].sum()) for batch in self._batches]
        if not keeps_scratch:  # the allocator gives a stream its last block again only if that is large enough
            largest = [max(sizes[turn :: len(calls)], default=0) for turn in range(len(calls))]
            sizes = [largest[number % len(calls)] for number in range(len(sizes))]
        batches = zip(itertools.cycle(calls), self._batches, sizes, strict=False)
        waiting = deque(BatchLoad(call, self._page_table, batch, size) for call, batch, size in batches)
        started: deque[BatchLoad] = deque()

        def start(count: int) -> None:
            while waiting and len(started) < count:
                started.append(waiting.popleft())
                started[-1].start(self.strings)

        try:
            start(PREFETCHED_BATCHES)
            if len(started) > 1 and while_uploading:
                while_uploading()
            while started:
                with self._page_table.naming_failed_file():
                    started[0].finish()
                start(PREFETCHED_BATCHES + 1)
                on_loaded(started.popleft())
        except BaseException as error:
            for load in reversed(started):
                load.cancel(error)
            raise


def read(call: Call, page_table: PageTable, progress: Progress) -> TableData:
    """Loads and decodes all the pages of a page table."""
    if (page_table.chunks["encodings"] & WAITING_ENCODINGS).any():
        call.count_wait()  # once, for all the private streams
    streams = _PrivateStreams(call, page_table)
    heaps = streams.strings.heaps
    unfinished: deque[tuple[BatchDecode, BatchLoad]] = deque()  # a load keeps its batch's pages

    @cache
    def outputs() -> Outputs:
        """Allocates the columns on first use, so that the first uploads need not wait for that."""
        made = Outputs(streams.first, page_table, page_table.chunks)
        streams.share(made.buffers())
        return made

    def decode(load: BatchLoad) -> None:
        outputs()
        batch = BatchDecode(load.call, pick(page_table.chunks, load.numbers), page_table.pages)
        if is_unfinished := batch.start():
            unfinished.append((batch, load))
        if len(unfinished) > UNFINISHED_BATCHES * is_unfinished:
            unfinished[0][0].finish(heaps)
            unfinished.popleft()
        if progress:
            progress(stored_bytes(load.chunks))

    streams.load_batches(on_loaded=decode, while_uploading=outputs)
    for batch, _ in unfinished:
        batch.finish(heaps)
    outputs()
    streams.join()
    return outputs().finish(call, heaps)


class ResidentPages:
    """All the pages of a page table, kept uncompressed on the device, so that they can be decoded many times."""

    def __init__(self, call: Call, page_table: PageTable) -> None:
        self._page_table = page_table
        sizes = scratch_bytes(page_table.chunks) + page_table.chunks["heap_bytes"]
        call.memory.require_room(int(sizes.sum()), "the pages")
        streams = _PrivateStreams(call, page_table)
        self._heaps, self.buffers = streams.strings.heaps, list(streams.strings.buffers)
        streams.load_batches(on_loaded=lambda load: self.buffers.append(load.scratch), keeps_scratch=True)
        streams.join()
        self._pins = [call.memory.pin(buffer) for buffer in self.buffers]  # the page table has their addresses
        page_table.release_files()

    def decode(self, call: Call) -> TableData:
        call.name_places(Places(self._page_table.names, ParquetError))
        call.memory.use_all(self.buffers)
        chunks = copy_of(self._page_table.chunks)  # several threads may decode at once
        outputs, heaps = Outputs(call, self._page_table, chunks), list(self._heaps)
        BatchDecode(call, chunks, self._page_table.pages).launch(heaps)
        return outputs.finish(call, heaps)

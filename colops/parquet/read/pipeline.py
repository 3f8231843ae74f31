"""Runs batches of chunks through upload, decompression and decode, on private streams.

While the GPU works on one batch, host threads upload the next ones on other streams, and this thread plans.
A batch's scratch is allocated on its stream and dropped at once, so the next batch there reuses it. Nothing
here waits for the user's stream. At the end, that stream is made to follow the private ones, by events.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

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
from .picking import RowPicker
from .plain_columns import JoinedColumns

# A function that is told how many bytes of the files have just been read.
Progress = Callable[[int], Any] | None
# A load, and the function that gets it once its decompression is queued.
_LoadAndNext = tuple[BatchLoad, Callable[[BatchLoad], Any]]
# This many batches are being uploaded while this thread works on another.
PREFETCHED_BATCHES = 2
# Finishing a batch may wait for its first kernels, so this many later ones are started meanwhile.
UNFINISHED_BATCHES = 2


class PageRead(NamedTuple):
    page_table: PageTable
    joined: JoinedColumns | None = None  # the columns that it shares with other windows of row groups
    picker: RowPicker | None = None  # for a read of some rows


class _PrivateStreams:
    """The streams of one read. They share a status of their own, which the user's call inherits in `join`.

    Buffers that outlast a batch are made on the stream `first`. Small uploads use that stream too, so it gets a batch
    only if the read has just one. A copy that is queued behind a kernel blocks its staging slot until the kernel ends.
    So a read that overlaps another goes on where that left off in the round of streams, after `earlier_batches`.
    """

    def __init__(self, call: Call, page_table: PageTable, earlier_batches: int = 0) -> None:
        call.name_places(Places(page_table.names, ParquetError))
        self._call, self._page_table = call, page_table
        self._batches = batches = batches_of(call, page_table)
        self._status = StatusVector(call.device.private_stream(), call.stats)
        self.first = call.on(self._status.stream, self._status)
        count = stream_count(page_table) if len(batches) > 1 else 0
        numbers = [1 + (earlier_batches + turn) % count for turn in range(min(len(batches), count))]
        self._others = [call.on(call.device.private_stream(number), self._status) for number in numbers]
        for other in self._others:
            self._status.allocation.record_use(other.stream)
        self.strings = StringHeaps(self.first, page_table)
        self.share(self.strings.buffers)

    def share(self, buffers: Iterable[Buffer | None]) -> None:
        """Lets the other streams use buffers that were made on the first, and that batches reach by address."""
        distinct = {buffer.allocation: buffer for buffer in buffers if buffer}.values() if self._others else ()
        for other in self._others:
            other.stream.follow(self.first.stream)
            other.memory.use_all(distinct)

    def join(self) -> None:
        """Makes the user's stream follow all the private ones, and the user's call fail if any of their work did."""
        for private in (self.first, *self._others):
            self._call.stream.follow(private.stream)
        inherit_failure(self._call, self._status, self._call.number)

    def loads(self, keeps_scratch: bool = False) -> deque[BatchLoad]:
        """Returns a load for each batch. None has been started."""
        chunk_sizes = scratch_bytes(self._page_table.chunks)
        sizes = [int(chunk_sizes[batch].sum()) for batch in self._batches]
        calls = self._calls_of_batches() if self._others else [self.first] * len(sizes)
        if not keeps_scratch:  # the allocator gives a stream its last block again only if that is large enough
            largest = dict(sorted(zip(calls, sizes, strict=True), key=itemgetter(1)))
            sizes = [largest[call] for call in calls]
        batches = zip(calls, self._batches, sizes, strict=True)
        return deque(BatchLoad(call, self._page_table, batch, size, self.strings) for call, batch, size in batches)

    def _calls_of_batches(self) -> list[Call]:
        """Gives the batches the streams in turn. If only a few must wait, they keep theirs, since they take long."""
        waits = self._page_table.chunks["encodings"] & WAITING_ENCODINGS
        waiting = len(list(itertools.takewhile(lambda batch: waits[batch].any(), self._batches)))
        kept = waiting if waiting <= len(self._others) - 2 else 0
        turns = itertools.chain(self._others[:kept], itertools.cycle(self._others[kept:]))
        return list(itertools.islice(turns, len(self._batches)))


def _load_in_turn(loads: Iterator[_LoadAndNext], while_uploading: Callable[[], Any] = tuple) -> None:
    """Runs the loads. It calls `while_uploading` while other threads upload the first ones."""
    started: deque[_LoadAndNext] = deque()

    def start(count: int) -> None:
        while len(started) < count and (pair := next(loads, None)):
            started.append(pair)
            pair[0].start()

    try:
        start(PREFETCHED_BATCHES)
        if started:
            while_uploading()
        while started:
            started[0][0].finish()
            start(PREFETCHED_BATCHES + 1)
            load, on_loaded = started.popleft()
            on_loaded(load)
            del load, on_loaded  # the next batch may need its scratch
    except BaseException as error:
        for load, _ in reversed(started):
            load.cancel(error)
        raise


class _Read:
    """Decodes the batches of one `PageRead` as they arrive, and gives its columns to `on_result` after the last."""

    def __init__(
        self, call: Call, read: PageRead, progress: Progress, earlier_batches: int, on_result: Callable[..., None]
    ) -> None:
        page_table, self._joined, self._picker = read
        if (page_table.chunks["encodings"] & WAITING_ENCODINGS).any():
            call.count_wait()  # once, for all the private streams
        self._call, self._page_table, self._progress, self._on_result = call, page_table, progress, on_result
        self._streams = _PrivateStreams(call, page_table, earlier_batches)
        self._waiting = self._streams.loads()
        self.batch_count = self._undecoded = len(self._waiting)
        self._unfinished: deque[tuple[BatchDecode, BatchLoad]] = deque()  # a load keeps its batch's pages
        self._outputs: Outputs | None = None

    def loads(self) -> Iterator[_LoadAndNext]:
        while self._waiting:
            # An unfinished batch still has its stream's scratch, and its wait would include the new upload.
            while any(load.call is self._waiting[0].call for _, load in self._unfinished):
                self._finish_oldest_batch()
            yield self._waiting.popleft(), self._decode
        if not self.batch_count:
            self._finish()

    def allocate_outputs(self) -> Outputs:
        """Allocates the columns, once. That is put off so that the first uploads need not wait for it."""
        if self._outputs is None:
            self._outputs = Outputs(self._streams.first, self._page_table, self._page_table.chunks, self._joined)
            self._streams.share(self._outputs.buffers())
        return self._outputs

    def _decode(self, load: BatchLoad) -> None:
        self.allocate_outputs()
        batch = BatchDecode(load.call, pick(self._page_table.chunks, load.numbers), self._page_table.pages)
        if is_unfinished := batch.start():
            self._unfinished.append((batch, load))
        if len(self._unfinished) > UNFINISHED_BATCHES * is_unfinished:
            self._finish_oldest_batch()
        if self._progress:
            self._progress(stored_bytes(load.chunks))
        self._undecoded -= 1
        if not self._undecoded:
            self._finish()

    def _finish_oldest_batch(self) -> None:
        self._unfinished[0][0].finish(self._streams.strings.heaps)
        self._unfinished.popleft()

    def _finish(self) -> None:
        while self._unfinished:
            self._finish_oldest_batch()
        outputs = self.allocate_outputs()
        self._streams.join()
        decoded = outputs.finish(self._call, self._streams.strings.heaps)
        self._on_result(self._picker.pick(self._call, decoded) if self._picker else decoded)


def read(call: Call, reads: Iterable[PageRead], progress: Progress) -> list[TableData]:
    """Loads and decodes the pages of each read. It is taken while the last batches of the one before are uploaded."""
    results: dict[int, TableData] = {}
    latest: deque[_Read] = deque(maxlen=1)

    def loads() -> Iterator[_LoadAndNext]:
        batches = 0
        for number, page_read in enumerate(reads):
            latest.append(_Read(call, page_read, progress, batches, partial(results.__setitem__, number)))
            batches += latest[0].batch_count
            yield from latest[0].loads()

    _load_in_turn(loads(), while_uploading=lambda: latest[0].allocate_outputs())
    return [results[number] for number in range(len(results))]


class ResidentPages:
    """All the pages of a page table, kept uncompressed on the device, so that they can be decoded many times."""

    def __init__(self, call: Call, page_table: PageTable) -> None:
        self._page_table = page_table
        sizes = scratch_bytes(page_table.chunks) + page_table.chunks["heap_bytes"]
        call.memory.require_room(int(sizes.sum()), "the pages")
        streams = _PrivateStreams(call, page_table)
        self._heaps, self.buffers = streams.strings.heaps, list(streams.strings.buffers)
        loads = streams.loads(keeps_scratch=True)
        _load_in_turn((load, lambda load: self.buffers.append(load.scratch)) for load in loads)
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

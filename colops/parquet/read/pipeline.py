"""Runs batches of chunks through upload, decompression and decode, on private streams.

While the GPU works on one batch, host threads upload the next ones on other streams, and this thread plans.
A batch's scratch is allocated on its stream and dropped at once, so the next batch there reuses it. Nothing
here waits for the user's stream: it joins at the end, by events.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

from ...errors import ParquetError
from ...layout.table_data import TableData
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from ...runtime.ordering import inherit_failure
from ...runtime.sites import Places
from ...runtime.status import StatusVector
from ..format.descriptors import pick, scratch_bytes, stored_bytes
from .batches import batches_of
from .decode import Decode
from .load import KeptPages, Load
from .outputs import Outputs
from .page_table import PageTable

# Takes the stored bytes that have just been read.
Progress = Callable[[int], Any] | None
# Decompressing a batch takes as long as its longest job, so several must be under way at once. CUDA has
# eight hardware queues, and with more streams than that one might queue behind the user's.
STREAMS = 6
# Batches that are being uploaded while this thread works on one.
AHEAD = 2


class _PrivateStreams:
    """They share a status of their own, which the user's call inherits when they join it.

    Buffers that outlast a batch are made on the first. Small uploads use that one too, so it takes a batch
    only if there is no other: a copy queued behind a kernel holds its staging slot until that has ended.
    """

    def __init__(self, call: Call, page_table: PageTable) -> None:
        call.name_places(Places(page_table.names, ParquetError))
        self._call, self._page_table = call, page_table
        self._batches = batches = batches_of(call, page_table)
        self._status = StatusVector(call.device.private_stream())
        self.first = call.on(self._status.stream, self._status)
        numbers = range(1, min(len(batches), STREAMS) + 1) if len(batches) > 1 else ()
        self._others = [call.on(call.device.private_stream(number), self._status) for number in numbers]
        for other in self._others:
            self._status.allocation.record_use(other.stream)
        self._shared: list[Buffer] = []
        self.kept = KeptPages(self.first, page_table)
        self.share(self.kept.buffers)

    def share(self, buffers: Iterable[Buffer | None]) -> None:
        """For buffers made on the first stream, which batches reach by address."""
        self._shared += (distinct := {buffer.allocation: buffer for buffer in buffers if buffer}.values())
        for other in self._others:
            other.stream.follow(self.first.stream)
            other.memory.use_all(distinct)

    def join(self) -> None:
        for private in (self.first, *self._others):
            self._call.stream.follow(private.stream)
        self._call.memory.use_all(self._shared)
        inherit_failure(self._call, self._status, self._call.number)

    def run(self, then: Callable[[Load], None], meanwhile: Callable[[], Any] = tuple) -> None:
        """Gives `then` each batch once its decompression is queued. `meanwhile` runs while several first cross."""
        alone = sum(batch.is_slow for batch in self._batches)  # those come first
        calls = itertools.chain(self._others[:alone], itertools.cycle(self._others[alone:] or [self.first]))
        waiting = deque(Load(call, self._page_table, batch) for batch, call in zip(self._batches, calls, strict=False))
        started: deque[Load] = deque()

        def start(count: int) -> None:
            while waiting and len(started) < count:
                started.append(waiting.popleft())
                started[-1].start(self.kept)

        try:
            start(AHEAD)
            if len(started) > 1:
                meanwhile()
            while started:
                started[0].finish()
                start(AHEAD + 1)
                then(started.popleft())
        except BaseException as error:
            for load in reversed(started):
                load.cancel(error)
            raise


def read(call: Call, page_table: PageTable, progress: Progress) -> TableData:
    streams = _PrivateStreams(call, page_table)
    heaps = streams.kept.heaps
    held: list[Load] = []

    @cache
    def outputs() -> Outputs:
        """Made late, while the first batches are on their way."""
        made = Outputs(streams.first, page_table)
        streams.share(made.buffers())
        return made

    def decode(load: Load) -> None:
        numbers = load.batch.chunks["number"]
        if load.batch.is_held:
            held.append(load)
        else:
            Decode(load.call, pick(outputs().chunks, numbers), page_table.pages).launch(heaps)
        if progress and not load.batch.is_slow:  # whose chunks come again
            progress(stored_bytes(load.batch.chunks))

    streams.run(decode, outputs)
    outputs()
    streams.join()
    if held:
        call.memory.use_all(load.scratch for load in held)
        late = np.unique(np.concatenate([load.batch.chunks["number"] for load in held]))
        Decode(call, pick(outputs().chunks, late), page_table.pages).launch(heaps)
    return outputs().finish(call, heaps)


class ResidentPages:
    """All pages of some chunks, uncompressed on the device."""

    def __init__(self, call: Call, page_table: PageTable) -> None:
        self._page_table = page_table
        call.memory.require_room(
            int((scratch_bytes(page_table.chunks) + page_table.chunks["kept_bytes"]).sum()), "the pages"
        )
        streams = _PrivateStreams(call, page_table)
        self._heaps, self.buffers = streams.kept.heaps, list(streams.kept.buffers)
        streams.run(lambda load: self.buffers.append(load.scratch))
        streams.join()
        call.memory.use_all(self.buffers)
        self._loans = [call.memory.pin(buffer) for buffer in self.buffers]  # the page table has their addresses
        page_table.release_files()

    def decode(self, call: Call) -> TableData:
        call.name_places(Places(self._page_table.names, ParquetError))
        call.memory.use_all(self.buffers)
        outputs, heaps = Outputs(call, self._page_table), list(self._heaps)
        Decode(call, outputs.chunks, self._page_table.pages).launch(heaps)
        return outputs.finish(call, heaps)

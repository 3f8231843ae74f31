"""Runs batches of chunks through upload, decompression and decode, on private streams.

While the GPU works on one batch, host threads upload the next ones on other streams, and this thread plans.
A batch's scratch is allocated on its stream and dropped at once, so the next batch there reuses it. Nothing
here waits for the user's stream: it joins at the end, by events.
"""

from collections import deque
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ParquetError
from ..layout.rows import Rows
from ..runtime.call import Call
from ..runtime.faults import Places
from ..runtime.memory import Buffer
from ..runtime.status import new_status
from .decode import Decode
from .headers import OPEN_FILES, Walked
from .load import KeptPages, Load
from .outputs import Outputs
from .tables import Encoding, pick, scratch_bytes, stored_bytes

# Decompressing a batch takes as long as its longest job, so several must be under way at once. CUDA has
# eight hardware queues, and with more streams than that one might queue behind the user's.
STREAMS = 6
# Batches that are being uploaded while this thread works on one.
AHEAD = 2
# All streams' batches make up the scratch. Those with long jobs are larger, so that few wait for a stream.
BATCH_BYTES = 192 * 2**20
LONG_JOB_BYTES, LONG_BATCH_FACTOR = 2**18, 2


def _batches(call: Call, walked: Walked, numbers: NDArray[Any]) -> list[NDArray[Any]]:
    """Splits chunk numbers. Long jobs go first, so that the end of a read does not wait for one."""
    if not len(numbers):
        return []
    chunks, limit = walked.chunks, call.fit_to_limit(BATCH_BYTES)
    sizes = scratch_bytes(chunks) + chunks["kept_bytes"] + chunks["dictionary_size"] * chunks["width"]
    if sizes[numbers].sum() <= limit and len(walked.files) <= OPEN_FILES:
        return [numbers]
    sizes[chunks["longest_job"] > LONG_JOB_BYTES] //= call.fit_to_limit(LONG_BATCH_FACTOR * limit) // limit
    file_groups = walked.file_numbers // OPEN_FILES
    order = numbers[np.lexsort((-np.frexp(chunks["longest_job"][numbers])[1], file_groups[numbers]))]
    batch_numbers = (np.cumsum(sizes[order]) - sizes[order]) // limit
    return np.split(order, np.flatnonzero(np.diff(batch_numbers) | np.diff(file_groups[order])) + 1)


class _PrivateStreams:
    """They share a status of their own, which the user's call inherits when they join it.

    Buffers that outlast a batch are made on the first. Small uploads use that one too, so it takes a batch
    only if there is no other: a copy queued behind a kernel holds its staging slot until that has ended.
    """

    def __init__(self, call: Call, walked: Walked, batches: list[NDArray[Any]]) -> None:
        call.name_places(Places(walked.names, ParquetError))
        self._call, self._walked, self._batches = call, walked, batches
        self._status = new_status(call.device.private_stream())
        self.first = call.on(self._status.stream, self._status)
        numbers = range(1, min(len(batches), STREAMS) + 1) if len(batches) > 1 else ()
        self._others = [call.on(call.device.private_stream(number), self._status) for number in numbers]
        for other in self._others:
            self._status.allocation.used_on(other.stream)
        self._shared: list[Buffer] = []
        self.kept = KeptPages(self.first, walked)
        self.share(self.kept.buffers)

    def share(self, buffers: Iterable[Buffer | None]) -> None:
        """For buffers made on the first stream, which batches reach by address."""
        self._shared += (distinct := {buffer.allocation: buffer for buffer in buffers if buffer}.values())
        for other in self._others:
            other.stream.follow(self.first.stream)
            other.use_all(distinct)

    def join(self) -> None:
        for private in (self.first, *self._others):
            self._call.stream.follow(private.stream)
        self._call.use_all(self._shared)
        self._call.inherit(self._status, self._call.number)

    def run(self, then: Callable[[Load], None], meanwhile: Callable[[], Any] = tuple) -> None:
        """Gives `then` each batch once its decompression is queued. `meanwhile` runs while several first cross."""
        calls = self._others or [self.first]
        waiting = deque(Load(calls[n % len(calls)], self._walked, batch) for n, batch in enumerate(self._batches))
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


def read(call: Call, walked: Walked, progress: Callable[[int], Any] | None) -> Rows:
    # DELTA_BYTE_ARRAY needs a wait, so its chunks stay on the device and are all decoded last.
    waits = walked.chunks["encodings"] >> int(Encoding.DELTA_BYTE_ARRAY) & 1
    late = waits.nonzero()[0]
    batches = _batches(call, walked, (waits == 0).nonzero()[0]) + _batches(call, walked, late)
    streams = _PrivateStreams(call, walked, batches)
    heaps = streams.kept.heaps
    held: list[Buffer | None] = []

    @cache
    def outputs() -> Outputs:
        """Made late, while the first batches are on their way."""
        made = Outputs(streams.first, walked)
        streams.share(made.buffers())
        return made

    def decode(load: Load) -> None:
        if waits[load.numbers[0]]:
            held.append(load.scratch)
        else:
            Decode(load.call, pick(outputs().chunks, load.numbers), walked.pages).launch(heaps)
        if progress:
            progress(stored_bytes(pick(walked.chunks, load.numbers)))

    streams.run(decode, outputs)
    outputs()
    streams.join()
    if held:
        call.use_all(held)
        Decode(call, pick(outputs().chunks, late), walked.pages).launch(heaps)
    return outputs().finish(call, heaps)


class ResidentPages:
    """All pages of some chunks, uncompressed on the device."""

    def __init__(self, call: Call, walked: Walked) -> None:
        self._walked = walked
        call.require_room(int((scratch_bytes(walked.chunks) + walked.chunks["kept_bytes"]).sum()), "the pages")
        streams = _PrivateStreams(call, walked, _batches(call, walked, np.arange(len(walked.chunks))))
        self._heaps, self.buffers = streams.kept.heaps, list(streams.kept.buffers)
        streams.run(lambda load: self.buffers.append(load.scratch))
        streams.join()
        call.use_all(self.buffers)
        self._loans = [call.lend(buffer) for buffer in self.buffers]  # the page table has their addresses
        walked.release_files()

    def decode(self, call: Call) -> Rows:
        call.name_places(Places(self._walked.names, ParquetError))
        call.use_all(self.buffers)
        outputs, heaps = Outputs(call, self._walked), list(self._heaps)
        Decode(call, outputs.chunks, self._walked.pages).launch(heaps)
        return outputs.finish(call, heaps)

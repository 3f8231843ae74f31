"""Runs batches of chunks through upload, decompression and decode, on private streams.

While the GPU works on one batch, the host uploads the next on another stream. A batch's scratch is
allocated on its stream and dropped at once, so the next batch there reuses it. Nothing here waits for
the user's stream: it joins at the end, by events.
"""

from collections.abc import Iterable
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
from .headers import OPEN_FILES, Encoding, Walked, whole
from .inflate import Codec
from .load import Load, allocate_kept, scratch_bytes
from .outputs import Outputs

# Decompressing a batch takes as long as its largest page, so several must be under way at once. CUDA has
# eight hardware queues, and with more streams than that one might queue behind the user's.
STREAMS = 6
# A batch costs about 1 ms of planning, in which the bus runs dry. All streams' batches make up the scratch.
BATCH_BYTES = 384 * 2**20


def _batches(call: Call, walked: Walked, numbers: NDArray[Any]) -> list[NDArray[Any]]:
    """Splits chunk numbers. Large pages go first, so that the end of a read does not wait for one."""
    if not len(numbers):
        return []
    chunks, limit = walked.chunks, call.fit_to_limit(BATCH_BYTES)
    sizes = scratch_bytes(chunks) + chunks["kept_bytes"] + chunks["dictionary_size"] * chunks["width"]
    if sizes[numbers].sum() <= limit and len(walked.files) <= OPEN_FILES:
        return [numbers]
    sizes[chunks["codec"] == Codec.ZSTD] //= 2  # nvCOMP takes so long that no stream should need a second turn
    file_groups = walked.file_numbers // OPEN_FILES
    order = numbers[np.lexsort((-np.frexp(chunks["largest_page"][numbers])[1], file_groups[numbers]))]
    batch_numbers = (np.cumsum(sizes[order]) - sizes[order]) // limit
    return np.split(order, np.flatnonzero(np.diff(batch_numbers) | np.diff(file_groups[order])) + 1)


def _pick(chunks: NDArray[Any], numbers: NDArray[Any]) -> NDArray[Any]:
    return whole(chunks)[numbers].view(chunks.dtype)


class _PrivateStreams:
    """They share a status of their own, which the user's call inherits when they join it."""

    def __init__(self, call: Call, walked: Walked) -> None:
        call.name_places(Places(walked.names, ParquetError))
        self._call = call
        self._status = new_status(call.device.private_stream())
        self.first = call.on(self._status.stream, self._status)
        self._all = [self.first]
        self._turn = 0

    def open(self, batches: int, shared: list[Buffer | None]) -> None:
        """`shared` are the buffers, made on the first stream, that batches reach by address."""
        for number in range(1, min(batches, STREAMS)):
            twin = self._call.on(self._call.device.private_stream(number), self._status)
            twin.stream.follow(self.first.stream)
            self._status.allocation.used_on(twin.stream)
            self._all.append(twin)
        for twin in (*self._all[1:], self._call):
            twin.use_all(shared)

    def next(self) -> Call:
        self._turn += 1
        return self._all[(self._turn - 1) % len(self._all)]

    def join(self) -> None:
        for twin in self._all:
            self._call.stream.follow(twin.stream)
        self._call.inherit(self._status, self._call.number)


def _kept_buffers(heaps: Iterable[Any]) -> list[Buffer | None]:
    return [buffer for heap in heaps for buffer in heap.values()]


def read(call: Call, walked: Walked) -> Rows:
    streams = _PrivateStreams(call, walked)
    call.require_room(int(walked.chunks["kept_bytes"].sum()), "the pages of string columns")
    heaps = allocate_kept(streams.first, walked)
    outputs = Outputs(streams.first, walked)
    # DELTA_BYTE_ARRAY needs a wait, so its chunks stay on the device and are all decoded last.
    waits = walked.chunks["encodings"] >> Encoding.DELTA_BYTE_ARRAY & 1
    batches, late_batches = (_batches(call, walked, np.flatnonzero(waits == late)) for late in (0, 1))
    streams.open(len(batches) + len(late_batches), [*outputs.buffers(), *_kept_buffers(heaps)])
    for numbers in batches:
        private, chunks = streams.next(), _pick(outputs.chunks, numbers)
        load = Load(private, walked, chunks)
        decode = Decode(private, chunks, walked.pages)
        load.launch()
        decode.launch(heaps)
        del load, decode
    held = _load_all(streams, walked, late_batches)
    streams.join()
    if held:
        call.use_all(held)
        Decode(call, _pick(outputs.chunks, np.flatnonzero(waits)), walked.pages).launch(heaps)
    return outputs.finish(call, heaps)


def _load_all(streams: _PrivateStreams, walked: Walked, batches: list[NDArray[Any]]) -> list[Buffer | None]:
    held: list[Buffer | None] = []
    for numbers in batches:
        load = Load(streams.next(), walked, _pick(walked.chunks, numbers))
        load.launch()
        held.append(load.scratch)
    return held


class Loaded:
    """All pages of some chunks, uncompressed on the device."""

    def __init__(self, call: Call, walked: Walked) -> None:
        self._walked = walked
        call.require_room(int((scratch_bytes(walked.chunks) + walked.chunks["kept_bytes"]).sum()), "the pages")
        streams = _PrivateStreams(call, walked)
        self._heaps = allocate_kept(streams.first, walked)
        batches = _batches(call, walked, np.arange(len(walked.chunks)))
        streams.open(len(batches), _kept_buffers(self._heaps))
        self.buffers = _load_all(streams, walked, batches) + _kept_buffers(self._heaps)
        streams.join()
        call.use_all(self.buffers)
        self._loans = [call.lend(buffer) for buffer in self.buffers if buffer]  # the page table has their addresses
        walked.release_files()

    def decode(self, call: Call) -> Rows:
        call.name_places(Places(self._walked.names, ParquetError))
        call.use_all(self.buffers)
        outputs, heaps = Outputs(call, self._walked), list(self._heaps)
        Decode(call, outputs.chunks, self._walked.pages).launch(heaps)
        return outputs.finish(call, heaps)

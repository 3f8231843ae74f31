"""`OpenFiles`: gives each encoded row group a place in a file, has other threads write it there, and ends the files."""

from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...io.sinks import DiskSink, Sink, StreamSink
from ...native import abi
from ...native.threads import RequestThreads, for_each, for_each_request
from ...parquet.write.encode import EncodedBatch
from ...parquet.write.file_schema import FileSchema
from ...parquet.write.row_groups import STREAMS
from ...runtime.call import Call
from ...runtime.devices.cpu import CPU
from ...runtime.devices.device import COPY_RANGE, Stream, copy_ranges
from .destination import Destination
from .existing import MAGIC
from .naming import NewFile, WrittenFile
from .partitions import Partition

# Encoding waits while this much is on its way to files, or this many batches to one file.
PENDING_BYTES, PENDING_TO_ONE_FILE = 384 * 2**20, 2
_WRITTEN_CHUNK = abi.dtype("WrittenChunk")


class _File:
    def __init__(self, new: NewFile, sink: Sink, partition: Partition, footer_bytes: int) -> None:
        self.new, self.sink, self.partition = new, sink, partition
        self.size, self.footer_bytes = len(MAGIC), footer_bytes
        self.chunks: list[bytes] = []  # `WrittenChunk`s
        self.metadata: list[NDArray[np.uint8]] = []  # keeps alive what the chunks point to


class _PendingWrite(NamedTuple):
    files: list[_File]
    size: int
    writing: ExitStack  # closing it waits for the bytes to be written
    owners: Any


class OpenFiles:
    def __init__(self, destination: Destination, schema: FileSchema, keys: pa.Schema, max_bytes: int | None) -> None:
        self._destination, self._schema, self._keys, self._max_bytes = destination, schema, keys, max_bytes
        self._records: dict[NewFile, WrittenFile | None] = {}  # in the order of their names; None until it is whole
        self._open: dict[Partition, _File] = {}  # the least recently used comes first
        self._full: list[_File] = []  # these take no more rows, but have no footer yet
        self._pending: deque[_PendingWrite] = deque()
        self._threads: RequestThreads | None = None

    @property
    def is_idle(self) -> bool:
        return not self._pending

    def open(self, partition: Partition) -> _File:
        """Returns the partition's open file, which it creates if there is none."""
        if file := self._open.pop(partition, None):
            return self._open.setdefault(partition, file)
        if len(self._open) == self._destination.most_open_files:
            self._full.append(self._open.pop(next(iter(self._open))))
        new, sink = self._destination.new_file(partition)
        self._open[partition] = file = _File(new, sink, partition, self._schema.footer_bytes)
        self._records[file.new] = None
        file.sink.create(MAGIC)
        return file

    def add(self, call: Call, batch: EncodedBatch, partitions: Sequence[Partition]) -> None:
        """Starts to write a batch, with one of `partitions` for each row group."""
        chunks = batch.chunks
        starts, (sizes, footer_sizes) = chunks["start"][:, 0].tolist(), self._sizes_of(batch).tolist()
        files, offsets = [], []
        for partition, size, footer_bytes in zip(partitions, sizes, footer_sizes, strict=True):
            files.append(file := self._with_room(partition, size + footer_bytes))
            offsets.append(file.size)
            file.size, file.footer_bytes = file.size + size, file.footer_bytes + footer_bytes
        chunks["start"] += np.subtract(offsets, starts)[:, None]
        for file, own in zip(files, chunks, strict=True):
            file.chunks.append(own.tobytes())
            file.metadata.append(batch.metadata)
        self._make_room(files[0], call.memory.fit_to_limit(PENDING_BYTES) - sum(sizes))
        self._start_writing(batch, list(zip(files, offsets, starts, sizes, strict=True)))
        self._finish_full_files()

    def _sizes_of(self, batch: EncodedBatch) -> NDArray[np.int64]:
        """Returns two rows: the bytes of each row group, and a bound on what it adds to a footer."""
        chunks = batch.chunks
        # A page's place in the offset index takes at most 24 bytes.
        metadata = (chunks["statistics_bytes"] + chunks["column_index_bytes"] + 24 * chunks["data_pages"]).sum(axis=1)
        sizes = (chunks["size"] + chunks["bloom_bytes"]).sum(axis=1)
        return np.array([sizes, metadata + self._schema.row_group_footer_bytes], np.int64)

    def sizes_alone(self, batch: EncodedBatch) -> NDArray[np.int64]:
        """Returns, for each row group, a bound on the size of a file that has no other."""
        return np.add(self._sizes_of(batch).sum(axis=0), len(MAGIC) + self._schema.footer_bytes)

    def _with_room(self, partition: Partition, size: int) -> _File:
        file = self.open(partition)
        if self._max_bytes and file.size > len(MAGIC) and file.size + file.footer_bytes + size > self._max_bytes:
            self._full.append(self._open.pop(partition))
            file = self.open(partition)
        return file

    def _start_writing(self, batch: EncodedBatch, writes: list[tuple[_File, int, int, int]]) -> None:
        """Hands the bytes to other threads. Each write is a file, its offset there and in the batch, and a size."""
        files, writing = list({file: None for file, *_ in writes}), ExitStack()
        size = sum(write[-1] for write in writes)
        if isinstance(files[0].sink, DiskSink):
            rows = [(file.sink.handle, offset, batch.address + start, size) for file, offset, start, size in writes]
            ranges, stream = np.array(rows, COPY_RANGE), _stream_for_downloads(batch.stream)
            self._pending.append(_PendingWrite(files, size, writing, (batch, ranges)))
            writing.enter_context(stream.writing(ranges, len(files)))
            return
        data, self._threads = np.empty(size, np.uint8), self._threads or RequestThreads()
        batch.stream.download(copy_ranges([(data.ctypes.data, batch.address, size)]))
        self._pending.append(_PendingWrite(files, size, writing, None))
        for file, _, start, length in writes:
            assert isinstance(file.sink, StreamSink)
            writing.callback(file.sink.append(self._threads, data[start : start + length]).finish)

    def _make_room(self, next_file: _File, room: int) -> None:
        pending = self._pending
        while pending and (
            sum(one.size for one in pending) > room
            or sum(one.files[-1] is next_file for one in pending) >= PENDING_TO_ONE_FILE
            or len(self._full) > (self._destination.most_open_files or len(self._full))
        ):
            self._finish_oldest()

    def _finish_oldest(self) -> None:
        files, _, writing, _ = self._pending[0]
        try:
            writing.close()
        except OSError as error:
            if isinstance(files[0].sink, DiskSink):  # the host library does not say which file it was
                raise type(error)(error.errno, error.strerror, files[0].sink.name) from None
            raise
        self._pending.popleft()

    def _finish_full_files(self) -> None:
        busy = {file for one in self._pending for file in one.files}
        if ready := [file for file in self._full if file not in busy]:
            self._finish_files(ready)
            self._full = [file for file in self._full if file in busy]

    def _finish_files(self, files: list[_File]) -> None:
        def finish(file: _File) -> None:
            chunks = np.frombuffer(b"".join(file.chunks), _WRITTEN_CHUNK)
            file.sink.finish(footer := self._schema.footer(chunks, file.size), file.size)
            rows = int(chunks["rows"][:: self._schema.leaf_count or 1].sum())
            facts = (file.size + footer.size, rows, self._keys, file.partition, self._schema.statistics(chunks))
            self._records[file.new] = WrittenFile(file.new, *facts)

        for_each(finish, files, 1) if isinstance(files[0].sink, DiskSink) else for_each_request(finish, files)

    def drain(self, left_bytes: int = 0) -> None:
        """Waits until the added batches are written. On a disk, fewer than `left_bytes` may stay pending."""
        left_bytes = 0 if self._threads else left_bytes
        while self._pending and sum(one.size for one in self._pending) >= left_bytes:
            self._finish_oldest()
        self._finish_full_files()
        if threads := self._threads:
            self._threads = None
            threads.close()

    def finish(self) -> list[WrittenFile]:
        """Writes the footer of every file, and returns the files' records."""
        self._full, self._open = [*self._full, *self._open.values()], {}
        self.drain()
        return list(filter(None, self._records.values()))

    def abandon(self) -> None:
        """Stops all writing, and removes the files."""
        if self._threads:
            self._threads.close()
        stop = InterruptedError()
        while self._pending:
            with suppress(Exception):
                self._pending[0].writing.__exit__(InterruptedError, stop, None)
            self._pending.popleft()
        self._full, self._open, self._threads = [], {}, None
        self._destination.discard(MAGIC + self._schema.footer(np.empty(0, _WRITTEN_CHUNK), len(MAGIC)).tobytes())


def _stream_for_downloads(made_on: Stream) -> Stream:
    """Returns a stream that follows the batch's. Copies on that one would queue behind a later batch's kernels."""
    stream = made_on if made_on.device is CPU else made_on.device.private_stream(STREAMS + 1)
    stream.follow(made_on)
    return stream

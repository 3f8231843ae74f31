"""Runs the batches of a table through their steps, several at once and each on a private stream.

Each turn starts a new batch, and takes every earlier one a step further. So while the host waits for one batch or
plans it, the device has the work of others.
"""

import itertools
from collections import deque
from collections.abc import Generator, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...kernels.moves.gather import gather_rows
from ...kernels.primitives.indices import Indices
from ...layout.storage import ColumnView
from ...layout.table_data import TableData
from ...layout.types import Kind
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from .encode import EncodedBatch, encode_batch
from .file_schema import FileSchema
from .flattening import FlatLeaf, Levels, describe_leaf, flatten
from .options import WriteOptions
from .row_groups import STREAMS, Batch, BatchPlan


def encoded_batches(
    call: Call,
    data: TableData,
    order: Buffer | None,
    batches: BatchPlan,
    schema: FileSchema,
    options: WriteOptions,
) -> Generator[tuple[Batch, EncodedBatch]]:
    """Yields each batch with its bytes, in order. The call must have waited for `data`, and for any `order`."""
    streams = [call.device.private_stream(1 + number) for number in range(min(STREAMS, batches.most_at_once))]
    calls = [call.on(stream, call.phase.status) for stream in streams]
    source = _LeafSource(call, data, order, schema)
    under_way: deque[tuple[Batch, Generator[EncodedBatch | None]]] = deque()  # the newest is first

    def take_turn() -> Iterator[tuple[Batch, EncodedBatch]]:
        for batch, steps in list(under_way):
            if encoded := next(steps):
                under_way.pop()[1].close()
                yield batch, encoded

    try:
        for number, (batch, own) in enumerate(zip(batches, itertools.cycle(calls), strict=False)):
            on_planned = partial(batches.note_pages, batch)
            under_way.appendleft(
                (batch, encode_batch(own, source.leaves(own, batch), batch.bounds, options, on_planned))
            )
            yield from take_turn()
            # A single file is the slowest step unless its pages are tiny, so its first bytes wait for no other batch.
            is_urgent = number < 2 and batches.is_file_idle and not options.needs_folder
            overlaps_nothing = call.device.lanes == 1 and not options.host_codec
            while under_way and (
                len(under_way) >= batches.most_at_once
                or overlaps_nothing
                or (is_urgent and not options.host_codec and not batches.has_tiny_pages)
            ):
                yield from take_turn()
        while under_way:
            yield from take_turn()
    finally:
        for _, steps in under_way:
            steps.close()
        for own in calls:  # the table's memory is known to be in use only on the call's own stream
            call.stream.follow(own.stream)


class _LeafSource:
    """Gives the leaves of each batch. A leaf that is written from where it lies is described once for all batches."""

    def __init__(self, call: Call, data: TableData, order: Buffer | None, schema: FileSchema) -> None:
        self._call, self._data, self._order, self._nodes = call, data, order, schema.columns
        self._whole = Levels(np.array([0, data.length]))
        self._described: dict[int, tuple[bytes, Any]] = {}

    def leaves(self, call: Call, batch: Batch) -> Iterator[FlatLeaf]:
        start, stop = int(batch.bounds[0]), int(batch.bounds[-1])
        numbers, levels = range(len(self._nodes))[batch.columns], Levels(batch.bounds - start)
        if self._order:
            rows = Indices.in_buffer(call, self._order.part(4 * start, 4 * (stop - start)), 4)
            views, start = gather_rows(call, self._data.select(numbers), rows).columns, 0
        else:
            views = self._data.columns[batch.columns]
        for number, view, column_bytes in zip(numbers, views, batch.column_bytes, strict=True):
            node = self._nodes[number]
            if self._order or not node.leaf or node.kind is Kind.DICTIONARY:
                yield from flatten(call, node, ColumnView(view.storage, view.offset + start), levels, column_bytes)
                continue
            if number not in self._described:
                self._described[number] = describe_leaf(self._call, node, view, self._whole)
            yield FlatLeaf(node.leaf, *self._described[number], batch.bounds, column_bytes)
        call.stream.follow(self._call.stream)  # describing a leaf may upload a table of its heap

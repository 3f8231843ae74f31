"""Moves pieces off the device.

A *run* is a piece on the host or the disk. Its columns are dense, so that any range of its rows can be loaded alone.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple

import pyarrow as pa

from ..copying.packing import dense_columns
from ..frame.interop.arrow_out import narrow_offsets
from ..frame.table import Table
from ..kernels.heaps.dense import Dense
from ..layout.table_data import TableData
from ..native.threads import for_each
from ..runtime.call import Call
from ..runtime.current import current_context
from ..runtime.memory.allocation import Buffer
from ..runtime.memory.spill_file import SpillFile
from ..runtime.memory.spilling import brief_holds
from ..runtime.read_ahead import Item, Made, in_background
from ..runtime.transfers import download_together
from .host_columns import HostBuffer, HostColumn
from .pieces import Allowance, Piece
from .spilled_types import has_dictionary, spilled_schema


def in_spilled_types(pieces: Iterable[Piece], allowance: Allowance) -> Iterator[Piece]:
    """Yields the rows in spilled types, in pieces that may each become a run."""

    def converted(piece: Piece) -> Piece:
        schema = spilled_schema(piece.table.schema)
        if any(map(has_dictionary, piece.table.schema.types)) and not schema.equals(piece.table.schema):
            return allowance.measure(piece.table.cast(schema))
        return Piece(Table(schema, piece.table._data), piece.size)  # only a dictionary's rows would change

    return map(converted, allowance.regroup(pieces, allowance.run))  # unlike a generator, it keeps no piece alive


class DensePiece(NamedTuple):
    """A piece whose columns are ready to be downloaded."""

    origin: TableData  # it has no columns, but records the call that made them
    schema: pa.Schema
    size: int
    columns: list[Dense[Buffer]]

    @staticmethod
    def of(piece: Piece) -> "DensePiece":
        table = piece.table
        with table._call("external") as call:
            columns = dense_columns(call, table, waits_anyway=True)
            for type, column in zip(table.schema.types, columns, strict=True):
                narrow_offsets(call, type, column)
            return DensePiece(TableData.from_storages(call, len(table), []), table.schema, piece.size, columns)


class Run:
    """A piece, in host memory if the context's `host_limit` allows, and else in a file."""

    def __init__(self, piece: DensePiece) -> None:
        self.schema, self.rows, self.size = piece.schema, piece.origin.length, piece.size
        self._buffer_sizes = [column.map(attrgetter("size")) for column in piece.columns]
        with Call("external") as call:
            piece.origin.acquire(call)
            block = download_together(call, [buffer for column in piece.columns for buffer in column.buffers()])
        self.stored_bytes, budget = block.size, current_context()._budget
        self._room = budget.reserve_on_host(block.size)
        self._stored = block if self._room or not block.size else SpillFile(budget.folder, [block])

    @cached_property
    def columns(self) -> list[HostColumn]:
        """Returns the columns. A file is checked first, and then read as it is used."""
        block = self._stored.mapped() if isinstance(self._stored, SpillFile) else self._stored
        ends = itertools.accumulate(size for column in self._buffer_sizes for size in column.buffers())

        def next_buffer(size: int) -> HostBuffer:
            end = next(ends)
            return HostBuffer(block[end - size : end])

        return [column.map(next_buffer) for column in self._buffer_sizes]


def overlapped(make: Callable[[Item], Made], items: Iterable[Item]) -> Iterator[Made]:
    """Does `in_background`. If the work beside it, such as a read, had taken the memory, it tries again after that."""

    def attempt(item: Item) -> list[Made] | partial[Made]:
        with suppress(MemoryError), brief_holds():
            return [make(item)]
        return partial(make, item)

    return (made.pop() if isinstance(made, list) else made() for made in in_background(attempt, items))


def spill(pieces: Iterable[Piece]) -> list[Run]:
    """Makes a run of each piece. Its download overlaps with the making of the next piece."""
    runs = []
    for run in overlapped(Run, map(DensePiece.of, pieces)):
        current_context().stats.spilled_bytes += run.stored_bytes
        runs.append(run)
    for_each(attrgetter("columns"), [run for run in runs if run._room is None])  # checks the files side by side
    return runs

"""Moves pieces off the device and back.

A *run* is a piece on the host or the disk, as an Arrow table, so that any range of its rows can be loaded alone.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..frame.interop.arrow_in import offsets_of
from ..frame.table import Table
from ..frame.to_table import table
from ..layout.types import Kind, kind_of
from ..native.threads import for_each
from ..runtime.current import current_context
from ..runtime.memory.spill_file import SpillFile
from ..runtime.read_ahead import Item, Made, in_background
from .pieces import Allowance, Piece
from .spilled_types import has_dictionary, spilled_schema

_SMALL_PART_BYTES = 2**23  # a part up to this size is not worth several threads


def in_spilled_types(pieces: Iterable[Piece], allowance: Allowance) -> Iterator[Piece]:
    """Yields the rows in spilled types, in pieces that may each become a run."""
    for piece in allowance.regroup(pieces, allowance.run):
        schema = spilled_schema(piece.table.schema)
        if schema.equals(piece.table.schema, check_metadata=True):
            yield piece
        elif any(map(has_dictionary, piece.table.schema.types)):
            yield allowance.measure(piece.table.cast(schema))
        else:
            yield Piece(piece.table.cast(schema), piece.size)


def on_host(rows: Table) -> pa.Table:
    """Exports a table with its own schema, even if it has ordered dictionaries whose lists disagree."""
    arrow = rows.to_arrow()
    return arrow if arrow.schema.equals(rows.schema) else arrow.cast(rows.schema)


class Run:
    """A piece, in host memory if the context's `host_limit` allows, and else in a file."""

    def __init__(self, piece: Piece) -> None:
        arrow, budget = on_host(piece.table), current_context()._budget
        self._arrow: pa.Table | None = arrow
        self.rows, self.size, self.stored_bytes = len(arrow), piece.size, arrow.nbytes
        # Only these columns are measured for each range, of which there are many. Offsets tell the size of strings.
        columns = enumerate(piece.table._data.columns)
        uneven = [number for number, own in columns if any(view.storage.heap for view, _ in own.walk())]
        self._strings = [n for n in uneven if kind_of(arrow[n].type) is Kind.BYTES and arrow[n].num_chunks == 1]
        self._nested = [number for number in uneven if number not in self._strings]
        self._even_bytes = self.stored_bytes - arrow.select(uneven).nbytes + 4 * self.rows * len(self._strings)
        # Every range has the entries of ordered dictionaries, but a part loads them once.
        self._shared_bytes = arrow.slice(0, 0).nbytes
        self._room = budget.reserve_on_host(self.stored_bytes)
        if self._room is None:
            with pa.ipc.new_stream(sink := _Portions(), arrow.schema) as writer:
                writer.write_table(arrow)
            self._file, self._arrow = SpillFile(budget.folder, sink), None

    @property
    def is_on_disk(self) -> bool:
        return self._room is None

    def read(self) -> pa.Table:
        """Returns the rows. Those of a file are read as they are used."""
        if self._arrow is None:
            self._arrow = pa.ipc.open_stream(pa.py_buffer(self._file.mapped())).read_all()
        return self._arrow

    @cached_property
    def _string_offsets(self) -> list[NDArray[np.int32]]:
        return [offsets_of(self.read()[number].chunk(0)) for number in self._strings]

    def range(self, start: int, stop: int) -> "Range":
        arrow = self.read().slice(start, stop - start)
        share = len(arrow) / self.rows
        if self._strings or self._nested:
            size = self._even_bytes * share + sum([int(own[stop] - own[start]) for own in self._string_offsets])
            size += arrow.select(self._nested).nbytes - self._shared_bytes if self._nested else 0
            share = max(size / max(self.stored_bytes - self._shared_bytes, 1), share / 2)
        return Range(self, arrow, int(self.size * share))


class _Portions(list[Any]):
    """Collects what pyarrow writes, without a copy."""

    closed = False

    def write(self, data: Any) -> None:
        self.append(np.frombuffer(data, np.uint8))


class Range(NamedTuple):
    run: Run  # keeps the room on the host, or the file
    arrow: pa.Table
    size: int  # as a piece's


def _overlapped(make: Callable[[Item], Made], items: Iterable[Item]) -> Iterator[Made]:
    """Does `in_background`. If the work beside it, such as a read, had taken the memory, it tries again after that."""

    def attempt(item: Item) -> list[Made] | partial[Made]:
        with suppress(MemoryError):
            return [make(item)]
        return partial(make, item)

    return (made.pop() if isinstance(made, list) else made() for made in in_background(attempt, items))


def spill(pieces: Iterable[Piece]) -> list[Run]:
    """Makes a run of each piece. That overlaps with the making of the next piece."""
    runs = []
    for run in _overlapped(Run, pieces):
        current_context().stats.spilled_bytes += run.stored_bytes
        runs.append(run)
    for_each(Run.read, [run for run in runs if run.is_on_disk])  # the first read checks a whole file
    return runs


class Part:
    """Rows that belong together, as ranges of runs, in their order."""

    def __init__(self, ranges: Iterable[Range]) -> None:
        self.ranges = [own for own in ranges if len(own.arrow)]
        self.rows, self.size = sum([len(own.arrow) for own in self.ranges]), sum([own.size for own in self.ranges])

    def fits(self, allowance: Allowance) -> bool:
        """Tells whether a call can take the part whole, while the next is loaded."""
        return len(self.ranges) <= 1 or allowance.cost(self.size, self.rows) <= 1.25 * allowance.run

    def load(self) -> Piece:
        arrow = pa.concat_tables([own.arrow for own in self.ranges])
        # Joining the ranges here costs less than the Python that would upload each, but loses a dictionary's order.
        if len(self.ranges) > 1 and not any(map(has_dictionary, arrow.schema.types)):
            arrow = _in_one_chunk(arrow) if self.size > _SMALL_PART_BYTES else arrow.combine_chunks()
        return Piece(table(arrow), self.size)

    def batches(self, allowance: Allowance) -> list["Part"]:
        """Divides the part into few that are each no larger than a run."""
        batches: list[list[Range]] = []
        cost = float(allowance.run)
        for own in self.ranges:
            if (cost := cost + allowance.cost(own.size, len(own.arrow))) > allowance.run:
                batches.append([])
                cost = allowance.cost(own.size, len(own.arrow))
            batches[-1].append(own)
        return list(map(Part, batches))

    def pieces(self, allowance: Allowance) -> Iterator[Piece]:
        """Yields the rows of a part of any size."""
        return map(Part.load, self.batches(allowance))

    def pieces_ahead(self, allowance: Allowance) -> Iterator[Piece]:
        """Does `pieces`, and loads the next while one is in use."""
        return _overlapped(Part.load, self.batches(allowance))


def _in_one_chunk(arrow: pa.Table) -> pa.Table:
    """Does `combine_chunks`, with a thread for each column."""
    columns = arrow.columns

    def combine(number: int) -> None:
        columns[number] = arrow.select([number]).combine_chunks().column(0)

    for_each(combine, range(len(columns)))
    return pa.Table.from_arrays(columns, schema=arrow.schema)


def loaded(parts: Iterable[Part], allowance: Allowance) -> Iterator[Piece | Part]:
    """Yields each part that has rows: as a piece if it fits, and else as it is. The next is loaded meanwhile."""
    return _overlapped(lambda part: part.load() if part.fits(allowance) else part, (one for one in parts if one.rows))

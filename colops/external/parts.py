"""Cuts runs into parts, and loads those. A *part* is rows that belong together: a range of each of many runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..frame.table import Table
from ..layout.table_data import TableData
from ..parquet.format.descriptors import runs_within
from ..runtime.call import Call
from .host_columns import Numbers, bytes_before, load_ranges
from .pieces import Allowance, Piece
from .runs import Run, overlapped


class Range(NamedTuple):
    run: Run
    start: int
    stop: int
    size: int  # as a piece's

    @staticmethod
    def all_of(run: Run, columns: Sequence[int] | None = None) -> "Range":
        """Returns the whole run. If only some `columns` will be loaded, its size is theirs."""
        size = run.size if columns is None else int(_bytes_before(run, columns, np.array([run.rows]))[0])
        return Range(run, 0, run.rows, size)


class Part:
    """Rows that belong together, as ranges of runs, in their order."""

    def __init__(self, ranges: Iterable[Range]) -> None:
        self.ranges = [own for own in ranges if own.start < own.stop]
        self.rows = sum([own.stop - own.start for own in self.ranges])
        self.size = sum([own.size for own in self.ranges])

    def fits(self, allowance: Allowance) -> bool:
        """Tells whether a call can take the part whole, while the next is loaded."""
        return len(self.ranges) <= 1 or allowance.cost(self.size, self.rows) <= 1.25 * allowance.run

    def load(self) -> Piece:
        return Piece(self.load_columns(range(len(self.ranges[0].run.schema))), self.size)

    def load_columns(self, numbers: Sequence[int]) -> Table:
        runs, starts, stops, _ = zip(*self.ranges, strict=True)
        schema = pa.schema(map(runs[0].schema.field, numbers))
        tables = [[run.columns[number] for number in numbers] for run in runs]
        with Call("external") as call:
            storages = load_ranges(call, schema.types, tables, np.array(starts), np.array(stops))
            return Table(schema, TableData.from_storages(call, self.rows, storages))

    def batches(self, allowance: Allowance, runs: float = 1) -> list["Part"]:
        """Divides the part into few that each cost at most so many runs, or have one range."""
        costs = [allowance.cost(own.size, own.stop - own.start) for own in self.ranges]
        return [Part(self.ranges[batch]) for batch in runs_within(costs, runs * allowance.run)]

    def pieces(self, allowance: Allowance) -> Iterator[Piece]:
        """Yields the rows of a part of any size."""
        return map(Part.load, self.batches(allowance))


class Sections:
    """Runs that are each cut into equally many sections. `bounds` has, for each run, their starts and then its end."""

    def __init__(self, runs: Sequence[Run], bounds: Numbers) -> None:
        self._runs, self._bounds = runs, bounds
        self._sizes_before = np.array(list(map(_sizes_before, runs, bounds)), np.int64).reshape(bounds.shape)

    def costs(self, allowance: Allowance) -> list[float]:
        """Returns the cost of each section, in all runs together."""
        sizes, rows = (np.diff(own.sum(axis=0)).tolist() for own in (self._sizes_before, self._bounds))
        return list(map(allowance.cost, sizes, rows))

    def part(self, first: int, stop: int) -> Part:
        """Returns the rows of the sections from `first` up to `stop`, one run after another."""
        sizes = self._sizes_before[:, stop] - self._sizes_before[:, first]
        starts, stops = self._bounds[:, first], self._bounds[:, stop]
        return Part(map(Range, self._runs, starts.tolist(), stops.tolist(), sizes.tolist()))


def _bytes_before(run: Run, columns: Iterable[int], rows: Numbers) -> Numbers:
    """Does `bytes_before` for some columns. Each row counts one byte more, so that rows with none have a share too."""
    return sum([bytes_before(run.schema.field(number).type, run.columns[number], rows) for number in columns], rows)


def _sizes_before(run: Run, bounds: Numbers) -> Numbers:
    """Shares the run's size out among its rows, by their own bytes. Returns the share before each bound."""
    before = _bytes_before(run, range(len(run.columns)), bounds)
    return np.asarray(before * (run.size / max(before[-1], 1)), np.int64)


def results_of_parts(
    parts: Iterable[Part],
    allowance: Allowance,
    of_rows: Callable[[Table], Table],
    of_large_part: Callable[[Part], Iterable[Table]],
) -> Iterator[Table]:
    """Yields the result for each part that has rows: from its table if that fits. The next is made meanwhile.

    `of_large_part` must be a generator, so that its work is done in its turn.
    """

    def results_of(part: Part) -> Iterable[Table]:
        return [of_rows(part.load().table)] if part.fits(allowance) else of_large_part(part)

    for results in overlapped(results_of, (part for part in parts if part.rows)):
        yield from results
        del results

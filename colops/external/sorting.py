"""`external.sort`."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ..copying.gather import gather
from ..frame.table import Table
from ..frame.to_table import table as make_table
from ..keys.inputs import Names
from ..keys.sort import Descending, Nulls
from .inputs import Input
from .parts import Part, Range, Sections, results_of_parts
from .pieces import Allowance, Piece
from .ranges import SortOrder
from .results import Job, Tables
from .runs import Run, in_spilled_types, spill

SAMPLES_PER_RUN = 256
# Each part takes a range from every run. With more parts than this, dividing twice is cheaper than so many ranges.
MOST_PARTS = 128


def sort(
    source: Any, by: Names = None, *, descending: Descending = False, nulls: Nulls = "last", progress: bool = False
) -> Iterator[Table]:
    """Yields tables that, end to end, have exactly the rows of `colops.sort`. It reads all input for the first.

    `source` is a table, a `ParquetFile` or an iterable of tables. The other arguments are those of `colops.sort`.
    `progress=True` shows bars, and needs tqdm.

    >>> tables = colops.external.sort(colops.ParquetFile("trees.parquet"), "height")
    >>> colops.concat(tables)["height"].to_numpy()
    array([12, 35, 40])
    """
    return _Sort(Input(source), SortOrder.of(by, descending, nulls)).results(progress)


class _Sort(Job):
    name, row_scratch = "sort", 24

    def __init__(self, source: Input, order: SortOrder) -> None:
        super().__init__(source)
        self._order = order

    def in_memory(self, *tables: Table) -> Table:
        return self._order.sort(*tables)

    def run(self, allowance: Allowance, *pieces: Iterator[Piece]) -> Tables:
        return sorted_tables(pieces[0], self._order, allowance)


def sorted_tables(
    pieces: Iterable[Piece], order: SortOrder, allowance: Allowance, outer: Table | None = None
) -> Tables:
    """Yields the rows in order. If they are one part of a larger sort, `outer` has that one's splitters."""

    def sort_whole(table: Table) -> Table:
        return order.sort(table) if outer is None else order.sort_part(table, outer)

    if isinstance(given := allowance.peek(pieces), Piece):
        yield sort_whole(given.table)
    elif given:
        samples = _Samples(order, allowance)

        def sampled_run(piece: Piece) -> Piece:
            return samples.take(Piece(sort_whole(piece.table), piece.size))

        runs = spill(map(sampled_run, in_spilled_types(given, allowance)))
        splitters = samples.splitters()
        sections = Sections(runs, order.bounds(_keys_of(runs, order, allowance), splitters))
        yield from results_of_parts(
            (sections.part(n, n + 1) for n in range(len(splitters) + 1)),
            allowance,
            lambda rows: order.sort_part(rows, splitters),
            lambda part: sorted_tables(part.pieces(allowance), order, allowance, splitters),
        )


def _keys_of(runs: list[Run], order: SortOrder, allowance: Allowance) -> Iterator[Table]:
    """Yields the keys of each run. Those of several are loaded together."""
    numbers = order.key_numbers(runs[0].schema.names)
    for batch in Part(Range.all_of(run, numbers) for run in runs).batches(allowance):
        keys = order.keys(batch.load_columns(numbers))
        for start, stop in itertools.pairwise(itertools.accumulate([own.stop for own in batch.ranges], initial=0)):
            yield keys[start:stop]
        del keys


class _Samples:
    """Samples each run in proportion to its cost. They are thinned out whenever they take too much memory.

    They wait on the host, since each may have all the entries of an ordered dictionary, which are then loaded once.
    """

    def __init__(self, order: SortOrder, allowance: Allowance) -> None:
        self._order, self._allowance = order, allowance
        self._taken: list[pa.Table] = []
        self._runs, self._cost, self._taken_cost, self._per_run = 0, 0.0, 0.0, float(SAMPLES_PER_RUN)

    def take(self, run: Piece) -> Piece:
        """Samples a sorted run, and returns it."""
        allowance, cost = self._allowance, self._allowance.cost_of(run)
        count = math.ceil(min(self._per_run * cost / allowance.run, len(run.table) / 4))
        self._add(self._order.sample(run.table, self._runs, count))
        self._runs, self._cost = self._runs + 1, self._cost + cost
        if self._taken_cost > allowance.run / 2 and len(taken := make_table(pa.concat_tables(self._taken))) > 3:
            self._taken, self._taken_cost, self._per_run = [], 0.0, self._per_run / 2
            self._add(gather(taken, np.arange(0, len(taken), 2)))
        return run

    def _add(self, samples: Table) -> None:
        arrow = samples.to_arrow()  # this clears `ordered` in a dictionary whose orders disagree, so it is cast back
        self._taken.append(arrow if arrow.schema.equals(samples.schema) else arrow.cast(samples.schema))
        self._taken_cost += self._allowance.cost_of(self._allowance.measure(samples))

    def splitters(self) -> Table:
        samples = make_table(pa.concat_tables(self._taken))
        parts = min(math.ceil(self._cost / self._allowance.run), MOST_PARTS, len(samples))
        return self._order.splitters(samples, parts)

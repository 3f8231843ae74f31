"""`Refill`: one read of a `Loader`, and how a list of them is divided by rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..dataset.scan.execute import PreparedScan
from ..frame.table import Table
from ..kernels.moves.gather import gather_rows
from ..kernels.primitives.permutation import random_permutation
from ..parquet.format.row_selection import RowSelection
from ..runtime.call import Call
from ..runtime.memory.spilling import Budget
from .pieces import Pieces


class Refill(NamedTuple):
    """The rows of some pieces are read, trimmed and shuffled. Those from `start` to `stop` then go into batches."""

    pieces: NDArray[Any]  # their numbers
    trimmed: tuple[int, int]  # the rows of its first piece and of its last that other shards have
    shuffle_key: int | None
    start: int
    stop: int | None  # None if the rows that pass the filter have not been counted

    @property
    def rows(self) -> int:
        assert self.stop is not None
        return self.stop - self.start


def prepare(pieces: Pieces, budget: Budget, refill: Refill) -> Callable[[], Table]:
    """Returns a function that reads the refill's rows, trimmed but not yet shuffled."""
    tasks, (head, tail) = pieces.tasks(refill.pieces.tolist(), joined=pieces.may_join), refill.trimmed
    if not pieces.plan.evaluator:  # with a filter, only the read tells which rows to leave out
        if head:
            tasks[0], head = tasks[0].select_live(RowSelection.between(head, tasks[0].live_rows)), 0
        if tail:
            tasks[-1], tail = tasks[-1].select_live(RowSelection.between(0, tasks[-1].live_rows - tail)), 0
    scan = PreparedScan(pieces.plan.with_tasks([task for task in tasks if task.rows]), budget)
    if len(tasks) < len(refill.pieces) and not scan.has_room():
        pieces.may_join = False
        return prepare(pieces, budget, refill)
    scan.read_first_headers()
    return partial(read, scan, slice(head, -tail or None))


def read(scan: PreparedScan, kept: slice) -> Table:
    with Call("Loader") as call:
        return scan.execute(call)[kept]


def shuffled(refill: Refill, table: Table) -> Table:
    """Returns the rows for batches. That runs on the loop's own stream, so that only one refill has a copy."""
    data = table._data
    if refill.shuffle_key is not None:
        with table._call("Loader") as call:
            data = gather_rows(call, data, random_permutation(call, len(table), refill.shuffle_key))
    return table._with_rows(data)[refill.start : refill.stop]


def even_bounds(total: int, ranks: int) -> list[tuple[int, int]]:
    """Returns the first row and the end of each shard. Their sizes differ by one at most."""
    return [(total * rank // ranks, total * (rank + 1) // ranks) for rank in range(ranks)]


def overlaps(counts: Any, bounds: Sequence[tuple[int, int]]) -> Iterator[tuple[NDArray[Any], tuple[int, int]]]:
    """Takes runs of `counts` rows, end to end, and ranges of those rows.

    Yields for each range the runs that have rows in it, and how many rows the first has before it and the last after.
    """
    filled = np.flatnonzero(counts)
    before = np.append(0, np.cumsum(np.asarray(counts, np.int64)[filled]))
    for start, stop in bounds:
        first, end = np.searchsorted(before, start, "right") - 1, np.searchsorted(before, stop)
        yield filled[first : end if start < stop else 0], (int(start - before[first]), int(before[end] - stop))


def between(refills: Sequence[Refill], bounds: Sequence[tuple[int, int]]) -> list[list[Refill]]:
    """Returns the refills for each of these ranges of their rows."""
    shards = []
    for places, (head, tail) in overlaps([refill.rows for refill in refills], bounds):
        shards.append(own := [refills[place] for place in places.tolist()])
        if own:
            own[0] = own[0]._replace(start=own[0].start + head)
            own[-1] = own[-1]._replace(stop=own[-1].start + own[-1].rows - tail)
    return shards


def after(refills: Sequence[Refill], count: int, rows: int) -> list[Refill]:
    """Leaves out the first `count` refills, and then so many rows."""
    while rows and count < len(refills) and refills[count].stop is not None and rows >= refills[count].rows:
        count, rows = count + 1, rows - refills[count].rows
    return [first._replace(start=first.start + rows) for first in refills[count : count + 1]] + [*refills[count + 1 :]]

"""`Pieces`: the row groups of a `Loader`, cut into the ranges of rows that an epoch puts in an order."""

from __future__ import annotations

import base64
import itertools
import math
import zlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..dataset.scan.decoding import read_columns
from ..dataset.scan.passing_rows import passing_rows
from ..dataset.scan.plan import ScanPlan
from ..dataset.scan.sizes import ScanSizes
from ..dataset.scan.tasks import Task
from ..parquet.format.descriptors import runs_within
from ..parquet.format.row_selection import RowSelection
from ..runtime.call import Call
from ..runtime.transfers import download

# The buffer holds a refill and two reads, or else three refills and a read. A read may take twice its refill.
_REFILLS_IN_BUFFER, _READ_SHARE = 5, 2
_ORDER_BYTES = 8  # of a row's place in the shuffle
# Ranges of rows are copied out of their pages, which hold other rows too. So they count as larger, and the other rows
# may take a share of a refill.
_RANGE_COST, _SPARE_SHARE = 1.1, 0.5
_LEAST_SPARE_BYTES = 2**16  # to save less than this, reading in several steps does not pay
_PLACES = 42  # for each refill, so that at least 32 are left once pieces end where pages do
_MOST_READS = 8  # of one page in an epoch


class Piece(NamedTuple):
    task: int  # its row group's place among the plan's tasks
    start: int
    stop: int
    size: float  # what it takes of a refill


class Pieces:
    """Ranges of rows, in the order of the data."""

    def __init__(self, plan: ScanPlan, pieces: Iterable[Piece], refill_bytes: int) -> None:
        spare_bytes = max(int(_SPARE_SHARE * refill_bytes), _LEAST_SPARE_BYTES)
        self.plan = plan._replace(spare_bytes=spare_bytes, room_bytes=_READ_SHARE * refill_bytes)
        self._pieces, self.refill_bytes = list(pieces), refill_bytes
        self.sizes = np.array([piece.size for piece in self._pieces], np.float64)
        self.task_numbers = np.array([piece.task for piece in self._pieces], np.int64)
        self.passing_rows: list[int] | None = None  # for each piece, once shards have needed them
        self.may_join = True  # false once a joined task has taken too much memory, since a read cannot divide one

    @cached_property
    def as_text(self) -> str:
        """The rows and the size of each piece. A state holds them, since cuts depend on estimates and on the store."""
        numbers = np.array([[piece.stop - piece.start for piece in self._pieces], self.sizes], "<i8")
        return base64.b64encode(zlib.compress(numbers.tobytes())).decode()

    def tasks(self, numbers: Iterable[int], *, joined: bool = False) -> list[Task]:
        """Returns tasks for these pieces' rows, in order. One whose rows are all deleted must not be run.

        If `joined`, rising pieces of one row group share a task, and so its dictionaries are read once.
        """
        selected: list[tuple[int, list[int]]] = []
        for task, start, stop, _ in map(self._pieces.__getitem__, numbers):
            if not (joined and selected and selected[-1][0] == task and start >= selected[-1][1][-1]):
                selected.append((task, [start, stop]))
            elif start == (bounds := selected[-1][1])[-1]:
                bounds[-1] = stop
            else:
                bounds += start, stop
        return [self.plan.tasks[task].select(RowSelection(bounds)) for task, bounds in selected]

    def _task(self, task: int, start: int, stop: int) -> Task:
        return self.plan.tasks[task].select(RowSelection.between(start, stop))

    def rows(self) -> NDArray[np.int64]:
        """Returns the number of rows that each piece gives. With a filter, this reads its columns the first time."""
        if not self.plan.evaluator:
            return self._live_rows
        if self.passing_rows is None:
            counting = self.plan.with_columns(self.plan.tested_columns())
            runs = runs_within(self.sizes.tolist(), self.refill_bytes)
            self.passing_rows = [count for run in runs for count in self._count_passing(counting, run)]
        return np.array(self.passing_rows, np.int64)

    @cached_property
    def _live_rows(self) -> NDArray[np.int64]:
        counts = []
        for task, pieces in itertools.groupby(self._pieces, attrgetter("task")):
            live = self.plan.tasks[task].without_deleted().selection
            counts += [(live & RowSelection.between(a, b)).count if live else b - a for _, a, b, _ in pieces]
        return np.array(counts, np.int64)

    def _count_passing(self, counting: ScanPlan, run: slice) -> Sequence[int]:
        groups = [list(own) for _, own in itertools.groupby(self._pieces[run], attrgetter("task"))]
        tasks = [self._task(own[0].task, own[0].start, own[-1].stop).without_deleted() for own in groups]
        plan, counts = counting.with_tasks([task for task in tasks if task.rows]), self._live_rows[run]
        with Call("Loader") as call:
            passing = passing_rows(call, plan, read_columns(call, plan, None), plan.tested_columns())
            if passing is not None:
                rows = download(call, [passing.owner])[0].view(f"u{passing.width}")
                counts = np.diff(np.searchsorted(rows, np.cumsum(counts)), prepend=0)
        return list(map(int, counts))


def _refill_bytes(buffer_bytes: int) -> int:
    return max(buffer_bytes // _REFILLS_IN_BUFFER, 1)


def saved_pieces(plan: ScanPlan, buffer_bytes: int, text: str) -> Pieces:
    """Reverses `Pieces.as_text`. It is a `ValueError` unless the pieces hold each row once."""
    group_ends = np.cumsum([0, *(task.rows for task in plan.tasks)])
    try:
        rows, sizes = np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8").reshape(2, -1)
    except (ValueError, zlib.error) as error:
        raise ValueError(f"this state is damaged: {error}") from None
    ends = np.cumsum(rows)
    if (rows <= 0).any() or rows.sum() != group_ends[-1] or not np.isin(group_ends[1:], ends).all():
        raise ValueError("this state is damaged: its pieces do not fit the row groups")
    tasks = np.searchsorted(group_ends, ends) - 1
    fields = np.array([tasks, ends - group_ends[tasks] - rows, ends - group_ends[tasks], sizes])
    return Pieces(plan, map(Piece, *fields.tolist()), _refill_bytes(buffer_bytes))


def cut_into_pieces(plan: ScanPlan, buffer_bytes: int, ranks: int, mixes: bool) -> Pieces:
    """Cuts the row groups that are too large for a refill, or, if it `mixes`, for one of a refill's many places."""
    sizes, refill_bytes = ScanSizes(plan, 1 / _READ_SHARE, _ORDER_BYTES), _refill_bytes(buffer_bytes)
    whole = list(map(sizes.of, plan.tasks))
    largest, shard = float(refill_bytes), sum(whole) / ranks
    if mixes and (ranks > 1 or shard > refill_bytes):
        largest = shard * refill_bytes / (shard + refill_bytes) / _PLACES  # no refill of such a shard is smaller
    large = [number for number, size in enumerate(whole) if size > largest]
    cut = sizes.cut([plan.tasks[number] for number in large], largest / _RANGE_COST, _MOST_READS, at_pages=mixes)
    parts_of, pieces = dict(zip(large, cut, strict=True)), []
    for number, task in enumerate(plan.tasks):
        if len(parts := parts_of.get(number, ())) > 1:
            pieces += [Piece(number, start, stop, math.ceil(_RANGE_COST * size)) for start, stop, size in parts]
        else:
            pieces.append(Piece(number, 0, task.rows, math.ceil(whole[number])))
    return Pieces(plan, pieces, refill_bytes)

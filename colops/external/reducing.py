"""`external.unique`, and the way that it shares with aggregates: to reduce rows in any batches, again and again."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from ..frame.table import Table
from ..keys.inputs import Names, names_in
from ..keys.unique import unique as unique_in_memory
from .hashing import BUCKETS, parts_by_hash
from .inputs import Input
from .parts import results_of_parts
from .pieces import Allowance, Piece, drained, joined
from .results import Job, Tables
from .runs import in_spilled_types

Reduce = Callable[[Table], Table]

_PAYING_SHARE = 0.9  # of a piece's rows: the most that a reduction may leave, to be worth its time
_PIECES_BETWEEN_TRIES = 16


def unique(
    source: Any, by: Names = None, *, keep: Literal["first", "last"] = "first", progress: bool = False
) -> Iterator[Table]:
    """Yields tables that together have the rows of `colops.unique`, in any order. It reads all input for the first.

    `source` is a table, a `ParquetFile` or an iterable of tables. The other arguments are those of `colops.unique`.
    `progress=True` shows bars, and needs tqdm.

    >>> batches = [colops.table({"id": [1, 2]}), colops.table({"id": [2, 3]})]
    >>> sum(map(len, colops.external.unique(batches, "id")))
    3
    """
    return _Unique(Input(source), None if by is None else names_in(by), keep).results(progress)


class _Unique(Job):
    name, row_scratch = "unique", 24

    def __init__(self, source: Input, by: list[str] | None, keep: Literal["first", "last"]) -> None:
        super().__init__(source)
        self._by, self._keep = by, keep

    def in_memory(self, *tables: Table) -> Table:
        return unique_in_memory(tables[0], self._by, keep=self._keep)

    def run(self, allowance: Allowance, *pieces: Iterator[Piece]) -> Tables:
        return reduced_tables(pieces[0], self._by, self.in_memory, allowance)


def reduced_tables(
    pieces: Iterable[Piece], by: list[str] | None, reduce: Reduce, allowance: Allowance, level: int = 0
) -> Tables:
    """Yields a row for each key. `reduce` gives that for a table, and its results can be joined and reduced again."""
    if level > len(BUCKETS):
        raise MemoryError("more distinct keys have one hash than fit at once")
    given = allowance.peek(pieces)
    if given and not isinstance(given, Piece):
        given = allowance.peek(_shrunk(in_spilled_types(given, allowance), reduce, allowance))
    if isinstance(given, Piece):
        yield reduce(given.table)
    elif given:
        yield from results_of_parts(
            parts_by_hash(given, by, allowance, level),
            allowance,
            reduce,
            lambda part: reduced_tables(part.pieces(allowance), by, reduce, allowance, level + 1),
        )


def _shrunk(pieces: Iterable[Piece], reduce: Reduce, allowance: Allowance) -> Iterator[Piece]:
    """Reduces each piece where that pays. While the results are small it reduces those too, so few keys never spill."""
    held, cost, rest = deque[Piece](), 0.0, iter(pieces)
    most_kept = 0.75 * allowance.run  # a larger result would leave no room to join the next to it
    for piece in rest:
        rows = len(piece.table)
        held.append(piece := allowance.own(reduce(piece.table)))
        has_paid = len(piece.table) < _PAYING_SHARE * rows
        cost += allowance.cost_of(piece)
        if cost > allowance.run and allowance.cost_of(piece) <= most_kept:
            rows = sum([len(own.table) for own in held])
            held.append(piece := allowance.own(reduce(joined(list(drained(held))).table)))
            has_paid, cost = has_paid or len(piece.table) < _PAYING_SHARE * rows, allowance.cost_of(piece)
        is_kept = allowance.cost_of(piece) <= most_kept
        del piece
        if not is_kept:
            cost = 0
            yield from drained(held)
            yield from itertools.islice(rest, 0 if has_paid else _PIECES_BETWEEN_TRIES)
    yield from drained(held)

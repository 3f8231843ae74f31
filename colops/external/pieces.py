"""Tables of a known size, and how to cut and join them to the sizes that a memory limit allows.

A *piece* is such a table. Its *cost* adds the scratch that a call needs for its rows.
"""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from ..copying.concat import concat
from ..frame.table import Table
from ..kernels.groups.grouping import MOST_ROWS
from ..kernels.heaps.compact import trimmed_copy
from ..kernels.heaps.own_bytes import own_bytes
from ..layout.table_data import TableData
from ..runtime.current import current_context
from ..runtime.phases import merge_producers
from .spilled_types import without_unused_entries

Item = TypeVar("Item")

_LARGEST_RUN = 2**30  # a larger one would be no faster, and its strings might need offsets of 64 bits
_AIM = 0.85  # a guessed number of rows aims at this share of the room, so that it seldom has to be guessed again


class Piece(NamedTuple):
    table: Table
    size: int  # in bytes, with the strings, items and dictionary values of its rows


class TooManyPieces(itertools.chain[Piece]):
    """Pieces that are known to be more than one call can take."""


class Allowance:
    """Divides the current context's memory among the steps of one call.

    A call on a piece needs up to twice its cost. So `whole` leaves a little for the input's reader, and `run` leaves
    room for a second piece in transfer and a third with the user.
    """

    def __init__(self, row_scratch: int, runs_in_limit: float = 6) -> None:
        context = current_context()
        device = context._stream.device
        # A device seems full if another pool has its memory, or tables that can spill.
        self.limit = (
            context._budget.limit or context._planned_bytes or max(device.free_bytes(), device.capacity() // 64)
        )
        self.whole = min(int(0.42 * self.limit), MOST_ROWS * row_scratch)  # the most that is done in one call
        self.run = min(int(self.limit / runs_in_limit), _LARGEST_RUN)  # the most that is spilled or loaded at once
        self._row_scratch = row_scratch

    def cost(self, size: float, rows: int) -> float:
        return size + rows * self._row_scratch

    def cost_of(self, piece: Piece) -> float:
        return self.cost(piece.size, len(piece.table))

    def measure(self, table: Table) -> Piece:
        """Makes a piece of any table. Past `whole`, its size is only known to be that large."""
        size = 0
        for own in self._column_sets(table):
            with table._call("external") as call:
                size += own_bytes(call, own, self.whole - size)
        return Piece(table, size)

    def trim(self, table: Table, *, must_copy: bool = False) -> Piece:
        """Does `measure`, and copies a table that keeps far more memory alive than its rows need."""
        piece = self.measure(table)
        is_copied = self.cost_of(piece) <= self.whole and (must_copy or self._is_wasteful(piece))
        return self._copy(piece) if is_copied else piece

    def own(self, table: Table, *, must_copy: bool = False) -> Piece:
        """Does `trim`, and counts all the memory that the table still keeps alive."""
        table, size = self.trim(table, must_copy=must_copy)
        return Piece(table, max(size, table.nbytes))

    def cut(self, piece: Piece, room: float) -> Iterator[Piece]:
        """Yields the piece if it costs at most `room`, or else copies of its rows that do, or that have one row."""
        if self.cost_of(piece) <= room or len(piece.table) <= 1:
            yield piece
            return
        table, start, tried = piece.table, 0, self.measure(piece.table)
        while True:
            if self.cost_of(tried) <= room or len(tried.table) == 1:
                yield self._copy(tried)
                if (start := start + len(tried.table)) == len(table):
                    return
            rows = max(int(len(tried.table) * _AIM * room / self.cost_of(tried)), 1)
            tried = self.measure(table[start : start + rows])

    def regroup(self, pieces: Iterable[Piece], room: float) -> Iterator[Piece]:
        """Yields the same rows in few pieces that each cost at most `room`, or have one row."""
        held, cost = deque[Piece](), 0.0
        for piece in itertools.chain.from_iterable(map(partial(self.cut, room=room), pieces)):
            own_cost = self.cost_of(piece)
            if held and cost + own_cost > room:
                yield joined(list(drained(held)))
                cost = 0
            held.append(piece)
            del piece
            cost += own_cost
            if cost + own_cost > room:  # another like it would not fit, so these need not wait while that is made
                yield joined(list(drained(held)))
                cost = 0
        if held:
            yield joined(list(drained(held)))

    def peek(self, pieces: Iterable[Piece]) -> Piece | TooManyPieces | None:
        """Returns all the pieces as one if a call can take that, and else an iterator of them all. None for none."""
        if isinstance(pieces, TooManyPieces):
            return pieces
        rest, held, cost = iter(pieces), deque[Piece](), 0.0
        for piece in rest:
            held.append(piece)
            cost += self.cost_of(piece)
            if cost > self.whole and (len(held) > 1 or len(piece.table) > 1):
                return TooManyPieces(drained(held), rest)
        return joined(held) if held else None

    def _copy(self, piece: Piece) -> Piece:
        """Copies a piece's rows. A dictionary that is far larger than they are keeps only their entries."""
        copy = Piece(self._trimmed(piece.table), piece.size)
        if not self._is_wasteful(copy):
            return copy
        table = self._trimmed(without_unused_entries(copy.table))
        return Piece(table, max(piece.size, table.nbytes))

    def _is_wasteful(self, piece: Piece) -> bool:
        return piece.table.nbytes > 1.5 * piece.size + self.run // 16

    def _trimmed(self, table: Table) -> Table:
        copies = []
        for own in self._column_sets(table):
            with table._call("external") as call:
                copies.append(trimmed_copy(call, own))
        producers = merge_producers(*[copy.producers for copy in copies])
        views = [view for copy in copies for view in copy.columns]
        return table._with_rows(TableData(table._data.device, len(table), producers, views))

    def _column_sets(self, table: Table) -> list[TableData]:
        """Returns the columns in sets that one call can hold. A slice holds all of the memory that it lies in."""
        count = len(table.schema)
        return [table._data.select([n]) for n in range(count)] if count and table.nbytes > self.whole else [table._data]


def drained(items: deque[Item]) -> Iterator[Item]:
    """Yields the items and removes each from the queue, so that its memory can be freed."""
    while items:
        yield items.popleft()


def joined(pieces: Sequence[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    return Piece(concat([piece.table for piece in pieces]), sum([piece.size for piece in pieces]))

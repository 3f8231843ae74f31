"""Keeps one side of a join in a hash table, and joins any number of pieces of the other side to it."""

from collections.abc import Iterator

from ..frame.table import Table
from ..kernels.groups.matches import Kept, KeyGroups
from ..kernels.keys.row_key import RowKey, row_key
from ..keys.inputs import key_columns
from ..keys.join import JoinArguments, joined_rows
from ..keys.matching import IndexedKeys
from ..runtime.call import Call
from ..runtime.memory.allocation import Buffer
from .pieces import Allowance, Piece

RESULT_RUNS = 1.25  # the most that one table of results costs, in runs


class BuiltSide:
    def __init__(self, arguments: JoinArguments, built: Piece, allowance: Allowance, *, is_left: bool) -> None:
        self._arguments, self._built, self._allowance, self._is_left = arguments, built, allowance, is_left
        self._names = (arguments.on, arguments.right_on) if is_left else (arguments.right_on, arguments.on)
        kept = arguments.kept
        self._kept = Kept(kept.matches, kept.unmatched_indexed, kept.unmatched_sought) if is_left else kept
        self._is_matched: Buffer | None = None
        with Call("join") as call:
            self._keys = IndexedKeys(call, key_columns(call, built.table, self._names[0]), arguments.nulls_equal)
            self._groups = KeyGroups(call, self._indexed(call), finds_all=kept.matches is None, waits=True)
            if self._kept.unmatched_indexed:
                self._is_matched = call.memory.allocate(len(built.table), fill=0)

    def matches(self, piece: Piece) -> Iterator[Table]:
        """Yields the result's rows for one piece, in tables that the allowance has room for."""
        return self._join(piece, self._kept._replace(unmatched_indexed=False))

    def unmatched(self, empty: Table) -> Iterator[Table]:
        """Yields the built rows that matched no piece, if the join keeps those. `empty` is like the pieces."""
        return self._join(Piece(empty, 0), self._kept) if self._kept.unmatched_indexed else iter(())

    def _indexed(self, call: Call) -> RowKey:
        return row_key(call, self._keys.columns)  # anew for each call, since a block that has spilled has moved

    def _join(self, piece: Piece, kept: Kept) -> Iterator[Table]:
        left, right = (self._built.table, piece.table) if self._is_left else (piece.table, self._built.table)
        arguments, plan = self._arguments, self._arguments.plan(left, right)
        with Call("join") as call:
            sought = row_key(call, self._keys.convert(call, key_columns(call, piece.table, self._names[1])))
            counted = self._groups.count_pairs(
                call, self._indexed(call), sought, kept, arguments.nulls_equal, self._is_matched
            )
        row_bytes = sum([own.size / len(own.table) for own in (piece, self._built) if len(own.table)])
        step = max(int(RESULT_RUNS * self._allowance.run / self._allowance.cost(row_bytes, 1)), 1)
        added = right._data.select(plan.added)
        for start in range(0, counted.total, step):
            with Call("join") as call:
                sought_rows, built_rows = self._groups.pairs(call, counted, range(counted.total)[start : start + step])
                if self._is_left:
                    table = joined_rows(call, plan, left, right, added, built_rows, sought_rows, is_left_in_order=False)
                else:
                    table = joined_rows(call, plan, left, right, added, sought_rows, built_rows)
            yield table
            del table

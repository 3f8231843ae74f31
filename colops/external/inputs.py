"""Reads the input of a call, once, as pieces."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from ..copying.concat import with_one_schema
from ..dataset.parquet_file import ParquetFile
from ..frame.interop.cudf_in import is_from_cudf
from ..frame.pandas_metadata import without_range_index
from ..frame.table import Table
from ..frame.to_table import arrow_table, each_table, is_one_table, is_table_like, table
from ..kernels.heaps.nulls import null_rows
from ..layout.table_data import TableData
from ..layout.types import width_of
from ..runtime.call import Call
from .pieces import Allowance, Piece, TooManyPieces


def empty_table(schema: pa.Schema) -> Table:
    with Call("external") as call:
        return Table(schema, TableData.from_storages(call, 0, [null_rows(call, type, 0) for type in schema.types]))


def _is_host_table(given: Any) -> bool:
    may_be_on_device = is_from_cudf(given) or any(
        hasattr(given, f"__arrow_c_device_{own}__") for own in ("array", "stream")
    )
    return isinstance(given, pa.RecordBatch) or (is_table_like(given) and is_one_table(given) and not may_be_on_device)


def _host_slices(given: Any) -> list[Any]:
    """Cuts an Arrow table or a data frame that may not fit the device into tables that do."""
    return _halved(arrow_table(given), Allowance(row_scratch=1).run // 2) if _is_host_table(given) else [given]


def _halved(arrow: pa.Table, room: int) -> list[pa.Table]:
    if arrow.nbytes <= room or len(arrow) < 2:
        return [arrow]
    halves = arrow.slice(0, len(arrow) // 2), arrow.slice(len(arrow) // 2)
    if min(half.nbytes for half in halves) > arrow.nbytes - room // 8:  # a large dictionary, which no cut divides
        return [arrow]
    return [own for half in halves for own in _halved(half, room)]


class Input:
    """A table, a `ParquetFile` or an iterable of tables."""

    def __init__(self, given: Any, role: str = "source") -> None:
        given = _host_slices(given) if _is_host_table(given) else given
        self._given: Any = table(given) if is_one_table(given) else given
        self._role = role
        self._is_whole = isinstance(self._given, (Table, ParquetFile))
        if not self._is_whole and (not isinstance(given, Iterable) or isinstance(given, (str, bytes))):
            raise TypeError(f"{role} is a Table, a ParquetFile or an iterable of tables, not a {type(given).__name__}")
        self._tables: Iterator[Table] | None = None
        self._first: list[Table] = []
        self._names: list[str] | None = None
        self._schema: pa.Schema | None = None

    @property
    def is_at_hand(self) -> bool:
        """Tells whether the schema can be had without running any of the user's code."""
        return self._is_whole or isinstance(self._given, (list, tuple))

    @property
    def rows(self) -> int | None:
        return self._given.num_rows if self._is_whole else None

    @property
    def schema(self) -> pa.Schema:
        """Returns the schema that the tables so far share. For an iterable, the first use takes its first table."""
        if self._schema is None:
            if not self._is_whole:
                self._tables = each_table(self._given, self._role, _host_slices)
                self._first.append(next(self._tables))
            self._schema = without_range_index((self._first or [self._given])[0].schema)
        return self._schema

    def empty(self) -> Table:
        return empty_table(self.schema)

    def keep_only(self, names: list[str]) -> None:
        """Leaves all other columns unread."""
        self._names, self._schema = names, self.empty().select(names).schema

    def cannot_fit(self, allowance: Allowance) -> bool:
        """Tells whether the number of rows alone shows that no call could take them at once."""
        rows = self.rows or 0
        return rows > 1 and allowance.cost(rows * sum(map(width_of, self.schema.types)), rows) > allowance.whole

    def pieces(self, allowance: Allowance, read_share: float, advance: Callable[[int], Any] = int) -> Iterator[Piece]:
        """Returns the rows, in pieces that are not empty. Only one that costs more than `whole` may share its memory.

        A file is read in batches of `read_share` of a run.
        """
        pieces = self._each_piece(allowance, read_share, advance)
        return TooManyPieces(pieces) if self.cannot_fit(allowance) else pieces

    def _each_piece(self, allowance: Allowance, read_share: float, advance: Callable[[int], Any]) -> Iterator[Piece]:
        # A generator may write its next table over the memory of its last.
        must_copy = not self.is_at_hand
        numbers = itertools.count()  # `enumerate` would keep the last table alive while the next is read
        for given in self._each_table(int(read_share * allowance.run) + 1):
            piece = allowance.own(self._fitted(given, next(numbers)), must_copy=must_copy)
            advance(len(given))
            del given
            if len(piece.table):
                is_large = allowance.cost_of(piece) > allowance.whole
                yield from allowance.cut(piece, allowance.run) if is_large else [piece]
            del piece  # the next read may need its memory

    def _each_table(self, max_bytes: int) -> Iterator[Table]:
        given, tables, self._given, self._tables = self._given, self._tables, (), None
        if isinstance(given, ParquetFile):
            yield from given.iter_batches(max_bytes=max_bytes, split_row_groups=True, columns=self._names)
        elif tables is None:
            yield given
        else:
            yield self._first.pop()
            yield from tables

    def _fitted(self, given: Table, number: int) -> Table:
        """Returns the table with the columns that are read, in the first table's order."""
        if self._names is not None:
            given = given.select(self._names)
        if given.schema.equals(self.schema):
            return Table(self.schema, given._data)
        try:
            self._schema, (_, data) = with_one_schema([self.empty(), given])
        except (TypeError, ValueError) as error:
            problem = str(error).replace("part 1", f"part {number}")
            raise type(error)(f"the tables of {self._role} differ: {problem}") from None
        return Table(self._schema, data)

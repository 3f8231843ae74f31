"""`external.aggregate`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from operator import attrgetter
from typing import Any

import pyarrow as pa
from pyarrow.compute import field

from ..copying.concat import concat
from ..copying.filter import filter
from ..frame.column import Column
from ..frame.table import Table
from ..frame.to_column import column
from ..frame.to_table import table as make_table
from ..keys.aggregate import aggregate as aggregate_in_memory
from ..keys.inputs import Names
from ..keys.unique import unique
from .hashing import heavy_key, parts_by_hash, rows_with_key
from .inputs import Input
from .parts import Part, Range, results_of_parts
from .pieces import Allowance, Piece
from .ranges import SortOrder
from .reducing import reduced_tables
from .results import Job, Tables
from .runs import in_spilled_types, spill
from .sorting import sorted_tables
from .states import WHOLE_GROUP_FUNCTIONS, Aggregation, source_column

# Gives the rows of one group, as often as it is called.
_Group = Callable[[], Iterator[Piece]]


def aggregate(source: Any, by: Names, columns: Mapping[str, Any], *, progress: bool = False) -> Iterator[Table]:
    """Yields tables that together have the rows of `colops.aggregate`, in any order. It reads all input for the first.

    `source` is a table, a `ParquetFile` or an iterable of tables, of which only the columns in use are read. The other
    arguments are those of `colops.aggregate`, but a column is a name or an expression. Float results may differ in
    their last bits. A group may have any size, but its `list` must fit. `progress=True` shows bars, and needs tqdm.

    >>> tables = colops.external.aggregate(colops.ParquetFile("trees.parquet"), [], {"total": ("height", "sum")})
    >>> next(tables)["total"].to_numpy()
    array([87])
    """
    return _Aggregate(Input(source), Aggregation(by, columns)).results(progress)


class _Aggregate(Job):
    name = "aggregate"

    def __init__(self, source: Input, aggregation: Aggregation) -> None:
        super().__init__(source)
        self._aggregation = aggregation

    def in_memory(self, *tables: Table) -> Table:
        return self._aggregation.of_rows(*tables)

    def prepare(self) -> None:
        self.inputs[0].keep_only(self._aggregation.names_read(self.inputs[0].empty()))
        self.row_scratch = self._aggregation.row_scratch

    def run(self, allowance: Allowance, *pieces: Iterator[Piece]) -> Tables:
        if isinstance(given := allowance.peek(pieces[0]), Piece):
            yield self.in_memory(given.table)
        elif given and self._aggregation.has_states:
            yield from _by_states(in_spilled_types(given, allowance), self._aggregation, allowance)
        elif given and self._aggregation.by:
            yield from _by_groups(given, self._aggregation, allowance)
        elif given:
            rows = Part(map(Range.all_of, spill(in_spilled_types(given, allowance))))
            yield _of_large_group(partial(rows.pieces, allowance), self._aggregation, allowance)


def _by_states(pieces: Iterable[Piece], aggregation: Aggregation, allowance: Allowance) -> Tables:
    """Reduces each piece to states at once, so that only those may have to be spilled."""
    schemas: list[pa.Schema] = []

    def noted(piece: Piece) -> Piece:
        if not schemas:
            schemas.append(aggregation.of_rows(piece.table[:0]).schema)
        return piece

    for states in combined_states(states_of_pieces(map(noted, pieces), aggregation, allowance), aggregation, allowance):
        yield aggregation.finish(states, schemas[0])


def states_of_pieces(pieces: Iterable[Piece], aggregation: Aggregation, allowance: Allowance) -> Iterator[Piece]:
    return map(allowance.own, map(aggregation.states, map(attrgetter("table"), pieces)))  # keeps no piece alive


def combined_states(states: Iterable[Piece], aggregation: Aggregation, allowance: Allowance) -> Tables:
    """Yields tables that have one state for each key."""
    return reduced_tables(states, aggregation.state_keys, aggregation.combine, allowance)


def _by_groups(pieces: Iterable[Piece], aggregation: Aggregation, allowance: Allowance, level: int = 0) -> Tables:
    """Brings the rows of each group together."""
    by = aggregation.by

    def of_large_part(part: Part) -> Tables:
        if (key := heavy_key(part, by, allowance, level)) is None:
            yield from _by_groups(part.pieces(allowance), aggregation, allowance, level + 1)
        else:
            rows = partial(rows_with_key, part, by, key, by, allowance)
            yield _of_large_group(partial(rows, is_wanted=True), aggregation, allowance)
            yield from _by_groups(rows(is_wanted=False), aggregation, allowance, level + 1)

    yield from results_of_parts(
        parts_by_hash(pieces, by, allowance, level), allowance, aggregation.of_rows, of_large_part
    )


def _of_large_group(group: _Group, aggregation: Aggregation, allowance: Allowance) -> Table:
    """Returns the result for one group that may not fit. It reads the rows again for each function that needs all."""
    pairs = list(zip(aggregation.columns.items(), aggregation.functions(), strict=True))
    with_states = {name: given for (name, given), function in pairs if function not in WHOLE_GROUP_FUNCTIONS}
    (result,) = _by_states(group(), Aggregation(aggregation.by, with_states), allowance)
    for (name, given), function in pairs:
        if function in WHOLE_GROUP_FUNCTIONS:
            values = (make_table({"value": source_column(piece.table, given[0])}) for piece in group())
            result = result.with_columns({name: _OF_ALL_VALUES[function](name, values, allowance)})
    return result.select([*aggregation.by, *aggregation.columns])


def _without_nulls(tables: Iterable[Table], allowance: Allowance) -> Iterator[Piece]:
    return (allowance.own(filter(table, field("value").is_valid())) for table in tables)


def _count_distinct(name: str, values: Iterable[Table], allowance: Allowance) -> Column:
    return column(
        [sum(map(len, reduced_tables(_without_nulls(values, allowance), None, unique, allowance)))], pa.int64()
    )


def _median(name: str, values: Iterable[Table], allowance: Allowance) -> Column:
    count, start, middle = 0, 0, []

    def counted(piece: Piece) -> Piece:
        nonlocal count
        count += len(piece.table)
        return piece

    pieces = map(counted, _without_nulls(values, allowance))
    for table in sorted_tables(pieces, SortOrder(None, False, "last"), allowance):  # all is counted before the first
        middle.append(concat([table[max((count - 1) // 2 - start, 0) : max(count // 2 + 1 - start, 0)]]))
        start += len(table)
    return aggregate_in_memory(concat(middle), [], {name: ("value", "median")})[name]


def _list(name: str, values: Iterable[Table], allowance: Allowance) -> Column:
    if not isinstance(whole := Allowance(row_scratch=1).peek(map(allowance.own, values)), Piece):
        raise MemoryError(f"one group's list for column {name!r} has more than {allowance.whole:,} bytes")
    return aggregate_in_memory(whole.table, [], {name: ("value", "list")})[name]


_OF_ALL_VALUES = {"count_distinct": _count_distinct, "median": _median, "list": _list}

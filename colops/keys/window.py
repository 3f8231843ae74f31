"""`window`: computes a value for each row from the other rows of its group."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any

from ..frame.table import Table, require_table
from ..kernels.groups.grouping import Grouping
from ..kernels.groups.neighbours import neighbour_rows, tie_starts
from ..kernels.groups.reduce import Function, Reduction, Values, found_rows, scan_groups
from ..kernels.keys.row_key import KeyColumns
from ..kernels.moves.gather import gather_rows
from ..kernels.primitives.indices import ALL_ZERO, Indices
from ..layout.storage import ColumnView
from ..layout.table_data import TableData
from ..runtime.call import Call
from .inputs import KeyNumbers, Names, for_each_key, grouping_by, names_in, read_numbered_keys
from .joined_tables import joined_schema, with_added_columns
from .measure_sources import ROW_TYPE, Sources
from .measures import Functions, Measure, plan_measures, read_requests
from .sort import Descending

_RANKS = {"rank": Function.LAST_VALUE_RANK, "dense_rank": Function.COUNT_OF_VALUES}
_TOTALS = ("count", "sum", "mean", "min", "max")
_FUNCTIONS = Functions(("row_number", *_RANKS, "count"), ("lag", "lead", "fill_forward", *_TOTALS))
_Way = Callable[[list[Measure]], Iterable[ColumnView]]


def window(
    table: Table,
    columns: Mapping[str, Any],
    *,
    by: Names = None,
    order_by: Names = None,
    descending: Descending = False,
) -> Table:
    """Returns the table with `columns` added, each computed within the row's group. Rows stay put. Does not wait.

    `by` names the key of the groups, and by default there is one. `order_by` names the columns that order each group,
    with `descending` as in `sort`, nulls last, and ties in the rows' order. `columns` maps each new name to one of:

    - "row_number", "rank" or "dense_rank", which count from 1.
    - `(column, "lag")` or `(column, "lead")`, with an optional third item for the distance.
    - `(column, "fill_forward")`: the last value so far that is not null.
    - "count", or `(column, f)` for `count`, `sum`, `mean`, `min` or `max`, as in `aggregate`. With `order_by` these run
      from the group's first row to this one, and without it they cover the whole group.

    Without `order_by` the others follow the rows' order, which has no ties. The table's own columns are shared.

    >>> visits = colops.table({"user": ["a", "b", "a"], "at": [3, 2, 1], "spent": [5, 6, 7]})
    >>> added = colops.window(visits, {"so_far": ("spent", "sum")}, by="user", order_by="at")
    >>> added["so_far"].to_numpy()
    array([12,  6,  7])
    """
    require_table(table, "window")
    names, order_names = [] if by is None else names_in(by), [] if order_by is None else names_in(order_by, "order_by")
    directions = [*map(bool, for_each_key("descending", descending, (True, False), len(order_names)))]
    if not order_names and descending:
        raise ValueError("descending needs order_by")
    given, requests = read_requests(table, columns, _FUNCTIONS)
    measures, fields = plan_measures(given.schema, requests, taken=set(table.column_names))
    with Call("window") as call:
        order_keys = read_numbered_keys(call, table, order_names, for_order=True) if order_names else None
        grouping = grouping_by(call, KeyNumbers.named(table.schema, names).of(table), waits=False)
        sources = Sources(call, given, measures)
        added = _Windows(call, grouping, sources, order_keys, directions).compute(measures)
        return with_added_columns(
            table, joined_schema(table.schema, fields), TableData(call.device, len(table), call.producers, added)
        )


class _Windows:
    """Computes measures for the rows of one call."""

    def __init__(
        self, call: Call, grouping: Grouping, sources: Sources, order_keys: KeyColumns | None, descending: list[bool]
    ) -> None:
        self._call, self._grouping, self._sources, self._order_keys = call, grouping, sources, order_keys
        self._order = grouping.order(call) if order_keys is None else grouping.order_by(call, order_keys, descending)

    def compute(self, measures: list[Measure]) -> list[ColumnView]:
        """Returns each measure's column. Measures that are computed in the same way share launches."""
        by_way: dict[_Way, list[Measure]] = {}
        for measure in measures:
            by_way.setdefault(self._way_of(measure.function), []).append(measure)
        results = {way: iter(way(own)) for way, own in by_way.items()}
        return [next(results[self._way_of(measure.function)]) for measure in measures]

    def _way_of(self, function: str) -> _Way:
        if function in ("lag", "lead"):
            return self._shifted
        if function == "fill_forward":
            return self._filled
        if self._order_keys is None:
            return self._totals if function in _TOTALS else self._running
        return self._ranks if function in _RANKS else self._running

    def _running(self, measures: list[Measure]) -> Iterable[ColumnView]:
        reductions = list(map(self._sources.reduction, measures))
        return map(ColumnView, scan_groups(self._call, self._order, reductions, is_running=True))

    def _totals(self, measures: list[Measure]) -> Iterable[ColumnView]:
        call, groups = self._call, self._grouping.groups
        totals = scan_groups(call, self._order, list(map(self._sources.reduction, measures)), is_running=False)
        rows = Indices.implied(self._order.places, ALL_ZERO) if groups is None else Indices.in_buffer(call, groups, 4)
        return gather_rows(call, TableData.from_storages(call, self._order.count, totals), rows).columns

    def _ranks(self, measures: list[Measure]) -> Iterable[ColumnView]:
        """Counts the starts of ties, as if they were the values of a column."""
        assert self._order_keys is not None
        starts = Values.of_bitmap(tie_starts(self._call, self._order, self._order_keys), self._order.places)
        reductions = [Reduction(one.name, _RANKS[one.function], starts, one.type) for one in measures]
        return map(ColumnView, scan_groups(self._call, self._order, reductions, is_running=True, is_by_place=True))

    def _filled(self, measures: list[Measure]) -> Iterable[ColumnView]:
        reductions = [
            Reduction(one.name, Function.LAST_VALUE_ROW, self._sources.nulls(one), ROW_TYPE) for one in measures
        ]
        results = scan_groups(self._call, self._order, reductions, is_running=True)
        return [self._take(one, found_rows(self._call, result)) for one, result in zip(measures, results, strict=True)]

    def _shifted(self, measures: list[Measure]) -> Iterable[ColumnView]:
        rows_at = cache(partial(neighbour_rows, self._call, self._order))
        return [self._take(one, rows_at(one.distance if one.function == "lead" else -one.distance)) for one in measures]

    def _take(self, measure: Measure, rows: Indices) -> ColumnView:
        return gather_rows(self._call, self._sources.data(measure), rows, null_rows=True).columns[0]

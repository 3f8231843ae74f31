"""`aggregate`: reduces each group of rows to one."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import pyarrow as pa

from ..frame.schema_cache import SchemaCache
from ..frame.table import Table, require_table
from ..kernels.groups.grouping import Grouping, GroupOrder
from ..kernels.groups.neighbours import medians
from ..kernels.groups.reduce import Function, Reduction, Values, found_rows, reduce_groups
from ..kernels.heaps.dense import aligned_validity
from ..kernels.heaps.heap import views_from_offsets
from ..kernels.heaps.nulls import null_rows
from ..kernels.keys.hash_table import HashTable
from ..kernels.keys.row_key import row_key
from ..kernels.moves.concat import concat_rows
from ..kernels.moves.gather import gather_rows
from ..kernels.primitives.masks import bitmap_of
from ..layout.storage import ColumnView, Storage
from ..layout.table_data import TableData
from ..runtime.call import Call
from .inputs import KeyNumbers, Names, grouping_by, names_in
from .measure_sources import ROW_TYPE, Sources
from .measures import Functions, Measure, Requests, plan_measures, read_requests

_COUNTS = ("count", "count_distinct")
FUNCTIONS = Functions(
    ("count",), (*_COUNTS, "sum", "mean", "median", "var", "std", "min", "max", "any", "all", "first", "last", "list")
)


def aggregate(table: Table, by: Names, columns: Mapping[str, Any]) -> Table:
    """Returns a row for each distinct key, in order of first appearance, with the key and `columns`. Waits.

    `by` is a column's name, or several. Keys are equal as in `unique`, so null is one. With `by=[]` there is one row,
    even for no rows, and no wait. `columns` maps each new name to "count", for the number of rows, or to a pair: a
    column's name, an expression or a `Column`, and then one of these functions.

    - `count`, `count_distinct`: of the values that are not null.
    - `sum`: exact but for floats. A total that does not fit 64 bits or 38 digits is a `DataError` at the next wait.
    - `mean`, `median`, `var`, `std`: float64. The last two are of a sample, and null for one value.
    - `min`, `max`: in the order of `sort`. `any`, `all`: of bools.
    - `first`, `last`, `list`: of any type, in the rows' order, with nulls. The others skip those.

    All but the counts give null where there is no value. The same input gives the same bits in every run.

    >>> sales = colops.table({"shop": ["b", "a", "b"], "count": [1, 2, 4]})
    >>> colops.aggregate(sales, "shop", {"total": ("count", "sum"), "sales": "count"}).to_arrow().to_pydict()
    {'shop': ['b', 'a'], 'total': [5, 2], 'sales': [2, 1]}
    """
    require_table(table, "aggregate")
    names = tuple(names_in(by))
    table, requests = read_requests(table, columns, FUNCTIONS)
    key_numbers, measures, result = _plan(table._current_cache(), names, requests)
    with Call("aggregate") as call:
        keys, sources = key_numbers.of(table), Sources(call, table, measures)
        grouping = grouping_by(call, keys, waits=True)
        views = [*grouping.first_of_each(call, keys.data).columns, *_Groups(call, grouping, sources).compute(measures)]
        return Table(result.schema, TableData(call.device, grouping.count, call.producers, views), result)


@lru_cache(maxsize=64)
def _plan(given: SchemaCache, by: tuple[str, ...], requests: Requests) -> tuple[KeyNumbers, list[Measure], SchemaCache]:
    """Returns the key's columns, the measures, and the result's schema."""
    if len(set(by)) < len(by):
        raise ValueError(f"by names a column twice: {list(by)}")
    keys = KeyNumbers.named(given.schema, by)
    measures, fields = plan_measures(given.schema, requests, taken=set(by))
    return keys, measures, SchemaCache(pa.schema([*map(given.schema.field, keys.numbers), *fields]))


class _Groups:
    """Computes measures for the groups of one call."""

    def __init__(self, call: Call, grouping: Grouping, sources: Sources) -> None:
        self._call, self._grouping, self._sources = call, grouping, sources
        self._known_order: GroupOrder | None = None

    def compute(self, measures: list[Measure]) -> list[ColumnView]:
        if not self._grouping.rows:
            return [ColumnView(self._of_no_rows(measure)) for measure in measures]
        reductions = [self._reduction(one) for one in measures if one.function not in ("first", "list", "median")]
        results = iter(reduce_groups(self._call, self._grouping, self._order, reductions))
        return [self._finish(measure, results) for measure in measures]

    def _order(self) -> GroupOrder:
        self._known_order = self._known_order or self._grouping.order(self._call)
        return self._known_order

    def _of_no_rows(self, measure: Measure) -> Storage:
        count = self._grouping.count
        if measure.function in _COUNTS:
            return Storage(count, 8, self._call.memory.allocate(8 * count, fill=0))
        return null_rows(self._call, measure.type, count)

    def _reduction(self, measure: Measure) -> Reduction:
        if measure.function == "last":
            return Reduction(measure.name, Function.LAST_VALUE_ROW, None, ROW_TYPE)
        if measure.function == "count_distinct":
            return Reduction(measure.name, Function.COUNT_OF_VALUES, self._new_values(measure), measure.type)
        return self._sources.reduction(measure)

    def _finish(self, measure: Measure, reduced: Iterator[Storage]) -> ColumnView:
        """Returns the measure's column. If it has a reduction, that one's result is the next of `reduced`."""
        call, grouping, sources = self._call, self._grouping, self._sources
        match measure.function:
            case "first":
                return grouping.first_of_each(call, sources.data(measure)).columns[0]
            case "list":
                return ColumnView(self._lists(sources.data(measure)))
            case "median":
                return ColumnView(medians(call, grouping, sources.numbers(measure)))
            case "last":
                return gather_rows(call, sources.data(measure), found_rows(call, next(reduced))).columns[0]
        return ColumnView(next(reduced))

    def _new_values(self, measure: Measure) -> Values:
        """Returns a column that is null but in the first row that has each value in its group."""
        call, rows = self._call, self._grouping.rows
        key = row_key(call, self._grouping.with_groups(call, self._sources.keys(measure)))
        is_first = call.memory.allocate(rows, fill=1)
        HashTable(call, key, keeps_first=True, is_kept=is_first)
        validity = aligned_validity(call, self._sources.plain(measure).view, rows)
        return Values.of_bitmap(bitmap_of(call, ColumnView(Storage(rows, 1, is_first, validity)), rows), rows)

    def _lists(self, column: TableData) -> Storage:
        call, order = self._call, self._order()
        # The items are a copy even if they are in order, since a scatter may write to the column.
        (items,) = (concat_rows(call, [column]) if order.rows is None else order.by_place(call, column)).columns
        views, heap = views_from_offsets(call, order.bounds(call), items.storage)
        return Storage(order.count, 16, views, None, heap)

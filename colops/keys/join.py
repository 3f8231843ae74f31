"""`join`: pairs the rows of two tables that have equal keys."""

from functools import lru_cache
from typing import Literal, NamedTuple

import pyarrow as pa

from ..frame.pandas_metadata import with_changed_fields, without_range_index
from ..frame.schema_cache import SchemaCache
from ..frame.table import Table
from ..kernels.casts.nested import cast_view
from ..kernels.groups.matches import Kept, KeyGroups, room_for_pairs
from ..kernels.keys.row_key import row_key
from ..kernels.moves.choose import choose_rows
from ..kernels.moves.concat import concat_rows
from ..kernels.moves.gather import gather_rows
from ..kernels.primitives.indices import Indices
from ..layout.cast_rules import unite_field
from ..layout.storage import ColumnView
from ..layout.table_data import TableData, validity_address
from ..runtime.call import Call
from .inputs import KeyNumbers, Names, names_in
from .joined_tables import added_columns, check_tables, checked_suffix, joined_schema, key_pair
from .matching import IndexedKeys

How = Literal["inner", "left", "right", "full", "semi", "anti"]

_KEPT = {
    "inner": Kept(),
    "left": Kept(unmatched_sought=True),
    "right": Kept(unmatched_indexed=True),
    "full": Kept(unmatched_sought=True, unmatched_indexed=True),
    "semi": Kept(matches=1),
    "anti": Kept(matches=0, unmatched_sought=True),
}


class _SharedKey(NamedTuple):
    """A key column that takes its values from both tables."""

    left: int
    right: int
    left_type: pa.DataType
    right_type: pa.DataType
    type: pa.DataType


class _Plan(NamedTuple):
    """All that a join needs to know of the tables' schemas."""

    kept: Kept
    left_keys: KeyNumbers
    right_keys: KeyNumbers
    added: list[int]  # the numbers of right's columns that the result has
    shared_keys: list[_SharedKey]
    result: SchemaCache


def join(
    left: Table,
    right: Table,
    on: Names,
    *,
    right_on: Names = None,
    how: How = "inner",
    suffix: str = "_right",
    nulls_equal: bool = False,
) -> Table:
    """Returns a row for each pair of a left and a right row with equal keys. Waits, to learn their number.

    `on` is the name of the key's column, or several, and `right_on` gives right's if they differ. Their types may
    differ as in `KeyIndex.find`. A key with a null matches nothing, unless `nulls_equal`.

    `how` is "inner"; "left", "right" or "full", to keep that side's unmatched rows beside nulls; or "semi" or "anti",
    for just left's rows that have a match, or none. The result has left's columns, then right's without its keys,
    with `suffix` on names that clash. A row with no left has right's key, in a type that holds both.

    Rows go in left's order, each one's matches in right's, and right's unmatched rows last. The hash table is built
    of `right`. A result too large for memory is a `MemoryError` that gives its number of rows.

    >>> sales = colops.table({"sku": [2, 9, 1], "count": [5, 6, 7]})
    >>> prices = colops.table({"sku": [1, 2], "price": [1.5, 2.5]})
    >>> colops.join(sales, prices, "sku", how="left").to_arrow().to_pydict()
    {'sku': [2, 9, 1], 'count': [5, 6, 7], 'price': [2.5, None, 1.5]}
    """
    check_tables("join", left, right)
    return JoinArguments.checked(on, right_on, how, suffix, nulls_equal).join(left, right)


class JoinArguments(NamedTuple):
    """The arguments of a join, apart from its tables."""

    on: tuple[str, ...]
    right_on: tuple[str, ...]
    how: How
    suffix: str
    nulls_equal: bool

    @staticmethod
    def checked(on: Names, right_on: Names, how: How, suffix: str, nulls_equal: bool) -> "JoinArguments":
        if not isinstance(how, str) or how not in _KEPT:
            raise ValueError(f"how is one of {', '.join(map(repr, _KEPT))}, not {how!r}")
        names = tuple(names_in(on, "on"))
        right_names = names if right_on is None else tuple(names_in(right_on, "right_on"))
        return JoinArguments(names, right_names, how, checked_suffix(suffix), bool(nulls_equal))

    @property
    def kept(self) -> Kept:
        return _KEPT[self.how]

    def plan(self, left: Table, right: Table) -> _Plan:
        return _plan(left._current_cache(), right._current_cache(), self.on, self.right_on, self.kept, self.suffix)

    def join(self, left: Table, right: Table) -> Table:
        plan = self.plan(left, right)
        with Call("join") as call:
            keys = IndexedKeys(call, plan.right_keys.of(right), self.nulls_equal)
            indexed, sought = row_key(call, keys.columns), row_key(call, keys.convert(call, plan.left_keys.of(left)))
            groups = KeyGroups(call, indexed, finds_all=plan.kept.matches is None)
            counted = groups.count_pairs(call, indexed, sought, plan.kept, self.nulls_equal)
            sides = left._data, (added := right._data.select(plan.added))
            with room_for_pairs(call, counted.total, sum([data.acquire(call).layout.row_bytes for data in sides])):
                return joined_rows(call, plan, left, right, added, *groups.all_pairs(call, counted))


def joined_rows(
    call: Call,
    plan: _Plan,
    left: Table,
    right: Table,
    added: TableData,
    left_rows: Indices | None,
    right_rows: Indices,
    *,
    is_left_in_order: bool = True,
) -> Table:
    """Gathers the result from pairs of rows. `added` has the columns of `right` that the plan adds.

    For `left_rows`, None stands for every row once.
    """
    if left_rows is None:
        rows = concat_rows(call, [left._data])
    else:
        rows = gather_rows(
            call, left._data, left_rows, in_order=is_left_in_order, null_rows=plan.kept.unmatched_indexed
        )
    views = list(rows.columns)
    if plan.added:
        views += gather_rows(call, added, right_rows, null_rows=plan.kept.unmatched_sought).columns
    for key in plan.shared_keys:
        views[key.left] = _key_of_either(call, key, rows, right._data, right_rows)
    return Table(plan.result.schema, TableData(call.device, rows.length, call.producers, views), plan.result)


@lru_cache(maxsize=64)
def _plan(
    left: SchemaCache, right: SchemaCache, names: tuple[str, ...], right_names: tuple[str, ...], kept: Kept, suffix: str
) -> _Plan:
    left_keys, right_keys = key_pair(left.schema, right.schema, names, right_names)
    numbers, added = added_columns(left.schema, right.schema, right_names, suffix) if kept.matches is None else ([], [])
    schema, shared = without_range_index(left.schema), {}
    if kept.unmatched_indexed:
        fields = [field.with_nullable(True) for field in schema]
        for own, theirs in zip(left_keys.numbers, right_keys.numbers, strict=True):
            if own not in shared:
                pair = schema.field(own), right.schema.field(theirs)
                fields[own] = unite_field(*pair)
                shared[own] = _SharedKey(own, theirs, pair[0].type, pair[1].type, fields[own].type)
        schema = with_changed_fields(schema, fields)
    result = SchemaCache(joined_schema(schema, added, may_be_null=kept.unmatched_sought))
    return _Plan(kept, left_keys, right_keys, numbers, list(shared.values()), result)


def _key_of_either(call: Call, key: _SharedKey, left: TableData, right: TableData, right_rows: Indices) -> ColumnView:
    """Returns the key of the joined `left` rows, and right's wherever that is null, as it is in a row with no left."""
    own = _cast(call, left.select([key.left]), key.left_type, key.type)
    theirs = gather_rows(call, right.select([key.right]), right_rows, null_rows=True)
    theirs = _cast(call, theirs, key.right_type, key.type)
    return choose_rows(call, validity_address(call, own.columns[0]), own, theirs).columns[0]


def _cast(call: Call, column: TableData, source: pa.DataType, target: pa.DataType) -> TableData:
    view = cast_view(call, column.acquire_columns(call)[0], column.length, source, target)
    return TableData(call.device, column.length, call.producers, [view])

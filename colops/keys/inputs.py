"""Reads the arguments that the calls on keys share."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..copying.gather import gather_array
from ..copying.inputs import bare_array
from ..frame.column import Column
from ..frame.frame import Frame
from ..frame.table import Table, column_number
from ..frame.to_column import make_column
from ..frame.to_table import make_table
from ..kernels.groups.grouping import Grouping, KeyGrouping
from ..kernels.heaps.distinct import entry_codes
from ..kernels.heaps.first_entries import rankings_to_merge
from ..kernels.heaps.heap import dense_codes, dictionary_values, look_up_codes
from ..kernels.keys.entries import may_have_long_entries, value_numbers, value_ranks
from ..kernels.keys.hash_table import HashTable
from ..kernels.keys.row_key import KeyColumns, row_key
from ..kernels.moves.gather import gather_rows
from ..kernels.primitives.indices import Indices
from ..layout.storage import ColumnView
from ..layout.table_data import TableData
from ..layout.types import Kind, kind_of, storage_type
from ..runtime.call import Call

Names = str | Iterable[str] | None

_NESTED = (Kind.LIST, Kind.FIXED_LIST, Kind.STRUCT)


class KeyNumbers(NamedTuple):
    """One table's key columns, apart from its data."""

    numbers: list[int]
    types: list[pa.DataType]

    @staticmethod
    def named(schema: pa.Schema, names: Sequence[str], for_order: bool = False) -> "KeyNumbers":
        numbers = [column_number(schema, name) for name in names]
        return KeyNumbers(numbers, [key_type(schema.field(number), for_order) for number in numbers])

    def of(self, table: Table) -> KeyColumns:
        return KeyColumns(self.types, table._data.select(self.numbers))


def keeps_first(keep: str) -> bool:
    if keep not in ("first", "last"):
        raise ValueError(f'keep is "first" or "last", not {keep!r}')
    return keep == "first"


def for_each_key(name: str, given: Any, choices: tuple[Any, Any], count: int) -> list[Any]:
    """Returns an option's value for each of `count` key columns, from one value or a list."""
    values = list(given) if isinstance(given, (list, tuple, np.ndarray)) else [given] * count
    if len(values) != count:
        raise ValueError(f"{name} needs one value, or one for each of the {count} key columns, but has {len(values)}")
    for value in values:
        if value not in choices:
            raise ValueError(f"{name} is {choices[0]!r} or {choices[1]!r}, not {value!r}")
    return values


def frame_or_array(source: Any) -> Any:
    return source if isinstance(source, Frame) else bare_array(source, "source")


def take_rows(call: Call, source: Any, rows: Indices, *, in_order: bool = False) -> Any:
    """Gathers rows from a result of `frame_or_array`."""
    if isinstance(source, Frame):
        return source._with_rows(gather_rows(call, source._data, rows, in_order=in_order))
    return gather_array(call, source, rows, 0)


def read_keys(call: Call, source: Any, by: Names = None, *, for_order: bool = False) -> KeyColumns:
    """Returns the key columns: a table's columns `by` or all of them, or the one column that any other source makes."""
    return plain_keys(call, key_columns(call, source, by, for_order=for_order), for_order=for_order)


def read_numbered_keys(call: Call, source: Any, by: Names = None, *, for_order: bool = False) -> KeyColumns:
    """Does `read_keys` for keys that are compared only with each other. Integers stand for a dictionary's strings."""
    return _numbered_keys(call, key_columns(call, source, by, for_order=for_order), for_order)


def _numbered_keys(call: Call, keys: KeyColumns, for_order: bool) -> KeyColumns:
    if any(map(may_have_long_entries, keys.types)):
        keys = side_by_side(call, [_numbered(call, column, for_order) for column in each_column(keys)])
    return plain_keys(call, keys, for_order=for_order)


def grouping_by(call: Call, keys: KeyColumns, *, waits: bool) -> Grouping:
    """Groups rows by a result of `key_columns`. With no columns, all rows are one group."""
    if not keys.types:
        return Grouping(keys.data.length)
    return KeyGrouping(call, row_key(call, _numbered_keys(call, keys, for_order=False)), waits=waits)


def _numbered(call: Call, column: KeyColumns, for_order: bool) -> KeyColumns:
    if not may_have_long_entries(type := column.types[0]) or (for_order and type.ordered):
        return column
    return value_ranks(call, column) if for_order else value_numbers(call, column)


def key_columns(call: Call, source: Any, by: Names = None, *, for_order: bool = False) -> KeyColumns:
    """Does `read_keys`, but leaves dictionaries as they are. Kernels take the result only after `plain_keys`."""
    if not isinstance(source, Table):
        if by is not None:
            raise TypeError(f"`by` names columns of a Table, but the source is a {type(source).__name__}")
        column = source if isinstance(source, Column) else make_column(call, source)
        return KeyColumns([key_type(pa.field("", column.type), for_order)], column._data)
    schema = source._schema
    if by is None:
        numbers: Sequence[int] = range(len(schema))
    else:
        numbers = [source._number_of(name) for name in names_in(by)]
    if not numbers:
        raise ValueError("a key needs at least one column")
    return KeyColumns([key_type(schema.field(number), for_order) for number in numbers], source._data.select(numbers))


def any_key_columns(call: Call, keys: Any, *, for_order: bool = False) -> KeyColumns:
    """Does `key_columns` for all columns of a source, which may also be a dict or an Arrow table."""
    is_table = isinstance(keys, (dict, pa.Table, pa.RecordBatch))
    return key_columns(call, make_table(call, keys) if is_table else keys, for_order=for_order)


def names_in(by: Any, argument: str = "by") -> list[str]:
    names = list(by) if isinstance(by, Iterable) and not isinstance(by, str) else [by]
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"`{argument}` is a column's name or a list of names, and {name!r} is no name")
    return names


def plain_keys(call: Call, keys: KeyColumns, *, for_order: bool = False) -> KeyColumns:
    """Replaces each dictionary by its rows' values, or by their ranks if it is ordered and `for_order`."""
    if not any(map(pa.types.is_dictionary, keys.types)):
        return keys
    return side_by_side(call, [_without_dictionary(call, type, data, for_order) for (type,), data in each_column(keys)])


def each_column(keys: KeyColumns) -> list[KeyColumns]:
    return [KeyColumns([type], keys.data.select([number])) for number, type in enumerate(keys.types)]


def side_by_side(call: Call, columns: Sequence[KeyColumns]) -> KeyColumns:
    """Undoes `each_column`."""
    views, rows = [view for key in columns for view in key.data.acquire_columns(call)], columns[0].data.length
    return KeyColumns([key.types[0] for key in columns], TableData(call.device, rows, call.producers, views))


def type_of_values(type: pa.DataType) -> pa.DataType:
    """Returns the type that `plain_keys` gives one of the `key_columns`, when it is not for an order."""
    while pa.types.is_dictionary(type):
        type = storage_type(type.value_type)
    return type


def key_type(field: pa.Field, for_order: bool) -> pa.DataType:
    """Returns the field's storage type, if it can be a key."""
    values = type_of_values(type := storage_type(field.type))
    if (kind := kind_of(values)) in _NESTED or (for_order and pa.types.is_interval(values)):
        name = f"column {field.name!r}" if field.name else "a column"
        hint = "; its fields can" if kind is Kind.STRUCT else ""
        raise TypeError(f"{name} of {field.type} cannot be {'sorted' if for_order else 'a key'}{hint}")
    return type


def _without_dictionary(call: Call, type: pa.DataType, column: TableData, for_order: bool) -> KeyColumns:
    if not pa.types.is_dictionary(type):
        return KeyColumns([type], column)
    value_type = storage_type(type.value_type)
    if not (for_order and type.ordered):
        return _without_dictionary(call, value_type, dictionary_values(call, column), for_order)
    (view,) = column.acquire_columns(call)
    codes, entries = dense_codes(call, view, column.length)
    ranks = entry_ranks(call, type, view, entries)
    return ranks._replace(data=look_up_codes(call, codes, ranks.data))


def entry_ranks(call: Call, type: pa.DataType, column: ColumnView, entries: TableData) -> KeyColumns:
    """Returns integers in the order of an ordered dictionary's entries, one for each."""
    # Joined dictionaries may repeat an entry, so each takes the number of the first entry that equals it.
    key = row_key(call, _without_dictionary(call, storage_type(type.value_type), entries, False))
    first_equals = HashTable(call, key, keeps_first=True).find(call, key, key)
    if rankings := rankings_to_merge(call, column.storage.heap, type):
        return KeyColumns([pa.int32()], entry_codes(call, first_equals, pa.int64(), rankings, must_agree=True))
    return KeyColumns([pa.int64()], first_equals)

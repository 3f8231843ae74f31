"""`concat`."""

from collections.abc import Iterable
from typing import Any, TypeVar

import pyarrow as pa

from ..frame.column import Column
from ..frame.pandas_metadata import with_joined_range_index
from ..frame.table import Table
from ..kernels.moves.concat import concat_rows
from ..layout.types import merge_types
from ..runtime.call import Call
from .inputs import arrays_as_tables, bare_array, table_as_array

Part = TypeVar("Part")


def concat(parts: Iterable[Part]) -> Part:
    """Tables, columns or arrays joined end to end. Does not wait.

    Columns match by name. The first part's types win: layouts of one kind mix (`string`, `large_string`
    and `string_view`, say), and any other difference is a `TypeError`. The bytes of strings and the
    items of lists are shared, not copied.

    >>> colops.concat([colops.column([1]), colops.column([2, 3])]).to_numpy()
    array([1, 2, 3])
    """
    given: list[Any] = list(parts)
    if not given:
        raise ValueError("concat needs at least one part")
    kind = next((kind for kind in (Table, Column) if isinstance(given[0], kind)), None)
    if any(not isinstance(part, kind) if kind else isinstance(part, (Table, Column)) for part in given):
        raise TypeError("the parts must be all tables, all columns or all arrays")
    with Call("concat") as call:
        result = (_concat_tables if kind is Table else _concat_columns if kind else _concat_arrays)(call, given)
        return result


def _merge_or_refuse(first: pa.DataType, other: pa.DataType, number: int, what: str) -> pa.DataType:
    if (merged := merge_types(first, other)) is None:
        raise TypeError(f"{what} is {first} in the first part, but {other} in part {number}")
    return merged


def _concat_tables(call: Call, tables: list[Table]) -> Any:
    schema, names, parts = tables[0].schema, tables[0].column_names, []
    for number, table in enumerate(tables):
        if not table.schema.equals(schema):
            if sorted(table.column_names) != sorted(names):
                raise ValueError(f"part {number} has the columns {table.column_names}, but the first has {names}")
            table = table if table.column_names == names else table.select(names)
            fields = [
                ours.with_type(_merge_or_refuse(ours.type, theirs.type, number, f"column {ours.name!r}")).with_nullable(
                    ours.nullable or theirs.nullable
                )
                for ours, theirs in zip(schema, table.schema, strict=True)
            ]
            schema = pa.schema(fields, schema.metadata)
        parts.append(table._data)
    schema = with_joined_range_index(schema, [(table.schema, len(table)) for table in tables])
    return Table(schema, concat_rows(call, parts))


def _concat_columns(call: Call, columns: list[Column]) -> Any:
    type = columns[0].type
    for number, column in enumerate(columns):
        type = _merge_or_refuse(type, column.type, number, "the type")
    return Column(type, concat_rows(call, [column._data for column in columns]), columns[0]._metadata)


def _concat_arrays(call: Call, parts: list[Any]) -> Any:
    first, *_ = arrays = [bare_array(part, "each part") for part in parts]
    for number, array in enumerate(arrays):
        if array.dtype != first.dtype:
            raise TypeError(f"the first part holds {first.dtype}, but part {number} holds {array.dtype}")
        if array.shape[1:] != first.shape[1:]:
            raise ValueError(f"the first part has shape {first.shape}, but part {number} has {array.shape}")
    return table_as_array(call, concat_rows(call, arrays_as_tables(call, *arrays)), first)

"""Makes a `Table` from dicts, Arrow tables and data frames."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeGuard

import pyarrow as pa

from ..kernels.moves.choose import struct_fields
from ..layout.table_data import TableData
from ..layout.types import Kind, fields_of, kind_of
from ..runtime.call import Call
from .column import Column
from .interop.arrow_device_in import device_array_of
from .interop.arrow_in import import_columns
from .interop.cudf_in import columns_in, is_from_cudf
from .interop.host_series import frame_with_nanoseconds, is_from_pandas
from .table import Table


def table(obj: Any) -> Table:
    """Makes a `Table` on the current device. Does not wait.

    `obj` is a dict of whatever `colops.column` takes, a list of dicts, an Arrow table or batch, or a
    pandas, Polars or cuDF frame. Columns are shared or copied as `colops.column` has it. A dict may also hold
    scalars, as in `Table.with_columns`. A `Column` of structs gives its fields, as `Column.field` does.

    >>> colops.table({"id": [1, 2], "name": ["ash", None]}).num_rows
    2
    """
    with Call("table") as call:
        return make_table(call, obj)


def is_table_like(obj: Any) -> bool:
    return isinstance(obj, (Table, pa.Table, pa.RecordBatch)) or (
        hasattr(obj, "__arrow_c_stream__") and (hasattr(obj, "columns") or hasattr(obj, "schema"))
    )


def is_one_table(obj: Any) -> bool:
    """Tells whether `table` takes the object whole. A list of dicts is one table, row by row."""
    if isinstance(obj, list):
        return bool(obj) and all(isinstance(row, Mapping) for row in obj)
    if isinstance(obj, pa.RecordBatchReader):  # it may be longer than memory
        return False
    has_protocol = any(hasattr(obj, f"__arrow_c_{kind}__") for kind in ("stream", "array", "device_array"))
    return has_protocol or isinstance(obj, Mapping) or is_from_cudf(obj)


def is_many_tables(obj: Any) -> TypeGuard[Iterable[Any]]:
    return isinstance(obj, Iterable) and not is_one_table(obj) and not isinstance(obj, (str, bytes))


def each_table(tables: Iterable[Any], role: str, cut: Callable[[Any], list[Any]] | None = None) -> Iterator[Table]:
    """Yields the tables of an iterable, and refuses one that has none, since that has no schema either.

    `cut` may divide each item before it goes to the device.
    """
    is_empty = True
    for given in tables:
        is_empty = False
        yield from map(table, cut(given) if cut else [given])
        del given
    if is_empty and isinstance(tables, pa.RecordBatchReader):
        yield table(tables.schema.empty_table())
    elif is_empty:
        raise ValueError(f"{role} has no table, and so no columns; give it at least one, which may have no rows")


def make_table(call: Call, obj: Any) -> Table:
    if isinstance(obj, Table):
        return obj
    if isinstance(obj, Column):
        return _from_struct(call, obj)
    if isinstance(obj, Mapping):
        return _from_columns(call, 0, obj)
    if is_from_cudf(obj) and hasattr(obj, "columns"):
        return _from_columns(call, len(obj), dict(columns_in(obj)))
    if capsule := device_array_of(call, obj):
        return Table(*capsule.columns(call))
    if isinstance(obj, list) and all(isinstance(row, Mapping) for row in obj):
        names = dict.fromkeys(name for row in obj for name in row)
        return _from_columns(call, len(obj), {name: [row.get(name) for row in obj] for name in names})
    arrow = arrow_table(obj)
    storages = import_columns(call, arrow.columns)
    return Table(arrow.schema, TableData.from_storages(call, arrow.num_rows, storages))


def arrow_table(obj: Any) -> pa.Table | pa.RecordBatch:
    """Returns a table or data frame that is on the host as one of Arrow."""
    if isinstance(obj, (pa.Table, pa.RecordBatch)):
        return obj
    if not any(hasattr(obj, f"__arrow_c_{kind}__") for kind in ("stream", "array", "device_array")):
        raise TypeError(f"a table is made from a dict, an Arrow table or a data frame, not a {type(obj).__name__}")
    arrow = pa.table(obj)
    return frame_with_nanoseconds(obj, arrow) if is_from_pandas(obj) and obj.ndim == 2 else arrow


def _from_struct(call: Call, column: Column) -> Table:
    if kind_of(column.type) is not Kind.STRUCT:
        raise TypeError(f"only a Column of structs gives a table, not one of {column.type}; put it in a dict")
    fields = fields_of(column.type)
    data = struct_fields(call, column._data, list(range(len(fields))))
    if column._data.columns[0].storage.validity:
        fields = [field.with_nullable(True) for field in fields]
    return Table(pa.schema(fields), data)


def _from_columns(call: Call, rows: int, columns: Mapping[str, Any]) -> Table:
    return Table(pa.schema([]), TableData.from_storages(call, rows, [])).with_columns(columns)

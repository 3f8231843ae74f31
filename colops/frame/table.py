"""`Table`."""

from __future__ import annotations

import difflib
import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

import pyarrow as pa

from ..layout.table_data import TableData
from ..runtime.epochs import merge_producers
from .column import Column
from .frame import Frame
from .interop.arrow_out import export_arrow
from .interop.cudf_out import export_frame
from .pandas_metadata import metadata_without, with_sliced_range_index
from .schema_plans import SchemaPlans
from .to_column import make_column

_SHOWN_COLUMNS = 20


def no_such_column(name: str, names: Sequence[str]) -> str:
    nearest = difflib.get_close_matches(str(name), names, n=1, cutoff=0)
    return f"there is no column {name!r}" + (f"; the nearest is {nearest[0]!r}" if nearest else "")


class Table(Frame):
    """Named columns of one length on one device. Make one with `colops.table` or `colops.read_parquet`.

    `table["name"]` and `table[a:b]` share memory with `table`. No property, `len` or `repr` waits.

    >>> colops.table({"id": [1, 2, 3]})[1:]["id"].to_numpy()
    array([2, 3])
    """

    __slots__ = ("_schema", "_plans")

    def __init__(self, schema: pa.Schema, data: TableData, plans: SchemaPlans | None = None) -> None:
        self._schema = schema
        self._data = data
        self._plans = plans or SchemaPlans(schema)

    @property
    def schema(self) -> pa.Schema:
        """The pyarrow schema, with its metadata.

        >>> colops.table({"a": [1, 2]}).schema
        a: int64
        """
        return self._schema

    @property
    def column_names(self) -> list[str]:
        """The names, in order.

        >>> colops.table({"a": [1, 2]}).column_names
        ['a']
        """
        return list(self._schema.names)

    @property
    def num_rows(self) -> int:
        """The same as `len`.

        >>> colops.table({"a": [1, 2]}).num_rows
        2
        """
        return self._data.length

    @property
    def _types(self) -> list[pa.DataType]:
        return list(self._schema.types)

    @property
    def _schema_or_type(self) -> pa.Schema:
        return self._schema

    def _with_data(self, data: TableData) -> Table:
        return Table(self._schema, data, self._plans)

    def _with_rows(self, data: TableData, null_rows: bool = False) -> Table:
        plans = self._plans.without_labels or self._plans
        if null_rows:
            plans = plans.with_null_rows or plans
        return Table(plans.schema, data, plans)

    def _with_slice(self, data: TableData, start: int) -> Table:
        if not self._plans.without_labels:
            return self._with_data(data)
        return Table(with_sliced_range_index(self._schema, self._data.length, start, start + data.length), data)

    def _set_schema(self, schema: pa.Schema) -> None:
        self._schema, self._plans = schema, SchemaPlans(schema)

    def _number_of(self, name: str) -> int:
        numbers = self._schema.get_all_field_indices(name)
        if len(numbers) != 1:
            many = f"{len(numbers)} columns are called {name!r}"
            raise KeyError(many if numbers else no_such_column(name, self.column_names))
        return int(numbers[0])

    @overload
    def __getitem__(self, key: str) -> Column: ...
    @overload
    def __getitem__(self, key: slice) -> Table: ...
    def __getitem__(self, key: str | slice) -> Column | Table:
        if isinstance(key, slice):
            return self._slice(key)
        if not isinstance(key, str):
            raise TypeError("a Table takes a name or a slice; use select for columns and colops.gather for rows")
        number = self._number_of(key)
        field = self._schema.field(number)
        return Column(field.type, self._data.select([number]), field.metadata)

    def __contains__(self, name: object) -> bool:
        return name in self._schema.names

    def __repr__(self) -> str:
        count = len(self._schema)
        lines = [f"<colops.Table of {len(self):,} rows x {count:,} columns on {self.device}>"]
        lines += [f"  {field.name}: {field.type}" for field in list(self._schema)[:_SHOWN_COLUMNS]]
        return "\n".join(lines + [f"  and {count - _SHOWN_COLUMNS:,} more"] * (count > _SHOWN_COLUMNS))

    def _repr_html_(self) -> str:
        """The schema, for notebooks. Showing values would wait."""
        cells = ((field.name, field.type, "" if field.nullable else "not null") for field in self._schema)
        rows = "".join(f"<tr>{''.join(f'<td>{html.escape(str(cell))}</td>' for cell in row)}</tr>" for row in cells)
        caption = f"colops.Table of {len(self):,} rows x {len(self._schema):,} columns on {self.device}"
        return f"<table><caption>{caption}</caption><tr><th>column</th><th>type</th><th></th></tr>{rows}</table>"

    def select(self, names: Iterable[str]) -> Table:
        """These columns, in this order, sharing their memory. An unknown name is a `KeyError`. Does not wait.

        >>> colops.table({"a": [1], "b": [2]}).select(["b"]).column_names
        ['b']
        """
        numbers = [self._number_of(name) for name in ([names] if isinstance(names, str) else names)]
        schema = pa.schema([self._schema.field(number) for number in numbers], self._schema.metadata)
        return Table(schema, self._data.select(numbers))

    def with_columns(self, mapping: Mapping[str, Any]) -> Table:
        """This table with columns replaced or added at the end. Does not wait.

        Values are whatever `colops.column` takes, and a table's column brings its field's metadata. Another length
        or device is a `ValueError`.

        >>> colops.table({"a": [1]}).with_columns({"b": ["x"]}).column_names
        ['a', 'b']
        """
        fields, views, producers = list(self._schema), list(self._data.columns), [self._data.producers]
        numbers = {field.name: number for number, field in enumerate(fields)}
        length = len(self) if fields or len(self) else None
        with self._call("with_columns") as call:
            for name, values in mapping.items():
                if not isinstance(name, str):
                    raise TypeError(f"a column's name is a string, not {name!r}")
                try:
                    column = make_column(call, values)
                except TypeError as error:
                    raise TypeError(f"column {name!r}: {error}") from error
                length = len(column) if length is None else length
                if len(column) != length:
                    raise ValueError(f"column {name!r} has {len(column)} rows, but the table has {length}")
                if column.device != self.device:
                    raise ValueError(f"column {name!r} is on {column.device}, but the table is on {self.device}")
                number = numbers.setdefault(name, len(fields))
                fields[number : number + 1] = [pa.field(name, column.type, metadata=column._metadata)]
                views[number : number + 1] = column._data.columns
                producers.append(column._data.producers)
        rows = TableData(self._data.device, length or 0, merge_producers(*producers), views)
        return Table(pa.schema(fields, metadata_without(self._schema, mapping)), rows)

    def to_arrow(self) -> pa.Table:
        """A copy on the host. Waits.

        >>> colops.table({"a": [1, None]}).to_arrow().to_pydict()
        {'a': [1, None]}
        """
        with self._call("to_arrow") as call:
            if (small := self._plans.small_export) and (batch := small.run(call, self._data)) is not None:
                return pa.Table.from_batches([batch])
            columns = export_arrow(call, self._types, self._data)
        if columns:
            # An in-place scatter through another view may have put a null where this schema has none.
            pairs = zip(self._schema, columns, strict=True)
            fields = [
                field.with_type(column.type).with_nullable(field.nullable or column.null_count > 0)
                for field, column in pairs
            ]
            return pa.Table.from_arrays(columns, schema=pa.schema(fields, self._schema.metadata))
        return pa.table({"": pa.nulls(len(self))}, metadata=self._schema.metadata).select([])

    def to_pandas(self) -> Any:
        """A pandas `DataFrame`, with the index and dtypes that the schema's metadata records. Waits.

        >>> colops.table({"a": [1, 2]}).to_pandas().shape
        (2, 1)
        """
        return self.to_arrow().to_pandas()

    def to_cudf(self) -> Any:
        """A cuDF `DataFrame` on the same GPU, with a default index. Waits.

        Numbers, bools, decimals, timestamps and durations are shared, not copied. Dates become timestamps,
        maps and fixed-size lists become lists, and a type that cuDF lacks is a `TypeError`. Data on `cpu`,
        a repeated name, or 2**31 values in one column is a `ValueError`.

        >>> colops.table({"a": [1, None]}).to_cudf()["a"].null_count
        1
        """
        with self._call("to_cudf") as call:
            return export_frame(call, self._schema, self._data)

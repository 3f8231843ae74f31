"""cuDF's series and frames, in and out. cuDF works on the default stream, and lays columns out much as Arrow does."""

from __future__ import annotations

import importlib
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyarrow import types

from ..layout.rows import Rows
from ..layout.storage import Storage, Window
from ..layout.types import Kind, fields_of, kind_of, plain, width_of
from ..rows.dense import Dense, from_dense, narrowed, null_count, to_dense
from ..rows.heap import dense_codes
from ..rows.indices import Indices
from ..rows.ranges import Ranges
from ..rows.take import take
from ..runtime.call import Call
from ..runtime.cpu import CPU
from ..runtime.device import Stream
from ..runtime.memory import Buffer
from .arrow_out import distinct_entries, export_arrow
from .borrowed import Borrowed, Lender

_MOST_ROWS = 2**31 - 1
_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_AS_THEY_ARE = (
    *(types.is_boolean, types.is_integer, types.is_float32, types.is_float64, types.is_timestamp, types.is_duration),
    *(types.is_decimal32, types.is_decimal64, types.is_decimal128),
)


def _default_stream(call: Call) -> Stream:
    return call.device.stream_at(0)


# In


def is_from_cudf(obj: Any) -> bool:
    return hasattr(type(obj), "to_pylibcudf")


def columns_in(frame: Any) -> list[tuple[str, Any]]:
    """A frame's series, and then the levels of its index that have names."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return [(str(name), frame[name]) for name in frame.columns] + [
        (str(name), frame.index.get_level_values(name)) for name in levels
    ]


def import_series(call: Call, series: Any) -> tuple[pa.DataType, Storage]:
    """A series or an index."""
    type, array, owner = _described(series)
    call.stream.follow(stream := _default_stream(call))
    storage = Lender(call, owner, stream).storage(type, array)
    # cuDF's codes are unsigned, which pandas does not take.
    return pa.dictionary(pa.int32(), type.value_type, type.ordered) if types.is_dictionary(type) else type, storage


def _described(series: Any) -> tuple[pa.DataType, Borrowed, Any]:
    column, dtype = series.to_pylibcudf()[0], series.dtype
    if hasattr(dtype, "categories"):
        values, entries, owner = _described(dtype.categories)
        codes = column.type().to_arrow()
        array = _borrowed(codes, column)._replace(children=[entries])
        return pa.dictionary(codes, values, bool(dtype.ordered)), array, (column, owner)
    # The column itself knows no precision, field name or time zone.
    type = dtype.to_arrow() if hasattr(dtype, "to_arrow") else getattr(dtype, "pyarrow_dtype", None)
    if type is None or not (types.is_nested(plain(type)) or types.is_decimal(type)):
        zone = getattr(dtype if type is None else type, "tz", None)
        type = pa.string() if column.type().id().name == "STRING" else column.type().to_arrow()
        type = pa.timestamp(type.unit, zone) if zone else type
    return type, _borrowed(type, column), column


def _borrowed(type: pa.DataType, column: Any) -> Borrowed:
    kind, children, data = kind_of(type), column.children(), column.data()
    address, size = (0, 0) if data is None else (data.ptr, data.size)
    head = (column.size(), column.offset(), column.null_mask().ptr if column.null_count() else 0)
    if kind is Kind.STRUCT:
        pairs = zip(fields_of(type), children, strict=True)
        return Borrowed(*head, 0, 0, [_borrowed(field.type, child) for field, child in pairs])
    if kind not in (Kind.BYTES, Kind.LIST):
        return Borrowed(*head, address, width_of(type), [])
    offsets = _borrowed(children[0].type().to_arrow(), children[0]) if children else Borrowed(0, 0, 0, 0, 4, [])
    items = [_borrowed(field.type, child) for field, child in zip(fields_of(type), children[1:], strict=True)]
    return Borrowed(*head, offsets.values + offsets.offset * offsets.width, offsets.width, items, address, size)


# Out


def export_frame(call: Call, schema: pa.Schema, rows: Rows) -> Any:
    """Waits."""
    if call.device is CPU:
        raise ValueError('cuDF needs data on a GPU; move it with .to("cuda")')
    if len(set(schema.names)) < len(schema):
        raise ValueError("cuDF needs a different name for each column")
    cudf, windows = importlib.import_module("cudf"), rows.opened(call)
    call.wait()
    columns = {}
    for field, window in zip(schema, windows, strict=True):
        export = _Export(call, field.name)
        dtype, column = export.top(plain(field.type), window, rows.length)
        # No public constructor takes a dtype without a copy.
        columns[field.name] = cudf.core.column.ColumnBase.create(column, dtype)
    return cudf.DataFrame._from_data(columns, index=cudf.RangeIndex(rows.length))


class _Export:
    def __init__(self, call: Call, name: str) -> None:
        self._call, self._name = call, name
        self._cudf, self._plc = importlib.import_module("cudf"), importlib.import_module("pylibcudf")

    def top(self, type: pa.DataType, window: Window, rows: int) -> tuple[Any, Any]:
        """The cuDF dtype and the pylibcudf column."""
        call = self._call
        if kind_of(type) is not Kind.DICTIONARY:
            dtype = self._cudf.Series.from_arrow(pa.nulls(0, self._nearest(type))).dtype
            return dtype, self._column(type, to_dense(call, type, window, rows))
        # Categories must be distinct, so the entries go by the host, and each row takes its entry's code.
        codes, entries = dense_codes(call, window, rows)
        values = export_arrow(call, [type.value_type], entries)[0].cast(self._nearest(type.value_type))
        distinct, places = distinct_entries(values.combine_chunks())
        places = pa.array(places, mask=places < 0)
        series = self._cudf.Series.from_arrow(pa.DictionaryArray.from_arrays(places, distinct, ordered=type.ordered))
        own = series.to_pylibcudf()[0]
        call.stream.follow(stream := _default_stream(call))
        source = Lender(call, own, stream).storage(code := own.type().to_arrow(), _borrowed(code, own))
        indices = Indices.in_buffer(call, codes, 8)  # as unsigned, -1 is outside
        (taken,) = take(call, Rows.made(call, source.length, [source]), indices, policy=0, null_rows=True).windows
        return series.dtype, self._column(code, to_dense(call, code, taken, rows))

    def _nearest(self, type: pa.DataType) -> pa.DataType:
        """The type that cuDF has for it."""
        type, kind = plain(type), kind_of(type)
        if kind is Kind.STRUCT:
            return pa.struct([(field.name, self._nearest(field.type)) for field in type])
        if kind in (Kind.LIST, Kind.FIXED_LIST):
            return pa.list_(self._nearest(fields_of(type)[0].type))
        if type in _TEXT or kind is Kind.NULL:
            return pa.string()
        if types.is_date(type):
            return pa.timestamp("s")
        if any(test(type) for test in _AS_THEY_ARE):
            return type
        raise TypeError(f"column {self._name!r}: cuDF has no type for {type} here")

    def _column(self, type: pa.DataType, dense: Dense[Buffer]) -> Any:
        call, plc, type, kind = self._call, self._plc, plain(type), kind_of(type)
        if dense.length > _MOST_ROWS:
            raise ValueError(f"column {self._name!r} has {dense.length:,} values; cuDF's limit is {_MOST_ROWS:,}")
        if kind is Kind.NULL:
            return plc.Column.from_scalar(plc.Scalar.from_py(None, plc.DataType(plc.TypeId.STRING)), dense.length)
        nulls = null_count(call, dense)
        if kind is Kind.FIXED_LIST:
            dense = replace(
                dense, values=call.share(call.context.array_module.arange(dense.length + 1) * type.list_size)
            )
            type, kind = pa.list_(type.value_field), Kind.LIST
            if nulls:  # cuDF wants them empty
                dense = to_dense(call, type, Window(from_dense(call, type, dense)), dense.length)
        children = [self._column(f.type, child) for f, child in zip(fields_of(type), dense.children, strict=True)]
        values = dense.values
        if kind in (Kind.BYTES, Kind.LIST) and values:
            width = 8 if dense.data and dense.data.size > _MOST_ROWS else 4
            offsets = Dense(dense.length + 1, values=narrowed(call, values, width))
            children, values = [self._column(pa.int64() if width == 8 else pa.int32(), offsets), *children], dense.data
        mask = self._padded(dense.validity) if dense.validity and nulls else None
        column = plc.Column(self._stored(type), dense.length, self._lent(values), self._lent(mask), nulls, 0, children)
        _default_stream(call).follow(call.stream)
        return plc.unary.cast(column, plc.DataType(plc.TypeId.TIMESTAMP_SECONDS)) if types.is_date(type) else column

    def _stored(self, type: pa.DataType) -> Any:
        """The pylibcudf type with the same bytes."""
        if types.is_date(type):
            return self._plc.DataType(
                self._plc.TypeId[f"TIMESTAMP_{'DAYS' if type.bit_width == 32 else 'MILLISECONDS'}"]
            )
        return self._plc.DataType.from_arrow(
            pa.timestamp(type.unit) if types.is_timestamp(type) else self._nearest(type)
        )

    def _padded(self, validity: Buffer) -> Buffer:
        """cuDF reads masks in 64 bytes."""
        padded = self._call.allocate(validity.size + -validity.size % 64, fill=0)
        with Ranges(self._call) as ranges:
            ranges.copy_bytes(self._call.use(validity), self._call.use(padded), validity.size)
        return padded

    def _lent(self, buffer: Buffer | None) -> Any:
        if buffer is None:
            return None
        array = self._call.array(buffer, (buffer.size,), "uint8")
        buffer.allocation.used_on(_default_stream(self._call))
        return self._plc.gpumemoryview(array)

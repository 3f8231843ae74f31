"""Describes key columns to the kernels (see row_key.cuh)."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from ...layout.table_data import TableData
from ...layout.types import Kind, is_ticks, kind_of, tick_nanoseconds
from ...native import abi
from ...runtime.call import Call
from ...runtime.transfers import upload
from ..heaps.segments import byte_segments
from ..primitives.indices import SIGNED, Indices

_KeyKind = abi.enum("KeyKind")
_SIGNED_KEY, _UNSIGNED_KEY = int(_KeyKind.SIGNED_KEY), int(_KeyKind.UNSIGNED_KEY)
_FLOAT_KEY, _STRING_KEY = int(_KeyKind.FLOAT_KEY), int(_KeyKind.STRING_KEY)
_build_key, _build_info = abi.builder("RowKey"), abi.builder("KeyColumnInfo")
_INFO_BYTES, _DESCRIPTION_BYTES = abi.packer("KeyColumnInfo").size, 8 * abi.constant("KEY_DESCRIPTION_WORDS")
_HASH_PRIME = 2 ** abi.constant("PRIME_BITS") - 1
_STRING_BITS = 8 * abi.constant("LONGEST_VALUE")

_kinds_by_id: dict[int, int] = {}


class KeyColumns(NamedTuple):
    """Columns of flat types, with no dictionary or extension type among them."""

    types: Sequence[pa.DataType]
    data: TableData


class RowKey(NamedTuple):
    """A key as kernels take it. Keep this until the kernels that take its struct are launched."""

    struct: bytes  # the kernels' `RowKey`
    rows: int
    columns: int
    bits: int  # the most in which two keys can differ
    owners: Any
    is_one_integer: bool  # it is one column of integers, times or bools, of up to 64 bits


def row_key(
    call: Call,
    keys: KeyColumns,
    *,
    descending: Sequence[bool] = (),
    nulls_first: Sequence[bool] = (),
    with_units: bool = False,
) -> RowKey:
    """Describes key columns. Each order has a flag for each column, or none. `with_units` is for partition.cu."""
    flat, count = keys.data.acquire(call), len(keys.types)
    infos, tables, bits = [], b"", 0
    owners: list[Any] = [keys]
    orders = descending or repeat(False), nulls_first or repeat(False)
    columns = zip(keys.types, flat.layout.columns, flat.addresses, *orders, strict=False)
    for number, (type, column, (values, validity), is_descending, has_nulls_first) in enumerate(columns):
        kind, segments_at = _key_kind(type), 0
        if kind == _STRING_KEY and flat.heaps:
            owners.append(segments := byte_segments(call, flat.heaps[number]))
            segments_at = count * _INFO_BYTES + len(tables)
            tables += segments.used_bytes()
        bits += _STRING_BITS if kind == _STRING_KEY else 8 * column.width + column.nullable
        info = _build_info(
            values=values,
            validity=validity,
            unit=_unit_of(type) if with_units else 1,
            width=column.width,
            segments_at=segments_at,
            kind=kind,
            is_descending=is_descending,
            nulls_first=has_nulls_first,
        )
        infos.append(info)
    description = b"".join(infos) + tables
    if len(description) <= _DESCRIPTION_BYTES:
        struct = _build_key(rows=flat.length, columns=count, description=description)
    else:
        owners.append(uploaded := upload(call, np.frombuffer(description, np.uint8)))
        struct = _build_key(rows=flat.length, columns=count, uploaded=call.memory.use(uploaded))
    is_one_integer = count == 1 and kind < _FLOAT_KEY and column.width <= 8
    return RowKey(struct, flat.length, count, bits, owners, is_one_integer)


def integer_key(integers: Indices, validity: int = 0) -> RowKey:
    """Returns the key of one array, which needs none of a table's bookkeeping."""
    address, _, rows, kind, width, owner = integers
    key_kind = _SIGNED_KEY if kind == SIGNED else _UNSIGNED_KEY
    info = _build_info(values=address, validity=validity, width=width, kind=key_kind)
    return RowKey(_build_key(rows=rows, columns=1, description=info), rows, 1, 8 * width + bool(validity), owner, True)


def _key_kind(type: pa.DataType) -> int:
    if (kind := _kinds_by_id.get(type.id)) is None:
        kind = _kinds_by_id[type.id] = int(_classify(type))
    return kind


def _classify(type: pa.DataType) -> Any:
    by_layout = {Kind.NULL: _KeyKind.NULL_KEY, Kind.BOOL: _KeyKind.BOOL_KEY, Kind.BYTES: _KeyKind.STRING_KEY}
    if kind_of(type) in by_layout:
        return by_layout[kind_of(type)]
    if types.is_fixed_size_binary(type) or types.is_interval(type):
        return _KeyKind.FIXED_BYTES_KEY
    if types.is_floating(type):
        return _KeyKind.FLOAT_KEY
    return _KeyKind.UNSIGNED_KEY if types.is_unsigned_integer(type) else _KeyKind.SIGNED_KEY


def _unit_of(type: pa.DataType) -> int:
    """Returns what a stored 1 is worth, modulo the hash's prime. Times count in nanoseconds."""
    if types.is_decimal(type):
        return int(pow(10, -type.scale, _HASH_PRIME))
    return tick_nanoseconds(type) if is_ticks(type) else 1

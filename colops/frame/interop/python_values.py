"""Converts Python values to Arrow arrays, and refuses values that pyarrow would change silently."""

import datetime
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from ...layout.types import fields_of, is_ticks, storage_type, tick_nanoseconds
from .nullability import type_allowing_nulls

# The least magnitudes that round to infinity.
_FLOAT_LIMITS = {pa.float16().id: 2.0**16 - 2.0**4, pa.float32().id: 2.0**128 - 2.0**103}


def from_python(values: Any, type: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    if isinstance(type, pa.BaseExtensionType):
        return type.wrap_array(from_python([getattr(v, "bytes", v) for v in values], type.storage_type))
    values = values if isinstance(values, (list, np.ndarray)) else list(values)
    try:
        array = pa.array(values, type)
    except (pa.ArrowException, TypeError, OverflowError):
        # pyarrow takes NumPy's integers for fewer types than Python's. Looking for them first would slow every list.
        values = _with_python_integers(list(values))
        array = pa.array(values, type)
    if type is None:
        return array
    _refuse_loss(values, type)
    allowing = type_allowing_nulls(type, array.chunks if isinstance(array, pa.ChunkedArray) else [array])
    return array if allowing is type else pa.array(values, allowing)


def _with_python_integers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_python_integers(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_with_python_integers, value))
    return int(value) if isinstance(value, np.integer) and not isinstance(value, np.timedelta64) else value


def _refuse_loss(values: Any, type: pa.DataType) -> None:
    """Raises if pyarrow changed a value. It has accepted them all, so they are known to have the type's shape."""
    type = storage_type(type)
    if types.is_dictionary(type):
        return _refuse_loss(values, type.value_type)
    if not (types.is_nested(type) or types.is_integer(type) or is_ticks(type) or type.id in _FLOAT_LIMITS):
        return
    exact = pa.Scalar if type.id in _FLOAT_LIMITS else (pa.Scalar, int)  # pyarrow checks an integer's range itself
    present = [value for value in values if value is not None and not isinstance(value, exact)]
    if types.is_struct(type):
        _refuse_loss_in_structs(present, type)
    elif types.is_nested(type):
        rows = (row.items() if isinstance(row, dict) else row for row in present)
        _refuse_loss([item for row in rows for item in row], fields_of(type)[0].type)
    else:
        for value in present:
            if _is_changed(value, type):
                raise TypeError(f"{value!r} does not fit {type}")


def _refuse_loss_in_structs(rows: Sequence[Any], type: pa.DataType) -> None:
    names = set(type.names)
    for row in rows:
        if isinstance(row, dict) and not row.keys() <= names:
            raise TypeError(f"{type} has no field {next(key for key in row if key not in names)!r}")
    for number, field in enumerate(type):
        # A row may also be a tuple of values, or a list of (name, value).
        own = [row[number] if isinstance(row, tuple) else dict(row).get(field.name) for row in rows]
        _refuse_loss(own, field.type)


def _is_changed(value: Any, type: pa.DataType) -> bool:
    if type.id in _FLOAT_LIMITS:
        return bool(_FLOAT_LIMITS[type.id] <= abs(float(value)) < math.inf)
    if hasattr(value, "as_integer_ratio"):
        return bool(value % 1)
    nanoseconds = sum(
        scale * getattr(value, name, 0)
        for name, scale in (("microsecond", 1000), ("microseconds", 1000), ("nanosecond", 1), ("nanoseconds", 1))
    )
    if types.is_date(type):
        return isinstance(value, datetime.datetime) and bool(value.time() != datetime.time() or nanoseconds)
    return is_ticks(type) and bool(nanoseconds % tick_nanoseconds(type))

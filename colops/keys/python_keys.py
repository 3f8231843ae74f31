"""Converts the Python values that are sought in an index."""

import datetime
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..frame.column import Column
from ..frame.interop.numbers import raw_number_type
from ..frame.to_column import make_column
from ..layout.types import Kind, kind_of, tick_nanoseconds
from ..runtime.call import Call
from .times import are_comparable_times

_TIMES = (np.datetime64, np.timedelta64, datetime.date, datetime.time, datetime.timedelta)


def keys_from_python(call: Call, keys: Sequence[Any], indexed: pa.DataType) -> Column:
    """A key of the right kind that the index's type cannot hold equals none of its keys, and so becomes a null."""
    if pa.types.is_timestamp(indexed):
        _warn_of_mixed_zones(keys, indexed)
    type = pa.int64() if pa.types.is_integer(indexed) and indexed != pa.uint64() else indexed
    try:
        return make_column(call, keys, type)
    except TypeError:
        if kind_of(type) is not Kind.FIXED:
            raise
    bounds = np.iinfo(raw_number_type(type).to_pandas_dtype())
    numbers = (_ticks_of(key, type) if isinstance(key, _TIMES) else key for key in keys)
    fitting = [None if isinstance(n, (int, np.integer)) and not bounds.min <= n <= bounds.max else n for n in numbers]
    return make_column(call, fitting, type)


def _ticks_of(time: Any, type: pa.DataType) -> int | None:
    """None if the time falls between two ticks of `type`."""
    try:
        given = pa.array(np.array([getattr(time, "asm8", time)]))  # without `asm8`, pandas's nanoseconds would be lost
    except (pa.ArrowException, OverflowError) as error:
        raise TypeError(f"{time!r} cannot be compared with {type}: {error}") from error
    if not are_comparable_times(_without_zone(given.type), _without_zone(type)):
        raise TypeError(f"the index holds {type}, but {time!r} is a {given.type}")
    if given.null_count:
        return None
    nanoseconds = given.view(raw_number_type(given.type))[0].as_py() * tick_nanoseconds(given.type)
    ticks, rest = divmod(nanoseconds, tick_nanoseconds(type))
    return None if rest else ticks


def _without_zone(type: pa.DataType) -> pa.DataType:
    return pa.timestamp(type.unit) if pa.types.is_timestamp(type) else type


def _warn_of_mixed_zones(keys: Sequence[Any], indexed: pa.DataType) -> None:
    """pyarrow takes a naive time for one in UTC, which is seldom what the user of a zone means."""
    is_naive = indexed.tz is None
    for key in keys:
        if not isinstance(key, (datetime.datetime, np.datetime64)) or key != key:  # NaT equals nothing
            continue
        if (getattr(key, "tzinfo", None) is None) != is_naive:
            naive = "its naive keys are" if is_naive else f"the naive time {key} is"
            warnings.warn(f"the index holds {indexed}, and {naive} taken to be in UTC", UserWarning, stacklevel=5)
            return

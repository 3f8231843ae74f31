"""Columns of numbers as arrays, and Python values as numbers."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..errors import NullValueError
from ..layout.rows import Rows
from ..rows.masks import without_nulls
from ..runtime.call import Call
from ..runtime.memory import Buffer
from .arrays import item_type, number_dtype

# A buffer, and the shape and dtype of the array that it holds.
Numbers = tuple[Buffer, tuple[int, ...], np.dtype[Any]]


def as_numbers(call: Call, type: pa.DataType, rows: Rows, fill_null: Any) -> Numbers:
    dtype = number_dtype(item_type(type))
    if dtype is None:
        raise TypeError(f"an array holds numbers or bools, not {type}")
    fill = None if fill_null is None else fitted(fill_null, dtype).reshape(()).tobytes()
    (window,) = rows.opened(call)
    axes = [inner.storage.repeat for inner, _ in window.walk() if inner.storage.children]
    return without_nulls(call, window, rows.length, fill), (rows.length, *axes), dtype


def fitted(values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Python values as an array. A float may round; nothing else may change."""
    given = np.asarray(values, object if dtype.kind in "iu" else None)
    if given.dtype == object and any(value is None for value in given.flat):
        raise NullValueError("an array cannot hold a null; use a Column")
    try:
        with np.errstate(all="raise", under="ignore"):
            result = given.astype(dtype, casting="same_kind" if dtype.kind in "fc" else "unsafe")
        fits = dtype.kind in "fc" or bool(np.all(result == given))
    except (ArithmeticError, TypeError, ValueError):
        fits = False
    if not fits:
        raise TypeError(f"{values!r:.60} does not fit {dtype}")
    return result

"""Columns of numbers as arrays, and Python values as numbers."""

import operator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...errors import NullValueError
from ...layout.table_data import Rows, validity_address
from ...layout.storage import Storage
from ...layout.types import is_ticks, plain
from ...kernels.heaps.dense import aligned_validity
from ...kernels.heaps.heap import ListFit, fixed_lists
from ...kernels.primitives.indices import ALL_ZERO, Indices
from ...kernels.primitives.masks import without_nulls
from ...kernels.primitives.numbers import resize_integers
from ...kernels.moves.gather import take
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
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


def lists_as_numbers(call: Call, type: pa.DataType, rows: Rows, fill_null: Any, width: int | None, pad: Any) -> Numbers:
    items_type = plain(type).value_type if not pa.types.is_map(plain(type)) else type
    if (dtype := number_dtype(items_type)) is None:
        raise TypeError(f"an array holds numbers or bools, not {items_type}")
    if width is None or operator.index(width) < 0:
        raise ValueError("lists need a width of 0 or more: only the device knows their lengths")
    (window,) = rows.opened(call)
    fit = ListFit.EXACT if pad is None else ListFit.ANY_LENGTH
    items, positions = fixed_lists(call, window, rows.length, width, fit)
    padding = None
    if pad is not None:
        value = Storage(1, dtype.itemsize, call.upload(fitted(pad, dtype).reshape(1)))
        padding = take(call, Rows.made(call, 1, [value]), Indices.implied(positions.length, ALL_ZERO))
    (laid_out, _), *_ = take(call, items, positions, in_order=True, fallback=padding).windows
    lists = Storage(
        rows.length, validity=aligned_validity(call, window, rows.length), children=(laid_out,), repeat=width
    )
    return as_numbers(call, pa.list_(items_type, width), Rows.made(call, rows.length, [lists]), fill_null)


def storage_type(type: pa.DataType) -> pa.DataType:
    """The type of the numbers that `to_storage` gives."""
    if pa.types.is_decimal(plain(type)):
        return pa.int64()
    return pa.type_for_alias(f"int{plain(type).bit_width}") if is_ticks(plain(type)) else type


def unscaled(call: Call, decimals: Rows) -> Rows:
    return _resized(call, decimals, 8)


def scaled(call: Call, integers: Rows, type: pa.DataType) -> Rows:
    """The reverse of `unscaled`."""
    return _resized(call, integers, type.byte_width, 10**type.precision if type.precision < 19 else 0)


def _resized(call: Call, integers: Rows, width: int, bound: int = 0) -> Rows:
    (window,), rows = integers.opened(call), integers.length
    values = call.allocate(width * rows)
    resize_integers(call, window.values(rows), values, rows, bound=bound, validity=validity_address(call, window))
    return Rows.made(call, rows, [Storage(rows, width, values, aligned_validity(call, window, rows))])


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

"""Casts of flat columns, against exact arithmetic in Python."""

import math
from fractions import Fraction
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from helpers import SIZES, random_array, rows_of

import colops
from colops.kernels.casts.cast import cast_flat
from colops.layout.table_data import TableData
from colops.runtime.call import Call

INTEGERS = [pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [pa.float16(), pa.float32(), pa.float64()]
DECIMALS = [pa.decimal32(9, 2), pa.decimal64(18, 0), pa.decimal64(18, 18), pa.decimal64(5, -3), pa.decimal128(12, 2)]
DECIMALS += [pa.decimal128(38, 10), pa.decimal256(76, 0), pa.decimal256(76, 70)]
SECONDS = {"s": 1, "ms": Fraction(1, 10**3), "us": Fraction(1, 10**6), "ns": Fraction(1, 10**9)}
FAMILIES = [
    INTEGERS + FLOATS,
    INTEGERS + DECIMALS,
    [pa.date32(), *map(pa.timestamp, SECONDS)],
    [pa.time32("s"), pa.time32("ms"), pa.time64("ns")],
    [pa.duration("s"), pa.duration("ns")],
]


def cast(column, type):
    with Call("cast") as call:
        (view,) = column._data.acquire_columns(call)
        view = cast_flat(call, view, len(column), column.type, type)
        return colops.Column(type, TableData(call.device, len(column), call.producers, [view]))


def unit(type):
    if pa.types.is_decimal(type):
        return Fraction(10) ** -type.scale
    return 86_400 if type == pa.date32() else SECONDS[getattr(type, "unit", "s")]


def stored(value, type):
    """The bytes of an exact number, or of a float that is not finite, in a type. None if the type lacks it."""
    if pa.types.is_floating(type):
        with np.errstate(over="ignore"):
            near = type.to_pandas_dtype()(float(value))
        return near.tobytes() if isinstance(value, float) or float(near) == value else None
    if isinstance(value, float) or (ticks := Fraction(value) / unit(type)).denominator != 1:
        return None
    if pa.types.is_decimal(type) and abs(ticks) >= 10**type.precision:
        return None
    try:
        return int(ticks).to_bytes(type.byte_width, "little", signed=not pa.types.is_unsigned_integer(type))
    except OverflowError:
        return None


def edges(type):
    """Numbers around the ends of a type, and around its finest steps."""
    if pa.types.is_floating(type):
        info = np.finfo(type.to_pandas_dtype())
        least, steps = Fraction(float(info.smallest_subnormal)), 2 ** (info.nmant + 1)
        ends = [least, least / 2, 3 * least, Fraction(float(info.tiny)), Fraction(float(info.max)), steps, steps + 1]
        return [*ends, *(-end for end in ends), Fraction(3, 2), 2**16, 2**64, math.inf, -math.inf, math.nan]
    ends = [10**type.precision] if pa.types.is_decimal(type) else [2**type.bit_width, 2 ** (type.bit_width - 1)]
    return [sign * (end + step) * unit(type) for end in (0, *ends) for step in (-1, 0, 1) for sign in (1, -1)]


def column_of(values, type, is_valid=None):
    validity = is_valid and pa.array(is_valid).buffers()[1]
    return colops.column(pa.Array.from_buffers(type, len(values), [validity, pa.py_buffer(b"".join(values))]))


def bytes_of(column):
    array, width = column.to_arrow().chunk(0), column.type.byte_width
    return array.view(pa.binary(width)).to_pylist()


@pytest.mark.parametrize(("source", "targets"), [(t, family) for family in FAMILIES for t in family], ids=str)
def test_a_number_converts_exactly_or_fails(source, targets):
    for target in targets:
        whole_steps = [math.trunc(v / unit(target)) * unit(target) for v in edges(source) if not isinstance(v, float)]
        values = [v for v in dict.fromkeys(edges(source) + edges(target) + whole_steps) if stored(v, source)]
        given, expected = ([stored(value, type) for value in values] for type in (source, target))
        # The rows that would change are null here, and so are no error.
        assert bytes_of(cast(column_of(given, source, [bool(e) for e in expected]), target)) == expected, target
        for bad in (value for value, result in zip(given, expected, strict=True) if result is None):
            cast(column_of([stored(0, source), bad], source), target)
            with pytest.raises(colops.DataError, match="a value would change in the conversion of row 1"):
                colops.synchronize()


def test_every_half_goes_to_a_double_and_back():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[~np.isnan(halves)]
    doubles = cast(colops.column(pa.array(halves)), pa.float64())
    assert doubles.to_numpy().tobytes() == halves.astype(np.float64).tobytes()
    assert cast(doubles, pa.float16()).to_numpy().tobytes() == halves.tobytes()


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (pa.uint16(), pa.int64()),
        (pa.int32(), pa.float64()),
        (pa.decimal64(15, 2), pa.decimal256(50, 30)),
        (pa.string(), pa.dictionary(pa.int32(), pa.string())),
        (pa.int8(), pa.dictionary(pa.int32(), pa.int64())),
        (pa.dictionary(pa.int8(), pa.int64()), pa.float32()),
        (pa.dictionary(pa.int8(), pa.string()), pa.large_string()),
    ],
    ids=str,
)
def test_slices_of_every_size_convert_without_a_wait(context, source, target):
    for size in SIZES:
        array = random_array(Random(size), source, size + 3)
        column, waits = colops.column(array)[3:], context.stats.waits
        result = cast(column, target)
        assert context.stats.waits == waits
        assert rows_of(result) == rows_of(pa.array(array[3:].to_pylist(), target))

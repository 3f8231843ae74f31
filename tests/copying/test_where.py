"""`where` and `fill_null`, beside plain Python."""

import datetime
from decimal import Decimal
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from helpers import ALL_TYPES, SIZES, assert_same, random_array, random_table, rows_of
from histories import after_any_history

import colops


def chosen(mask, a, b):
    return [first if is_true else second for is_true, first, second in zip(mask, a, b, strict=True)]


@after_any_history
def test_tables_of_every_type(make):
    random = Random(0)
    mask, a = random_array(random, pa.bool_(), 150), random_table(random, ALL_TYPES, 150)
    b = random_table(random, ALL_TYPES, 150, nulls=0)
    found = colops.where(make(mask), make(a), make(b.select(b.column_names[::-1])))
    assert found.schema == a.schema and rows_of(found) == chosen(rows_of(mask), rows_of(a), rows_of(b))


@pytest.mark.parametrize("size", [0, 1, 2, 130])
@pytest.mark.parametrize("type", ALL_TYPES, ids=str)
def test_columns_and_scalars(type, size):
    random = Random(size)
    mask, arrow = rows_of(random_array(random, pa.bool_(), size)), random_array(random, type, size)
    column, values = colops.column(arrow), rows_of(arrow)
    one = random_array(random, type, 1, nulls=0)
    sides = [(column, values), (one[0], rows_of(one) * size), (None, [None] * size)]
    for a, first in sides:
        for b, second in sides:
            found = colops.where(mask, a, b)
            assert found.type == (pa.null() if a is b is None else type)
            assert rows_of(found) == chosen(mask, first, second)


@pytest.mark.parametrize("size", SIZES)
def test_arrays_of_every_size(xp, size):
    numbers = xp.arange(size)
    found = colops.where(numbers % 3 == 0, numbers, -numbers)
    assert found.to_array().tolist() == xp.where(numbers % 3 == 0, numbers, -numbers).tolist()


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (1, 2.5, pa.array([1, 2.5])),
        ([1, 2], None, pa.array([1, None])),
        (7, pa.array([1, 2], pa.int8()), pa.array([7, 2], pa.int8())),
        (np.array([1, 2], "f4"), 0, pa.array([1, 0], pa.float32())),
        (np.array([1, 2], "i2"), np.int64(0), pa.array([1, 0], pa.int16())),
        (pa.array(["a", "b"], pa.string_view()), pa.array(["c", "d"]), pa.array(["a", "d"], pa.string_view())),
        (pa.array(["a", "b"]).dictionary_encode(), "c", pa.array(["a", "c"]).dictionary_encode()),
        (pa.nulls(2), "c", pa.array([None, "c"])),
    ],
)
def test_the_type_of_the_result(a, b, expected):
    assert_same(colops.where([True, False], a, b), expected)


def test_a_scalar_beside_a_table():
    schema = pa.schema([pa.field("a", pa.int8(), nullable=False), ("b", pa.float32())])
    table = colops.table(pa.table({"a": [1, 2], "b": [3, 4]}, schema))
    assert_same(colops.where([True, False], 0, table), pa.table({"a": [0, 2], "b": [0, 4]}, schema))
    blanked = colops.where([True, False], table, None)
    assert blanked.schema[0].nullable and rows_of(blanked["a"]) == [1, None]


@pytest.mark.parametrize(
    ("mask", "a", "b", "error", "words"),
    [
        ([True], [1, 2], 0, ValueError, "mask has 1 rows, but the data has 2"),
        ([True], [1], [1, 2], ValueError, "1 rows to choose from on one side, but 2"),
        (np.array([1]), 1, 2, TypeError, "mask must hold bools"),
        ([True], pa.array([1]), pa.array([1.5]), TypeError, "one side holds int64, but the other double"),
        ([True], 1, "a", TypeError, "no type in common"),
        ([True], pa.array([1], pa.int8()), 300, (TypeError, ValueError), "300"),
        ([True], pa.array([1]), 1.5, (TypeError, ValueError), "1.5"),
    ],
)
def test_bad_arguments(mask, a, b, error, words):
    with pytest.raises(error, match=words):
        colops.where(mask, a, b)


@after_any_history
def test_filling_every_type(make):
    random = Random(1)
    for type in ALL_TYPES:
        arrow, one, others = (random_array(random, type, n, nulls) for n, nulls in [(70, 0.4), (1, 0), (70, 0.4)])
        column, values = make(arrow), rows_of(arrow)
        is_valid = [value is not None for value in values]
        for fill, rows in [(one[0], rows_of(one) * 70), (colops.column(others), rows_of(others)), (None, values)]:
            filled = column.fill_null(fill)
            assert filled.type == type and rows_of(filled) == chosen(is_valid, values, rows)
        assert rows_of(column) == values


@pytest.mark.parametrize(
    ("type", "value"),
    [
        (pa.decimal128(9, 2), Decimal("1.25")),
        (pa.date32(), datetime.date(2020, 1, 1)),
        (pa.list_(pa.int8()), []),
        (pa.list_(pa.int8(), 2), [1, 2]),
        (pa.struct([("x", pa.int8())]), {"x": 1}),
        (pa.map_(pa.string(), pa.int8()), [("a", 1)]),
        (pa.dictionary(pa.int8(), pa.string()), "unknown"),
    ],
    ids=str,
)
def test_filling_with_a_python_value(type, value):
    assert_same(colops.column(pa.nulls(3, type)).fill_null(value), pa.array([value] * 3, type))


def test_a_row_whose_entry_is_null_is_filled():
    column = colops.column(pa.DictionaryArray.from_arrays([0, 1, None], pa.array(["a", None])))
    assert rows_of(column.fill_null("b")) == ["a", "b", "b"]


def test_filling_keeps_the_order_of_categories():
    column = colops.column(pa.DictionaryArray.from_arrays([1, None], ["low", "high"], ordered=True))
    assert rows_of(column.fill_null("high").categories()) == ["low", "high"]


def test_a_filled_column_is_shared_with_its_array():
    filled = colops.column([1, None]).fill_null(2)
    filled.to_array()[1] = 5
    assert rows_of(filled) == [1, 5]

"""What users of other data frames expect of a table: `drop`, `rename`, `head`, brackets, scalars and terms."""

import datetime
from decimal import Decimal
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import ALL_TYPES, assert_same, random_array, rows_of
from histories import after_any_history

import colops

TREES = pa.table(
    {
        "name": ["ash", None, "a tree with a long name", "oak"],
        "height": [35, 12, None, 40],
        "kind": pa.array(["a", "b", "a", None]).dictionary_encode(),
        "site": [{"x": 1}, None, {"x": 3}, {"x": None}],
    },
    metadata={"from": "a survey"},
)


@after_any_history
def test_drop_rename_and_head(make):
    table = make(TREES)
    assert_same(table.drop("name"), TREES.drop_columns("name"))
    assert len(table.drop(TREES.column_names)) == 4
    swapped = TREES.rename_columns(["height", "name", "kind", "site"]).replace_schema_metadata(TREES.schema.metadata)
    assert_same(table.rename({"name": "height", "height": "name"}), swapped)
    assert [len(table.head(n)) for n in (0, 2, 9, -1)] == [0, 2, 4, 3]
    assert_same(table.head(2), TREES[:2])


def test_pandas_finds_renamed_columns_and_their_dtypes():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": pd.array([1, None], "Int8"), "b": [0.5, 1]}, index=pd.Index([7, 3], name="id"))
    table = colops.table(frame)
    pd.testing.assert_frame_equal(
        table.rename({"a": "b", "b": "a", "id": "key"}).to_pandas(),
        frame.rename(columns={"a": "b", "b": "a"}).rename_axis("key"),
    )
    pd.testing.assert_frame_equal(table.drop("a").rename({"b": "a"}).to_pandas(), frame[["b"]].set_axis(["a"], axis=1))
    pd.testing.assert_frame_equal(table[frame.columns[:1]].to_pandas(), frame[["a"]].reset_index(drop=True))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda t: t.drop(["nam"]), KeyError, "no column 'nam'; the nearest is 'name'"),
        (lambda t: t.rename({"nam": "x"}), KeyError, "no column 'nam'"),
        (lambda t: t.rename({"name": "kind"}), ValueError, "2 columns would be called 'kind'"),
        (lambda t: t.rename({"name": 1}), TypeError, "a column's name is a string"),
        (lambda t: t.rename(["a"]), TypeError, "rename takes a dict"),
        (lambda t: t[0], TypeError, "a slice, a mask or a list of indices, not by 0"),
        (lambda t: t[:2, "name"], TypeError, r"write table\[rows\]\[names\]"),
        (lambda t: t[[True]], ValueError, "mask has 1 rows"),
        (lambda t: t[[0.5]], TypeError, "indices must be integers"),
        (lambda t: t[[("nam", "=", "x")]], KeyError, "no column 'nam'"),
        (lambda t: t[[("name", "~", "x")]], ValueError, "~"),
        (lambda t: t["name"][[("name", "=", "x")]], TypeError, "only a Table can be filtered by terms"),
        (lambda t: colops.table({"a": 1}), TypeError, "no column says how many rows"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call(colops.table(TREES))


@pytest.mark.parametrize("form", [list, np.array])
def test_brackets_take_names(form):
    assert_same(colops.table(TREES)[form(["kind", "name"])], TREES.select(["kind", "name"]))


@pytest.mark.parametrize("form", ["list", "numpy", "device", "arrow", "column", "torch"])
def test_brackets_take_masks_and_indices(xp, form):
    forms = {"list": list, "numpy": np.array, "device": xp.array, "arrow": pa.array, "column": colops.column}
    convert = forms.get(form) or pytest.importorskip(form).tensor
    for source, arrow in [(colops.table(TREES), TREES), (colops.column(TREES["name"]), TREES["name"])]:
        assert_same(source[convert([True, False, False, True])], arrow.take([0, 3]))
        assert_same(source[convert([1, 0, 0, -1])], arrow.take([1, 0, 0, 3]))


def test_brackets_take_nulls_ranges_and_nothing():
    table = colops.table(TREES)
    assert_same(table[[None, True, None, False]], TREES[1:2])
    assert_same(table[[None, 1]], TREES.take([None, 1]))
    assert_same(table[range(0, 4, 2)], TREES.take([0, 2]))
    assert_same(table[[]], TREES[:0])


@pytest.mark.parametrize("size", [0, 1, 130])
def test_a_scalar_of_every_type_fills_a_column(size):
    rows = {f"c{n}": random_array(Random(n), type, 1, nulls=0) for n, type in enumerate(ALL_TYPES)}
    table = colops.table({"id": np.arange(size)}).with_columns({name: row[0] for name, row in rows.items()})
    for name, row in rows.items():
        assert table[name].type == row.type and rows_of(table[name]) == rows_of(row) * size


@pytest.mark.parametrize(
    "value",
    [1, 0.5, True, None, "name", b"x", Decimal("1.5"), datetime.date(2020, 1, 2), np.int8(1), {"x": 1}],
    ids=repr,
)
def test_a_python_value_fills_a_column(value):
    assert_same(colops.table(TREES).with_columns({"new": value})["new"], pa.array([value] * 4))
    assert_same(colops.table({"new": value, "id": [1, 2]}), pa.table({"new": [value] * 2, "id": [1, 2]}))


def test_a_scalar_on_the_device_fills_a_column(xp):
    assert rows_of(colops.table(TREES).with_columns({"sum": xp.arange(4).sum()})["sum"]) == [6] * 4


@after_any_history
@pytest.mark.parametrize(
    ("filters", "rows"),
    [
        ([("height", ">", 12)], [0, 3]),
        ([("kind", "=", "a"), ("name", "!=", "ash")], [2]),
        ([[("name", "in", ["oak"])], [("height", "is", None)]], [2, 3]),
        ([("site.x", ">=", 1)], [0, 2]),
        ([(("site", "x"), "is", None)], [1, 3]),
        (pc.field("height") < 36, [0, 1]),
        (~(pc.field("site", "x") == 1), [2]),
        (pc.field("height") * 2 == 80, [3]),
        (pc.scalar(True), [0, 1, 2, 3]),
        (pc.scalar(False), []),
    ],
    ids=str,
)
def test_filtering_by_terms(context, make, filters, rows):
    table, expected = make(TREES), TREES.take(pa.array(rows, pa.int64()))
    assert_same(colops.filter(table, filters), expected)
    assert_same(table[filters], expected)

"""`explode`, beside plain Python."""

from random import Random

import pyarrow as pa
import pytest
from helpers import ALL_TYPES, SIZES, random_array, random_table, rows_of
from histories import after_any_history

import colops


def check(table, arrow, names):
    expected = [
        row | dict(zip(names, items, strict=True))
        for row in rows_of(arrow)
        for items in zip(*(row[name] or [None] for name in names), strict=True)
    ]
    found = colops.explode(table, names)
    assert found.column_names == arrow.column_names and rows_of(found) == expected
    assert all(found[name].type == arrow[name].type.value_type for name in names)


@after_any_history
@pytest.mark.parametrize("layout", [pa.large_list, lambda type: pa.list_(type, 2)], ids=["list", "fixed"])
def test_items_of_every_type(make, layout):
    random = Random(0)
    for type in ALL_TYPES:
        if not isinstance(type, pa.BaseExtensionType):
            arrow = random_table(random, [pa.string(), layout(type), type], 30, random.choice([0, 0.3]))
            check(make(arrow), arrow, ["c1"])


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("type", [pa.list_view(pa.int8()), pa.list_(pa.int8(), 0)], ids=str)
def test_every_size(type, size):
    arrow = pa.table({"a": random_array(Random(size), type, size)})
    check(colops.table(arrow), arrow, ["a"])


@after_any_history
def test_lists_named_together(make):
    numbers = [[1, 2], None, [], list(range(1500)), [3]]
    words = [["a", "b"], [], None, [f"word {n:20}" for n in range(1500)], [None]]
    arrow = pa.table({"words": words, "id": range(5), "numbers": numbers})
    check(make(arrow), arrow, ["numbers", "words"])


def test_lists_of_different_lengths():
    table = colops.table({"a": [[1], [2], [3, 4]], "b": [[1], [2, 3], None]})
    with pytest.raises(colops.DataError, match="the list in row 1 has 2 items, not 1"):
        colops.explode(table, ["a", "b"])


def test_a_map_becomes_rows_of_keys_and_values():
    table = colops.table({"m": colops.column([[("a", 1), ("b", 2)], []], pa.map_(pa.string(), pa.int8()))})
    assert colops.table(colops.explode(table, "m")["m"]).to_arrow().to_pydict() == {
        "key": ["a", "b", None],
        "value": [1, 2, None],
    }


def test_a_pandas_frame_comes_back():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": [[1, 2], [3]], "b": [5, 6]}, index=pd.Index(["x", "y"], name="label"))
    pd.testing.assert_frame_equal(
        colops.explode(colops.table(frame), "a").to_pandas(), frame.explode("a").astype({"a": "int64"})
    )


@pytest.mark.parametrize(
    ("names", "error", "words"),
    [("n", TypeError, "column 'n' is int64"), ("x", KeyError, "no column 'x'"), ([], ValueError, "at least one")],
)
def test_bad_names(names, error, words):
    with pytest.raises(error, match=words):
        colops.explode(colops.table({"n": [1]}), names)

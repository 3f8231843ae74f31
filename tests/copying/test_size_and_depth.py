"""The stated limits are the true ones, and whatever pickles also loads."""

import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import colops
from colops.layout.types import MOST_LEVELS

WRAPPERS = {
    "list": lambda inner: pa.ListArray.from_arrays([0, 1], inner),
    "fixed": lambda inner: pa.FixedSizeListArray.from_arrays(inner, 1),
    "struct": lambda inner: pa.StructArray.from_arrays([inner], fields=[pa.field("x", inner.type, False, {"a": "b"})]),
    "dictionary": lambda inner: pa.DictionaryArray.from_arrays(pa.array([0], pa.int8()), inner),
    "map": lambda inner: pa.MapArray.from_arrays([0, 1], [7], inner),
}


def nested(kind, levels, value="a string that is not inline"):
    array = pa.array([value])
    for _ in range(levels // 2 if kind == "map" else levels):
        array = WRAPPERS[kind](array)
    return array


@pytest.mark.parametrize("kind", WRAPPERS)
@pytest.mark.parametrize("levels", [2, 100, pytest.param(MOST_LEVELS, marks=pytest.mark.large)])
def test_nesting_up_to_the_limit(kind, levels):
    arrow = pa.table({"x": nested(kind, levels), "n": [1]}, metadata={"c": "d"})
    table = colops.table(arrow)
    moved = colops.compact(colops.scatter(colops.concat([table, table]), [0], colops.gather(table, [0]))[:1])
    loaded = pickle.loads(pickle.dumps(moved))
    assert loaded.schema.equals(arrow.schema, check_metadata=True)
    assert loaded.to_arrow().to_pylist() == arrow.to_pylist()


@pytest.mark.parametrize("kind", WRAPPERS)
def test_deeper_nesting_is_refused(kind):
    with pytest.raises(ValueError, match="200 levels"):
        colops.column(nested(kind, MOST_LEVELS + 2))


def test_chunks_of_a_dictionary_of_dictionaries():
    first = nested("dictionary", 2, "a")
    inner = pa.DictionaryArray.from_arrays(first.dictionary.indices, pa.array(["b"]))
    column = colops.column(pa.chunked_array([first, pa.DictionaryArray.from_arrays(first.indices, inner)]))
    assert pickle.loads(pickle.dumps(column)).to_arrow().to_pylist() == ["a", "b"]


def test_format_version_2_still_opens():
    table = pickle.loads((Path(__file__).parents[1] / "data" / "format-2.pickle").read_bytes())
    assert table.schema.types == [nested("dictionary", 2).type, nested("map", 2).type]
    assert table.to_arrow().to_pylist() == [{"d": "a", "m": [(7, "b")]}]


def test_a_dictionary_of_an_extension_type_keeps_it():
    array = WRAPPERS["dictionary"](pa.array([bytes(16)], pa.uuid()))
    assert pickle.loads(pickle.dumps(colops.column(array))).to_arrow().chunk(0) == array


def test_an_extension_type_that_would_not_load_is_not_packed():
    storage = nested("dictionary", 2)
    column = colops.column(pa.opaque(storage.type, "name", "vendor").wrap_array(storage))
    with pytest.raises(ValueError, match="cannot be packed"):
        pickle.dumps(column)


def test_an_axis_too_long_for_a_fixed_size_list():
    with pytest.raises(ValueError, match=r"2\*\*31 - 1 items"):
        colops.column(np.empty((0, 2**31), np.uint8))


@pytest.mark.parametrize("items", [3, 127, 129, 255])
def test_rows_around_the_size_of_a_tile(items, context):
    rows = np.random.default_rng(items).integers(0, 256, (5, items), np.uint8)
    assert colops.gather(rows, [4, 0, 3, 3]).tolist() == rows[[4, 0, 3, 3]].tolist()
    target = context.array_module.zeros((5, items), np.uint8)
    assert colops.scatter(target, [4, 3, 2, 1, 0], rows, inplace=True).tolist() == rows[::-1].tolist()


@pytest.mark.large
def test_a_row_of_more_than_four_gibibytes(context):
    row = context.array_module.zeros((1, 2**32 + 1), np.uint8)
    row[0, 1], row[0, -1] = 5, 7
    gathered = colops.gather(row, [0])
    assert [int(gathered[0, at]) for at in (0, 1, 2**31, -2, -1)] == [0, 5, 0, 0, 7]


@pytest.mark.large
def test_more_rows_than_31_bits_count(context):
    rows, xp = 2**31 + 200, context.array_module
    column, far = colops.column(xp.zeros(rows, np.uint8)), np.array([2**31 + 1, 2**31 + 199], np.uint32)
    colops.scatter(column, far, [7, None], inplace=True)
    assert colops.gather(column, [1, 2**31 + 1, -1]).to_arrow().to_pylist() == [0, 7, None]
    assert column[2**31 :].null_count() == 1
    mask = xp.zeros(rows, bool)
    mask[2**31 + 1] = mask[-1] = True
    assert colops.filter(column, mask).to_arrow().to_pylist() == [7, None]

from random import Random

import numpy as np
import pyarrow as pa
import pytest
from helpers import SIZES, rows_of
from key_model import KEY_TYPES, kept_rows, repeating_array

import colops


def check(columns, keep):
    keys = {f"c{number}": column for number, column in enumerate(columns)}
    table = colops.table(keys | {"row": np.arange(len(columns[0]))})
    assert rows_of(colops.unique(table, list(keys), keep=keep)["row"]) == sorted(kept_rows(columns, keep).values())


@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("type", KEY_TYPES, ids=str)
def test_every_type(type, keep):
    check([repeating_array(Random(0), type, 200)], keep)


@pytest.mark.parametrize("size", SIZES)
def test_several_columns(size):
    random = Random(size)
    check([repeating_array(random, type, size, 5) for type in random.sample(KEY_TYPES, 3)], "last")


def test_columns_and_arrays_with_one_wait(context, xp):
    found = colops.unique(colops.column([None, -0.0, float("nan"), 0.0, None, -float("nan")]))
    assert context.stats.waits == 1
    assert rows_of(found) == rows_of(pa.array([None, -0.0, float("nan")]))
    assert colops.unique(xp.array([3, 1, 3, 2, 1]), keep="last").tolist() == [3, 2, 1]


def test_values_do_not_run_into_the_next_column():
    assert len(colops.unique(colops.table({"a": ["ab", "a", "", None], "b": ["", "b", None, ""]}))) == 4


@pytest.mark.large
@pytest.mark.parametrize("distinct", [1, 1000, 1_000_000])
def test_many_threads_meet_at_one_key(xp, distinct):
    keys = np.random.default_rng(0).integers(0, distinct, 2_000_000)
    found = colops.unique(colops.table({"key": keys, "row": xp.arange(len(keys))}), "key")
    assert np.array_equal(found["row"].to_numpy(), np.sort(np.unique(keys, return_index=True)[1]))


def test_mistakes():
    with pytest.raises(TypeError, match="column 's' of struct<a: int64> cannot be a key; its fields can"):
        colops.unique(colops.table({"s": [{"a": 1}]}))
    with pytest.raises(ValueError, match="keep is"):
        colops.unique(colops.column([1]), keep="any")

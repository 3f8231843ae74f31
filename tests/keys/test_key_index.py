import datetime
import pickle
from decimal import Decimal
from random import Random
from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest
from helpers import SIZES, random_array, rows_of
from key_model import KEY_TYPES, found_rows, repeating_array

import colops


@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("type", KEY_TYPES, ids=str)
def test_every_type(context, type, keep):
    random = Random(0)
    first, other = (random_array(random, type, 150) for _ in range(2))
    keys = colops.concat([colops.column(first), colops.column(first[9:70])])
    sought = colops.concat([colops.column(other), colops.column(first)])[1:]
    found = colops.KeyIndex(keys, keep=keep).find(sought)
    assert context.stats.waits == 0 and found.type == pa.int64()
    assert rows_of(found) == found_rows([keys.to_arrow()], [sought.to_arrow()], keep)


@pytest.mark.parametrize("size", SIZES)
def test_sizes(xp, size):
    assert rows_of(colops.KeyIndex(xp.arange(size) * 2).find(xp.arange(size))) == [
        None if k % 2 else k // 2 for k in range(size)
    ]


def test_long_strings_that_differ_in_one_byte():
    keys = ["x" * at + "y" + "x" * (size - at - 1) for size in (12, 13, 20, 21) for at in range(size)]
    assert rows_of(colops.KeyIndex(keys).find([*keys, "x" * 20])) == [*range(len(keys)), None]


def test_integers_compare_by_value():
    index = colops.KeyIndex(np.array([-1, 127], "int8"))
    assert rows_of(index.find(np.array([2**64 - 1, 255, 127], "uint64"))) == [None, None, 1]
    assert rows_of(index.find([-1, 1000, None])) == [0, None, None] and rows_of(index.find([])) == []


@pytest.mark.parametrize("seed", range(12))
def test_several_columns_match_by_position(context, seed):
    random = Random(seed)
    columns = [repeating_array(random, type, 400, 6) for type in random.sample(KEY_TYPES, 3)]
    indexed, sought = [column[:150] for column in columns], [column[100:] for column in columns]
    index = colops.KeyIndex(colops.table(dict(zip("abc", indexed, strict=True))), keep="last")
    found = index.find(colops.table(dict(zip("cba", sought, strict=True))))
    assert context.stats.waits == 0
    assert rows_of(found) == found_rows(indexed, sought, "last")


def test_each_column_compares_by_value():
    def keys(*types):
        values = [-3, 5], [0.5, -0.0], [Decimal("-1.25"), Decimal(7)], [datetime.timedelta(1), None], ["a" * 20, "b"]
        return pa.table({str(n): pa.array(values[n], type) for n, type in enumerate(types)})

    narrow = keys(pa.int8(), pa.float16(), pa.decimal32(5, 2), pa.duration("s"), pa.dictionary(pa.int8(), pa.string()))
    wide = keys(pa.int64(), pa.float64(), pa.decimal256(50, 2), pa.duration("ns"), pa.large_string())
    assert rows_of(colops.KeyIndex(narrow).find(wide)) == rows_of(colops.KeyIndex(wide).find(narrow)) == [0, None]


def test_python_values_of_any_flat_type():
    def found(keys, sought):
        return rows_of(colops.KeyIndex(keys).find(sought))

    assert found({"a": ["x", "y"], "b": [1, 1]}, [("y", 1), ("y", 2**70), None, ("x", None)]) == [1, None, None, None]
    assert found(pa.array([UUID(int=5).bytes], pa.uuid()), [UUID(int=6), UUID(int=5), b"short"]) == [None, 0, None]
    assert found(pa.array([1, 2], pa.decimal64(3, 1)), [2, Decimal("1.00"), Decimal("1.01"), 999]) == [1, 0, None, None]
    assert found(np.array([0.1, np.nan, 0], "f4"), [0.1, np.nan, -0.0, 1e300]) == [0, 1, 2, None]
    assert found([False, True], [True, None]) == [1, None]
    assert found([], [1]) == found([None], np.array([1])) == found([1], pa.nulls(1)) == [None]


@pytest.mark.parametrize("keep", ["first", "last"])
def test_an_index_pickles(keep):
    random = Random(0)
    columns = [repeating_array(random, type, 90, 5) for type in (pa.uuid(), pa.dictionary(pa.int8(), pa.string()))]
    table = colops.table({"a": columns[0], "b": columns[1]})
    loaded = pickle.loads(pickle.dumps(colops.KeyIndex(table, keep=keep)))
    assert rows_of(loaded.find(table)) == found_rows(columns, columns, keep)
    assert rows_of(pickle.loads(pickle.dumps(colops.KeyIndex([4, 5]))).find([5])) == [1]


def test_later_changes_to_the_keys_do_not_show(xp):
    keys = xp.arange(3)
    index = colops.KeyIndex(keys)
    keys[:] = 9
    assert rows_of(index.find([2, 9])) == [2, None]


@pytest.mark.large
@pytest.mark.parametrize("step", [0, 1, 2**32])
def test_patterns_that_defeat_simple_hashes(xp, step):
    keys = xp.arange(2_000_000) * step
    found = colops.KeyIndex(keys, keep="last").find(keys).to_array()
    assert bool((found == (xp.arange(2_000_000) if step else 1_999_999)).all())


def test_mistakes():
    with pytest.raises(TypeError, match="a column of list<item: int64> cannot be a key"):
        colops.KeyIndex([[1]])
    pairs = colops.KeyIndex({"a": [1], "b": pa.array([1], pa.decimal128(9, 2))})
    with pytest.raises(ValueError, match="the index has 2 key columns, but these keys have 1"):
        pairs.find(np.array([1]))
    with pytest.raises(TypeError, match="a key is a tuple of as many, not 1"):
        pairs.find([1])
    with pytest.raises(TypeError, match=r"holds decimal128\(9, 2\) in key column 1, but these keys are decimal"):
        pairs.find({"a": [1], "b": pa.array([1], pa.decimal128(9, 3))})
    for index in (colops.KeyIndex([1.5]), colops.KeyIndex([Decimal(1)]), colops.KeyIndex([True])):
        with pytest.raises(TypeError):
            index.find(["a"])
    with pytest.raises(TypeError, match="the index holds string, but these keys are int64"):
        colops.KeyIndex(["a"]).find(np.array([1]))
    with pytest.raises(ValueError, match="keep is"):
        colops.KeyIndex([1], keep="any")


def test_keys_in_several_heaps_that_spill(context):
    words = [[f"a long key, number {part}.{k}" for k in range(500)] for part in range(3)]
    with colops.Context(context.device, memory_limit=300_000) as limited:
        index = colops.KeyIndex(colops.concat(map(colops.column, words)))
        for _ in range(2):
            assert rows_of(index.find([words[2][1], words[0][7]])) == [1001, 7]
            others = [colops.column(list(range(10_000))) for _ in range(5)]
    assert limited.stats.spilled_bytes and len(others) == 5

from random import Random

import numpy as np
import pyarrow as pa
import pytest
from helpers import SIZES, random_array, rows_of

import colops

TYPES = [
    pa.int8(),
    pa.uint16(),
    pa.int64(),
    pa.uint64(),
    pa.date32(),
    pa.timestamp("us"),
    pa.string(),
    pa.binary_view(),
    pa.dictionary(pa.int8(), pa.string()),
]


def positions(keys, sought, keep):
    pairs = list(enumerate(keys))
    rows = {key: row for row, key in (pairs if keep == "last" else reversed(pairs)) if key is not None}
    return [rows.get(key) for key in sought]


@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("type", TYPES, ids=str)
def test_every_type(context, type, keep):
    random = Random(0)
    first, other = (random_array(random, type, 150) for _ in range(2))
    keys = colops.concat([colops.column(first), colops.column(first[9:70])])
    sought = colops.concat([colops.column(other), colops.column(first)])[1:]
    found = colops.KeyIndex(keys, keep=keep).find(sought)
    assert context.stats.waits == 0 and found.type == pa.int64()
    assert rows_of(found) == positions(rows_of(keys), rows_of(sought), keep)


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
    with pytest.raises(TypeError, match="not double"):
        colops.KeyIndex([1.5])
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

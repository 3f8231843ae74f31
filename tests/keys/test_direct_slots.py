"""Integer keys that lie close together skip the hash. They must give what hashed keys do."""

import itertools
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import colops
from colops.kernels.keys import hash_table

ROWS = 3000  # these get 8,192 slots


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    monkeypatch.setattr(hash_table, "LEAST_ROWS_FOR_RANGE", 1)


def keys_spanning(type, least, span, order):
    random = np.random.default_rng(span)
    distances = [0, span, *random.integers(0, span + 1, ROWS // 3).repeat(3)[2:].tolist()]
    distances = sorted(distances) if order == "sorted" else random.permutation(distances).tolist()
    return pa.array([None if row % 50 == 7 else least + own for row, own in enumerate(distances)], type)


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
@pytest.mark.parametrize(
    "type, least, span",
    [
        *[(pa.int64(), -4000, span) for span in (0, 3, 8190, 8191, 8192)],
        (pa.int8(), -128, 255),
        (pa.uint16(), 2**16 - 900, 899),
        (pa.int64(), -(2**63), 100),
        (pa.int64(), 2**63 - 101, 100),
        (pa.uint64(), 2**63 - 50, 100),
        (pa.uint64(), 2**64 - 101, 100),
    ],
    ids=str,
)
def test_every_range(type, least, span, order):
    keys = keys_spanning(type, least, span, order)
    rows = {}
    for row, key in enumerate(keys.to_pylist()):
        rows.setdefault(key, []).append(row)
    table = colops.table({"key": keys, "row": np.arange(ROWS)})
    groups = colops.aggregate(table, "key", {"rows": ("row", "list")}).to_arrow().to_pydict()
    assert groups == {"key": list(rows), "rows": list(rows.values())}
    distinct = colops.table({"key": pa.array(list(rows), type)})
    assert colops.join(distinct, table, "key", nulls_equal=True)["row"].to_arrow().to_pylist() == [
        *itertools.chain(*rows.values())
    ]
    for keep, end in (("first", 0), ("last", -1)):
        assert colops.unique(table, "key", keep=keep)["row"].to_arrow().to_pylist() == sorted(
            own[end] for own in rows.values()
        )
        found = colops.KeyIndex(keys, keep=keep).find(distinct).to_arrow().to_pylist()
        assert found == [None if key is None else own[end] for key, own in rows.items()]


def test_keys_outside_the_range_are_not_found():
    index = colops.KeyIndex(pa.array([5, None, 7], pa.int16()))
    sought = pa.array([4, 5, 6, 7, 8, 9, None, 5 + 2**32, -(2**63), 2**63 - 1])
    assert index.find(sought).to_arrow().to_pylist() == [None, 0, None, 2, *[None] * 6]
    assert colops.KeyIndex(pa.nulls(3, pa.int64())).find([-1, 0, 1, 2**63 - 1]).to_arrow().to_pylist() == [None] * 4


def test_the_same_low_bits_are_not_the_same_number():
    assert colops.KeyIndex([-1, 1]).find(pa.array([2**64 - 1, 1], pa.uint64())).to_arrow().to_pylist() == [None, 1]
    assert colops.KeyIndex(pa.array([2**64 - 1], pa.uint64())).find(pa.array([-1])).to_arrow().to_pylist() == [None]
    index = colops.KeyIndex(pa.array([Decimal(-1), Decimal(3)], pa.decimal64(10)))
    sought = pa.array([Decimal(3 + 2**64), Decimal(2**64 - 1), Decimal(-1), Decimal(3)], pa.decimal128(30))
    assert index.find(sought).to_arrow().to_pylist() == [None, None, 0, 1]

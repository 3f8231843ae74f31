from random import Random

import numpy as np
import pyarrow as pa
import pytest
from helpers import (
    ALL_TYPES,
    FLAT_TYPES,
    SIZES,
    assert_same,
    random_array,
    random_table,
    random_type,
    rows_of,
    spill_all,
)

import colops
from colops.kernels.moves import gather_row_major
from colops.layout import table_layout

INDEX_TYPES = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


def gathered(rows, indices, null=None):
    return [null if index is None or not -len(rows) <= index < len(rows) else rows[index] for index in indices]


@pytest.mark.parametrize("type", ALL_TYPES, ids=str)
def test_every_type(type):
    random = Random(1)
    array = random_array(random, type, 90)
    indices = [random.choice([None, *[random.randrange(-70, 70)] * 9]) for _ in range(140)]
    result = colops.gather(colops.column(array)[13:83], indices)
    assert result.type == type
    assert rows_of(result) == gathered(rows_of(array)[13:83], indices)


@pytest.mark.parametrize("size", SIZES)
def test_sizes(size):
    random = Random(size)
    table = random_table(random, [pa.int64(), pa.bool_(), pa.string()], 50)
    indices = [random.randrange(50) for _ in range(size)]
    assert rows_of(colops.gather(colops.table(table), indices)) == gathered(rows_of(table), indices)


@pytest.mark.parametrize("seed", range(25))
def test_random_nested_types(seed):
    random = Random(seed)
    table = random_table(random, [random_type(random) for _ in range(3)], random.randrange(1, 40))
    indices = [random.choice([None, random.randrange(-50, 50)]) for _ in range(random.randrange(70))]
    result = colops.gather(colops.table(table), indices, out_of_bounds="null")
    assert result.schema == table.schema
    assert rows_of(result) == gathered(rows_of(table), indices, dict.fromkeys(table.column_names))


def test_a_result_in_several_blocks_is_read_again_after_a_spill(context, monkeypatch):
    monkeypatch.setattr(table_layout, "BLOCK_BYTES", 40_000)
    nested = [pa.struct([("a", pa.int16()), ("b", pa.float64())]), pa.list_(pa.int32(), 3)]
    table = random_table(Random(3), [pa.int64(), pa.bool_(), *nested, pa.string(), pa.int64()], 50)
    indices, last_rows = np.arange(3331) % 50, table.take([30, 29])
    with colops.Context(context.device, memory_limit=2**20) as limited:
        result = colops.gather(colops.table(table), indices)
        assert len(result._data._columns.blocks) > 2
        assert_same(colops.gather(result, [-1, -2]), last_rows)
        spill_all(limited)
        assert limited.stats.spilled_bytes
        assert_same(colops.gather(result[5:], [-1, -2]), last_rows)


def test_a_flat_table_takes_one_launch_and_no_wait(context, xp):
    table, indices = colops.table(random_table(Random(2), FLAT_TYPES, 20)), xp.arange(20)
    before = context.stats.launches
    colops.gather(table, indices)
    assert (context.stats.launches - before, context.stats.waits) == (1, 0)


@pytest.mark.parametrize("dtype", INDEX_TYPES)
def test_index_types(xp, dtype):
    limits = np.iinfo(dtype)
    indices = [0, min(limits.max, 299), max(limits.min, -300), 127]
    column = colops.column(np.arange(300))
    for given in (xp.array(indices, dtype), np.array(indices, dtype), pa.array(indices, dtype)):
        assert colops.gather(column, given).to_numpy().tolist() == [index % 300 for index in indices]


@pytest.mark.parametrize(
    ("dtype", "index"),
    [("int8", -11), ("int32", 10), ("int64", 2**32), ("int64", -(2**63)), ("uint64", 2**64 - 1), ("uint32", 2**32 - 1)],
)
def test_an_index_outside_is_named_at_the_next_wait(xp, dtype, index):
    result = colops.gather(colops.column(np.arange(10)), xp.array([3, index, 4], dtype))
    with pytest.raises(colops.OutOfBoundsError) as caught:
        result.to_arrow()
    assert str(caught.value).endswith(f": index {index} in row 1 is outside [-10, 10)")


def test_the_lowest_of_many_bad_rows_is_named(xp):
    colops.gather(colops.column([1]), xp.concatenate([xp.zeros(777, "int64"), xp.arange(5, 3000)]))
    with pytest.raises(IndexError, match="index 5 in row 777 "):
        colops.synchronize()


def test_python_integers_beyond_64_bits():
    with pytest.raises(colops.OutOfBoundsError, match=f"index {2**70} in row 1"):
        colops.gather(colops.column([1]), [0, 2**70])
    assert rows_of(colops.gather(colops.column([1]), [0, 2**70], out_of_bounds="null")) == [1, None]


@pytest.mark.parametrize("indices", [[0.0], [True], np.array([1.0]), np.array([True]), np.zeros((1, 1), int), ["0"], 0])
def test_indices_must_be_integers(indices):
    with pytest.raises(TypeError, match="indices must be"):
        colops.gather(colops.column([1, 2]), indices)


def test_sliced_and_strided_indices(xp):
    column = colops.column(np.arange(10) * 10)
    assert rows_of(colops.gather(column, xp.arange(10)[::-3])) == [90, 60, 30, 0]
    assert rows_of(colops.gather(column, colops.column([99, None, 2, None, 4])[2:])) == [20, None, 40]
    assert rows_of(colops.gather(column, pa.nulls(2))) == [None, None]
    assert rows_of(colops.gather(column, range(1, 4))) == [10, 20, 30]


def test_fields_that_may_gain_a_null_become_nullable():
    table = colops.table(pa.table({"a": [1]}, pa.schema([pa.field("a", pa.int64(), False)], {"k": "v"})))
    assert not colops.gather(table, [0]).schema.field("a").nullable
    for result in (colops.gather(table, [None]), colops.gather(table, [5], out_of_bounds="null")):
        assert result.schema.field("a").nullable and result.schema.metadata == {b"k": b"v"}


def test_no_columns_still_checks_indices():
    table = colops.table({"a": [1, 2]}).select([])
    assert colops.gather(table, [1, 0, 1]).to_arrow().shape == (3, 0)
    with pytest.raises(IndexError):
        colops.gather(table, [2]).to_arrow()


@pytest.mark.large
def test_a_thousand_columns():
    table = pa.table({f"c{number}": [number, None, -number] for number in range(1000)})
    assert colops.gather(colops.table(table), [2, 1, 0, 0]).to_arrow().equals(table.take([2, 1, 0, 0]))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int32", "float64", "complex128"])
@pytest.mark.parametrize("tail", [(), (3,), (4, 5), (0,)])
def test_arrays(xp, dtype, tail):
    host = np.random.default_rng(0).integers(0, 100, (41, *tail)).astype(dtype)
    indices = np.array([39, -40, 7, 7] * 10)
    for array, expected in ((xp.asarray(host)[1:], host[1:]), (xp.asarray(host)[::-1], host[::-1]), (host, host)):
        result = colops.gather(array, indices)
        assert isinstance(result, xp.ndarray) and (result.dtype, result.shape) == (dtype, (40, *tail))
        assert result.tolist() == expected[indices].tolist()


def test_an_array_has_zeros_in_bad_rows_and_cannot_hold_a_null(xp):
    result = colops.gather(xp.arange(1, 4), [2, 9])
    with pytest.raises(IndexError):
        colops.synchronize()
    assert result.tolist() == [3, 0]
    for indices, policy in (([0, None], "raise"), ([0, 9], "null")):
        colops.gather(xp.arange(3), indices, out_of_bounds=policy)
        with pytest.raises(colops.NullValueError, match="row 1 would be null"):
            colops.synchronize()


@pytest.mark.parametrize("order", ["random", "sorted"])
@pytest.mark.parametrize(
    "types",
    [
        [pa.int64()] * 8,
        [pa.int32(), pa.int64(), pa.int16(), pa.bool_()],
        [*ALL_TYPES, *[pa.int8()] * 30],
        [pa.string()] * 9,
    ],
    ids=["even", "mixed", "many", "views"],
)
def test_packed_rows(context, tiny_cache, types, order):
    random = Random(3)
    table = random_table(random, types, 530)
    indices = [random.randrange(-530, 540) for _ in range(650)]
    indices = sorted(index % 530 for index in indices) if order == "sorted" else indices
    source, before = colops.table(table)[:], context.stats.launches
    result = colops.gather(source, indices, out_of_bounds="null")
    assert context.stats.launches - before >= 4
    assert rows_of(result) == gathered(rows_of(table), indices, dict.fromkeys(table.column_names))


@pytest.mark.parametrize("columns", [5, 40])
def test_packed_validity_alone(context, monkeypatch, columns):
    monkeypatch.setattr(context._stream.device, "cache_bytes", 2400)
    random = Random(columns)
    types = [pa.decimal256(40, 0), *[pa.int64()] * columns]
    table, values = random_table(random, types, 290), random_table(random, types, 290)
    source, new, indices = colops.table(table), colops.table(values), random.sample(range(290), 290)
    monkeypatch.setattr(gather_row_major, "_pays", lambda *_: False)
    before = context.stats.launches
    result = colops.gather(source, indices)
    assert context.stats.launches - before == 2
    assert result.to_arrow().equals(table.take(indices))
    assert rows_of(colops.scatter(source, range(200), new[:200])) == rows_of(values[:200]) + rows_of(table[200:])


def test_packed_rows_give_way_when_memory_is_short(context, tiny_cache, monkeypatch):
    table = random_table(Random(4), [pa.int64()] * 8, 600)
    indices = np.random.default_rng(4).permutation(600)
    source, allocate, sizes = colops.table(table), type(context._stream).allocate, []

    def refuse_scratch(stream, size):
        sizes.append(size)
        if size == 600 * 65:
            raise MemoryError
        return allocate(stream, size)

    monkeypatch.setattr(type(context._stream), "allocate", refuse_scratch)
    assert colops.gather(source, indices).to_arrow().equals(table.take(indices))
    assert 600 * 65 in sizes


@pytest.mark.large
def test_many_rows():
    random = np.random.default_rng(5)
    rows = 3_000_000
    table = pa.table(
        {f"c{n}": pa.array(random.integers(0, 2**62, rows), mask=random.random(rows) < 0.1) for n in range(8)}
    )
    indices = random.permutation(rows)
    assert colops.gather(colops.table(table), indices).to_arrow().equals(table.take(indices))


@pytest.mark.gpu
@pytest.mark.large
def test_more_than_two_to_the_31_rows(xp):
    rows = 2**31 + 1000
    values = (xp.arange(rows) % 251).astype("uint8")
    column, backwards = colops.column(values, valid=values != 0), xp.arange(rows - 1, -1, -1)
    assert bool((colops.gather(column, backwards).to_array(fill_null=0) == values[::-1]).all())
    assert bool((colops.scatter(column, backwards, column).to_array(fill_null=0) == values[::-1]).all())
    colops.scatter(column, [-1, 2**31], [None, 7], inplace=True)
    assert rows_of(colops.gather(column, [rows - 1, 2**31])) == [None, 7]
    joined = colops.concat([column, column[-2:]])
    assert rows_of(joined[-2:]) == [(rows - 2) % 251, None]
    assert len(colops.filter(column, values < 255)) == rows


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8"])
def test_a_negative_index_that_may_not_wrap(xp, dtype):
    source, indices = colops.table({"n": np.arange(300)}), xp.array([2, -1, 0, -128], dtype)
    found = colops.gather(source, indices, out_of_bounds="null", wrap_negative=False)
    assert rows_of(found["n"]) == [2, None, 0, None]
    for given in (source, xp.arange(300)):
        with pytest.raises(colops.OutOfBoundsError, match=r"index -1 in row 1 is outside \[0, 300\)"):
            colops.gather(given, indices, wrap_negative=False)
            colops.synchronize()


def test_unwrapped_indices_into_a_table_larger_than_the_cache(tiny_cache):
    arrow = pa.table({name: np.arange(3000) for name in "abcdef"})
    indices = np.random.default_rng(0).integers(-500, 3000, 5000)
    found = colops.gather(colops.table(arrow), indices, out_of_bounds="null", wrap_negative=False)
    assert_same(found, arrow.take(pa.array(indices, mask=indices < 0)))

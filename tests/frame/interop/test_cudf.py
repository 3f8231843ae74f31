"""cuDF and RMM. They need a GPU, and are skipped where they are not installed."""

from random import Random

import numpy as np
import pyarrow as pa
import pytest
from helpers import assert_same, held, random_array, random_table, rows_of, to_parquet

import colops

pytestmark = [pytest.mark.gpu, pytest.mark.large]

SHARED = [
    *(pa.bool_(), pa.int8(), pa.uint16(), pa.int64(), pa.float32(), pa.timestamp("us"), pa.timestamp("ms", "UTC")),
    *(pa.duration("us"), pa.decimal32(7, 2), pa.decimal64(15, 2), pa.decimal128(30, 5)),
]
REBUILT = [
    *(pa.string(), pa.list_(pa.int32()), pa.list_(pa.list_(pa.string())), pa.dictionary(pa.int32(), pa.string())),
    pa.struct([("a", pa.bool_()), ("b", pa.list_(pa.decimal128(9, 2)))]),
]


@pytest.fixture
def cudf(xp):
    allocator = xp.cuda.get_allocator()
    try:
        return pytest.importorskip("cudf")
    finally:
        xp.cuda.set_allocator(allocator)  # importing cuDF replaces it


def address(series):
    return series.to_pylibcudf()[0].data().ptr


@pytest.mark.parametrize("size", [0, 1, 700])
@pytest.mark.parametrize("type", SHARED + REBUILT, ids=str)
def test_frames_in_and_out(cudf, type, size):
    array = random_array(Random(size), type, size + 37)
    frame = cudf.DataFrame.from_arrow(pa.table({"a": array})).iloc[37:]
    table = colops.table(frame)
    assert table.schema.types == [type] and rows_of(table["a"]) == rows_of(array[37:])
    back = colops.table({"a": array})[37:].to_cudf()
    assert back["a"].dtype == frame["a"].dtype and back["a"].null_count == array[37:].null_count
    assert rows_of(back["a"].to_arrow()) == rows_of(array[37:])


@pytest.mark.parametrize("type", SHARED, ids=str)
def test_fixed_width_values_are_not_copied(cudf, type):
    frame = cudf.DataFrame.from_arrow(pa.table({"a": random_array(Random(0), type, 99)}))
    assert address(colops.table(frame).to_cudf()["a"]) == address(frame["a"])


@pytest.mark.parametrize(
    ("type", "nearest"),
    [
        (pa.date32(), pa.timestamp("s")),
        (pa.date64(), pa.timestamp("s")),
        (pa.string_view(), pa.string()),
        (pa.null(), pa.string()),
        (pa.large_list(pa.date32()), pa.list_(pa.timestamp("s"))),
        (pa.list_(pa.float32(), 3), pa.list_(pa.float32())),
        (pa.map_(pa.string(), pa.int8()), pa.list_(pa.struct([("key", pa.string()), ("value", pa.int8())]))),
    ],
    ids=str,
)
def test_types_that_cudf_has_another_for(cudf, type, nearest):
    array = random_array(Random(0), type, 99)
    expected = pa.array(array.to_pylist(), nearest) if pa.types.is_map(type) else array.cast(nearest)
    assert rows_of(colops.table({"a": array}).to_cudf()["a"].to_arrow()) == rows_of(expected)


def test_what_cudf_cannot_hold_is_named(cudf):
    with pytest.raises(TypeError, match="column 'b': cuDF has no type for binary"):
        colops.table({"a": [1], "b": [[b"x"]]}).to_cudf()
    with pytest.raises(IndexError):
        colops.gather(colops.table({"a": [1]}), [5]).to_cudf()


def test_series_indexes_and_joined_categories(cudf):
    frame = cudf.DataFrame({"k": ["x", "y"], "n": [1, None], "e": ["", ""]}).set_index("k")
    assert rows_of(colops.table(frame)) == [{"n": 1, "e": "", "k": "x"}, {"n": None, "e": "", "k": "y"}]
    assert rows_of(colops.scatter(colops.column([7, 8]), cudf.Series([1, 0]), frame["n"])) == [None, 1]
    parts = [colops.table({"c": pa.array(words).dictionary_encode()}) for words in (["b", "a"], ["a", None, "c"])]
    joined = colops.concat(parts).to_cudf()["c"]
    assert joined.cat.categories.to_arrow().to_pylist() == ["b", "a", "c"]
    assert joined.to_arrow().to_pylist() == ["b", "a", "a", None, "c"]
    with colops.Context("cpu"):
        assert rows_of(colops.table(frame)["n"]) == [1, None]


def test_pylibcudf_through_the_device_interface(cudf):
    plc = pytest.importorskip("pylibcudf")
    arrow = random_table(Random(0), [pa.int64(), pa.bool_(), pa.string(), pa.list_(pa.float64())], 300)
    theirs = plc.Table.from_arrow(colops.table(arrow))
    assert [column.null_count() for column in theirs.columns()] == [column.null_count for column in arrow.columns]
    for column, expected in zip(theirs.columns(), arrow.columns, strict=True):
        assert rows_of(column.to_arrow()) == rows_of(colops.column(column)) == rows_of(expected)
    assert colops.table(theirs).num_rows == 300
    assert colops.column(theirs.columns()[0]).to_array(0).size == 300


def test_a_frame_comes_in_after_cudfs_work_and_without_waiting(cudf, xp):
    frame, ours = (
        cudf.DataFrame({"n": np.zeros(999, int), "s": ["a long string of text"] * 999}),
        colops.Context("cuda", "new"),
    )
    numbers = xp.asarray(frame["n"].to_pylibcudf()[0].data()).view("int64")
    for hold in (False, True):  # the first round warms up
        with held(xp.cuda.Stream.null) if hold else xp.cuda.Stream.null:
            numbers += 1
            with ours._made_current():
                copy = colops.concat([colops.table(frame)])
        with ours:
            assert rows_of(copy[-1:]) == [{"n": 1 + hold, "s": "a long string of text"}]


def test_rmm_as_cupys_allocator(xp):
    rmm = pytest.importorskip("rmm")
    from rmm.allocators.cupy import rmm_cupy_allocator

    before = rmm.mr.get_current_device_resource()
    counted = rmm.mr.StatisticsResourceAdaptor(rmm.mr.PoolMemoryResource(before, initial_pool_size=2**27))
    rmm.mr.set_current_device_resource(counted)
    arrow = pa.table({"n": np.arange(200_000), "s": pa.array(np.arange(200_000) * 10**9).cast(pa.string())})
    try:
        with xp.cuda.using_allocator(rmm_cupy_allocator), colops.Context("cuda", "new", memory_limit=2**25) as context:
            tables = [colops.read_parquet(to_parquet(arrow)) for _ in range(8)]
            for table in tables:
                assert_same(colops.gather(table, xp.arange(200_000)[::-1]), arrow[::-1])
        assert counted.allocation_counts.peak_bytes > arrow.nbytes and context.stats.spilled_bytes
    finally:
        rmm.mr.set_current_device_resource(before)

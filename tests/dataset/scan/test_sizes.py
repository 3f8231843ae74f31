"""Batches keep to their size whatever the pages are like, and reading them takes little more."""

import io
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import assert_same, random_table, rows_of, to_parquet

import colops
from colops.dataset.scan.execute import execute
from colops.dataset.scan.options import ScanOptions
from colops.dataset.scan.plan import plan_scan
from colops.parquet.format.row_selection import RowSelection
from colops.runtime.call import Call

KiB = 2**10
LISTS = pa.list_(pa.list_(pa.int16()))
ENCODINGS = {
    "PLAIN": [pa.bool_(), pa.int64(), pa.string(), pa.binary(3), LISTS, pa.struct({"a": pa.list_(pa.string())})],
    "dictionary": [pa.int32(), pa.string(), LISTS, pa.dictionary(pa.int32(), pa.string()), pa.null()],
    "RLE": [pa.bool_()],
    "DELTA_BINARY_PACKED": [pa.int64(), LISTS],
    "DELTA_LENGTH_BYTE_ARRAY": [pa.string()],
    "DELTA_BYTE_ARRAY": [pa.string(), pa.binary(3), pa.list_(pa.string())],
    "BYTE_STREAM_SPLIT": [pa.float64(), pa.list_(pa.float32())],
}
LAYOUTS = [
    {"compression": "none", "max_rows_per_page": 150},
    {"compression": "snappy"},
    {"compression": "zstd", "max_rows_per_page": 150},
    {"compression": "gzip", "write_page_index": True, "max_rows_per_page": 150},
    {"compression": "lz4"},
    {"compression": "zstd", "data_page_version": "2.0"},
    {"compression": "brotli"},  # the host cannot look into these pages, so they are decoded whole
]


def leaf_paths(table):
    schema = pq.read_metadata(io.BytesIO(to_parquet(table))).schema
    return [schema.column(n).path for n in range(len(schema))]


def check_cut_pages(encoding, layout, ranges):
    table = random_table(Random(1), ENCODINGS[encoding], ranges[-1][1])
    if encoding != "dictionary":
        layout = layout | {"use_dictionary": False, "column_encoding": dict.fromkeys(leaf_paths(table), encoding)}
    file = colops.ParquetFile(to_parquet(table, **layout))
    plan = plan_scan(file._dataset, ScanOptions())
    tasks = [plan.tasks[0].select(RowSelection.between(*ends)) for ends in ranges]
    with Call("test") as call:
        found = execute(call, plan._replace(tasks=tasks, spare_bytes=1))
    assert rows_of(found) == [row for start, stop in ranges for row in rows_of(table[start:stop])]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: "-".join(map(str, layout.values())))
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_pages_are_cut_at_any_row(encoding, layout):
    check_cut_pages(encoding, layout, [(0, 1), (1, 131), (149, 151), (160, 399), (399, 400)])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_warps_share_a_cut_page(encoding, context, monkeypatch):
    monkeypatch.setattr(context._stream.device, "busy_warps", 10_000)
    check_cut_pages(encoding, {"compression": "none"}, [(333, 3590), (3599, 3600)])


def texts(count, size):
    random = np.random.default_rng(0)
    return pa.array([random.bytes(size // 2).hex() for _ in range(count)])


@pytest.mark.large
@pytest.mark.parametrize("rows", [50_000, 2_500_000])
def test_a_cut_page_of_many_zstd_blocks(rows):
    """The host decompresses only the blocks that have levels. Those of the longer page take several."""
    random = np.random.default_rng(0)
    table = pa.table({"a": pa.array(random.integers(0, 99, rows), mask=random.random(rows) < 0.5)})
    options = {"max_rows_per_page": rows, "row_group_size": rows, "data_page_size": 2**30}
    file = colops.ParquetFile(to_parquet(table, compression="zstd", use_dictionary=False, **options))
    assert_same(colops.concat(file.iter_batches(max_bytes=2 * rows, split_row_groups=True)), table)


def with_prefixes(**options):
    table = pa.table({"a": ["x" * 1000 + f"{n:06}" for n in range(4000)]})
    return to_parquet(table, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY", **options)


def written_by_colops(table, **options):
    colops.write_parquet(table, file := io.BytesIO(), **options)
    return file.getvalue()


def masks():
    return pa.table({"a": pa.ListArray.from_arrays(np.arange(1001) * 500, np.ones(500_000, "i8"))})


def vectors(null_every=None):
    nulls = null_every and pa.array(np.arange(16_000) % null_every == 0)
    return pa.FixedSizeListArray.from_arrays(np.random.default_rng(0).random(16_000 * 64, "f4"), 64, mask=nulls)


def in_small_pages(column):
    return written_by_colops({"a": column}, data_page_size=16 * KiB)


FILES = {
    "one page of long lists": lambda: to_parquet(masks()),
    "the same in zstd": lambda: to_parquet(masks(), compression="zstd"),
    "prefixes": with_prefixes,
    "prefixes of no stated size": lambda: with_prefixes(write_statistics=False),
    "one page of one value": lambda: to_parquet(pa.table({"a": np.ones(500_000)}), max_rows_per_page=10**6),
    "empty then long texts": lambda: written_by_colops(
        {"a": pa.concat_arrays([pa.array([""] * 20_000), texts(2000, 2000)])}, data_page_size=16 * KiB
    ),
    "vectors": lambda: in_small_pages(vectors()),
}
COPIED_VECTORS = {
    "null vectors": lambda: in_small_pages(vectors(null_every=100)),
    "lists of vectors": lambda: in_small_pages(pa.ListArray.from_arrays(np.arange(4001) * 4, vectors())),
    "matrices": lambda: in_small_pages(pa.FixedSizeListArray.from_arrays(vectors(), 8)),
}


@pytest.mark.large
@pytest.mark.parametrize("name", FILES)
def test_batches_and_their_scratch_are_near_max_bytes(name, context):
    data, size = FILES[name](), 256 * KiB
    found, rows = [], []
    with colops.Context(context.device, memory_limit=2**32) as limited:
        for batch in colops.ParquetFile(data).iter_batches(max_bytes=size, split_row_groups=True):
            found.append(batch.nbytes)
            rows.append(len(batch))
        assert limited.stats.peak_bytes < 5 * size
    assert max(found) <= size and np.mean(found) > 0.4 * size
    assert sum(rows) == pq.read_metadata(io.BytesIO(data)).num_rows


@pytest.mark.large
@pytest.mark.parametrize("name", FILES | COPIED_VECTORS)
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_loader_keeps_within_its_buffer(name, shuffle, context):
    data, size = (FILES | COPIED_VECTORS)[name](), 2048 * KiB
    with colops.Context(context.device, memory_limit=2**32) as limited:
        rows = sum(map(len, colops.Loader(data, 16, shuffle=shuffle, buffer_bytes=size)))
        assert limited.stats.peak_bytes <= 1.1 * size
    assert rows == pq.read_metadata(io.BytesIO(data)).num_rows


def test_row_groups_of_vectors_fill_max_bytes():
    data = written_by_colops({"v": np.random.default_rng(0).random((2000, 64), "f4")}, row_group_size=50)
    assert 0.8 < next(colops.ParquetFile(data).iter_batches(max_bytes=128 * KiB)).nbytes / (128 * KiB) <= 1


@pytest.mark.large
@pytest.mark.parametrize("group_rows", [5000, 500_000])
def test_default_batches_fit_the_memory_limit(context, group_rows):
    data = to_parquet(pa.table({"v": np.arange(500_000)}), row_group_size=group_rows, use_dictionary=False)
    with colops.Context(context.device, memory_limit=2**21) as limited:
        assert sum(int(batch["v"].to_numpy().sum()) for batch in colops.ParquetFile(data).iter_batches()) == sum(
            range(500_000)
        )
        assert not limited.stats.spilled_bytes


@pytest.mark.large
def test_rows_that_no_index_shows_to_be_long_fit_the_memory_limit(context):
    lengths = np.append(np.zeros(15_000, int), np.full(300, 1000))
    lists = pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)), np.ones(lengths.sum(), "i8"))
    with colops.Context(context.device, memory_limit=2**21):
        batches = [batch.to_arrow() for batch in colops.ParquetFile(to_parquet(pa.table({"a": lists}))).iter_batches()]
    assert pa.concat_tables(batches)["a"].combine_chunks().equals(lists)


@pytest.mark.parametrize(
    ("type", "rows"),
    [
        (pa.list_(pa.int8(), 2), [[1, None], [3, 4]]),
        (pa.list_(pa.list_(pa.int8()), 2), [None, [[1, 2], [3]]]),  # as many levels as two whole rows would have
    ],
)
def test_fixed_size_lists_are_left_in_place_only_if_they_lie_end_to_end(type, rows):
    assert rows_of(colops.read_parquet(written_by_colops({"a": pa.array(rows, type)}))["a"]) == rows


def test_lists_of_wrong_lengths_that_add_up_are_refused():
    data, schema = to_parquet(pa.table({"a": [[1], [2, 3, 4]]})), pa.schema({"a": pa.list_(pa.int64(), 2)})
    with pytest.raises(colops.ParquetError, match="row 0"):
        colops.read_parquet(data, schema=schema).to_arrow()


@pytest.mark.large
@pytest.mark.parametrize("use_dictionary", [False, True])
def test_a_page_that_is_larger_than_the_limit(context, use_dictionary):
    arrow = pa.table({"text": [f"{row:2000}" for row in range(300)], "row": range(300)})
    file = colops.ParquetFile(to_parquet(arrow, use_dictionary=use_dictionary))
    with colops.Context(context.device, memory_limit=256 * KiB) as limited:
        batches = [(own.device, own.to_arrow()) for own in file.iter_batches(filters=[("row", "!=", 7)])]
    assert {device for device, _ in batches} == {context.device} and limited.stats.peak_bytes <= 256 * KiB
    assert rows_of(pa.concat_tables(own for _, own in batches)) == rows_of(arrow[:7]) + rows_of(arrow[8:])


VECTOR = pa.list_(pa.int16(), 3)
AROUND_VECTORS = [
    pa.list_(VECTOR),
    pa.list_(VECTOR, 2),
    pa.list_(pa.list_(VECTOR)),
    pa.list_(pa.list_(pa.list_(pa.string(), 2)), 2),
    pa.list_(pa.struct({"id": pa.string(), "v": VECTOR, "more": pa.list_(pa.int8())})),
    pa.struct({"a": pa.map_(pa.string(), VECTOR), "v": VECTOR}),
]


@pytest.mark.parametrize("type", AROUND_VECTORS, ids=str)
def test_vectors_are_laid_out_at_any_depth(type):
    table = random_table(Random(2), [type], 120)
    table = pa.concat_tables([table, pa.table([pa.nulls(60, type)], schema=table.schema)])
    file = colops.ParquetFile(data := written_by_colops(table, row_group_size=60, data_page_size=64))
    assert rows_of(colops.read_parquet(data)) == rows_of(table)
    for rows in ([3, 59, 60, 61, 110, 150], [170, 179]):
        assert rows_of(file.take(rows)) == [rows_of(table)[row] for row in rows]


def test_a_wrong_length_in_a_list_of_vectors_is_refused():
    data = to_parquet(pa.table({"a": [[[1, 2, 3]], [[4]]]}), row_group_size=1)
    with pytest.raises(colops.ParquetError, match=r"column 'a.*or in a later row group"):
        colops.read_parquet(data, schema=pa.schema({"a": pa.list_(VECTOR)})).to_arrow()


def test_long_strings_that_repeat_do_not_make_tiny_pieces():
    table = pa.table({"a": texts(20, 2000).take(np.arange(20_000) % 20)})
    loader = colops.Loader(to_parquet(table), 100, shuffle=True, buffer_bytes=2**22, shard=(0, 2))
    assert len(loader._source.planner(2, None).pieces.sizes) < 200

"""Random schemas and options, written by pyarrow, Polars and DuckDB."""

import io
import re
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from helpers import FLAT_TYPES, assert_same, pyarrow_reads, random_table, random_type, rows_of, to_parquet

import colops
from colops.parquet.read import batches

STORABLE = tuple(type for type in FLAT_TYPES if not pa.types.is_interval(type))
COMMON = (
    pa.bool_(),
    pa.int8(),
    pa.uint32(),
    pa.int64(),
    pa.float64(),
    pa.date32(),
    pa.timestamp("us"),
    pa.decimal128(30, 5),
    pa.decimal128(9, 2),
    pa.string(),
    pa.binary(),
)
CODECS = ["none", "snappy", "gzip", "zstd", "brotli", "lz4"]
ENCODINGS = {
    "RLE": [pa.bool_()],
    "DELTA_BINARY_PACKED": [pa.int8(), pa.uint32(), pa.int64(), pa.date32()],
    "DELTA_LENGTH_BYTE_ARRAY": [pa.string(), pa.large_binary()],
    "DELTA_BYTE_ARRAY": [pa.string(), pa.binary(5), pa.decimal128(30, 5)],
    "BYTE_STREAM_SPLIT": [pa.float16(), pa.float32(), pa.float64(), pa.int16(), pa.binary(5), pa.decimal128(30, 5)],
    "PLAIN": STORABLE,
}


def check(data, **options):
    assert_same(colops.read_parquet(data, **options), pyarrow_reads(data))


def layout_options(random):
    return {
        "compression": random.choice(CODECS),
        "data_page_version": random.choice(["1.0", "2.0"]),
        "data_page_size": random.choice([50, 600, 2**20]),
        "write_batch_size": random.choice([7, 64, 1024]),
        "row_group_size": random.choice([45, 130, 10_000]),
    }


@pytest.mark.parametrize("seed", range(40))
def test_pyarrow(seed):
    random = Random(seed)
    types = [random_type(random, 3, STORABLE, (pa.list_, pa.large_list)) for _ in range(4)]
    # pyarrow cannot always write or read these inside other types.
    types = [type for type in types if not (type.num_fields and re.search("view|dictionary", str(type)))]
    table = random_table(random, types, random.choice([0, 1, 70, 300]), random.choice([0, 0.2, 0.9]))
    data = to_parquet(
        table,
        **layout_options(random),
        use_dictionary=random.random() < 0.6,
        dictionary_pagesize_limit=random.choice([60, 2**20]),
        store_schema=random.random() < 0.7,
        store_decimal_as_integer=random.random() < 0.5,
        use_compliant_nested_type=random.random() < 0.7,
        use_deprecated_int96_timestamps=random.random() < 0.2,
    )
    check(data, decompress=random.choice(["auto", "host", "device"]))


@pytest.mark.parametrize("nulls", [0, 0.3])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_encoding_flat_and_in_lists(encoding, nulls):
    random = Random(f"{encoding}{nulls}")
    table = random_table(random, [*ENCODINGS[encoding], pa.list_(ENCODINGS[encoding][0])], 290, nulls)
    options = layout_options(random) | {"data_page_size": 1500, "row_group_size": 200}
    data = to_parquet(table, use_dictionary=False, column_encoding=encoding, **options)
    check(data)
    assert_same(colops.decode_pages(colops.ParquetFile(data).load_pages()), pyarrow_reads(data))


@pytest.mark.parametrize("seed", range(8))
def test_polars(seed):
    polars = pytest.importorskip("polars")
    random, sink = Random(seed), io.BytesIO()
    table = random_table(random, [random_type(random, 2, COMMON, (pa.large_list,)) for _ in range(4)], 200)
    codec = random.choice(["uncompressed", *CODECS[1:]])
    polars.from_arrow(table).write_parquet(
        sink, compression=codec, row_group_size=90, data_page_size=random.choice([200, 2**20])
    )
    check(sink.getvalue())


@pytest.mark.parametrize("seed", range(8))
def test_duckdb(tmp_path, seed):
    duckdb = pytest.importorskip("duckdb")
    random, path = Random(seed), tmp_path / "a.parquet"
    leaves = tuple(type for type in COMMON if type != pa.uint32())  # pyarrow refuses DuckDB's deltas of these
    table = random_table(random, [random_type(random, 2, leaves, (pa.list_,)) for _ in range(4)], 300)
    codec, version = random.choice(["uncompressed", *CODECS[1:]]), random.choice(["v1", "v2"])
    with duckdb.connect() as database:
        database.register("source", table)
        database.execute(
            f"COPY source TO ? (FORMAT parquet, COMPRESSION {codec}, PARQUET_VERSION {version})", [str(path)]
        )
    check(path)


def test_fixed_size_lists_with_nulls():
    types = [
        pa.list_(pa.float32(), 3),
        pa.list_(pa.list_(pa.string(), 2)),
        pa.struct([pa.field("v", pa.list_(pa.int8(), 2), False)]),
    ]
    table = random_table(Random(0), types, 100)
    assert rows_of(colops.read_parquet(to_parquet(table, row_group_size=40))) == rows_of(table)


@pytest.mark.parametrize(
    "options",
    [{}, {"dictionary_pagesize_limit": 20}, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}],
    ids=str,
)
def test_dictionary_columns_from_any_pages(options):
    type = pa.dictionary(pa.int32(), pa.string())
    table = random_table(Random(0), [type, pa.list_(type)], 100)
    found = colops.read_parquet(to_parquet(table, row_group_size=40, **options))
    assert found["c0"].type == type and rows_of(found) == rows_of(table)


def test_categories_keep_their_order_and_the_unused_ones():
    values = pa.DictionaryArray.from_arrays([2, None, 0], ["low", "unused", "high"], ordered=True)
    found = colops.read_parquet(to_parquet(pa.table({"a": values}), row_group_size=2))["a"].to_arrow().chunk(0)
    assert found.dictionary.to_pylist() == ["low", "unused", "high"] and found.to_pylist() == ["high", None, "low"]


def test_many_batches(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 3000)
    types = [pa.string(), pa.int64(), pa.list_(pa.struct([("a", pa.list_(pa.int8())), ("b", pa.string())]))]
    table = random_table(Random(0), types, 600)
    data = to_parquet(table, row_group_size=100, use_dictionary=False, column_encoding={"c0": "DELTA_BYTE_ARRAY"})
    check(data, decompress="device")
    pages = colops.ParquetFile(data).load_pages(decompress="host")
    for _ in range(2):
        assert_same(colops.decode_pages(pages), pyarrow_reads(data))


@pytest.mark.parametrize("codec", ["lz4", "gzip", "zstd"])
def test_batches_with_long_jobs(monkeypatch, codec):
    monkeypatch.setattr(batches, "BATCH_BYTES", 6000)
    monkeypatch.setattr(batches, "LONG_JOB_BYTES", 900)
    table = random_table(Random(0), [pa.int64(), pa.string(), pa.list_(pa.int32()), pa.bool_()], 1200)
    data = to_parquet(table, row_group_size=300, compression=codec, max_rows_per_page=100)
    check(data, decompress="device")
    assert_same(colops.decode_pages(colops.ParquetFile(data).load_pages(decompress="device")), pyarrow_reads(data))


def compressible(random, size):
    """Noise, runs, short periods and far repeats, in stretches of many lengths."""
    data = bytearray(random.randbytes(20))
    while len(data) < size:
        length, kind = random.choice([1, 3, 8, 20, 70, 300, 1500]), random.randrange(3)
        distance = min(len(data), random.choice([1, 2, 7, 8, 9, 100, 3000, 60_000]))
        data += random.randbytes(length) if kind == 0 else (data[-distance:] * (length // distance + 1))[:length]
    return bytes(data)


@pytest.mark.parametrize("size", [20_000, pytest.param(3_000_000, marks=pytest.mark.large)])
@pytest.mark.parametrize("codec", ["snappy", "lz4", "zstd", "gzip"])
def test_decompression(codec, size):
    random = Random(size)
    counting = np.cumsum(np.random.default_rng(0).integers(0, 3, size // 40)).tobytes()
    table = pa.table({"a": [compressible(random, size), counting, bytes(size), b"ab" * 40]})
    data = to_parquet(table, compression=codec, use_dictionary=False, row_group_size=1, write_statistics=False)
    check(data, decompress="device")


@pytest.mark.large
@pytest.mark.parametrize("dictionary", [False, True])
def test_giant_pages(dictionary):
    random, rows = np.random.default_rng(0), 600_000
    numbers = pa.array(random.integers(0, 999, rows), mask=random.random(rows) < 0.3)
    lists = pa.ListArray.from_arrays(np.sort(random.integers(0, rows, rows + 1)).astype("int32"), numbers)
    table = pa.table({"n": numbers, "full": np.arange(rows) % 77, "s": numbers.cast(pa.string()), "l": lists})
    check(to_parquet(table, use_dictionary=dictionary, data_page_size=2**28, max_rows_per_page=rows))


@pytest.mark.parametrize("compression", ["snappy", "zstd", "none"])
def test_dictionaries_of_numbers_after_pages_of_any_length(compression):
    """The device uses most of these where it has decompressed them, which needs an aligned place."""
    values = np.random.default_rng(0).integers(0, 101, 1001)
    types = ["i8", "i1", "f8", "u4", "i2", "f4", "u8"]
    table = pa.table({f"c{n}": pa.array(values.astype(own), mask=values % 7 == n) for n, own in enumerate(types)})
    file = to_parquet(table, compression=compression, row_group_size=333)
    assert_same(colops.read_parquet(file, decompress="device"), table)
    assert_same(colops.decode_pages(colops.ParquetFile(file).load_pages()), table)

"""Pages whose levels, runs and deltas several warps share, and runs that lanes open in batches."""

from random import Random

import numpy as np
import pyarrow as pa
import pytest
from helpers import assert_same, pyarrow_reads, rows_of, to_parquet
from parquet_bytes import OPTIONAL, data_page, file_of, ints, packed, repeats, sized

import colops
from colops.runtime.devices.discovery import find_device

ONE_PAGE = {"max_rows_per_page": 2**30, "data_page_size": 2**30, "compression": "none"}


@pytest.fixture(autouse=True)
def shared_as_on_a_gpu(context, monkeypatch):
    monkeypatch.setattr(find_device(context.device), "busy_warps", 10_000)


def check(columns, **options):
    data = to_parquet(pa.table(columns), **ONE_PAGE, **options)
    assert_same(colops.read_parquet(data), pyarrow_reads(data))


def in_runs(random, count, highest):
    """Numbers in runs of many lengths, so that short and long runs of both kinds follow each other."""
    lengths = random.choice([1, 1, 1, 1, 2, 3, 9, 9, 12, 20, 70, 600], count // 8, p=[0.0904] * 11 + [0.0056])
    return np.resize(np.repeat(random.integers(0, highest + 1, len(lengths)), lengths), count)


@pytest.mark.parametrize("highest", [0, 1, 5, 300, 70_000])
def test_dictionary_indices(highest):
    random = np.random.default_rng(highest)
    check({"a": pa.array(in_runs(random, 5000, highest), mask=in_runs(random, 5000, 3) == 0)})


@pytest.mark.parametrize("nulls", [0.001, 0.1, 0.5, 0.95, "runs"])
@pytest.mark.parametrize("encoding", ["PLAIN", "RLE"])
def test_bools(encoding, nulls):
    random, rows = np.random.default_rng(0), 70_001
    mask = in_runs(random, rows, 1) == 0 if nulls == "runs" else random.random(rows) < nulls
    check({"a": pa.array(in_runs(random, rows, 1) == 1, mask=mask)}, use_dictionary=False, column_encoding=encoding)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("longest", [3, 100, 3000])
def test_lists_of_structs_of_lists(longest, version):
    random = np.random.default_rng(longest)

    def lists(items, most):
        ends = np.cumsum(random.integers(0, most, 2 * len(items) // (most - 1) + 1))
        offsets = np.append(0, ends[ends <= len(items)]).astype("i4")
        return pa.ListArray.from_arrays(offsets, items, mask=pa.array(np.diff(offsets) == 1))

    inner = lists(pa.array(np.arange(9000), mask=in_runs(random, 9000, 9) == 0), 3)
    structs = pa.StructArray.from_arrays(
        [inner, np.arange(len(inner))], ["l", "n"], mask=pa.array(in_runs(random, len(inner), 9) == 0)
    )
    check({"a": lists(structs, longest)}, data_page_version=version)
    check({"a": structs}, data_page_version=version)


@pytest.mark.parametrize("first_nulls", [0, 1, 9000])
@pytest.mark.parametrize("type", [pa.int32(), pa.int64(), pa.string()], ids=str)
def test_deltas(type, first_nulls):
    random, rows = np.random.default_rng(0), 26_000
    mask = (np.arange(rows) < first_nulls) | ((in_runs(random, rows, 5) == 0) & bool(first_nulls))
    numbers = random.integers(-(2**31), 2**31, rows) >> in_runs(random, rows, 31)
    encoding = "DELTA_LENGTH_BYTE_ARRAY" if type == pa.string() else "DELTA_BINARY_PACKED"
    check({"a": pa.array(numbers, mask=mask).cast(type)}, use_dictionary=False, column_encoding=encoding)


@pytest.mark.parametrize("longest", [3, 40, 200, 900])
def test_values_that_share_prefixes(longest):
    random, values = Random(longest), [b""]
    for _ in range(700):
        kept = values[-1][: random.choice([0, random.randrange(longest), longest, len(values[-1]) - 1])]
        values.append((kept + random.randbytes(random.choice([0, 1, random.randrange(longest)])))[:longest])
    column = pa.array(values, mask=np.arange(len(values)) % 13 == 5)
    check({"a": column}, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")


SHORT_RUNS = (repeats(3, 1) + packed([1, 0] * 4, 1)) * 40


def test_runs_of_no_values_among_short_ones():
    levels = SHORT_RUNS + repeats(0, 1) + packed([], 1) + SHORT_RUNS
    page = data_page(sized(levels) + ints(*[5] * 560), 880)
    assert (
        rows_of(colops.read_parquet(file_of([page], 880, repetition=OPTIONAL))["a"]) == ([5] * 3 + [5, None] * 4) * 80
    )


@pytest.mark.parametrize(
    ("run", "words"), [(repeats(16, 2), "level 2 is above"), (b"", "levels end"), (b"\x05\xff", "levels end")]
)
def test_damage_among_short_runs(run, words):
    page = data_page(sized(SHORT_RUNS + run) + ints(*[5] * 300), 456)
    with pytest.raises(colops.ParquetError, match=words):
        colops.read_parquet(file_of([page], 456, repetition=OPTIONAL)).to_arrow()

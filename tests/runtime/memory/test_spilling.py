import errno
import gc
import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from helpers import ALL_TYPES, assert_same, pyarrow_reads, random_table, rows_of, to_parquet

import colops
from colops.frame.interop import precision
from colops.runtime.call import Call
from colops.runtime.devices.discovery import find_device
from colops.runtime.memory import spill_file, spilling

KIB = 1024


@pytest.fixture
def limited(context, tmp_path):
    def make(limit, host_limit=None):
        find_device(context.device).release_cached()  # or the context would do it, and count a wait
        return colops.Context(context.device, memory_limit=limit, host_limit=host_limit, spill_folder=tmp_path)

    return make


def numbers(value, size=100 * KIB):
    """Through Arrow, since `cpu` would share a NumPy array."""
    return colops.column(pa.array(np.full(size // 8, value)))


def is_all(column, value):
    return bool((column.to_numpy() == value).all())


@pytest.mark.parametrize("host_limit", [None, 60 * KIB, 0], ids=["host", "both", "disk"])
def test_a_job_over_four_times_its_limit(limited, tmp_path, host_limit):
    arrows = [random_table(Random(seed), ALL_TYPES[-22:], 40) for seed in range(16)]
    with limited(48 * KIB, host_limit) as context:
        tables = [colops.gather(colops.table(arrow), range(39, -1, -1)) for arrow in arrows]
        assert sum(table.nbytes for table in tables) > 4 * 48 * KIB
        assert bool(os.listdir(tmp_path)) == (host_limit is not None)
        for table, arrow in zip(tables, arrows, strict=True):
            colops.scatter(table, [0], colops.gather(table, [1]), inplace=True)
            assert rows_of(table) == [rows_of(arrow)[-2], *rows_of(arrow)[-2::-1]]
    assert context.stats.spilled_bytes > 3 * 48 * KIB and context.stats.peak_bytes <= 48 * KIB
    del tables, table
    assert not os.listdir(tmp_path)


def test_parquet_batches_and_a_table_larger_than_the_limit(limited):
    arrow = pa.table({f"c{n}": [f"a long string, number {k * n}" for k in range(900)] for n in range(12)})
    data = to_parquet(arrow, row_group_size=100)
    with limited(200 * KIB) as context:
        batches = list(colops.ParquetFile(data).iter_batches(max_bytes=1))
        pages = colops.ParquetFile(data).load_pages(row_groups=[0])
        assert_same(colops.table(arrow), arrow)
        assert pa.concat_tables(batch.to_arrow() for batch in batches).equals(arrow)
        assert_same(colops.decode_pages(pages), pyarrow_reads(data)[:100])
    assert context.stats.spilled_bytes and context.stats.peak_bytes <= 200 * KIB


def test_the_least_recently_used_goes_first_and_nothing_before_it_must(limited):
    with limited(350 * KIB) as context:
        first, second, third = map(numbers, range(3))
        colops.gather(first, [0])
        assert (context.stats.spilled_bytes, context.stats.waits) == (0, 0)
        fourth = numbers(3)
        assert is_all(first, 0) and is_all(third, 2) and is_all(fourth, 3)
        assert context.stats.spilled_bytes == 100 * KIB
        assert is_all(second, 1) and context.stats.spilled_bytes == 200 * KIB


def test_what_an_array_shares_stays_until_the_array_is_gone(limited):
    with limited(250 * KIB):
        column = numbers(1)
        array = column.to_array()[5:]
        others = [numbers(k) for k in range(3)]
        array[0] = 9
        assert rows_of(column[5:6]) == [9]
        with pytest.raises(MemoryError, match="204,800 more bytes do not fit the memory_limit of 256,000: 102,400"):
            numbers(0, 200 * KIB)
        del array
        assert is_all(numbers(7, 200 * KIB), 7) and is_all(others[0], 0) and rows_of(column[5:6]) == [9]


def test_what_a_graph_points_to_stays(limited, xp):
    with limited(250 * KIB):
        column = numbers(5)
        captured = colops.capture(lambda rows: colops.gather(column, rows), xp.array([0]))
        others = [numbers(k) for k in range(4)]
        assert rows_of(captured(xp.array([3]))) == [5] and is_all(others[0], 0)


@pytest.mark.parametrize("is_brief", [True, False])
def test_a_call_waits_for_room_only_if_a_transfer_has_it(context, limited, monkeypatch, is_brief):
    is_held, has_failed, find_room = threading.Event(), threading.Event(), spilling.Budget._find_room

    def noting_failure(*arguments):
        try:
            return find_room(*arguments)
        except MemoryError:
            has_failed.set()
            raise

    def hold():
        with spilling.brief_holds() if is_brief else nullcontext(), own._sibling(), Call("transfer") as call:
            buffer = call.memory.allocate(100 * KIB)
            is_held.set()
            has_failed.wait(20)
            del buffer

    monkeypatch.setattr(spilling.Budget, "_find_room", noting_failure)
    with limited(150 * KIB) as own, ThreadPoolExecutor(1) as pool:
        pool.submit(hold)
        assert is_held.wait(20)
        with nullcontext() if is_brief else pytest.raises(MemoryError):
            assert is_all(numbers(7), 7)
    assert has_failed.is_set()


@pytest.mark.large
@pytest.mark.parametrize("compression", ["snappy", "zstd", "brotli"])
def test_a_write_of_random_bytes_has_room_beside_half_the_limit(limited, tmp_path, compression):
    arrow = pa.table(list(np.random.default_rng(0).integers(0, 2**62, (4, 2**17))), list("abcd"))
    with limited(2 * arrow.nbytes) as context:
        colops.write_parquet(colops.table(arrow), path := tmp_path / "out.parquet", compression=compression)
    assert not context.stats.spilled_bytes and colops.read_parquet(path).to_arrow().equals(arrow)


def test_a_real_shortage_spills_too(context, monkeypatch):
    gc.collect()
    column, allocate = numbers(1, 2**22), type(context._stream).allocate

    def short_until_something_spills(stream, size):
        if not context.stats.spilled_bytes:
            raise MemoryError
        return allocate(stream, size)

    monkeypatch.setattr(type(context._stream), "allocate", short_until_something_spills)
    assert is_all(numbers(2, 2**22), 2) and is_all(column, 1)
    assert context.stats.spilled_bytes >= 2**22


def test_spill_files_are_private_and_damage_to_one_spoils_no_other(limited, tmp_path):
    with limited(150 * KIB, 0):
        first, second = numbers(1), numbers(2)
        (path,) = tmp_path.iterdir()
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        for damage in (lambda: path.write_bytes(bytes(100 * KIB)), lambda: os.truncate(path, 5), path.unlink):
            damage()
            with pytest.raises(colops.DataError, match="was changed or removed"):
                first.to_numpy()
            assert is_all(second, 2)


def test_a_full_disk_loses_nothing(limited, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with limited(150 * KIB, 0):
        column = numbers(1)
        monkeypatch.setattr(spill_file, "_extend_crc", full)
        with pytest.raises(OSError, match=r"cannot spill to .* \(No space left on device\); no data is lost"):
            numbers(2)
        assert is_all(column, 1) and not os.listdir(tmp_path)


@pytest.mark.large
@pytest.mark.unsimulated
def test_spill_files_are_removed_at_exit(context, tmp_path):
    program = """import colops, os, sys
with colops.Context(sys.argv[1], memory_limit=1000, host_limit=0, spill_folder=sys.argv[2]):
    kept = [colops.column(range(100)) for _ in range(3)]
assert os.listdir(sys.argv[2])"""
    subprocess.run([sys.executable, "-c", program, context.device, tmp_path], check=True)
    assert not os.listdir(tmp_path)


def test_threads_share_columns_that_spill(context, limited, xp):
    with limited(450 * KIB, 200 * KIB):
        columns = [numbers(k) for k in range(9)]

    def work(seed):
        random = Random(seed)
        with colops.Context(context.device, None if xp is np else xp.cuda.Stream(non_blocking=True)):
            picks = [random.randrange(9) for _ in range(40)]
            results = [colops.gather(columns[k], [-1]) for k in picks]
            assert rows_of(colops.concat(results)) == picks

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.gpu
@pytest.mark.large
@pytest.mark.unsimulated
@pytest.mark.parametrize("host_limit", [2**33, 0], ids=["host", "disk"])
def test_a_buffer_above_four_gibibytes(limited, xp, host_limit):
    rows = 2**29 + 1000
    with limited(6 * 2**30, host_limit) as context:
        column = colops.concat([colops.column(xp.arange(rows))])
        colops.concat([colops.column(xp.zeros(2**28))])
        assert context.stats.spilled_bytes >= 8 * rows
        assert bool((column.to_array() == xp.arange(rows)).all())


def test_limits_are_checked(tmp_path):
    for options, error in (
        ({"memory_limit": 0}, ValueError),
        ({"memory_limit": "1GB"}, TypeError),
        ({"spill_folder": tmp_path / "none"}, NotADirectoryError),
    ):
        with pytest.raises(error):
            colops.Context("cpu", **options)


@pytest.mark.parametrize(("given", "wanted"), [("f4", "f8"), ("f8", "f4")])
def test_both_routes_convert_precision_to_numpys_bits(context, limited, xp, monkeypatch, given, wanted):
    monkeypatch.setattr(precision, "HOST_VALUES", 700)
    edges = [0.0, -0.0, 1e-45, -7e-46, 1e-39, 1.17549435e-38, 3.4028235e38, 3.5e38, 1 + 2**-24, np.inf, np.nan]
    with np.errstate(all="ignore"):
        values = np.concatenate([np.array(edges, given), np.frombuffer(Random(0).randbytes(40_000), given)])
        expected = values.astype(wanted).tobytes()
    type = pa.from_numpy_dtype(np.dtype(wanted))
    for limit, on_device in ((2**20, True), (values.nbytes + 100, False)):
        with limited(limit) as inner:
            assert colops.column(pa.array(values)).to_numpy(wanted).tobytes() == expected
        assert (inner.stats.device_conversions, inner.stats.host_conversions) == (on_device, not on_device)
    for limit, on_device in ((2**20, True), (len(expected) + 100, xp is np)):
        with limited(limit) as inner:
            assert colops.column(values, type).to_numpy().tobytes() == expected
        assert (inner.stats.device_conversions, inner.stats.spilled_bytes) == (on_device, 0)
    for source in (xp.asarray(values), colops.column(values)):
        assert colops.column(source, type).to_numpy().tobytes() == expected

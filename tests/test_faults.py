"""A read that is cut off at any point leaks nothing, leaves no thread at work, and the next one works.

Nor does what memory held before reach any result.
"""

import functools
import gc
import inspect
import itertools
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import ALL_TYPES, NESTED_TYPES, assert_same, random_table, to_parquet

import colops
from colops.parquet.read import batches, load, page_table
from colops.runtime.devices.discovery import find_device
from colops.runtime.memory.allocation import Allocation

CODECS = {"c0": "snappy", "c1": "brotli", "c2.list.element": "none", "c3": "lz4"}


@pytest.fixture
def path(tmp_path, monkeypatch):
    """Several batches, with pages for the device and for host threads, and a wait."""
    monkeypatch.setattr(batches, "BATCH_BYTES", 1500)
    table = random_table(Random(0), [pa.string(), pa.int64(), pa.list_(pa.int32()), pa.binary()], 60)
    options = {"use_dictionary": ["c0"], "column_encoding": {"c3": "DELTA_BYTE_ARRAY"}, "compression": CODECS}
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=30, **options)
    return tmp_path / "a.parquet"


def read(path):
    return colops.read_parquet(path, decompress="device")


def resources():
    colops.synchronize()
    gc.collect()
    return sum(issubclass(type(found), Allocation) for found in gc.get_objects()), len(os.listdir("/proc/self/fd"))


@contextmanager
def leaving_nothing(path):
    expected = pq.read_table(path)
    assert_same(read(path), expected)
    before, data = resources(), path.read_bytes()
    yield
    path.write_bytes(data)
    assert_same(read(path), expected)
    allocations, descriptors = resources()
    assert allocations == before[0] and descriptors <= before[1]  # other libraries' threads may close their own


def test_each_allocation_may_fail(context, path, monkeypatch):
    kind = type(find_device(context.device).stream())
    allocate = kind.allocate
    with leaving_nothing(path):
        for allowed in itertools.count():
            left = itertools.count(allowed, -1)

            def failing(stream, size, left=left):
                if next(left) <= 0:
                    raise MemoryError
                return allocate(stream, size)

            with monkeypatch.context() as patch:
                patch.setattr(kind, "allocate", failing)
                try:
                    read(path)
                    break
                except MemoryError:
                    pass
    assert allowed > 20


def test_a_file_may_shrink_at_each_step(path, monkeypatch):
    data = path.read_bytes()
    with leaving_nothing(path):
        for allowed in itertools.count():
            left = itertools.count(allowed, -1)

            def shrinking(self, step, *arguments, left=left):
                if next(left) == 0:
                    os.truncate(path, 4)
                step(self, *arguments)

            with monkeypatch.context() as patch:
                for owner, name in ((page_table.PageTable, "_read_headers"), (load.BatchLoad, "start")):
                    patch.setattr(owner, name, functools.partialmethod(shrinking, getattr(owner, name)))
                path.write_bytes(data)
                try:
                    read(path)
                    break
                except colops.ParquetError as error:
                    assert str(error).startswith(str(path))
                    assert any(words in str(error) for words in ("shorter", "cut short", "changed"))
    assert allowed > 3


@pytest.mark.large
def test_an_interrupt_may_come_as_any_function_of_colops_begins(path):
    package = colops.__path__[0]
    with leaving_nothing(path):
        for allowed in itertools.count():
            left = itertools.count(allowed, -1)

            def interrupt(frame, event, _, left=left):
                code = frame.f_code
                can_raise = code.co_name != "__del__" and not code.co_flags & inspect.CO_GENERATOR
                is_entry = event == "call" and can_raise
                if is_entry and code.co_filename.startswith(package) and next(left) == 0:
                    raise KeyboardInterrupt

            sys.setprofile(interrupt)
            try:
                read(path)
                break
            except KeyboardInterrupt:
                pass
            finally:
                sys.setprofile(None)
    assert allowed > 300


def run(program, *arguments):
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def large_path(tmp_path):
    table = pa.table({"n": range(400_000), "s": pa.array(range(400_000)).cast(pa.string())})
    pq.write_table(
        table, tmp_path / "large.parquet", row_group_size=50_000, max_rows_per_page=100, compression={"n": "zstd"}
    )
    return tmp_path / "large.parquet"


@pytest.mark.large
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_real_signals_while_native_threads_work(large_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 2**21)
    expected, random, interrupted = pq.read_table(large_path), Random(0), 0
    colops.read_parquet(large_path, decompress="host")
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(40):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0002, 0.03))
                colops.read_parquet(large_path, decompress="host")
                time.sleep(0.04)
            except KeyboardInterrupt:
                interrupted += 1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert interrupted and colops.read_parquet(large_path).to_arrow().equals(expected)


OUT_OF_HOST_MEMORY = """
import resource, sys, colops
with colops.Context("cpu"):
    read = lambda: colops.read_parquet(sys.argv[1], columns=["s"]).num_rows
    read()
    failures = 0
    for spare in range(0, 2**27, 2**23):
        # Measured each time: one reading may be so high that no limit bites.
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + spare, -1))
        try:
            read()
        except MemoryError:
            failures += 1
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
    print(failures > 0, read())
"""


@pytest.mark.host
@pytest.mark.large
def test_the_host_may_run_out_of_memory(tmp_path, monkeypatch):
    # Otherwise malloc may serve the whole read from address space that it reserved before the limit was set.
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.arena_max=1:glibc.malloc.mmap_threshold=131072")
    table = pa.table({"s": pa.array(range(200_000)).cast(pa.string())})
    pq.write_table(table, tmp_path / "a.parquet", max_rows_per_page=1, write_batch_size=1, write_statistics=False)
    assert run(OUT_OF_HOST_MEMORY, tmp_path / "a.parquet").split() == ["True", "200000"]


FIRST_CALLS = """
import sys, threading, colops
from concurrent.futures import ThreadPoolExecutor
start = threading.Barrier(8)
def make(number):
    start.wait()
    with colops.Context(sys.argv[1]):
        return colops.column([number])
columns = list(ThreadPoolExecutor(8).map(make, range(8)))
with colops.Context(sys.argv[1]):
    print(colops.concat(columns).to_numpy().tolist())
"""


@pytest.mark.large
def test_threads_may_race_to_make_the_first_call(context):
    assert run(FIRST_CALLS, context.device).strip() == str(list(range(8)))


FORK = """
import os, sys, threading, warnings, colops
warnings.simplefilter("ignore", DeprecationWarning)
path, device = sys.argv[1:]
def read(device):
    with colops.Context(device):
        return colops.read_parquet(path, decompress="host")["n"][-1:].to_numpy()[0]
read(device), read("cpu")
stop = threading.Event()
busy = threading.Thread(target=lambda: [read(device) for _ in iter(stop.is_set, True)])
busy.start()
for _ in range(5):
    if not (child := os.fork()):
        try:
            read(device)
        except RuntimeError as error:
            print(error)
        print(read("cpu"), flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
stop.set()
print(read(device))
"""


@pytest.mark.large
def test_a_fork_while_another_thread_reads(context, large_path):
    lines = run(FORK, large_path, context.device).splitlines()
    refusals = [line for line in lines if 'start it with "spawn"' in line]
    assert lines.count("399999") == 6 and len(refusals) == (0 if context.device == "cpu" else 5)


AFTER_MAIN = """
import sys, threading, colops
def late():
    threading.main_thread().join()
    with colops.Context("cpu"):
        print(colops.read_parquet(sys.argv[1]).num_rows)
threading.Thread(target=late).start()
"""


@pytest.mark.host
@pytest.mark.large
def test_a_read_after_the_main_thread_has_ended(large_path):
    assert run(AFTER_MAIN, large_path).split() == ["400000"]


@pytest.mark.parametrize("rows", [1, 45, 300])
def test_no_byte_of_a_result_depends_on_what_its_memory_held(junk, rows):
    arrow = random_table(Random(rows), ALL_TYPES, rows)
    stored = random_table(
        Random(rows), [pa.bool_(), pa.string(), pa.binary(3), *NESTED_TYPES[:2], *NESTED_TYPES[4:7]], rows
    )
    files = [to_parquet(stored, use_dictionary=coded, row_group_size=200) for coded in (False, True)]

    def results():
        table = colops.table(arrow)
        gathered = colops.gather(table, [None, rows, *range(rows)], out_of_bounds="null")
        yield from (table, gathered, colops.scatter(table, [0], gathered[:1]), colops.concat([table[1:], gathered]))
        yield from (colops.compact(gathered[1:]), colops.filter(table, [True] * rows), *colops.split(gathered, [1]))
        yield from map(colops.read_parquet, files)
        yield colops.table({"row": colops.KeyIndex(range(rows)).find(range(-2, 9))})

    def every_byte():
        for result in results():
            yield bytes(colops.pack(result).data.tolist())
            chunks = (chunk for column in result.to_arrow().columns for chunk in column.chunks)
            yield [buffer.to_pybytes() for chunk in chunks for buffer in chunk.buffers() if buffer]

    first = list(every_byte())
    junk.byte = 0x5A
    assert list(every_byte()) == first

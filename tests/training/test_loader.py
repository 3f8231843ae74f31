import gc
import io
import itertools
import json
import subprocess
import sys
import threading
import weakref
from collections import Counter
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from counted_file import CountedFile
from helpers import ALL_TYPES, held, random_table, rows_of, to_parquet, using

import colops
from colops.training import refills

ROWS = 1003
TABLE = pa.table({"n": np.arange(ROWS), "text": [f"a text that is number {n}" for n in range(ROWS)]})
DATA = to_parquet(TABLE, row_group_size=100, max_rows_per_page=20, write_page_index=True, use_dictionary=False)
FILTERS = [("n", "not in", range(0, 700, 3))]
PASSING = [n for n in range(ROWS) if n >= 700 or n % 3]
# Refills are then parts of a row group, a few row groups, and the whole file.
BUFFERS = [10_000, 60_000, 2**30]


def numbers(batches):
    found = []
    for batch in batches:
        rows = batch.to_arrow().to_pydict()
        assert rows["text"] == [f"a text that is number {n}" for n in rows["n"]]
        found.append(rows["n"])
    return found


def joined(batches):
    return [n for batch in numbers(batches) for n in batch]


@pytest.mark.parametrize("buffer_bytes", BUFFERS)
@pytest.mark.parametrize("size", [64, 450, 5000])
def test_without_shuffling_the_rows_keep_their_order(size, buffer_bytes):
    loader = colops.Loader(DATA, size, buffer_bytes=buffer_bytes)
    expected = [list(range(start, min(start + size, ROWS))) for start in range(0, ROWS, size)]
    assert numbers(loader) == expected and len(loader) == len(expected)


@pytest.mark.parametrize("buffer_bytes", BUFFERS)
def test_the_order_depends_on_the_seed_and_the_epoch(buffer_bytes):
    def order(seed, epoch, size=64):
        loader = colops.Loader(DATA, size, shuffle=True, seed=seed, buffer_bytes=buffer_bytes)
        loader.set_epoch(epoch)
        return joined(loader)

    orders = [order(0, 0), order(0, 1), order(1, 0)]
    assert all(sorted(one) == list(range(ROWS)) for one in orders) and len(set(map(tuple, orders))) == 3
    assert np.mean(np.diff(orders[0]) == 1) < 0.15
    with colops.Context("cpu"):
        assert order(0, 1, size=300) == orders[1]


def test_every_order_of_a_few_rows_is_about_as_likely():
    loader, counts = colops.Loader(to_parquet(TABLE[:3]), 3, shuffle=True, columns=["n"]), Counter()
    for epoch in range(240):
        loader.set_epoch(epoch)
        counts.update(tuple(rows_of(batch["n"])) for batch in loader)
    assert len(counts) == 6 and min(counts.values()) > 20


@pytest.mark.parametrize(("filters", "expected"), [(None, list(range(ROWS))), (FILTERS, PASSING)])
@pytest.mark.parametrize("count", [2, 7, 23])
@pytest.mark.parametrize("buffer_bytes", BUFFERS[::2])
@pytest.mark.large
def test_shards(filters, expected, count, buffer_bytes):
    file, options = colops.ParquetFile(DATA), {"shuffle": True, "filters": filters, "buffer_bytes": buffer_bytes}
    shards = [joined(colops.Loader(file, 50, shard=(k, count), **options)) for k in range(count)]
    assert sorted(itertools.chain(*shards)) == expected
    assert max(map(len, shards)) - min(map(len, shards)) <= 1
    size = len(expected) // count + 1  # the longer shards could just fill a batch, and the others could not
    for size, batches in ((size, 0), (10, len(expected) // count // 10)):  # noqa: B020
        for k in (0, count - 1):
            found = numbers(colops.Loader(file, size, shard=(k, count), drop_last=True, **options))
            assert list(map(len, found)) == [size] * batches


@pytest.mark.parametrize(
    "options", [{}, {"filters": FILTERS}, {"filters": FILTERS, "shard": (1, 3)}, {"drop_last": True}]
)
@pytest.mark.parametrize("buffer_bytes", BUFFERS[:2])
@pytest.mark.large
def test_resuming_gives_the_rest(options, buffer_bytes):
    def new_loader():
        return colops.Loader(DATA, 90, shuffle=True, seed=5, buffer_bytes=buffer_bytes, **options)

    (loader := new_loader()).set_epoch(3)
    states, batches = [loader.state_dict()], []
    for batch in loader:
        states.append(loader.state_dict())
        batches += numbers([batch])
    for done, state in [*enumerate(states)][::-3]:
        (resumed := new_loader()).load_state_dict(json.loads(json.dumps(state)))
        resumed.set_epoch(3)
        assert numbers(resumed) == batches[done:]
    assert numbers(resumed) == batches  # the loop after that is a whole one again


@pytest.mark.parametrize("options", [{}, {"filters": [("n", ">=", 0)], "shard": (0, 2)}])
def test_resuming_does_not_read_what_it_skips(options):
    source = CountedFile(to_parquet(pa.table({"n": np.arange(200_000)}), row_group_size=5000, compression="none"))
    first, second = (colops.Loader(source, 5000, buffer_bytes=500_000, **options) for _ in range(2))
    assert len(list(itertools.islice(first, 18 if options else 38))) > 0
    second.load_state_dict(first.state_dict())
    batches, share = source.share_read_by(lambda: list(second))
    assert len(batches) == 2 and share < 0.1


@pytest.mark.parametrize(
    ("change", "words"),
    [({"seed": 1}, "seed: 0, not 1"), ({"buffer_bytes": 9}, "buffer"), ({"filters": FILTERS}, "source")],
)
def test_the_state_of_another_loader_is_refused(change, words):
    with pytest.raises(ValueError, match=f"with another {words}"):
        colops.Loader(DATA, 9, **change).load_state_dict(colops.Loader(DATA, 9).state_dict())


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"batch_size": 0}, ValueError),
        ({"batch_size": 0.5}, TypeError),
        ({"shard": (2, 2)}, ValueError),
        ({"buffer_bytes": 0}, ValueError),
        ({"columns": ["absent"]}, (KeyError, colops.ParquetError)),
    ],
)
def test_bad_arguments_are_refused_at_once(options, error):
    with pytest.raises(error):
        colops.Loader(DATA, **{"batch_size": 5} | options)


def test_no_rows_give_no_batches():
    assert not list(colops.Loader(to_parquet(TABLE[:0]), 5, shuffle=True, shard=(1, 2)))
    assert not list(colops.Loader(DATA, 5, filters=[("text", "==", "a text that is number 1!")]))


def test_columns_of_many_types():
    types = [
        type for type in ALL_TYPES if not any(word in str(type) for word in ("view", "interval", "struct<>", "fixed"))
    ]
    data = to_parquet(random_table(Random(0), types, 120).append_column("n", [range(120)]), row_group_size=25)
    whole = colops.concat(list(colops.Loader(data, 32, shuffle=True, buffer_bytes=200_000)))
    assert rows_of(colops.sort(whole, "n")) == rows_of(colops.read_parquet(data))


def test_an_error_in_a_file_reaches_the_loop_before_its_rows():
    damaged = bytearray(to_parquet(TABLE, row_group_size=500, compression="none", use_dictionary=False))
    at = damaged.index(b"a text that is number 777")
    damaged[at - 4 : at] = b"\xff\xff\xff\x7f"
    seen = []
    with pytest.raises(colops.ParquetError, match="row group 1, column 'text'"):
        for batch in colops.Loader(bytes(damaged), 100, buffer_bytes=160_000):
            seen += joined([batch])
    assert seen == list(range(500))


@pytest.mark.host
def test_ctrl_c_as_a_thread_starts_leaves_no_thread(monkeypatch):
    start = threading.Thread.start

    def interrupted(thread):
        start(thread)
        if "read ahead" in thread.name:
            raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        next(iter(colops.Loader(io.BytesIO(DATA), 10)))
    assert not [thread for thread in threading.enumerate() if "read ahead" in thread.name]


@pytest.mark.host
def test_a_dropped_iterator_leaves_no_thread_or_memory(monkeypatch):
    blocks, read = [], refills.read

    def noting(*arguments):
        table = read(*arguments)
        blocks.append(weakref.ref(table._data.columns[0].storage.values.allocation.owner))
        return table

    monkeypatch.setattr(refills, "read", noting)
    gc.disable()
    try:
        batches = iter(colops.Loader(io.BytesIO(DATA), 10, shuffle=True, buffer_bytes=60_000))
        next(batches)
        del batches
        assert not [thread for thread in threading.enumerate() if "read ahead" in thread.name]
        assert blocks and all(block() is None for block in blocks)
    finally:
        gc.enable()


@pytest.mark.host
@pytest.mark.large
def test_a_program_can_end_in_the_middle_of_an_epoch(tmp_path):
    (path := tmp_path / "a.parquet").write_bytes(DATA)
    code = "import colops, sys; batches = iter(colops.Loader(sys.argv[1], 5, buffer_bytes=9999)); next(batches)"
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("group_rows", [100_000, 5000])
def test_it_stays_within_its_buffer_and_the_loop_waits_only_at_its_end(context, group_rows):
    values = np.random.default_rng(0).random(400_000)
    data = to_parquet(pa.table({"x": values}), row_group_size=group_rows, use_dictionary=False, max_rows_per_page=2000)
    with colops.Context(context.device, memory_limit=2**36) as limited:
        arrays = (batch["x"].to_array() for batch in colops.Loader(data, 1000, shuffle=True, buffer_bytes=2**20))
        total = sum(float(array.sum()) for array in arrays)
        assert total == pytest.approx(values.sum())
        assert limited.stats.waits == 1 and 0 < limited.stats.peak_bytes <= 2**20


def test_batches_go_to_pytorch_without_a_copy():
    torch = pytest.importorskip("torch")
    for batch in colops.Loader(DATA, 300, shuffle=True):
        tensor, array = torch.from_dlpack(batch["n"]), batch["n"].to_array()
        assert tensor.tolist() == array.tolist()
        assert tensor.data_ptr() == (array.data.ptr if tensor.is_cuda else array.ctypes.data)


@pytest.mark.gpu
@pytest.mark.ordering
def test_batches_outlive_their_loader_on_a_busy_stream(first):
    def gathered():
        loader = colops.Loader(DATA, 100, shuffle=True, buffer_bytes=250_000)  # a third refill would wait
        batches = itertools.islice(loader, len(loader))  # only the end of the loop waits
        return [colops.gather(batch, [0, -1]) for batch in batches]

    with first:
        expected = numbers(gathered())  # this also loads the kernels, which waits for the device
    with held(first.stream), using(first):
        found = gathered()
    with first:
        assert numbers(found) == expected


@pytest.mark.gpu
@pytest.mark.ordering
def test_it_does_not_run_far_ahead_of_the_device(first):
    """A dropped batch keeps its memory until the work on it ends, so more reads would overfill the buffer."""
    events = []
    with first:
        for batch in colops.Loader(DATA, 100, buffer_bytes=10_000):
            assert len(events) < 4 or events[-4].done
            colops.gather(batch, [0])
            events.append(first.stream.record())
    assert len(events) == 11


@pytest.mark.parametrize(("null_at", "batches"), [(0, 1), (29, 3), (34, 4)])
def test_a_null_behind_an_array_stops_the_loop(null_at, batches):
    data, seen = to_parquet(pa.table({"y": [None if row == null_at else 1.0 for row in range(35)]})), []
    with pytest.raises(colops.NullValueError, match=r"to_array at test_loader\.py"):
        for batch in colops.Loader(data, 10):
            seen.append(batch)
            float(batch["y"].to_array().sum())
    assert len(seen) == batches

"""Proves stream order on a GPU, real or simulated, by holding a stream."""

import itertools
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from helpers import held, on_new_thread, rows_of, to_parquet

import colops
from colops.runtime.call import Call
from colops.runtime.devices.device import REMEMBERED_STREAMS
from colops.runtime.transfers import download

pytestmark = [pytest.mark.gpu, pytest.mark.large]


@pytest.mark.parametrize("own_stream", [False, True], ids=["default stream", "own stream"])
@pytest.mark.parametrize("decompress", ["host", "device"])
def test_warm_calls_return_while_the_stream_is_held(xp, tmp_path, own_stream, decompress):
    rows = 4_000_000
    arrow = pa.table({"n": np.arange(rows), "s": pa.array(np.arange(rows) * 10**9).cast(pa.string())})
    path = tmp_path / "data.parquet"
    path.write_bytes(to_parquet(arrow))
    backwards = np.arange(rows)[::-1].copy()

    def job():
        table = colops.read_parquet(path, decompress=decompress)
        again = colops.decode_pages(colops.ParquetFile(path).load_pages(row_groups=[0]))
        result = colops.gather(table, colops.column(backwards))
        result = colops.scatter(result, [0, -1], {"s": "checked, at some length"})
        colops.scatter(result, again["n"].to_array()[1:2], {"n": -1}, inplace=True)
        return colops.concat([result[:3], colops.table(arrow[:1])])

    with colops.Context("cuda", xp.cuda.Stream() if own_stream else None) as context:
        job().to_arrow()
        with held(context.stream):
            result = job()
        assert rows_of(result["n"]) == [rows - 1, -1, rows - 3, 0]
        assert rows_of(result["s"])[:2] == ["checked, at some length", str((rows - 2) * 10**9)]


def test_a_column_used_on_another_stream_is_ordered_and_kept_alive(xp):
    first, second = (colops.Context("cuda", xp.cuda.Stream(non_blocking=True)) for _ in range(2))
    indices = xp.arange(100_000)
    colops.synchronize()  # neither stream waits for the default one, which makes the indices
    for hold in (False, True):  # the first round warms up
        with first._made_current():
            column = colops.gather(colops.column(np.arange(100_000)), indices)
        with held(second.stream) if hold else second._made_current():
            with second._made_current():
                result = colops.gather(column, indices)
            del column
            with first._made_current():
                junk = [colops.gather(colops.column(np.full(100_000, -1)), indices) for _ in range(4)]
                first.synchronize()
        with second:
            assert np.array_equal(result.to_numpy(), np.arange(100_000)) and len(junk) == 4
        with held(first.stream) if hold else first._made_current():
            with first._made_current():
                colops.scatter(result, [0], 7, inplace=True)
                late = colops.gather(result, indices)
            with second._made_current():
                seen = colops.concat([late[:1], result[:1]])
    with second:
        assert rows_of(seen) == [7, 7]
    first.synchronize()


@pytest.mark.ordering
def test_an_upload_is_not_reused_while_an_array_over_it_is_in_use(context, xp):
    (colops.column(np.arange(1000)).to_array() + 0).get()
    with held(context.stream):
        sums = [colops.column(np.full(1000, k)).to_array() + 0 for k in range(5)]
    assert [int(array[999]) for array in sums] == list(range(5))


def test_the_default_context_follows_cupys_stream(xp):
    def run():
        stream, column = xp.cuda.Stream(non_blocking=True), colops.column([1, 2])
        with stream:
            assert colops.current_context().stream.ptr == stream.ptr
            colops.gather(column, [9])
        assert colops.current_context().stream.ptr == 0
        assert rows_of(column) == [1, 2]
        with pytest.raises(IndexError, match="index 9"):
            colops.synchronize()

    on_new_thread(run)


def test_threads_share_a_table_and_keep_their_errors(xp):
    table = colops.table({"n": np.arange(1000), "s": [f"a long string, number {k}" for k in range(1000)]})

    def work(number):
        with colops.Context("cuda", xp.cuda.Stream(non_blocking=True)):
            for step in range(200):
                row = (number * 200 + step) % 1000
                result = colops.gather(table, [1000 if step % 7 == number else row])
                if step % 7 == number:
                    with pytest.raises(IndexError):
                        result.to_arrow()
                else:
                    assert rows_of(result) == [{"n": row, "s": f"a long string, number {row}"}]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_buffers_that_touch_but_are_separate_allocations_download(context, xp):
    blocks = sorted((xp.cuda.Memory(512) for _ in range(64)), key=lambda block: block.ptr)
    assert any(block.ptr + 512 == after.ptr for block, after in itertools.pairwise(blocks))
    arrays = [xp.ndarray(512, "uint8", xp.cuda.MemoryPointer(block, 0)) for block in blocks]
    for number, array in enumerate(arrays):
        array.fill(number)
    with Call("test") as call:
        assert [int(found[511]) for found in download(call, [call.memory.wrap(array) for array in arrays])] == list(
            range(64)
        )


def test_per_thread_default_streams(xp):
    words = pa.array(np.arange(400_000) * 10**9).cast(pa.string())

    def work(step):
        with xp.cuda.Stream.ptds:
            return colops.gather(colops.column(words), xp.arange(400_000)[::step]).to_arrow()

    with ThreadPoolExecutor(4) as pool:
        for step, found in zip([1, -1] * 4, pool.map(work, [1, -1] * 4), strict=True):
            assert found.chunk(0).equals(words[::step])


def test_kernels_outlast_cupys_own_cache(xp):
    column = colops.gather(colops.column([1, 2]), [1, 0])
    xp.clear_memo()
    assert rows_of(colops.gather(column, [1, 0])) == [1, 2]


@pytest.mark.ordering
def test_a_stream_chosen_with_use_stays_current(xp):
    def run():
        stream = xp.cuda.Stream(non_blocking=True).use()
        steps = (
            lambda: colops.gather(colops.column([1, 2]), [1]),
            lambda: colops.read_parquet(to_parquet(pa.table({"n": [1]}))),
            lambda: colops.column([1]).to("cpu"),
            lambda: xp.from_dlpack(colops.column([1])),
            lambda: colops.capture(lambda rows: colops.gather(rows, rows), xp.zeros(1, int)),
            lambda: colops.Context("cuda", "new").__enter__().__exit__(None, None, None),
            colops.synchronize,
        )
        for step in steps:
            step()
            assert xp.cuda.get_current_stream() is stream

    on_new_thread(run)


def test_threads_that_come_and_go_use_the_same_streams(xp):
    """The pool files freed blocks by stream, so it would otherwise grow with each thread."""
    shared, used = colops.column([1, 2]), set()

    def work():
        with colops.Context("cuda", "new") as context:
            assert rows_of(colops.gather(shared, [1])) == [2]
            used.update((context.stream.ptr, context._stream.device.private_stream().pointer))

    for _ in range(20):
        on_new_thread(work)
    assert 2 <= len(used) <= 4


@pytest.mark.ordering
def test_a_new_stream_is_neither_in_use_nor_busy(xp):
    kept, busy = (colops.Context("cuda", "new").stream for _ in range(2))
    taken = {kept.ptr, busy.ptr}
    with held(xp.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda ptr=busy.ptr: (0, ptr)))):
        del busy
        assert colops.Context("cuda", "new").stream.ptr not in taken


def test_a_table_does_not_keep_every_stream_that_used_it(xp):
    def run():
        shared, streams = colops.column([1, 2]), weakref.WeakSet()
        with xp.cuda.Stream(non_blocking=True):
            colops.gather(shared, [9])
        for _ in range(200):
            with xp.cuda.Stream(non_blocking=True) as stream:
                streams.add(stream)
                assert rows_of(colops.gather(shared, [1])) == [2]
        assert len(streams) < 40
        with pytest.raises(IndexError, match="index 9"):
            colops.synchronize()

    on_new_thread(run)


@pytest.mark.parametrize("as_array", [False, True], ids=["by a call", "by an array"])
@pytest.mark.ordering
def test_a_stream_whose_context_is_gone_still_holds_what_it_reads(xp, as_array):
    slow, rows = xp.cuda.Stream(non_blocking=True), xp.arange(1000)
    for hold in (False, True):  # the first round warms up
        column, copy = colops.column(np.arange(1000)), xp.zeros(1000, int)
        colops.synchronize()

        def use_elsewhere(column):
            for _ in range(20):
                with colops.Context("cuda", "new"):
                    colops.gather(column, rows)

        if as_array:
            with colops.Context("cuda", slow):
                array = column.to_array()
            use_elsewhere(column)
        with held(slow) if hold else nullcontext():
            if as_array:
                with slow:
                    xp.add(array, 0, out=copy)
                del array
                use_elsewhere(column)
            else:
                with colops.Context("cuda", slow)._made_current():
                    colops.scatter(copy, rows, column.to_array(), inplace=True)
                use_elsewhere(column)
            del column
            junk = [colops.column(np.full(1000, -1)) for _ in range(8)]
        slow.synchronize()
        assert copy.tolist() == list(range(1000)) and len(junk) == 8


def test_contexts_that_are_left_out_of_order(xp):
    def request():
        with colops.Context("cuda", "new"):
            yield

    before = xp.cuda.get_current_stream()
    list(itertools.zip_longest(request(), request()))
    assert xp.cuda.get_current_stream() is before


def test_a_busy_stream_is_remembered_once_however_many_contexts_had_it(xp):
    stream, shared = xp.cuda.Stream(non_blocking=True), colops.column([1, 2])
    colops.synchronize()
    allocation = shared._data.columns[0].storage.values.allocation
    with held(stream):
        for _ in range(100):
            allocation.record_use(colops.Context("cuda", stream)._stream)
    assert len(allocation.users()) < 20


def test_a_stream_whose_error_was_raised_elsewhere_is_not_kept(xp):
    def run():
        shared, streams = colops.column([1, 2]), weakref.WeakSet()
        for _ in range(100):
            with xp.cuda.Stream() as stream:
                streams.add(stream)
                spoiled = colops.gather(shared, [9])
            with pytest.raises(IndexError):
                spoiled.to_arrow()
        assert len(streams) < 40

    on_new_thread(run)


def test_looking_at_idle_streams_does_not_wait_for_the_default_one(xp):
    def run():
        shared, rows = colops.column([1, 2]), xp.arange(2)
        streams = [xp.cuda.Stream() for _ in range(2 * REMEMBERED_STREAMS)]  # these wait for the default stream
        for hold in (False, True):  # the first round warms up
            for stream in streams[: REMEMBERED_STREAMS - 2]:
                with stream:
                    colops.gather(shared, rows)
                stream.synchronize()
            with held(xp.cuda.Stream.null) if hold else nullcontext():
                for stream in streams[REMEMBERED_STREAMS:]:
                    with stream:
                        colops.current_context()
        colops.synchronize()

    on_new_thread(run)

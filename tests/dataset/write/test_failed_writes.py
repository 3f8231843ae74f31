"""However a write fails, the old file stays as it was, and nothing is left that a reader would take for data."""

import errno
import io
import os
import resource
import signal
import subprocess
import sys
import threading
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import pyarrow_reads, rows_of

import colops
from colops.dataset.write.open_files import OpenFiles
from colops.dataset.write.table_writer import TableWriter
from colops.io.disk import DiskStore
from colops.parquet.write import row_groups

NUMBERS = np.random.default_rng(0).integers(0, 2**60, 30_000)


@pytest.fixture
def old(tmp_path):
    """A file, alone in its folder. After the test it must be as it was."""
    pq.write_table(pa.table({"n": [1]}), path := tmp_path / "old.parquet")
    before = path.read_bytes()
    yield path
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == before


@pytest.fixture
def small_batches(monkeypatch):
    for name in ("BATCH_BYTES", "HOST_BATCH_BYTES"):
        monkeypatch.setattr(row_groups, name, 20_000)


@pytest.mark.parametrize("rows", [slice(None), slice(0)])
def test_a_failed_input(old, rows):
    with pytest.raises(colops.OutOfBoundsError):
        colops.write_parquet(colops.gather(colops.table({"n": [1, 2]}), [0, 5])[rows], old)


def test_a_signal_handler_cannot_close_a_writer_in_the_middle_of_a_write(old, small_batches, monkeypatch):
    table, add = colops.table({"n": NUMBERS}), OpenFiles.add
    monkeypatch.setattr(OpenFiles, "add", lambda *arguments: (add(*arguments), signal.raise_signal(signal.SIGUSR1)))
    writer = colops.ParquetWriter(old, table.schema, row_group_size=3000)
    before = signal.signal(signal.SIGUSR1, lambda *_: writer.close())
    try:
        with pytest.raises(RuntimeError, match="in the middle of a write"):
            writer.write(table)
    finally:
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("limit", [2, 100_000, 240_100])
@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("in_parts", [False, True])
def test_a_full_disk(old, small_batches, limit, compression, in_parts):
    """A limit on the size of files stands for it. These fall in the magic bytes, in the pages and in the footer."""
    table, limits = colops.table({"n": NUMBERS}), resource.getrlimit(resource.RLIMIT_FSIZE)
    options = {"row_group_size": 3000, "compression": compression}
    colops.write_parquet(table, io.BytesIO(), **options)  # a GPU's compiler writes files too
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            parts = (table[start : start + 3000] for start in range(0, len(table), 3000))
            colops.write_parquet(parts if in_parts else table, old, **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(old))


@pytest.mark.large
@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}, {"max_file_bytes": 50_000}])
def test_ctrl_c_at_any_moment(tmp_path, small_batches, options):
    table, interrupted = colops.table({"n": NUMBERS}), 0
    colops.write_parquet(table, io.BytesIO(), compression="gzip")
    for step in range(0, 900, 13):
        calls = iter(range(step))

        def interrupt(frame, event, _, calls=calls):
            is_step = frame.f_code.co_filename.endswith(("encode.py", "open_files.py"))
            if is_step and frame.f_code.co_name != "<genexpr>" and next(calls, None) is None:
                sys.settrace(None)
                raise KeyboardInterrupt

        sys.settrace(interrupt)
        try:
            paths = colops.write_parquet(table, f"{tmp_path}/{step}/", row_group_size=3000, **options)
            assert colops.read_parquet(paths)["n"].to_numpy().tolist() == NUMBERS.tolist()
        except KeyboardInterrupt:
            interrupted += 1
            assert not (tmp_path / str(step)).exists()
        finally:
            sys.settrace(None)
    assert interrupted > 5


def write_with_a_writer(table, path):
    writer = colops.ParquetWriter(path, table.schema)
    try:
        writer.write(table)
        writer.close()
    except KeyboardInterrupt:
        with pytest.raises(ValueError, match="has failed"):
            writer.close()
        raise


@pytest.mark.parametrize("write", [colops.write_parquet, write_with_a_writer])
@pytest.mark.parametrize("step", ["write", "finish", "commit"])
def test_ctrl_c_between_the_steps_of_a_write(old, monkeypatch, write, step):
    monkeypatch.setattr(TableWriter, step, Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        write(colops.table({"n": [2]}), old)


@pytest.mark.host
@pytest.mark.large
def test_a_killed_process(tmp_path):
    pq.write_table(pa.table({"n": [1]}), path := tmp_path / "old.parquet")
    code = """if True:
        import colops, os, sys
        table = colops.table({"n": range(9999), "key": 1})
        one = colops.ParquetWriter(sys.argv[1], table.schema)
        many = colops.ParquetWriter(sys.argv[2], table.schema, max_file_bytes=9000)
        for writer in (one, many):
            writer.write(table)
        os.kill(os.getpid(), 9)"""
    done = subprocess.run([sys.executable, "-c", code, path, tmp_path], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == -signal.SIGKILL and len(list(tmp_path.iterdir())) > 3
    assert rows_of(colops.read_parquet(tmp_path)) == rows_of(pq.read_table(tmp_path)) == [{"n": 1}]
    assert list(tmp_path.glob("*.parquet")) == [path]


def test_a_failure_among_the_last_renames_removes_those_before(old, monkeypatch):
    move, moves = DiskStore.move, iter(range(2))
    monkeypatch.setattr(DiskStore, "move", lambda *arguments: (next(moves), move(*arguments)))
    with pytest.raises(StopIteration):
        colops.write_parquet(colops.table({"n": [1, 2, 3], "a": [1, 2, 3]}), old.parent, partition_by="a")


def test_a_writer_that_is_dropped_or_has_failed_writes_nothing(old):
    table = colops.table({"n": [1, 2]})
    (writer := colops.ParquetWriter(old, table.schema)).write(table)
    with pytest.warns(RuntimeWarning, match="without close"):
        del writer
    writer = colops.ParquetWriter(old, table.schema)
    with pytest.raises(colops.OutOfBoundsError):
        writer.write(colops.gather(table, [9]))
    for step in (writer.close, lambda: writer.write(table)):
        with pytest.raises(ValueError, match="has failed"):
            step()


def test_a_file_object_that_fails_or_takes_little(small_batches):
    class Slow(io.BytesIO):
        room = 10**9

        def write(self, data):
            if self.tell() > self.room:
                raise OSError(errno.ENOSPC, "full")
            return super().write(data[:999])

    table = colops.table({"n": NUMBERS})
    assert colops.write_parquet(table, sink := Slow(), row_group_size=3000) == [] and not sink.closed
    assert pyarrow_reads(sink.getvalue()) == table.to_arrow()
    Slow.room = 50_000
    with pytest.raises(OSError, match="full"):
        colops.write_parquet(table, sink := Slow(), row_group_size=3000)
    assert not sink.getvalue().endswith(b"PAR1")


def test_a_link_is_written_through_and_a_mode_is_kept(tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    assert colops.write_parquet(colops.table({"n": [1]}), link) == [str(link)]
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600 and pq.read_table(real).num_rows == 1


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    (reader := threading.Thread(target=lambda: received.append(pipe.read_bytes()))).start()
    colops.write_parquet(colops.table({"n": [1]}), pipe)
    reader.join()
    assert pipe.is_fifo() and rows_of(pyarrow_reads(received[0])) == [{"n": 1}]

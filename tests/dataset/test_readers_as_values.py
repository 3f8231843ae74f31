"""A `ParquetFile` and a `Loader` can be pickled, copied, and inherited by a forked child."""

import copy
import io
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import uuid
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from helpers import NESTED_TYPES, random_table, rows_of, to_parquet
from lake_tables import delta_delete, iceberg_delete, iceberg_table, trees

import colops
from colops.training import refills

PARTS = [pa.table(trees(0, 40)), pa.table(trees(40, 40) | {"added": range(40)})]
FILES = [to_parquet(part, row_group_size=10) for part in PARTS]


def pickled(value):
    return pickle.loads(pickle.dumps(value))


every_copy = pytest.mark.parametrize("copied", [pickled, copy.copy, copy.deepcopy])


def on_disk(folder, server):
    for number, data in enumerate(FILES):
        (folder / f"k={number}").mkdir()
        (folder / f"k={number}/data").write_bytes(data)
    return folder


def in_a_store(folder, server):
    for number, data in enumerate(FILES):
        server.put(f"trees/k={number}/data", data)
    return server.url("trees")


def in_delta(folder, server):
    deltalake = pytest.importorskip("deltalake")
    for part in PARTS:
        deltalake.write_deltalake(folder, part, mode="append", schema_mode="merge")
    delta_delete(folder, {0: [3, 21]})
    return deltalake.DeltaTable(folder)


def in_iceberg(folder, server):
    pytest.importorskip("pyiceberg")
    table = iceberg_table(folder, PARTS[1].schema)
    for part in PARTS:
        table.append(part)
    iceberg_delete(table, {0: [3, 21]})
    return table


@pytest.fixture(
    params=[on_disk, lambda *_: FILES, in_a_store, in_delta, in_iceberg],
    ids=["disk", "bytes", "s3", "delta", "iceberg"],
)
def source(request, tmp_path, server):
    return request.param(tmp_path, server)


def rows(batches):
    return [row for batch in batches for row in rows_of(batch)]


@every_copy
def test_a_copy_gives_the_same_rows_before_and_after_use(source, copied):
    file = colops.ParquetFile(source)
    loader = colops.Loader(file, 7, filters=[("id", ">", 15)], shuffle=True, shard=(1, 2))
    copies = [(copied(file), copied(loader))]
    expected = rows(file.iter_batches()), rows_of(file.take([50, 3])), rows(loader)
    copies.append((copied(copied(file)), copied(loader)))
    for file, loader in copies:
        assert (rows(file.iter_batches()), rows_of(file.take([50, 3])), rows(loader)) == expected


@pytest.mark.host
@pytest.mark.large
def test_a_pickle_works_in_another_process_and_folder(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = colops.ParquetFile("." if source is tmp_path else source)
    loader = colops.Loader(file, 7, filters=pc.field("id") > 15, shuffle=True)
    code = """if True:
        import pickle, sys
        file, loader = pickle.load(sys.stdin.buffer)
        print([[n for batch in one for n in batch["id"].to_numpy().tolist()] for one in (file.iter_batches(), loader)])
    """
    expected = [[row["id"] for row in rows(batches)] for batches in (file.iter_batches(), loader)]
    found = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps((file, loader)), cwd="/")
    assert found.decode().strip() == str(expected)


def test_a_pickle_keeps_every_type_and_option():
    fixed = pa.list_(pa.field("x", pa.int8(), False), 2)
    types = [type for type in NESTED_TYPES if not any(word in str(type) for word in ("view", "struct<>", "fixed"))]
    table = random_table(Random(0), [*types, pa.uuid()], 9).append_column("fixed", pa.array([[1, 2]] * 9, fixed))
    source = [to_parquet(table.select([0])), to_parquet(table.append_column("city", [["Oslo"] * 9]))]
    file = colops.ParquetFile(source, read_dictionary=["city"], include_file_paths="path")
    colops.Loader(pickled(file), 5).load_state_dict(colops.Loader(file, 5).state_dict())
    (expected,), (found,) = file.iter_batches(), pickled(file).iter_batches()
    assert found.schema == expected.schema and rows_of(found) == rows_of(expected)


@every_copy
@pytest.mark.parametrize("make", [iter, set, np.array, pa.array, lambda ids: dict.fromkeys(ids).keys()])
def test_a_loader_is_copied_with_any_filter(copied, make):
    loader = colops.Loader(FILES, 7, columns=iter(["id"]), filters=[("id", "in", make([3, 50]))])
    assert rows(copied(loader)) == [{"id": 3}, {"id": 50}]


@every_copy
def test_a_copy_of_a_loader_has_its_own_place(copied):
    loader = colops.Loader(FILES, 30)
    batches = iter(loader)
    next(batches)
    twin, state = copied(loader), loader.state_dict()
    next(batches)
    assert twin.state_dict() == state != loader.state_dict()
    loader.load_state_dict(state)
    assert list(map(len, copied(loader))) == list(map(len, loader)) == [30, 20]


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_file_that_changed_in_between_is_an_error(tmp_path, in_memory):
    filesystem = pytest.importorskip("fsspec").filesystem("memory" if in_memory else "file")
    filesystem.pipe(path := f"{tmp_path}/{uuid.uuid4()}", to_parquet(pa.table({"n": [1, 2]})))
    file = colops.ParquetFile(path, filesystem=filesystem)
    stored = pickle.dumps((file, colops.Loader(file, 5)))
    filesystem.pipe(path, to_parquet(pa.table({"n": [3, 4]})))
    file, loader = pickle.loads(stored)
    for read in (lambda: file.take([0]), lambda: list(loader)):
        with pytest.raises(colops.ParquetError, match="changed"):
            read()


def test_what_cannot_be_pickled_says_why_and_can_still_be_copied():
    file, pages = colops.ParquetFile(io.BytesIO(FILES[0])), colops.ParquetFile(FILES[0]).load_pages()
    by_position = colops.Loader(FILES[0], 50, filters=pc.field(0) >= 0)
    for value, words, read in (
        (file, "file object", lambda file: file.iter_batches()),
        (colops.Loader(file, 50), "file object", iter),
        (by_position, "name its columns", iter),
        (pages, "device memory", lambda pages: [colops.decode_pages(pages)]),
    ):
        with pytest.raises(TypeError, match=words):
            pickle.dumps(value)
        assert rows(read(copy.copy(value))) == rows(read(copy.deepcopy(value))) == PARTS[0].to_pylist()


# Forks


def forks(test):
    return pytest.mark.host(pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")(test))


def exit_code_in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function, daemon=True)
    child.start()
    child.join(20)
    child.kill()
    return child.exitcode


def is_refused(batches):
    with pytest.raises(RuntimeError, match="a loop that its parent began"):
        list(batches)


@forks
@pytest.mark.parametrize("go_on", [is_refused, lambda batches: batches.close()], ids=["goes on", "drops it"])
def test_a_child_never_waits_for_a_read_that_was_under_way(go_on, monkeypatch):
    is_held, may_go, prepare = threading.Event(), threading.Event(), refills.prepare

    def stalling(pieces, budget, refill):
        if refill.pieces[0] == 2:
            is_held.set()
            may_go.wait(60)
        return prepare(pieces, budget, refill)()

    monkeypatch.setattr(refills, "prepare", lambda *given: lambda: stalling(*given))
    batches = iter(colops.Loader(FILES[0], 10, columns=["id"], buffer_bytes=600))
    next(batches)
    assert is_held.wait(20)
    code = exit_code_in_child(lambda: go_on(batches))
    may_go.set()
    assert code == 0 and len(rows(batches)) == 30


@forks
def test_a_child_can_begin_a_loop_of_its_own(tmp_path):
    pq.write_table(PARTS[0], tmp_path / "a", row_group_size=10)
    batches = iter(loader := colops.Loader(tmp_path, 10, columns=["id"], buffer_bytes=600))
    next(batches)
    assert exit_code_in_child(lambda: os._exit(len(rows(loader)))) == 40


@forks
def test_a_child_finishes_the_batches_of_local_files_but_not_of_a_store(tmp_path, server):
    local, remote = (
        colops.ParquetFile(make(tmp_path, server)).iter_batches(max_bytes=1) for make in (on_disk, in_a_store)
    )
    next(local), next(remote)
    assert exit_code_in_child(lambda: (is_refused(remote), os._exit(len(rows(local))))) == 70
    assert rows(local) == rows(remote)


@pytest.mark.host
@pytest.mark.large
def test_a_forked_child_reads_a_file_object_whose_lock_a_thread_of_its_parent_held():
    file = colops.ParquetFile(io.BytesIO(to_parquet(pa.table({"n": [1, 2]}))))
    lock, is_held, may_release = file._dataset.files[0].file._lock, threading.Event(), threading.Event()

    def hold():
        with lock:
            is_held.set()
            may_release.wait()

    (thread := threading.Thread(target=hold)).start()
    is_held.wait()
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        os._exit(len(file.take([0, 1])))
    may_release.set()
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_what_holds_addresses_or_open_files_says_so(duplicate, context, xp):
    with colops.ParquetWriter(io.BytesIO(), PARTS[0].schema) as writer:
        for thing in (context, writer, colops.capture(lambda rows: rows, xp.arange(3))):
            with pytest.raises(TypeError, match="neither copied nor pickled"):
                duplicate(thing)

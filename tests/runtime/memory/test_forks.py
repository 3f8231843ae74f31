"""A forked child keeps what was spilled, and neither process loses or leaves a file."""

import gc
import multiprocessing
import os
import subprocess
import sys
import threading

import numpy as np
import pyarrow as pa
import pytest

import colops
from colops.runtime.memory import spill_file

pytestmark = [pytest.mark.host, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]

FORK = multiprocessing.get_context("fork")
ROWS = 20_000


@pytest.fixture
def columns(tmp_path):
    """Six columns, of which four are on disk. Column k holds k."""
    with colops.Context("cpu", memory_limit=20 * ROWS, host_limit=0, spill_folder=tmp_path):
        yield [colops.column(pa.array(np.full(ROWS, number))) for number in range(6)]


def check(columns):
    assert [set(column.to_numpy()) for column in columns] == [{number} for number in range(6)]


def in_child(function, meanwhile=lambda: None):
    """Forks, runs `meanwhile` in the parent, and then runs `function` in the child. Returns the exit code."""
    go = FORK.Event()
    child = FORK.Process(target=lambda: (go.wait(), function()), daemon=True)
    child.start()
    meanwhile()
    go.set()
    child.join(30)
    return child.exitcode


def test_the_child_reads_what_the_parent_has_since_read_and_dropped(columns, tmp_path):
    def read_and_drop():
        check(columns)
        columns.clear()
        gc.collect()
        assert not list(tmp_path.iterdir())

    assert in_child(lambda: (check(columns), check(columns)), read_and_drop) == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("is_killed", [False, True], ids=["exits", "is killed"])
def test_a_child_neither_removes_files_nor_leaves_its_own(columns, tmp_path, is_killed):
    def work():
        check(columns)
        if is_killed:
            os.kill(os.getpid(), 9)

    before = set(tmp_path.iterdir())
    assert in_child(work) == (-9 if is_killed else 0)
    assert set(tmp_path.iterdir()) == before and len(before) == 4
    check(columns)


def test_a_grandchild_reads_what_its_parent_spilled(columns):
    def work():
        check(columns)
        if not (grandchild := os.fork()):
            os._exit(sum(int(column.to_numpy()[-1]) for column in columns))
        check(columns)
        assert os.waitstatus_to_exitcode(os.waitpid(grandchild, 0)[1]) == 15

    assert in_child(work) == 0


def test_a_fork_costs_no_descriptors_and_leaves_the_parent_no_mappings(columns):
    def count():
        return len(os.listdir("/proc/self/fd"))

    before = count()
    if not (child := os.fork()):
        os._exit(count() > before)  # other libraries may close some of theirs
    assert os.waitpid(child, 0)[1] == 0 and not spill_file._mappings


@pytest.mark.parametrize("is_before", [False, True], ids=["after the fork", "before it"])
def test_a_file_that_was_cut_short_is_an_error_in_the_child(columns, tmp_path, is_before):
    def cut():
        for path in tmp_path.iterdir():
            os.truncate(path, 100)

    def work():
        with pytest.raises(colops.DataError, match="changed or removed"):
            columns[0].to_numpy()

    if is_before:
        cut()
    assert in_child(work, cut) == 0


def test_a_child_past_its_limit_of_files_gets_an_error_and_loses_nothing(columns, monkeypatch):
    def work():
        with monkeypatch.context() as patch, pytest.raises(OSError, match=r"spill files at most.*no data is lost"):
            patch.setattr(spill_file, "MOST_MAPPINGS", 4)
            check(columns)
        check(columns)

    assert in_child(work) == 0


def test_a_child_may_enter_a_context_that_another_thread_was_inside():
    shared, is_inside, may_leave = colops.Context("cpu"), threading.Event(), threading.Event()

    def stay():
        with shared:
            is_inside.set()
            may_leave.wait()

    def work():
        with shared:
            assert colops.gather(np.arange(3), [2]).tolist() == [2]

    (thread := threading.Thread(target=stay)).start()
    is_inside.wait()
    code = in_child(work, may_leave.set)
    thread.join()
    assert code == 0


IMPORTS_LATE = """
import multiprocessing, sys

def work():
    global kept
    import colops, pyarrow as pa
    with colops.Context("cpu", memory_limit=100_000, host_limit=0, spill_folder=sys.argv[1]) as context:
        kept = [colops.column(pa.array(range(5000))) for _ in range(6)]
    print(context.stats.spilled_bytes > 0)

multiprocessing.get_context("fork").Process(target=work).start()
"""


@pytest.mark.large
def test_a_child_that_imports_colops_itself_leaves_no_file(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", IMPORTS_LATE, tmp_path], text=True) == "True\n"
    assert not list(tmp_path.iterdir())

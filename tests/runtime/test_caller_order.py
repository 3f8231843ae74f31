"""A call inside `with stream` runs on its context's stream, and is ordered both ways with the caller's."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from helpers import overwrite_free_blocks, rows_of, using

import colops

pytestmark = [pytest.mark.gpu, pytest.mark.ordering]

NUMBERS = list(range(1000))


@pytest.fixture
def on_callers_stream(first, second):
    """Inside this block the context is `first`, and CuPy's stream is that of `second`. Leaving it does not wait."""

    @contextmanager
    def block():
        with using(first), second.stream:
            yield

    return block


def test_indices_are_read_after_the_caller_has_made_them(on_callers_stream, first, rows):
    with first:
        numbers = colops.column(rows)
    with on_callers_stream():
        result = colops.gather(numbers, 999 - rows)
    with first:
        assert rows_of(result) == NUMBERS[::-1]


def test_a_bare_array_is_read_after_the_caller_has_made_it(on_callers_stream, first, second, rows):
    with first:
        indices = colops.column(rows)
    with on_callers_stream():
        source = 999 - rows
        result = colops.gather(source, indices)
    first.synchronize()
    with second:
        assert result.tolist() == NUMBERS[::-1]


def test_the_caller_overwrites_an_input_after_it_was_read(on_callers_stream, first, second, rows):
    with first:
        numbers, indices = colops.column(rows), rows + 0
    with on_callers_stream():
        result = colops.gather(numbers, indices)
        indices.fill(0)
    second.synchronize()
    with first:
        assert rows_of(result) == NUMBERS


def test_a_cast_runs_on_the_stream_of_the_context(on_callers_stream, first, rows):
    with on_callers_stream():
        cast = colops.column(rows.astype("int32"), pa.int64())
    with first:
        assert cast.to_numpy().tolist() == NUMBERS


def test_a_call_gives_the_caller_its_stream_back(on_callers_stream, second, rows, xp):
    with on_callers_stream():
        colops.column(rows)
        assert xp.cuda.get_current_stream().ptr == second.stream.ptr


def test_the_caller_reads_a_result_after_it_was_made(on_callers_stream, first, rows):
    with using(first):
        made = colops.gather(colops.column(rows), rows)
    with on_callers_stream():
        assert made.to_array().tolist() == NUMBERS


def test_a_result_outlasts_the_callers_reads(on_callers_stream, first, second, rows):
    with first:
        made = colops.gather(colops.column(rows), rows)
    with on_callers_stream():
        copy = made.to_array() + 0
    del made
    overwrite_free_blocks(first, 8000)
    with second:
        assert copy.tolist() == NUMBERS


def test_the_callers_array_outlasts_later_calls(on_callers_stream, first, second, rows):
    with on_callers_stream():
        column = colops.column(rows + 0)
    with using(first):
        result = colops.gather(column, rows)
    del column
    overwrite_free_blocks(second, 8000)
    with first:
        assert rows_of(result) == NUMBERS


def test_a_replay_follows_the_callers_write_to_an_array_that_it_refers_to(on_callers_stream, first, rows):
    with first:
        numbers, indices = colops.column(np.arange(1000)), rows + 0
        captured = colops.capture(lambda values: colops.gather(values, indices), numbers)
    with on_callers_stream():
        indices.fill(7)
        result = captured(numbers)
    with first:
        assert rows_of(result) == [7] * 1000


def test_an_import_follows_the_stream_that_an_array_interface_names(first, second, rows):
    with using(second):
        array = rows + 0
        producer = SimpleNamespace(owner=array, __cuda_array_interface__=array.__cuda_array_interface__)
    with first:
        assert rows_of(colops.column(producer)) == NUMBERS

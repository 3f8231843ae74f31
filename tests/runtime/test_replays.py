"""A captured function is ordered with other streams, and keeps the memory that its graph points to."""

import gc

import numpy as np
import pytest
from helpers import overwrite_free_blocks, rows_of, spill_all, using

import colops

pytestmark = [pytest.mark.gpu, pytest.mark.ordering]

NUMBERS = list(range(1000))


def capture_gather(source, rows):
    return colops.capture(lambda picked: colops.gather(source, picked), rows)


def test_a_replay_follows_the_call_that_made_a_constant(first, second, rows):
    with using(first):
        constant = colops.gather(colops.column(rows), rows)
    with second:
        assert rows_of(capture_gather(constant, rows)(rows)) == NUMBERS


def test_a_replay_on_another_stream_fails_with_the_call_that_made_a_constant(first, second, rows):
    with using(first):
        spoiled = colops.gather(colops.column([1]), rows)
        captured = colops.capture(lambda: colops.gather(spoiled, rows))
    with pytest.raises(IndexError, match="index 1 in row 1"), second:
        captured()
    with pytest.raises(IndexError):
        first.synchronize()


def test_a_replay_follows_and_keeps_what_was_uploaded_while_capturing(first, rows):
    with first:
        captured = colops.capture(lambda values: colops.gather(values, [999, 5]), rows)
        assert captured(rows).tolist() == [999, 5]
        others = [colops.column([0, 0]) for _ in range(8)]
        assert captured(rows).tolist() == [999, 5] and rows_of(others[0]) == [0, 0]


def test_a_replay_does_not_write_to_arrays_made_after_the_capture(first, rows, xp):
    with first:
        captured = colops.capture(lambda values: (values + 1) * 2, rows)
        others = [xp.full(1000, -1) for _ in range(8)]
        assert captured(rows).tolist()[-1] == 2000
        assert all(other.tolist() == [-1] * 1000 for other in others)


def test_a_replay_follows_the_readers_of_the_last_one(first, second, rows):
    with first:
        captured, backwards = capture_gather(colops.column(rows), rows), 999 - rows
    with using(first):
        kept = colops.concat([captured(rows)])
    with second:
        assert rows_of(captured(backwards)) == NUMBERS[::-1]
    with first:
        assert rows_of(kept) == NUMBERS


@pytest.mark.parametrize("where", ["the stream that captured", "another stream"])
def test_a_dropped_function_keeps_its_constants_for_a_queued_replay(new_context, first, second, rows, where):
    with (maker := new_context()):
        constant = colops.column(rows + 0)
    with first:
        captured = capture_gather(constant, rows)
    with using(replaying := first if where == "the stream that captured" else second):
        result = colops.concat([captured(rows)])
    del captured
    gc.collect()
    # The constant must not be kept just by the other stream, or by sharing the events of the graph's own memory.
    (second if replaying is first else first).synchronize()
    del constant
    overwrite_free_blocks(maker, 8000)
    with replaying:
        assert rows_of(result) == NUMBERS


@pytest.mark.parametrize("target", ["a constant", "an input"])
def test_a_replay_that_writes_in_place_comes_between_other_streams_readers(first, second, rows, target):
    with first:
        column = colops.column(np.arange(1000))
        if target == "a constant":
            inputs, write = [rows], lambda picked: colops.scatter(column, picked, -1, inplace=True)
        else:
            inputs, write = [column], lambda given: colops.scatter(given, rows, -1, inplace=True)
        captured = colops.capture(write, *inputs)
    with using(second):
        before = colops.gather(column, rows)
    with first:
        captured(*inputs)
    with second:
        assert rows_of(before) == NUMBERS
        colops.scatter(column, rows, 7, inplace=True)
    with using(first):
        captured(*inputs)
    with second:
        assert rows_of(column) == [-1] * 1000


def test_the_constants_of_a_graph_and_their_segments_do_not_spill(new_context, rows):
    pairs = [[number, -number] for number in NUMBERS]
    with new_context(memory_limit=200_000) as limited:
        constant = colops.concat([colops.column(pairs[:500]), colops.column(pairs[500:])])
        constant.to_array(width=2)  # the table of segments is made, so the capture does not use each one
        captured = colops.capture(lambda picked: colops.gather(constant, picked).to_array(width=2), rows)
        spill_all(limited)
        assert captured(rows).tolist() == pairs


def test_a_replay_passes_its_error_on(first, rows):
    with first:
        captured = capture_gather(colops.column(rows), rows)
    with pytest.raises(IndexError, match="index 1000 in row 999"), first:
        captured(rows + 1)


def test_a_replay_writes_nothing_after_an_earlier_call_has_failed(first, rows):
    with first:
        column = colops.column(array := rows + 0)
        captured = colops.capture(lambda picked: colops.scatter(column, picked, -1, inplace=True), rows)
    with pytest.raises(IndexError), first:
        colops.gather(colops.column([1]), rows)
        captured(rows)
    with first:
        assert array.tolist() == NUMBERS

"""A dropped block is reused only when every stream has finished with it, and no later than that."""

import weakref

import numpy as np
import pytest
from helpers import overwrite_free_blocks, rows_of, spill_all, using

import colops
from colops.runtime.call import Call
from colops.runtime.devices.discovery import find_device
from colops.runtime.memory.allocation import Allocation
from colops.runtime.transfers import export_array

pytestmark = [pytest.mark.gpu, pytest.mark.ordering]

NUMBERS = list(range(1000))


@pytest.fixture
def read_and_drop(first, second, rows):
    """Has `second` read an array of `first`. Gives the result and a weak reference to the array."""

    def run():
        with first:
            array = rows + 0
            column = colops.column(array)
        with using(second):
            return colops.gather(column, rows), weakref.ref(array)

    return run


def test_a_block_outlasts_its_reader_on_another_stream(read_and_drop, first, second):
    result, _ = read_and_drop()
    overwrite_free_blocks(first, 8000)
    with second:
        assert rows_of(result) == NUMBERS


@pytest.mark.parametrize("trigger", ["an allocation", "a wait", "emptying the pool"])
def test_a_block_is_freed_once_its_reader_has_finished(read_and_drop, first, second, rows, trigger):
    _, array = read_and_drop()
    second.stream.synchronize()
    assert array() is not None
    with using(first):
        if trigger == "an allocation":
            colops.gather(rows, rows)
        elif trigger == "a wait":
            colops.synchronize()
        else:
            find_device("cuda").release_cached()
    assert array() is None


def test_a_full_device_waits_for_the_reader_of_a_dropped_block(read_and_drop, first, second, rows, xp):
    result, array = read_and_drop()
    allocate, refusals = xp.cuda.get_allocator(), []

    def allocate_once_freed(size):
        if array() is not None:
            refusals.append(size)
            raise MemoryError
        return allocate(size)

    with first, xp.cuda.using_allocator(allocate_once_freed):
        colops.gather(rows, rows[:1])
    assert len(refusals) <= 2  # it waits, and does not keep trying
    overwrite_free_blocks(first, 8000)
    with second:
        assert rows_of(result) == NUMBERS


def test_a_released_block_is_freed_at_once(first, second, xp):
    with first:
        owner = xp.zeros(1)
    allocation, alive = Allocation(owner, owner.data.ptr, owner.nbytes, first._stream), weakref.ref(owner)
    del owner
    allocation.record_use(second._stream)
    allocation.release()
    assert alive() is None


def test_an_upload_does_not_take_a_block_that_the_users_stream_still_reads(first, rows):
    with first:
        copy = (rows + 1) - 1
        uploaded = colops.column(np.full(1000, -1))
        assert rows_of(uploaded) == [-1] * 1000 and copy.tolist() == NUMBERS


def test_an_array_keeps_the_block_of_a_dropped_column(first, rows):
    with using(first):
        array = colops.gather(colops.column(rows), rows).to_array()
    overwrite_free_blocks(first, 8000)
    assert array.tolist() == NUMBERS


def test_an_exported_buffer_comes_back_from_a_spill(new_context):
    with new_context(memory_limit=40_000) as limited:
        buffer = colops.column(np.arange(1000))._data.columns[0].storage.values
        spill_all(limited)
        with Call("test") as call:
            assert export_array(call, buffer, (1000,), np.int64).tolist() == NUMBERS


def test_scratch_for_a_conversion_does_not_take_the_room_of_its_spilled_source(new_context):
    with new_context(memory_limit=10_000) as limited:
        column = colops.column(np.arange(1000.0))
        spill_all(limited)
        assert column.to_numpy("float32").tolist() == NUMBERS

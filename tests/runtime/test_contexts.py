"""Which context a call runs in, among tasks, generators and threads, and how it meets CuPy's current stream."""

import asyncio
import contextvars
import gc
import itertools
from contextlib import ExitStack, contextmanager

import numpy as np
import pyarrow as pa
import pytest
from helpers import held, on_new_thread, rows_of

import colops


@pytest.fixture
def new(context):
    return lambda: colops.Context(context.device, "new")


def cupys_stream(context):
    return context.stream and context.array_module.cuda.get_current_stream()


def inside(context):
    """A generator that yields the current context each time, from within a block of its own."""
    with context:
        while True:
            yield colops.current_context()


def test_tasks_keep_their_contexts_and_their_errors(context, new):
    async def job(index, steps):
        with new() as own:
            for _ in range(steps):
                await asyncio.sleep(0)
                assert colops.current_context() is own
            result = colops.gather(colops.column([1, 2]), [index])
            await asyncio.sleep(0)
        return rows_of(result)

    async def main():
        return await asyncio.gather(job(9, 1), job(0, 1), job(1, 3), job(7, 2), return_exceptions=True)

    nine, first, second, seven = asyncio.run(main())
    assert (first, second) == ([1], [2]) and "index 9" in str(nine) and "index 7" in str(seven)
    assert colops.current_context() is context and cupys_stream(context) == context.stream


def test_a_task_has_the_context_that_started_it_until_that_ends(context, new):
    async def child():
        early = colops.current_context()
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        return early, colops.current_context()

    async def main():
        with new() as parent:
            task = asyncio.create_task(child())
            await asyncio.sleep(0)
        assert await task == (parent, context)

    asyncio.run(main())


@pytest.mark.parametrize("by_stack", [False, True], ids=["with", "ExitStack"])
def test_tasks_that_share_a_context_each_end_their_own_block(context, new, by_stack):
    shared = new()

    async def work(steps):
        for _ in range(steps):
            await asyncio.sleep(0)
            assert colops.current_context() is shared

    async def job(steps):
        if by_stack:
            with ExitStack() as stack:
                stack.enter_context(shared)
                await work(steps)
        else:
            with shared:
                await work(steps)
        return colops.current_context()

    async def main():
        return await asyncio.gather(job(1), job(5), job(3))

    assert asyncio.run(main()) == [context] * 3


def test_a_thread_does_not_take_a_context_from_copied_variables(context):
    assert asyncio.run(asyncio.to_thread(colops.current_context)) is not context


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_generators_resume_in_their_own_contexts_and_end_in_any_order(context, new, order):
    contexts = [new() for _ in range(3)]
    generators = {number: inside(own) for number, own in enumerate(contexts)}
    for ending in order:
        for _ in range(2):
            assert [next(generator) for generator in generators.values()] == [contexts[n] for n in generators]
        generators.pop(ending).close()
        innermost = contexts[max(generators)] if generators else context
        assert colops.current_context() is innermost and cupys_stream(context) == innermost.stream


def test_a_generator_and_its_consumer_keep_their_errors(new):
    def bad_batches():
        with new():
            yield
            colops.gather(colops.column([1]), [9])
            yield

    next(batches := bad_batches())
    with new():
        next(batches)
        assert rows_of(colops.gather(colops.column([1]), [0])) == [1]
    with pytest.raises(IndexError, match="index 9"):
        batches.close()


def test_a_context_manager_may_wrap_a_context(context, new):
    @contextmanager
    def wrapped():
        with new() as own:
            yield own

    with wrapped() as outer:
        with wrapped() as inner:
            assert colops.current_context() is inner
        assert colops.current_context() is outer
    assert colops.current_context() is context


def test_a_generator_that_is_dropped_ends_its_block(context, new):
    cycle = [inside(new())]
    cycle.append(cycle)
    next(cycle[0])
    del cycle
    gc.collect()
    assert colops.current_context() is context and cupys_stream(context) == context.stream


def test_an_async_generator_that_the_loop_closes_ends_its_block(context, new):
    async def batches():
        with new():
            yield

    async def main():
        async for _ in batches():
            break
        for _ in range(3):
            await asyncio.sleep(0)
        return colops.current_context()

    assert asyncio.run(main()) is context


@pytest.mark.parametrize("run", [on_new_thread, contextvars.Context().run], ids=["thread", "task"])
def test_a_block_may_end_elsewhere(context, new, run):
    next(generator := inside(own := new()))
    run(generator.close)
    assert colops.current_context() is context and cupys_stream(context) == context.stream
    on_new_thread(lambda: next(inside(own)))


def test_a_second_thread_is_refused_and_changes_nothing(context):
    def enter():
        with pytest.raises(RuntimeError, match="another thread"), context:
            pass
        assert colops.current_context() is not context

    on_new_thread(enter)
    with context:
        assert colops.current_context() is context


def test_a_wait_from_another_thread_does_not_vouch_for_a_running_call(context):
    class Indices(list):
        def __iter__(self):
            on_new_thread(context.synchronize)
            return super().__iter__()

    result = colops.gather(colops.column([1]), Indices([9]))
    for _ in range(2):
        with pytest.raises(IndexError, match="index 9"):
            result.to_arrow()


@pytest.mark.gpu
def test_blocks_that_overlap_without_end_do_not_pile_up(context, new):
    used = set()
    next(older := inside(new()))
    for _ in range(50):
        used.add(next(newer := inside(new())).stream.ptr)
        older.close()
        older = newer
        assert cupys_stream(context) == colops.current_context().stream
    older.close()
    assert len(used) < 10 and cupys_stream(context) == context.stream


@pytest.mark.gpu
def test_a_block_that_ends_inside_the_users_stream_leaves_that_current(context, new, xp):
    next(generator := inside(new()))
    with xp.cuda.Stream(non_blocking=True) as stream:
        generator.close()
        assert cupys_stream(context) is stream
    assert cupys_stream(context) == context.stream


def numbers_of(result):
    return result.to_array() if isinstance(result, colops.Column) else result


WITH_ARRAYS = {
    "column": lambda array: colops.concat([colops.column(array)]),
    "cast": lambda array: colops.column(array, pa.int64()),
    "strided": lambda array: colops.column(array[::-1]),
    "cast of a column": lambda array: colops.column(colops.column(array), pa.int64()),
    "source": lambda array: colops.gather(array, [0, 1, 2]),
    "indices": lambda array: colops.gather(colops.column(np.arange(9)), array),
    "values": lambda array: colops.scatter(colops.column(np.zeros(3, "i4")), [0, 1, 2], array),
    "concat": lambda array: colops.concat([array[:1], array[1:]]),
}


@pytest.mark.gpu
@pytest.mark.large
@pytest.mark.parametrize("operation", WITH_ARRAYS.values(), ids=WITH_ARRAYS)
def test_arrays_are_ordered_with_a_stream_inside_the_context(new, xp, operation):
    stream = xp.cuda.Stream(non_blocking=True)
    with new() as own:
        for value, slow in enumerate([None, stream, own.stream], start=1):  # the first round warms up
            with held(slow) if slow else ExitStack(), stream:
                array = xp.full(3, value, "i4")
                doubled = numbers_of(operation(array)) * 2
                array.fill(8)
                assert cupys_stream(own) is stream
            with stream:
                assert doubled.tolist() == [2 * value] * 3


@pytest.mark.gpu
@pytest.mark.large
def test_a_call_without_arrays_ignores_a_stream_inside_the_context(new, xp):
    stream = xp.cuda.Stream(non_blocking=True)
    with new():
        for hold in (False, True):  # the first round warms up
            source = colops.column(np.arange(3, dtype="i4"))
            with held(stream) if hold else ExitStack(), stream:
                assert rows_of(colops.gather(colops.column(source, pa.int64()), [2, 0])) == [2, 0]


@pytest.mark.gpu
@pytest.mark.large
def test_a_replay_is_ordered_with_a_stream_inside_the_context(new, xp):
    stream = xp.cuda.Stream(non_blocking=True)
    with new() as own:
        source, rows = xp.zeros(9, "i8"), colops.column([4, 2])
        take = colops.capture(lambda rows: colops.gather(source, rows), rows)
        own.synchronize()
        for value, slow in enumerate([None, stream, own.stream], start=1):  # the first round warms up
            with held(slow) if slow else ExitStack(), stream:
                source.fill(10 * value)
                copy = take(rows) + 1
            with stream:
                assert copy.tolist() == [10 * value + 1] * 2


@pytest.mark.gpu
@pytest.mark.large
def test_a_column_records_the_stream_on_which_its_array_was_made(new, xp):
    def run():
        producer, consumer, source = xp.cuda.Stream(non_blocking=True), new(), colops.column([10, 20, 30])
        for row, hold in ((1, False), (2, True)):  # the first round warms up
            with held(producer) if hold else ExitStack():
                with producer:
                    rows = colops.column(xp.full(2, row))
                with consumer._made_current():
                    result = colops.gather(source, rows)
            with consumer:
                assert rows_of(result) == [10 * row + 10] * 2
        colops.synchronize()

    on_new_thread(run)


@pytest.mark.gpu
@pytest.mark.large
def test_an_array_from_a_stream_inside_the_context_is_kept_for_later_calls(new, xp):
    stream = xp.cuda.Stream(non_blocking=True)
    with new() as own:
        for hold in (False, True):  # the first round warms up
            with stream:
                column = colops.column(xp.full(1000, 5))
            with held(own.stream) if hold else ExitStack():
                copy = colops.concat([column])
                del column
                with stream:
                    junk = [xp.full(1000, 7) for _ in range(8)]
                stream.synchronize()
            assert rows_of(copy) == [5] * 1000 and len(junk) == 8

"""Python threads, for host work in other libraries that release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

from ..native import library

Item = TypeVar("Item")


def fork_safe(lock: Any) -> Any:
    """A fork waits for this lock, so that the child never finds it held by a thread that it does not have."""
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked child needs its own."""
    return ThreadPoolExecutor(library.THREADS, "colops")


@contextmanager
def in_background(work: Callable[[], None]) -> Iterator[None]:
    """Runs `work` beside the block, or after it if no thread came free. It never outlasts the block."""
    try:
        future = _pool(os.getpid()).submit(work)
    except RuntimeError:  # the main thread has ended, and with it every pool
        future = Future()
    try:
        yield
        if future.cancel():
            work()
        else:
            future.result()
    finally:
        if not future.cancel():
            wait([future])


def for_each(function: Callable[[Item], None], items: Iterable[Item], threads: int) -> None:
    """The first error stops the rest."""
    queue = iter(list(items))

    def drain() -> None:
        try:
            for item in queue:
                function(item)
        finally:
            deque(queue, 0)

    with ExitStack() as helpers:
        for _ in range(min(threads, library.THREADS) - 1):
            helpers.enter_context(in_background(drain))
        drain()

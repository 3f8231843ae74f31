"""Python threads, for host work in other libraries that release the GIL.

`concurrent.futures` will not do: Ctrl-C can leave one of its locks held, and the next call then hangs.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

from . import library

Item = TypeVar("Item")

FETCH_THREADS = 8  # for work that waits on a network, however few the cores


def fork_safe(lock: Any) -> Any:
    """A fork waits for this lock, so that the child never finds it held by a thread that it does not have."""
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


class _Task:
    """Work that is done once: by the first thread that calls `run`, while any other waits for it."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = [work]
        self._running = threading.Lock()
        self.errors: list[BaseException] = []

    def run(self) -> None:
        with self._running:
            try:
                if self._work:
                    self._work.pop()()
            except BaseException as error:
                self.errors.append(error)

    def cancel(self) -> None:
        with self._running:
            self._work.clear()
            self.errors.clear()


@cache
def _queue(process: int) -> SimpleQueue[_Task]:
    """Starts the worker threads. The cache is by process id, since a forked child has none of its parent's."""
    queue: SimpleQueue[_Task] = SimpleQueue()

    def serve() -> None:
        while True:
            queue.get().run()

    with suppress(RuntimeError):  # no thread can start while Python exits, and callers then do the work
        for _ in range(max(library.THREADS, FETCH_THREADS)):
            threading.Thread(target=serve, name="colops", daemon=True).start()
    return queue


@contextmanager
def in_background(work: Callable[[], None]) -> Iterator[None]:
    """Runs `work` on another thread during the `with` block, or at its end if none came free. It never runs later."""
    task = _Task(work)
    try:
        _queue(os.getpid()).put(task)
        yield
        task.run()
        if task.errors:
            raise task.errors.pop()
    finally:
        task.cancel()


def for_each(function: Callable[[Item], Any], items: Iterable[Item], threads: int = library.THREADS) -> None:
    """Calls `function` on each item, on several threads. After the first error no new item is started."""
    queue = iter(listed := list(items))

    def drain() -> None:
        try:
            for item in queue:
                function(item)
        finally:
            deque(queue, 0)

    with ExitStack() as helpers:
        for _ in range(min(threads, len(listed)) - 1):
            helpers.enter_context(in_background(drain))
        drain()

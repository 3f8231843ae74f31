"""`read_ahead`: makes results on threads and streams of their own, ahead of the code that uses them."""

import atexit
import itertools
import os
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from ..native.threads import Work
from .context import Context
from .current import current_context

Item = TypeVar("Item")
Made = TypeVar("Made")
Result = TypeVar("Result")

# A small read leaves the device idle while the host plans it, and the host idle after that. Two fill each other's gaps.
AHEAD = 2


def read_ahead(
    prepare: Callable[[Item], Callable[[], Made]], finish: Callable[[Item, Made], Result], items: Sequence[Item]
) -> Generator[tuple[Result, Callable[[], None]]]:
    """Yields `finish(item, prepare(item)())` for each item. Closing it ends the threads.

    `prepare` runs further ahead and in no context, so it must use only the host. What it returns may use the device.

    With each result comes a function that begins another item. Call it once the result before has been dropped.
    An error is raised in its item's turn, even one that a kernel found. Results count towards the current context's
    `memory_limit`.
    """
    process = os.getpid()

    def make(number: int) -> Made:
        prepared = (planner := planners[number % AHEAD]).take()
        if number + AHEAD < len(items):
            planner.begin(items[number + AHEAD])
        return prepared()

    def begin(number: int) -> None:
        if number < len(items):
            makers[number % AHEAD].follow_user()
            makers[number % AHEAD].begin(number)

    with ExitStack() as stops:
        planners = [stops.enter_context(closing(_Worker(prepare))) for _ in items[:AHEAD]]
        for planner, item in zip(planners, items, strict=False):
            planner.start()  # after `stops` has it, so that Ctrl-C during the start still ends the thread
            planner.begin(item)
        makers = [stops.enter_context(closing(_Maker(make))) for _ in planners]
        for number, maker in enumerate(makers):
            maker.start()
            maker.begin(number)
        for number, item in enumerate(items):
            begin_next = Work(partial(begin, number + AHEAD)).finish  # only its first call does the work
            yield finish(item, makers[number % AHEAD].take()), begin_next
            require_same_process(process)
            begin_next()


def in_background(make: Callable[[Item], Made], items: Iterable[Item]) -> Generator[Made]:
    """Yields `make(item)` for each item. That runs on a thread, beside the next item and the last result."""
    process, stats, is_busy = os.getpid(), current_context().stats, False
    with closing(_Maker(make)) as maker:
        maker.start()
        for item in itertools.chain(items, [None]):
            require_same_process(process)
            made = [maker.take()] if is_busy else []  # in a list, so that this frame does not keep it
            stats.peak_bytes = max(stats.peak_bytes, maker.peak_bytes)
            if is_busy := item is not None:
                maker.begin(item)
            del item
            if made:
                yield made.pop()


def require_same_process(process: int) -> None:
    """Refuses to go on with a loop in a forked child, which lacks its threads and shares its files and connections."""
    if os.getpid() != process:
        raise RuntimeError("a forked process cannot go on with a loop that its parent began: begin a new one")


class _Worker:
    """A thread that makes one result at a time."""

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self._make, self._work = make, Work(lambda: None)
        self._made: list[Any] = []
        self._process = os.getpid()
        self._queue: SimpleQueue[Work | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="colops read ahead", daemon=True)

    def start(self) -> None:
        atexit.register(self.close)
        self._thread.start()

    def _serve(self) -> None:
        for work in iter(self._queue.get, None):
            work.run()

    def begin(self, item: Any) -> None:
        self._work = Work(partial(self._run, item))
        self._queue.put(self._work)

    def _run(self, item: Any) -> None:
        self._made.append(self._make(item))

    def take(self) -> Any:
        self._work.finish()
        return self._made.pop()

    def close(self) -> None:
        atexit.unregister(self.close)
        if os.getpid() != self._process:  # the thread stayed in the parent, and may have held the work's lock
            return
        self._queue.put(None)
        # The garbage collector may close a generator on any thread, even one of ours that this one is waiting for.
        if not threading.current_thread().name.startswith("colops"):
            self._work.cancel()
            if self._thread.is_alive():
                self._thread.join()
        self._made.clear()


class _Maker(_Worker):
    """A worker with a stream of its own, within the current context's limits. A result is ready when it is taken."""

    def __init__(self, make: Callable[[Any], Any]) -> None:
        super().__init__(make)
        self._context = Context(current_context().device, "new")
        self._context._budget, self._context._reads_ahead = current_context()._budget, True

    @property
    def peak_bytes(self) -> int:
        return self._context.stats.peak_bytes

    def follow_user(self) -> None:
        """Follows the user's stream. The host may be far ahead, and a result is freed only once its work has ended."""
        if (user := current_context()._stream).device is self._context._stream.device:
            self._context._stream.follow(user)

    def _serve(self) -> None:
        self._context._stream.device.leave_cores_free()
        super()._serve()

    def _run(self, item: Any) -> None:
        with self._context as context:
            context.synchronize()  # for `follow_user`
            super()._run(item)

"""`read_ahead`: makes results on a thread and a stream of their own, one ahead of the code that uses them."""

import atexit
import threading
from collections.abc import Callable, Generator, Sequence
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from ..native.threads import Task
from .context import Context
from .current import current_context

Item = TypeVar("Item")
Result = TypeVar("Result")


def read_ahead(make: Callable[[Item], Result], items: Sequence[Item]) -> Generator[Result]:
    """Yields `make(item)` for each item, or raises its error, even one that a kernel found. Closing it ends the thread.

    The results are finished, so using them needs no wait. They count towards the current context's `memory_limit`.
    """
    maker = _Maker(make)
    try:
        if items:
            maker.begin(items[0])
        for number in range(1, len(items) + 1):
            result = [maker.take()]  # in a list, so that this frame does not keep it while later ones are made
            if number > 1:
                maker.follow_user()
            if number < len(items):
                maker.begin(items[number])
            yield result.pop()
    finally:
        maker.stop()


class _Maker:
    """A thread that makes one result at a time."""

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self._context = Context(current_context().device, "new")
        self._context._budget = current_context()._budget
        self._make, self._task = make, Task(lambda: None)
        self._made: list[Any] = []
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="colops read ahead", daemon=True)
        self._thread.start()
        atexit.register(self.stop)

    def _serve(self) -> None:
        for task in iter(self._tasks.get, None):
            task.run()

    def follow_user(self) -> None:
        """The host may be far ahead of the device, and an old result is freed only once the work on it has ended."""
        if (user := current_context()._stream).device is self._context._stream.device:
            self._context._stream.follow(user)

    def begin(self, item: Any) -> None:
        self._task = Task(partial(self._run, item))
        self._tasks.put(self._task)

    def _run(self, item: Any) -> None:
        with self._context as context:
            context.synchronize()  # for `follow_user`
            self._made.append(self._make(item))

    def take(self) -> Any:
        self._task.finish()
        return self._made.pop()

    def stop(self) -> None:
        atexit.unregister(self.stop)
        self._tasks.put(None)
        if self._thread is not threading.current_thread():  # the garbage collector may close a generator anywhere
            self._task.cancel()
            self._thread.join()
        self._made.clear()

"""`Entry`: one `with Context(...)` block, and the search for the one in which a call runs.

A context variable lists the entries, so each asyncio task has a list of its own. A task or a thread may have a copy of
another's list, and a block may end anywhere. So ending one changes no list: it closes the entry, and searches skip it.
"""

from __future__ import annotations

import inspect
import os
import sys
import weakref
from contextvars import ContextVar
from threading import get_ident
from types import FrameType
from typing import Any

from .devices.device import Stream

_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR

_entries: ContextVar[tuple[Entry, ...]] = ContextVar("colops_entries", default=())  # the innermost is last
_all_entries: weakref.WeakSet[Entry] = weakref.WeakSet()
visible_entries = _entries.get


class Entry:
    """Making one makes `context` current, and `stream` CuPy's current one, until it is closed."""

    __slots__ = ("context", "thread", "frame", "suspended", "_siblings", "_stream_choice", "__weakref__")

    def __init__(self, context: Any, stream: Stream, siblings: list[Entry], frame: FrameType | None = None) -> None:
        """`siblings` lists the context's open entries. `frame` is that of the `with` statement."""
        self.context = context  # None once this is closed
        self.thread = get_ident()
        # Only generators and coroutines can end a block out of order, so only their frames are kept.
        self.frame = frame if frame and frame.f_code.co_flags & (_GENERATOR | inspect.CO_COROUTINE) else None
        outer = [entry for entry in visible_entries() if entry.context]
        self.suspended = [entry for entry in outer if entry._is_in_suspended_generator()]
        self._siblings = siblings
        self._stream_choice = stream.made_current()
        siblings.append(self)  # this comes before the check, so that two threads that race cannot both pass it
        try:
            if any(sibling.thread != self.thread for sibling in siblings.copy()):
                raise RuntimeError("another thread is inside this Context; give each thread its own")
            self._stream_choice.__enter__()
        except BaseException:
            siblings.remove(self)
            raise
        _all_entries.add(self)
        _entries.set((*outer, self))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: Any) -> None:
        self.close()

    def close(self) -> None:
        """Any thread may call this, in any order."""
        self._forget()
        self._stream_choice.__exit__(None, None, None)

    def _forget(self) -> None:
        if self.context:
            self.context, self.frame, self.suspended = None, None, []
            self._siblings.remove(self)

    def _is_in_suspended_generator(self) -> bool:
        frame = self.frame
        return frame is not None and frame.f_code.co_flags & _GENERATOR != 0 and frame.f_back is None

    def is_set_aside(self) -> bool:
        """Whether the running code is a generator that was inside a block of its own before this one began."""
        resumed = [frame for entry in self.suspended if (frame := entry.frame) and frame.f_back]
        caller = sys._getframe() if resumed else None
        while caller and caller is not self.frame:
            if caller in resumed:
                return True
            caller = caller.f_back
        return False


def entered_context() -> Any:
    """The context of the innermost open entry that this thread made, or None."""
    entries, thread = visible_entries(), get_ident()
    if closed := [entry for entry in entries if not entry.context]:
        _entries.set(tuple(entry for entry in entries if entry.context))
        for entry in closed:
            entry.close()  # if another thread closed it, that could not restore this thread's CuPy stream
    for entry in reversed(entries):
        if (context := entry.context) and entry.thread == thread and not entry.is_set_aside():
            return context
    return None


def entry_to_close(siblings: list[Entry], frame: FrameType) -> Entry | None:
    """Which of a context's entries belongs to the `with` block that is ending in `frame`."""
    visible = visible_entries()

    def likelihood(entry: Entry) -> tuple[bool, ...]:
        return entry.frame is frame, entry.frame is None, entry in visible

    return max(siblings[::-1], key=likelihood, default=None)


def _forget_other_threads() -> None:
    """A forked child has only the thread that forked, so no other is inside a context."""
    for entry in list(_all_entries):
        if entry.thread != get_ident():
            entry._forget()


os.register_at_fork(after_in_child=_forget_other_threads)

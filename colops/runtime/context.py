"""`Context`, and which one is current on a thread."""

from __future__ import annotations

import operator
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import TracebackType
from typing import TYPE_CHECKING, Any

import numpy as np

from .devices.cpu import CPU
from .devices.device import Device
from .devices.discovery import cuda_module, default_device, find_device
from .memory.allocation import FEW_STREAMS
from .memory.spilling import Budget, unlimited_budget
from .status import UNREAD, HostDeviceVector, Span, new_status, read_failure
from .tracing import traced

if TYPE_CHECKING:
    from .graph import Recording


@dataclass(slots=True)
class Stats:
    """What a context has done so far."""

    waits: int = 0
    launches: int = 0
    spilled_bytes: int = 0
    peak_bytes: int = 0  # exact under a `memory_limit`; without one, small buffers are not counted
    device_conversions: int = 0  # between float32 and float64
    host_conversions: int = 0


class Context:
    """A device, a stream on it, and the status that kernels on that stream report to.

    `device` is "cpu", "cuda" or "cuda:N"; the default is CuPy's current GPU, or the CPU without one.
    `stream` is a stream of CuPy, PyTorch or RMM, or any object with `__cuda_stream__`; the default is
    CuPy's current one. "new" makes one that waits for no other, and is accepted on `cpu` too.
    `eager=True` waits after every call, so that an error is raised by the call that caused it.

    Past `memory_limit` bytes, the least recently used buffers made in this context move to the host,
    up to `host_limit` bytes (a quarter of its memory), and then to files in `spill_folder` (the
    temporary folder). They come back when used.

    Inside `with`, colops and CuPy both use the stream. Leaving waits, and raises what kernels reported.
    A context can be entered again, but by one thread at a time.

    >>> with colops.Context("cpu") as context:
    ...     _ = colops.gather(colops.column([1, 2, 3]), [2, 0])
    >>> context.stats.waits
    1
    """

    def __init__(
        self,
        device: str | None = None,
        stream: Any = None,
        *,
        eager: bool = False,
        memory_limit: int | None = None,
        host_limit: int | None = None,
        spill_folder: str | os.PathLike[str] | None = None,
    ) -> None:
        for name, limit, least in (("memory_limit", memory_limit, 1), ("host_limit", host_limit, 0)):
            if limit is not None and operator.index(limit) < least:
                raise ValueError(f"{name} must be a number of bytes from {least} up, not {limit}")
        if spill_folder is not None and not os.path.isdir(spill_folder):
            raise NotADirectoryError(f"spill_folder must be a folder that exists, not {os.fspath(spill_folder)!r}")
        is_new = isinstance(stream, str) and stream == "new"
        if device is None and stream is not None and not is_new:
            device = "cuda"
        found = default_device() if device is None else find_device(device)
        self._stream = found.new_stream() if is_new else found.stream(stream)
        if memory_limit is None and host_limit is None and spill_folder is None:
            self._budget = unlimited_budget(self._stream.device)
        else:
            folder = None if spill_folder is None else os.path.abspath(spill_folder)
            self._budget = Budget(self._stream.device, memory_limit, host_limit, folder)
        self.eager = eager
        self.stats = Stats()
        self._status: HostDeviceVector | None = None
        self._span: Span | None = None
        self._recording: Recording | None = None
        self._refuses_waits = False
        self._reference = weakref.ref(self)
        self._user = threading.RLock()
        self._exits: list[ExitStack] = []
        UNREAD.settle_abandoned()

    @property
    def device(self) -> str:
        """The device's name: "cpu" or "cuda:N".

        >>> colops.Context("cpu").device
        'cpu'
        """
        return self._stream.device.name

    @property
    def stream(self) -> Any:
        """The CuPy stream, or None on `cpu`.

        >>> colops.Context("cpu").stream is None
        True
        """
        return getattr(self._stream, "handle", None)

    @property
    def array_module(self) -> Any:
        """The module of the device's own arrays: `cupy`, or `numpy` on `cpu`.

        >>> colops.current_context().array_module.arange(2).tolist()
        [0, 1]
        """
        return np if self._stream.device is CPU else cuda_module().cupy

    def __repr__(self) -> str:
        return f"Context({self.device!r}, eager={self.eager})"

    def __enter__(self) -> Context:
        self._exits.append(self._entered())
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: TracebackType | None) -> None:
        with self._exits.pop():
            try:
                self.synchronize()
            except Exception as deferred:
                if error is None:
                    raise
                error.add_note(f"Before this, colops had found: {deferred}")

    @traced
    def synchronize(self) -> None:
        """Waits once for the stream, and raises the earliest error that a kernel reported.

        >>> context = colops.Context("cpu")
        >>> context.synchronize()
        >>> context.stats.waits
        1
        """
        self._check_may_wait("synchronize")
        span = self._span or self._open_span()
        self.stats.waits += 1
        span.settle(failure := read_failure(span.status))
        self._span = None
        UNREAD.spans.pop(span, None)
        if failure:
            # Other streams may still read the old status, so it is replaced rather than cleared.
            self._status = None
            if failure.origin != failure.call:
                UNREAD.raised_elsewhere.add(failure.origin)
            raise failure.error(failure.message)

    def _entered(self) -> ExitStack:
        """Makes this current until the stack is closed."""
        with ExitStack() as exits:
            if not self._user.acquire(blocking=False):
                raise RuntimeError("another thread is inside this Context; give each thread its own")
            exits.callback(self._user.release)
            exits.enter_context(self._stream.made_current())
            _thread.entered.append(self)
            exits.callback(_thread.entered.pop)
            return exits.pop_all()

    @contextmanager
    def _refusing_waits(self) -> Iterator[None]:
        before, self._refuses_waits = self._refuses_waits, True
        try:
            yield
        finally:
            self._refuses_waits = before

    def _check_may_wait(self, operation: str) -> None:
        if self._refuses_waits:
            raise RuntimeError(f"{operation} must wait for the device, which a captured function cannot do")

    def _may_owe_an_error(self) -> bool:
        """Does not wait for any work."""
        if not (span := self._span):
            return False
        if not (span.foreseen or span.foresee()):
            return True
        return span.foreseen is not None and span.foreseen.origin not in UNREAD.raised_elsewhere

    def _open_span(self) -> Span:
        if self._status is None:
            self._status = new_status(self._stream)
        self._span = span = Span(self._status)
        UNREAD.spans[span] = self._reference
        return span


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.entered: list[Context] = []
        self.defaults: dict[tuple[int, int] | None, Context] = {}  # by GPU and stream; None is the CPU
        self.stats = Stats()


_thread = _ThreadState()


def _new_default(key: tuple[int, int] | None, device: str | None) -> Context:
    """Each stream gets a status of its own, so that following the user never makes one wait for another."""
    context = Context(device)
    context.stats = _thread.stats
    kept = _thread.defaults
    context.eager = any(old.eager for old in kept.values())
    if len(kept) >= FEW_STREAMS:
        kept = {other: old for other, old in kept.items() if old._may_owe_an_error()}
    _thread.defaults = kept | {key: context}
    return context


def current_context() -> Context:
    """The innermost `with Context(...)`, or else this thread's default context.

    The default follows CuPy's current device and stream, and is on `cpu` where there is no GPU.

    >>> with colops.Context("cpu"):
    ...     colops.current_context().device
    'cpu'
    """
    if entered := _thread.entered:
        return entered[-1]
    key = cuda.current_stream_key() if (cuda := cuda_module()) else None
    return _thread.defaults.get(key) or _new_default(key, None)


def context_on(device: Device) -> Context:
    """A context for a column's own methods, which work whichever device the current context is on."""
    context = current_context()
    if context._stream.device is device:
        return context
    if device is CPU:
        return _thread.defaults.get(None) or _new_default(None, "cpu")
    key = cuda_module().current_stream_key()
    if cuda_module().device(key[0]) is not device:
        raise ValueError(f'this data is on {device.name}: use it inside `with colops.Context("{device.name}")`')
    return _thread.defaults.get(key) or _new_default(key, device.name)


def synchronize() -> None:
    """Waits once for the current context, and raises the earliest error that a kernel reported.

    Outside `with Context(...)` it also covers other streams on which this thread has unchecked calls.

    >>> _ = colops.gather(colops.column([1, 2, 3]), [7])
    >>> colops.synchronize()
    Traceback (most recent call last):
    colops.errors.OutOfBoundsError: gather at ...: index 7 in row 0 is outside [-3, 3)
    """
    context = current_context()
    if not _thread.entered and len(_thread.defaults) > 1:
        for other in list(_thread.defaults.values()):
            if other._span and other is not context:
                with other._stream.made_current():
                    other.synchronize()
    context.synchronize()

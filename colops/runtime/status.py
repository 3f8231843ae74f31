"""Errors as data: the status vector, and the one record kept for all calls between two waits."""

from __future__ import annotations

import atexit
import itertools
import os
import threading
import warnings
import weakref
from functools import cached_property
from typing import Any, NamedTuple

from ..errors import ColopsError
from ..native import abi
from . import faults
from .devices.device import Stream
from .faults import Site
from ..native.threads import fork_safe

_STATUS = abi.packer("Status")
EVERY_CALL = 2**63


class HostDeviceVector:
    """A device buffer of zeros, paired with a mirror in pinned host memory."""

    def __init__(self, stream: Stream, size: int) -> None:
        self.stream = stream
        self.allocation = stream.allocate(size)
        self.address = self.allocation.address
        stream.fill(self.address, 0, size)

    @cached_property
    def _mirror(self) -> tuple[memoryview, int]:
        host = self.stream.device.pinned(self.allocation.size)
        return host.data, host.ctypes.data

    def fetch(self, stream: Stream) -> memoryview:
        """Brings the mirror up to date: one copy and one synchronisation, on that stream."""
        host, address = self._mirror
        stream.copy_and_wait(address, self.address, self.allocation.size)
        return host


def new_status(stream: Stream) -> HostDeviceVector:
    return HostDeviceVector(stream, _STATUS.size)


class Failure(NamedTuple):
    error: type[ColopsError]
    message: str
    call: int
    origin: int


class SiteTable:
    """Gives each call site a number that kernels can report and any thread can look up."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self.lasting: dict[tuple[str, str, int], int] = {}  # bounded by the size of the user's program
        self._sites: dict[int, Site] = {}
        self._passing: weakref.WeakValueDictionary[int, PassingSite] = weakref.WeakValueDictionary()

    def add_lasting(self, key: tuple[str, str, int]) -> int:
        number = next(self._numbers)
        self._sites[number] = Site(*key)
        return self.lasting.setdefault(key, number)

    def add_passing(self, site: Site) -> PassingSite:
        passing = PassingSite(next(self._numbers), site)
        self._passing[passing.number] = passing
        return passing

    def __getitem__(self, number: int) -> Site:
        return self._sites.get(number) or self._passing[number].site


class PassingSite:
    """A site that names files. It lasts as long as a span holds it."""

    def __init__(self, number: int, site: Site) -> None:
        self.number = number
        self.site = site


SITES = SiteTable()


def read_failure(status: HostDeviceVector, stream: Stream | None = None) -> Failure | None:
    """Waits for the given stream, or else for the status's own."""
    call, _, _, origin, site, *fault = _STATUS.unpack(status.fetch(stream or status.stream))
    return Failure(*faults.describe(SITES[site], *fault), call, origin) if call else None


class Span:
    """The calls of one context between two waits. Calls have rising numbers, across all contexts."""

    __slots__ = ("status", "good_through", "failure", "foreseen", "followed", "sites", "__weakref__")

    def __init__(self, status: HostDeviceVector) -> None:
        self.status = status
        self.good_through = 0  # calls up to this number are known to have finished well
        self.failure: Failure | None = None  # once set, all later calls are known to be bad
        self.foreseen: Failure | None = None  # what the next wait will find, if someone has looked
        self.followed: dict[Span, int] = {}  # the latest call of other spans whose result was used here
        self.sites: dict[Any, PassingSite] = {}

    @property
    def is_settled(self) -> bool:
        return self.good_through == EVERY_CALL or self.failure is not None

    def foresee(self) -> bool:
        """Sets `foreseen` if the stream is idle, and tells whether it was. Waits for no work."""
        stream = self.status.stream
        with stream.made_current():
            if is_idle := stream.trail.is_idle():
                # Even on an idle stream a copy may queue behind the default stream's work.
                self.foreseen = read_failure(self.status, stream.device.private_stream())
        return is_idle

    def settle(self, failure: Failure | None) -> None:
        """Records what the status held once all the calls had ended."""
        if failure:
            self.good_through = failure.call - 1
            self.failure = failure
        else:
            self.good_through = EVERY_CALL
            # Their failure would have been inherited, so they need not be asked again.
            for other, number in self.followed.items():
                other.good_through = max(other.good_through, number)
        self.followed, self.sites = {}, {}


# A result's mark names the calls that made it. Usually that is one.
Marks = tuple[tuple[Span, int], ...]


def join_marks(*groups: Marks) -> Marks:
    latest: dict[Span, int] = {}
    for span, number in itertools.chain(*groups):
        if number > span.good_through:
            latest[span] = max(number, latest.get(span, 0))
    return tuple(latest.items())


class Unread:
    """The spans that nobody has waited for, so that their errors can become warnings at exit."""

    def __init__(self) -> None:
        self.spans: dict[Span, weakref.ref[Any]] = {}
        self.raised_elsewhere: set[int] = set()
        self._failures: dict[int, Failure] = {}
        self._lock = fork_safe(threading.Lock())

    def settle_abandoned(self, *, at_exit: bool = False) -> None:
        """Frees the status of contexts that are gone, such as those of finished threads."""
        with self._lock:
            for span, context in self.spans.copy().items():
                if at_exit:
                    with span.status.stream.made_current():
                        span.settle(read_failure(span.status))
                elif context() is None and span.foresee():
                    span.settle(span.foreseen)
                else:
                    continue
                self.spans.pop(span, None)
                if span.failure:
                    self._failures[span.failure.origin] = span.failure

    def forget(self) -> None:
        self.spans.clear()
        self._failures.clear()

    def warn(self) -> None:
        self.settle_abandoned(at_exit=True)
        for origin, failure in self._failures.items():
            if origin not in self.raised_elsewhere:
                warnings.warn(f"colops: nobody read this error: {failure.message}", RuntimeWarning, stacklevel=1)


UNREAD = Unread()
atexit.register(UNREAD.warn)
os.register_at_fork(after_in_child=UNREAD.forget)  # they are the parent's to read

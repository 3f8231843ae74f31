"""`Call`: what one public operation uses to allocate, launch and report."""

from __future__ import annotations

import bisect
import itertools
import os
import sys
from collections.abc import Iterable, Sequence
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..native import abi, sources
from .context import Context, current_context
from .devices.device import Device, Stream, pieces_of
from .faults import Places, Site
from .memory.allocation import Allocation, Buffer
from .memory.spilling import running_calls
from .status import SITES, HostDeviceVector, Marks
from .tracing import traced_blocks

_PACKAGE = f"{sources.PACKAGE}{os.sep}"
_SHARED_BLOCK = 2**25
_INHERIT = abi.Kernel("inherit")
_pack_report = abi.packer("Report").pack
_next_number = itertools.count(1).__next__
_new_tuple = tuple.__new__  # a third of the time of a NamedTuple's own
_lasting_sites = SITES.lasting


@traced_blocks(lambda call: call._where[0])
class Call:
    """Use it in `with`. It begins in the current context, and blames the nearest frame outside colops."""

    __slots__ = (
        "context",
        "stream",
        "device",
        "span",
        "number",
        "report",
        "marks",
        "_where",
        "_site",
        "_waited",
        "token",
    )

    def __init__(self, operation: str, context: Context | None = None) -> None:
        self.context = context = context or current_context()
        self.stream: Stream = context._stream
        self.device: Device = self.stream.device
        frame: Any = sys._getframe(2)
        self._where = where = (operation, frame.f_code.co_filename, frame.f_lineno)
        self._site = _lasting_sites.get(where) or self._find_site(frame)
        self._waited = False
        self.span = span = context._span or context._open_span()
        self.token = self.number = number = _next_number()  # the token stays the same across a wait
        self.report = _pack_report(span.status.address, number, self._site)
        self.marks: Marks = ((span, number),)  # for results

    def _find_site(self, frame: Any) -> int:
        while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back:
            frame = frame.f_back
        self._where = where = (self._where[0], frame.f_code.co_filename, frame.f_lineno)
        return _lasting_sites.get(where) or SITES.add_lasting(where)

    def __enter__(self) -> Call:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: TracebackType | None) -> None:
        if running_calls:
            running_calls.discard(self.token)
        if self.context.eager and kind is None and not self.context._refuses_waits:
            self.context.synchronize()

    def name_places(self, places: Places) -> None:
        """Has this call's errors name places other than rows."""
        site = Site(*self._where, places)
        passing = self.span.sites.get(site) or self.span.sites.setdefault(site, SITES.add_passing(site))
        self._site = passing.number
        self.report = _pack_report(self.span.status.address, self.number, self._site)

    def on(self, stream: Stream, status: HostDeviceVector | None = None) -> Call:
        """The same call on a private stream. It may run ahead of earlier calls, so it reports to its own status."""
        twin = Call.__new__(Call)
        for name in Call.__slots__:
            setattr(twin, name, getattr(self, name))
        twin.stream, twin.device = stream, stream.device
        twin.report = _pack_report(status.address, self.number, self._site) if status else b""
        return twin

    # Inputs

    def follow(self, marks: Marks) -> None:
        """Orders this call after those that made an input, and makes it fail if one of them did."""
        for span, number in marks:
            if span is self.span or number <= span.good_through:
                continue
            if self.context._recording is not None:
                self.context._recording.inputs_made_by += ((span, number),)
                continue
            sites = span.sites.copy()  # before the test below: settling sets the failure, then drops these
            if span.failure:
                if number > span.good_through:
                    self.marks = ((span, number),)
            elif self.span.followed.get(span, 0) < number:
                self.span.followed[span] = number
                self.span.sites.update({passing.number: passing for passing in sites.values()})
                self.stream.follow(span.status.stream)
                self.inherit(span.status, number)

    def inherit(self, status: HostDeviceVector, through: int, *, adopts: bool = False) -> None:
        status.allocation.used_on(self.stream)
        self.launch(_INHERIT, 1, self.report, status.address, through, adopts)

    def require_good_inputs(self) -> None:
        """Raises if an input is already known to be bad: for results that cannot carry a mark."""
        span, _ = self.marks[0]
        if span.failure:
            raise span.failure.error(span.failure.message)

    def use(self, buffer: Buffer | None) -> int:
        """A buffer's address, good for work that this call queues. None gives 0."""
        if buffer is None:
            return 0
        allocation: Any = buffer.allocation
        if allocation.is_movable:
            allocation.hold(self)
        if allocation.stream is not self.stream:
            allocation.used_on(self.stream)
        if self.context._recording is not None:
            self.context._recording.kept.append(allocation)
            self.context._recording.loans.append(self.lend(buffer))
        return allocation.address + buffer.offset

    def let_go(self) -> None:
        """Lets the buffers used so far move again. Their addresses are then stale."""
        running_calls.discard(self.token)
        self.token = _next_number()

    def lend(self, buffer: Buffer) -> Any:
        """Gives what keeps a buffer that this call has used alive, and at its address."""
        allocation: Any = buffer.allocation
        return allocation.lend() if allocation.is_movable else allocation

    def use_all(self, buffers: Iterable[Buffer | None]) -> None:
        """For buffers that kernels reach through addresses taken earlier."""
        for buffer in {buffer.allocation: buffer for buffer in buffers if buffer}.values():
            self.use(buffer)

    def share(self, array: Any) -> Buffer:
        """A contiguous array of the device's own, as a buffer."""
        allocation = Allocation(array, self.device.address_of(array), array.nbytes, self.stream)
        allocation.imported = True
        if self.device.is_borrowed(array):  # so that the use on this stream is seen to its end too
            allocation.stream = self.device.private_stream()
        return Buffer(allocation, 0, allocation.size)

    # Work

    def require_room(self, size: int, what: str) -> None:
        """Refuses a size that comes from a file before anything is allocated for it."""
        if size > (capacity := self.device.capacity()):
            raise MemoryError(f"{what} need {size:,} bytes, but {self.device.name} has {capacity:,} in all")

    def fit_to_limit(self, size: int) -> int:
        """A size for scratch that is small beside the context's `memory_limit`."""
        limit = self.context._budget.limit
        return size if limit is None else min(size, limit // 8 + 1)

    def allocate(self, size: int, fill: int | None = None, *, private: bool = False) -> Buffer:
        """`private` makes it on the upload stream, so that it can be uploaded into."""
        if private:
            return self._uploading().allocate(size, fill)
        budget = self.context._budget
        try:
            allocation = self.stream.allocate(size) if size < budget.smallest else None
        except MemoryError:
            allocation = None
        allocation = allocation or budget.allocate(self, size)
        if fill is not None:
            self.stream.fill(allocation.address, fill, size)
        return _new_tuple(Buffer, (allocation, 0, size))

    def allocate_many(self, sizes: Sequence[int], fill: int | None = None) -> list[Buffer]:
        """Small buffers share blocks, since an allocation and a fill cost more than they do."""
        starts = list(itertools.accumulate((size + -size % 256 for size in sizes), initial=0))
        buffers: list[Buffer] = []
        while (first := len(buffers)) < len(sizes):
            last = max(bisect.bisect_right(starts, starts[first] + self.fit_to_limit(_SHARED_BLOCK)) - 1, first + 1)
            block = self.allocate(starts[last] - starts[first], fill).allocation
            buffers += [_new_tuple(Buffer, (block, starts[n] - starts[first], sizes[n])) for n in range(first, last)]
        return buffers

    def allocate_if_free(self, size: int, *, private: bool = False) -> Buffer | None:
        """For scratch that only makes the call faster: nothing is spilled for it."""
        owner, budget = self._uploading() if private else self, self.context._budget
        try:
            is_small = size < budget.smallest
            allocation = owner.stream.allocate(size) if is_small else budget.allocate(owner, size, may_spill=False)
        except MemoryError:
            return None
        return _new_tuple(Buffer, (allocation, 0, size))

    def _uploading(self) -> Call:
        stream = self.device.private_stream()
        return self if self.stream is stream else self.on(stream)

    def launch(self, kernel: abi.Kernel, warps: int, *fields: Any) -> None:
        """`fields` are those of the kernel's argument struct, in order."""
        if warps:
            self.context.stats.launches += 1
            self.stream.launch(kernel, kernel.pack(*fields), warps)

    def upload(self, *parts: NDArray[Any], into: Buffer | None = None) -> Buffer:
        """Host arrays, end to end in a new or a `private` buffer. They are read in full before this returns."""
        arrays = [np.ascontiguousarray(part) for part in parts]
        private = self._uploading()
        buffer = into or private.allocate(sum(array.nbytes for array in arrays))
        starts = itertools.accumulate((array.nbytes for array in arrays), initial=private.use(buffer))
        ranges = zip(arrays, starts, strict=False)
        private.stream.upload(pieces_of((array.ctypes.data, start, array.nbytes) for array, start in ranges))
        self.stream.follow(private.stream)
        return buffer

    # Results

    def wait(self) -> None:
        """The one wait of a call whose host side needs a value. It raises what kernels reported."""
        if self._waited:
            return
        self.context._check_may_wait(self._where[0])
        self.require_good_inputs()
        sites = self.span.sites
        self.context.synchronize()
        self._waited = True
        self.span, self.number = self.context._open_span(), _next_number()
        self.span.sites = {key: passing for key, passing in sites.items() if passing.number == self._site}
        self.report = _pack_report(self.span.status.address, self.number, self._site)
        self.marks = ((self.span, self.number),)

    def download(self, buffers: Sequence[Buffer]) -> list[NDArray[np.uint8]]:
        """Waits. A call's later downloads have only its own work ahead of them, and are not counted."""
        self.wait()
        arrays = [np.empty(buffer.size, np.uint8) for buffer in buffers]
        pairs = zip(arrays, buffers, strict=True)
        self.stream.download(pieces_of((to.ctypes.data, self.use(buffer), buffer.size) for to, buffer in pairs))
        return arrays

    def read_count(self, buffer: Buffer) -> int:
        """Downloads one 64-bit integer."""
        return int(self.download([buffer])[0].view(np.int64)[0])

    def array(self, buffer: Buffer, shape: tuple[int, ...], dtype: Any, consumer: Stream | None = None) -> Any:
        """Hands a buffer out as one of the device's own arrays, for work on this stream and on `consumer`."""
        self.require_good_inputs()
        self.use(buffer)
        if consumer:
            buffer.allocation.used_on(consumer)
        owners = (self.lend(buffer), self.stream, consumer)  # more work may come on either while the array lives
        return self.device.array(buffer.allocation, owners, buffer.offset, shape, dtype)

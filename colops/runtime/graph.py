"""Records the work of a function as a CUDA graph, and replays it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cupy

from .call import Call
from .context import Context
from .devices.cuda import Cuda, CudaStream
from .devices.device import Stream
from .memory.allocation import Allocation, Trail
from .status import EVERY_CALL, UNREAD, Marks, join_marks, new_status


class _RecordingStream(CudaStream):
    """A graph cannot wait for work outside it, so the stream that will replay it does."""

    def __init__(self, device: Cuda, outer: Stream) -> None:
        super().__init__(device, cupy.cuda.Stream(non_blocking=True))
        self._outer = outer

    def follow(self, other: Stream | Trail) -> None:
        if other.pointer != self.pointer:
            self._outer.follow(other)


class Recording:
    """A graph, and all that its kernels point to. It has a status of its own, which each replay passes on."""

    def __init__(self, outer: Call) -> None:
        self.outer = outer
        self.kept: list[Allocation] = []
        self.loans: list[Any] = []  # what a graph points to never moves
        self.inputs_made_by: Marks = ()
        self.read: list[Any] = []  # the `Strips` of every input and intermediate
        self.written: list[Any] = []  # those that an in-place scatter changes
        self.depends_on_heaps = False
        self._status = new_status(outer.stream)
        self._last_stream = outer.stream
        self._graph: Any = None

    def record(self, function: Callable[[], Any]) -> Any:
        outer, device = self.outer.stream, self.outer.device
        assert isinstance(device, Cuda) and isinstance(outer, CudaStream)
        stream, allocate = _RecordingStream(device, outer), cupy.cuda.get_allocator()

        def allocate_and_keep(size: int) -> Any:
            if cupy.cuda.get_current_stream().ptr != stream.pointer:
                return allocate(size)
            with outer.made_current():
                memory = allocate(size)
            self.kept.append(Allocation(memory, memory.ptr, size, outer))
            return memory

        context = Context(device.name)
        context._stream, context._status, context._recording = stream, self._status, self
        context._budget = self.outer.context._budget
        self._span = context._open_span()  # it holds the names of any files that errors may need
        del UNREAD.spans[self._span]
        with context._entered(), context._refusing_waits(), cupy.cuda.using_allocator(allocate_and_keep):
            stream.handle.begin_capture()
            try:
                result = function()
            finally:
                self._graph = stream.handle.end_capture()
        self._span.good_through = EVERY_CALL  # results get the marks of each replay instead
        self.kept = list({*self.kept, self._status.allocation})
        for allocation in self.kept:
            allocation.used_on(outer)
        self.outer.follow(self.inputs_made_by)
        self.inputs_made_by = join_marks(self.outer.marks)
        return result

    def begin_replay(self, call: Call) -> None:
        """Orders the call after the last replay, and after whatever made the graph's constants."""
        call.follow(self.inputs_made_by)
        if call.stream is not self._last_stream:
            call.stream.follow(self._last_stream)
            self._last_stream = call.stream
            for allocation in self.kept:
                allocation.used_on(call.stream)

    def replay(self, call: Call) -> None:
        assert isinstance(call.stream, CudaStream)
        call.stream.fill(self._status.address, 0, self._status.allocation.size)
        if self.written:  # in-place scatters must see that an earlier call has failed
            call.require_good_inputs()
            call.on(call.stream, self._status).inherit(call.span.status, EVERY_CALL)
        self._graph.launch(call.stream.handle)
        call.context.stats.launches += 1
        call.span.sites.update(self._span.sites)
        call.inherit(self._status, EVERY_CALL, adopts=True)

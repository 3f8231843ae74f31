"""`Rows`: the inside of a table or a column, without names or types."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Sequence
from typing import Any

from ..native import abi
from ..runtime.call import Call
from ..runtime.devices.device import Device
from ..runtime.memory.allocation import FEW_STREAMS, Buffer, Trail
from ..runtime.status import Marks
from ..native.threads import fork_safe
from .table_layout import Form, Placement, Strip, form_of
from .storage import Heap, Storage, Window

_pack_source = abi.packer("Source").pack
_building = fork_safe(threading.Lock())
_next_version = itertools.count(1).__next__
_version = 0


def storage_changed() -> None:
    """Drops all cached `Strips`. Changes are rare, so one counter serves every storage."""
    global _version
    _version = _next_version()


def values_address(call: Call, window: Window) -> int:
    return call.use(window.storage.values) + window.offset * window.storage.width


def validity_address(call: Call, window: Window) -> int:
    """A bit address (see native/memory.cuh), or 0 where no row is null."""
    validity = window.storage.validity
    return 0 if validity is None else call.use(validity) * 8 + window.offset


class Strips:
    """Some rows as the copying kernels take them, ready for one stream."""

    __slots__ = (
        "version",
        "length",
        "form",
        "storages",
        "addresses",
        "packed",
        "heaps",
        "written_elsewhere",
        "movable",
    )

    def __init__(self, call: Call, rows: Rows) -> None:
        self.version = _version
        self.length = rows.length
        self.storages: list[Storage] = []
        self.addresses: list[tuple[int, int]] = []
        strips = []
        for column in rows.windows:
            for window, repeat in column.walk():
                storage = window.storage
                self.storages.append(storage)
                self.addresses.append((values_address(call, window), validity_address(call, window)))
                nullable, children = storage.validity is not None, len(storage.children)
                strips.append(Strip(storage.width, nullable, repeat, children, storage.repeat, window is column))
        self.form: Form = form_of(tuple(strips))
        self.packed = self.form.by_launch([_pack_source(*pair) for pair in self.addresses])
        heaps = [storage.heap for storage in self.storages]
        buffers = (buffer for storage in self.storages for buffer in (storage.values, storage.validity) if buffer)
        allocations: list[Any] = [buffer.allocation for buffer in buffers if buffer.allocation.is_movable]
        self.movable = {allocation: allocation.moves for allocation in allocations}
        self.heaps = heaps if any(heaps) else None
        self.written_elsewhere = [
            storage for storage in self.storages if storage.writer and storage.writer.status.stream is not call.stream
        ]

    def hold(self, call: Call) -> bool:
        """Keeps the buffers in place for the call. False if one has moved since these addresses were taken."""
        for allocation in self.movable:
            allocation.hold(call)
        return all(allocation.moves == moves for allocation, moves in self.movable.items())


class Rows:
    """Equally long windows on one device, and the marks of the calls that made them."""

    __slots__ = ("device", "length", "marks", "_windows", "_unbuilt", "_strips")

    def __init__(self, device: Device, length: int, marks: Marks, windows: Sequence[Window] | None) -> None:
        self.device = device
        self.length = length
        self.marks = marks
        self._windows = windows
        self._unbuilt: tuple[Placement, list[Buffer], Sequence[Heap] | None] | None = None
        self._strips: dict[Trail, Strips] = {}

    @staticmethod
    def made(call: Call, length: int, storages: Sequence[Storage]) -> Rows:
        return Rows(call.device, length, call.marks, [Window(storage) for storage in storages])

    @staticmethod
    def placed(
        call: Call, length: int, placement: Placement, blocks: list[Buffer], heaps: Sequence[Heap] | None
    ) -> Rows:
        """Rows in new blocks. Their storages are built when first asked for, which a small call cannot afford."""
        rows = Rows(call.device, length, call.marks, None)
        rows._unbuilt = (placement, blocks, heaps)
        return rows

    @property
    def windows(self) -> Sequence[Window]:
        if self._windows is None:
            with _building:
                if self._unbuilt is not None:
                    placement, blocks, heaps = self._unbuilt
                    self._windows = [Window(made) for made in placement.storages(blocks, self.length, heaps)]
                    self._unbuilt = None
        assert self._windows is not None
        return self._windows

    def select(self, numbers: Sequence[int]) -> Rows:
        windows = self.windows
        return Rows(self.device, self.length, self.marks, [windows[number] for number in numbers])

    def slice(self, start: int, stop: int) -> Rows:
        windows = [Window(storage, offset + start) for storage, offset in self.windows]
        return Rows(self.device, stop - start, self.marks, windows)

    def nbytes(self) -> int:
        seen: set[int] = set()
        held = {buffer.allocation for storage, _ in self.windows for buffer in storage.buffers(seen)}
        return sum(allocation.size for allocation in held)

    def strips(self, call: Call) -> Strips:
        """Makes these rows an input of the call: every operation starts with this, or with `opened`."""
        if self.device is not call.device:
            raise ValueError(
                f"this data is on {self.device.name}, but the current context is on {call.device.name}; "
                f'move it with .to("{call.device.name}")'
            )
        for span, number in self.marks:
            if span is not call.span and number > span.good_through:
                call.follow(self.marks)
                break
        strips = self._strips.get(call.stream.trail)
        if strips is None or strips.version != _version or (strips.movable and not strips.hold(call)):
            if len(self._strips) >= FEW_STREAMS:
                self._strips = {trail: kept for trail, kept in self._strips.copy().items() if trail.stream()}
            strips = self._strips[call.stream.trail] = Strips(call, self)
            if call.context._recording:
                call.context._recording.read.append(strips)
        for storage in strips.written_elsewhere:
            if storage.writer and not storage.writer.is_settled:
                call.stream.follow(storage.writer.status.stream)
        return strips

    def opened(self, call: Call) -> Sequence[Window]:
        self.strips(call)
        return self.windows

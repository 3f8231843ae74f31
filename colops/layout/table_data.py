"""`TableData`: the inside of a table or a column, without names or types. `FlatTable` is how kernels take it."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Sequence
from typing import Any

from ..native import abi
from ..native.threads import fork_safe
from ..runtime.call import Call
from ..runtime.devices.device import REMEMBERED_STREAMS, Device, StreamRef
from ..runtime.epochs import Producers
from ..runtime.memory.allocation import Buffer
from ..runtime.ordering import follow_producers
from .heap import Heap
from .storage import ColumnView, Storage
from .table_layout import FlatColumn, Placement, TableLayout, table_layout

_build_source = abi.builder("Source")
_building = fork_safe(threading.Lock())
_next_change = itertools.count(1).__next__
_latest_change = 0  # to any storage. While it stays the same, a `FlatTable` need not look at its own


def note_change(storage: Storage) -> None:
    """Call this after replacing a storage's validity, heap or writing stream. Its `FlatTable`s are then made anew."""
    global _latest_change
    storage.version = _next_change()
    _latest_change = storage.version  # in this order, a thread that sees the second also sees the first


def values_address(call: Call, view: ColumnView) -> int:
    return call.memory.use(view.storage.values) + view.offset * view.storage.width


def validity_address(call: Call, view: ColumnView) -> int:
    """A bit address (see native/memory.cuh), or 0 where no row is null."""
    validity = view.storage.validity
    return 0 if validity is None else call.memory.use(validity) * 8 + view.offset


class FlatTable:
    """A table's flat columns (see table_layout.py) with their addresses, ready for kernels on one stream."""

    __slots__ = (
        "checked_at",
        "length",
        "layout",
        "storages",
        "addresses",
        "sources",
        "heaps",
        "written_elsewhere",
        "_restores",
        "_versions",
    )

    def __init__(self, call: Call, data: TableData) -> None:
        self.checked_at = _latest_change
        self.length = data.length
        self.storages: list[Storage] = []
        self.addresses: list[tuple[int, int]] = []  # of each flat column's values and validity
        self._versions: list[int] = []
        columns = []
        for top in data.columns:
            for view, repeat in top.walk():
                storage = view.storage
                self.storages.append(storage)
                self._versions.append(storage.version)
                self.addresses.append((values_address(call, view), validity_address(call, view)))
                nullable, children = storage.validity is not None, len(storage.children)
                columns.append(FlatColumn(storage.width, nullable, repeat, children, storage.repeat, view is top))
        self.layout: TableLayout = table_layout(tuple(columns))
        sources = [_build_source(values=values, validity=validity) for values, validity in self.addresses]
        self.sources = self.layout.join_by_launch(sources)  # for each launch, its array of `Source` structs
        heaps = [storage.heap for storage in self.storages]
        self.heaps = heaps if any(heaps) else None
        self.written_elsewhere = [
            storage for storage in self.storages if storage.writer and storage.writer.status.stream is not call.stream
        ]
        buffers = (buffer for storage in self.storages for buffer in (storage.values, storage.validity) if buffer)
        spillable: list[Any] = [buffer.allocation for buffer in buffers if buffer.allocation.is_spillable]
        self._restores = {allocation: allocation.restores for allocation in spillable}

    def is_current(self) -> bool:
        """Whether its storages are as they were when it was made."""
        latest = _latest_change
        if is_current := [storage.version for storage in self.storages] == self._versions:
            self.checked_at = latest
        return is_current

    def hold(self, call: Call) -> bool:
        """Keeps the buffers in place for the call. False if one has spilled since the addresses were taken."""
        for allocation in self._restores:
            allocation.hold(call.memory.holder, call.stats)
        return all(allocation.restores == restores for allocation, restores in self._restores.items())


class TableData:
    """Columns of one length on one device, and the calls that made them."""

    __slots__ = ("device", "length", "producers", "_columns", "_unbuilt", "_flat_tables")

    def __init__(self, device: Device, length: int, producers: Producers, columns: Sequence[ColumnView] | None) -> None:
        self.device = device
        self.length = length
        self.producers = producers
        self._columns = columns
        self._unbuilt: tuple[Placement, list[Buffer], Sequence[Heap] | None] | None = None
        self._flat_tables: dict[StreamRef, FlatTable] = {}

    @staticmethod
    def from_storages(call: Call, length: int, storages: Sequence[Storage]) -> TableData:
        """The result of `call`, with a column for each storage."""
        return TableData(call.device, length, call.producers, [ColumnView(storage) for storage in storages])

    @staticmethod
    def from_blocks(
        call: Call, length: int, placement: Placement, blocks: list[Buffer], heaps: Sequence[Heap] | None
    ) -> TableData:
        """The result of `call`, in new blocks. Its storages are built on first use: a small call cannot afford that."""
        data = TableData(call.device, length, call.producers, None)
        data._unbuilt = (placement, blocks, heaps)
        return data

    @property
    def columns(self) -> Sequence[ColumnView]:
        if self._columns is None:
            with _building:
                if self._unbuilt is not None:
                    placement, blocks, heaps = self._unbuilt
                    self._columns = [ColumnView(made) for made in placement.storages(blocks, self.length, heaps)]
                    self._unbuilt = None
        assert self._columns is not None
        return self._columns

    def select(self, numbers: Sequence[int]) -> TableData:
        columns = self.columns
        return TableData(self.device, self.length, self.producers, [columns[number] for number in numbers])

    def slice(self, start: int, stop: int) -> TableData:
        columns = [ColumnView(storage, offset + start) for storage, offset in self.columns]
        return TableData(self.device, stop - start, self.producers, columns)

    def nbytes(self) -> int:
        seen: set[object] = set()
        allocations = {buffer.allocation for storage, _ in self.columns for buffer in storage.buffers(seen)}
        return sum(allocation.size for allocation in allocations)

    def acquire(self, call: Call) -> FlatTable:
        """Makes this data an input of the call. Every operation does this first, for each of its inputs.

        The call's work then runs after whatever wrote the data, fails if that failed, and finds the buffers in place.
        """
        if self.device is not call.device:
            raise ValueError(
                f"this data is on {self.device.name}, but the current context is on {call.device.name}; "
                f'move it with .to("{call.device.name}")'
            )
        for epoch, number in self.producers:  # usually there is nothing to follow, and this saves the function call
            if epoch is not call.epoch and number > epoch.good_through:
                follow_producers(call, self.producers)
                break
        flat = self._flat_tables.get(call.stream.ref)
        if (
            flat is None
            or (flat.checked_at != _latest_change and not flat.is_current())
            or (flat._restores and not flat.hold(call))
        ):
            if len(self._flat_tables) >= REMEMBERED_STREAMS:
                self._flat_tables = {ref: kept for ref, kept in self._flat_tables.copy().items() if ref.stream()}
            flat = self._flat_tables[call.stream.ref] = FlatTable(call, self)
            call.recorder.note_read(flat)
        for storage in flat.written_elsewhere:
            if storage.writer and not storage.writer.is_settled:
                call.stream.follow(storage.writer.status.stream)
        return flat

    def acquire_columns(self, call: Call) -> Sequence[ColumnView]:
        """`acquire`, for kernels that take one column at a time."""
        self.acquire(call)
        return self.columns

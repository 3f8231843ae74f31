"""Makes copies of rows whose heaps hold nothing that those rows do not use."""

from collections.abc import Sequence

from ...layout.storage import ColumnView, Heap, Storage, bitmap_bytes
from ...layout.table_data import TableData, validity_address, values_address
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from ..moves.concat import concat_rows
from ..primitives.ranges import Ranges
from . import heap

_ALIGNMENT = 64


def compact_rows(call: Call, rows: TableData) -> TableData:
    """Waits if there are strings or lists."""
    copy = concat_rows(call, [rows])
    _shrink_heaps(call, copy)
    return TableData(call.device, copy.length, call.producers, copy.columns)


def _shrink_heaps(call: Call, fresh: TableData) -> None:
    """Gives each column a heap of just its own content. It rewrites the rows, so nothing else may refer to them yet."""
    for column in fresh.columns:
        for view, _ in column.walk():
            storage = view.storage
            if any(isinstance(segment, Buffer) for segment in storage.heap.values()):
                storage.heap = heap.compact_strings(call, storage)
            elif storage.heap and storage.width == 16:  # lists
                offsets, items = heap.dense_lists(call, view, storage.length)
                _shrink_heaps(call, items)
                _, storage.heap = heap.views_from_offsets(call, offsets, items.columns[0].storage, storage.values)
            elif storage.heap:  # a dictionary
                codes, entries = heap.dense_codes(call, view, storage.length)
                merged = compact_rows(call, entries).columns[0].storage
                _, storage.heap = heap.addresses_from_codes(call, codes, None, merged, storage.values)


def contiguous_copies(call: Call, parts: Sequence[TableData]) -> list[TableData]:
    """Copies each part, compacted, into one allocation of its own. Waits if there are strings or lists."""
    sources = [
        [_with_compact_heaps(call, part, number) for number in range(len(part.acquire_columns(call)))] for part in parts
    ]
    with Ranges(call) as ranges:
        copies = []
        for part, views in zip(parts, sources, strict=True):
            block = _Block(call, ranges, sum(_copy_size(view.storage, part.length) for view in views))
            copies.append(TableData.from_storages(call, part.length, [block.copy(view, part.length) for view in views]))
    return copies


def _with_compact_heaps(call: Call, rows: TableData, number: int) -> ColumnView:
    view = rows.columns[number]
    has_heap = any(inner.storage.heap for inner, _ in view.walk())
    return compact_rows(call, rows.select([number])).columns[0] if has_heap else view


def _padded(size: int) -> int:
    return size + -size % _ALIGNMENT


def _copy_size(storage: Storage, rows: int) -> int:
    size = _padded(rows * storage.width) + (_padded(bitmap_bytes(rows)) if storage.validity else 0)
    for segment in storage.heap.values():
        size += _copy_size(segment, segment.length) if isinstance(segment, Storage) else _padded(segment.size)
    return size + sum(_copy_size(child, rows * storage.repeat) for child in storage.children)


class _Block:
    """One allocation, which copies of columns fill from its start."""

    def __init__(self, call: Call, ranges: Ranges, size: int) -> None:
        self._call, self._ranges = call, ranges
        self._buffer, self._used = call.memory.allocate(size), 0

    def _reserve(self, size: int) -> Buffer:
        self._used += _padded(size)
        return self._buffer.part(self._used - _padded(size), size)

    def _copy_bytes(self, address: int, size: int) -> Buffer:
        place = self._reserve(size)
        self._ranges.copy_bytes(address, self._call.memory.use(place), size)
        return place

    def copy(self, view: ColumnView, rows: int) -> Storage:
        call, storage, validity = self._call, view.storage, None
        values = self._copy_bytes(values_address(call, view), rows * storage.width) if storage.width else None
        if storage.validity:
            validity = self._reserve(bitmap_bytes(rows))
            self._ranges.copy_bitmap(validity_address(call, view), call.memory.use(validity), rows)
        # A copied segment has the same content, so it keeps its addresses.
        segments: Heap = {
            first: self.copy(ColumnView(part), part.length)
            if isinstance(part, Storage)
            else self._copy_bytes(call.memory.use(part), part.size)
            for first, part in storage.heap.items()
        }
        children = tuple(self.copy(child, rows * storage.repeat) for child in view.children())
        return Storage(rows, storage.width, values, validity, segments, children, storage.repeat)

"""Copies of rows that hold nothing they do not use."""

from collections.abc import Sequence

from ...layout.table_data import Rows, validity_address, values_address
from ...layout.storage import Heap, Storage, Window, bitmap_bytes
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from . import heap
from ..moves.concat import join
from ..primitives.ranges import Ranges

_ALIGNMENT = 64


def compacted(call: Call, rows: Rows) -> Rows:
    """Waits if there are strings or lists."""
    copy = join(call, [rows])
    _shrink_heaps(call, copy)
    return Rows(call.device, copy.length, call.marks, copy.windows)


def _shrink_heaps(call: Call, fresh: Rows) -> None:
    """Rewrites rows that nothing else refers to yet."""
    for column in fresh.windows:
        for window, _ in column.walk():
            storage = window.storage
            if any(isinstance(segment, Buffer) for segment in storage.heap.values()):
                storage.heap = heap.compact_strings(call, storage)
            elif storage.heap and storage.width == 16:
                offsets, items = heap.dense_lists(call, window, storage.length)
                _shrink_heaps(call, items)
                _, storage.heap = heap.views_from_offsets(call, offsets, items.windows[0].storage, storage.values)
            elif storage.heap:
                codes, entries = heap.dense_codes(call, window, storage.length)
                merged = compacted(call, entries).windows[0].storage
                _, storage.heap = heap.addresses_from_codes(call, codes, None, merged, storage.values)


def contiguous(call: Call, parts: Sequence[Rows]) -> list[Rows]:
    """Each part compacted into one allocation of its own. Waits if there are strings or lists."""
    sources = [[_without_spare(call, part, number) for number in range(len(part.opened(call)))] for part in parts]
    with Ranges(call) as ranges:
        copies = []
        for part, windows in zip(parts, sources, strict=True):
            block = _Block(call, ranges, sum(_bytes_of(window.storage, part.length) for window in windows))
            copies.append(Rows.made(call, part.length, [block.copy(window, part.length) for window in windows]))
    return copies


def _without_spare(call: Call, rows: Rows, number: int) -> Window:
    window = rows.windows[number]
    has_heap = any(inner.storage.heap for inner, _ in window.walk())
    return compacted(call, rows.select([number])).windows[0] if has_heap else window


def _padded(size: int) -> int:
    return size + -size % _ALIGNMENT


def _bytes_of(storage: Storage, rows: int) -> int:
    size = _padded(rows * storage.width) + (_padded(bitmap_bytes(rows)) if storage.validity else 0)
    for segment in storage.heap.values():
        size += _bytes_of(segment, segment.length) if isinstance(segment, Storage) else _padded(segment.size)
    return size + sum(_bytes_of(child, rows * storage.repeat) for child in storage.children)


class _Block:
    def __init__(self, call: Call, ranges: Ranges, size: int) -> None:
        self._call, self._ranges = call, ranges
        self._buffer, self._used = call.allocate(size), 0

    def _take(self, size: int) -> Buffer:
        self._used += _padded(size)
        return self._buffer.part(self._used - _padded(size), size)

    def _bytes(self, address: int, size: int) -> Buffer:
        place = self._take(size)
        self._ranges.copy_bytes(address, self._call.use(place), size)
        return place

    def copy(self, window: Window, rows: int) -> Storage:
        call, storage, validity = self._call, window.storage, None
        values = self._bytes(values_address(call, window), rows * storage.width) if storage.width else None
        if storage.validity:
            validity = self._take(bitmap_bytes(rows))
            self._ranges.copy_bitmap(validity_address(call, window), call.use(validity), rows)
        # A copied segment has the same content, so it keeps its addresses.
        segments: Heap = {
            first: self.copy(Window(part), part.length)
            if isinstance(part, Storage)
            else self._bytes(call.use(part), part.size)
            for first, part in storage.heap.items()
        }
        children = tuple(self.copy(child, rows * storage.repeat) for child in window.children())
        return Storage(rows, storage.width, values, validity, segments, children, storage.repeat)

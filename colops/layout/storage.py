"""`Storage`: the buffers behind a column and all its slices.

Strings, lists and dictionaries keep what varies in size in a *heap*: a set of immutable segments,
each with its own range of one process-wide address space. A row holds such an address, so it means
the same in every column. Copying a row is therefore a fixed-width copy, and mixing two columns is a
union of their heaps. Address 0 belongs to no segment.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..native.threads import fork_safe
from ..runtime.epochs import Epoch
from ..runtime.memory.allocation import Buffer

# Maps each segment's first address to its content: the bytes of strings, or the items of lists and dictionaries.
# A heap is never changed once it is made.
Heap = dict[int, "Buffer | Storage"]
NO_HEAP: Heap = {}

_next_address = 1
_address_lock = fork_safe(threading.Lock())


def reserve_addresses(count: int) -> int:
    """Returns the first of `count` heap addresses that no other segment has."""
    global _next_address
    with _address_lock:
        first = _next_address
        _next_address += count + 1
    return first


def merge_heaps(heaps: Iterable[Heap]) -> Heap:
    """A heap with the segments of them all. It is the first one itself, if that has them all."""
    joined, copied = NO_HEAP, False
    for heap in heaps:
        if not joined:
            joined = heap
        elif heap is not joined and not heap.keys() <= joined.keys():
            joined, copied = joined if copied else dict(joined), True
            joined.update(heap)
    return joined


def bitmap_bytes(bits: int) -> int:
    """Kernels read and write bitmaps as whole 32-bit words."""
    return (bits + 31) // 32 * 4


class Storage:
    """One column's buffers. Only a scatter in place changes a storage: its values, `validity`, `heap` and `writer`."""

    __slots__ = ("length", "width", "values", "validity", "heap", "children", "repeat", "writer", "is_masked_view")

    def __init__(
        self,
        length: int,
        width: int = 0,
        values: Buffer | None = None,
        validity: Buffer | None = None,
        heap: Heap = NO_HEAP,
        children: tuple[Storage, ...] = (),
        repeat: int = 1,
    ) -> None:
        self.length = length
        self.width = width  # bytes a row in `values`
        self.values = values
        self.validity = validity  # a bitmap; None when no row is null
        self.heap = heap
        self.children = children  # a struct's fields, or a fixed-size list's items
        self.repeat = repeat  # rows of each child for one row here
        self.writer: Epoch | None = None  # the epoch of the latest scatter in place
        # True if `values` belongs to another column too, in which the rows that are null here still have values.
        self.is_masked_view = False

    def own_buffers(self) -> Iterator[Buffer]:
        """The values and validity of this storage and its children, but not their heaps."""
        yield from (buffer for buffer in (self.values, self.validity) if buffer)
        for child in self.children:
            yield from child.own_buffers()

    def buffers(self, seen: set[int] | None = None) -> Iterator[Buffer]:
        """Every buffer that this keeps alive. Storages whose ids are in `seen` are skipped."""
        seen = set() if seen is None else seen
        if id(self) in seen:
            return
        seen.add(id(self))
        for part in (self.values, self.validity, *self.children, *self.heap.values()):
            if isinstance(part, Storage):
                yield from part.buffers(seen)
            elif part is not None:
                yield part


class ColumnView(NamedTuple):
    """A storage from some row on. A slice of a column is a view of the same storage with a later offset."""

    storage: Storage
    offset: int = 0

    def values(self, rows: int) -> Buffer:
        assert self.storage.values is not None
        return self.storage.values.part(self.offset * self.storage.width, rows * self.storage.width)

    def children(self) -> list[ColumnView]:
        return [ColumnView(child, self.offset * self.storage.repeat) for child in self.storage.children]

    def walk(self, repeat: int = 1) -> Iterator[tuple[ColumnView, int]]:
        """Yields this view and its descendants, parents first, each with its rows for one row of this view."""
        yield self, repeat
        for child in self.children():
            yield from child.walk(repeat * self.storage.repeat)

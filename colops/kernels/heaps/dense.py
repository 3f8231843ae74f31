"""`Dense`: a column laid out much as Arrow has it, with nothing shared or unused, to cross the bus or be packed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import pyarrow as pa

from ...layout.heap import NO_HEAP, Rankings, rankings_of
from ...layout.storage import ColumnView, Storage, bitmap_bytes
from ...layout.table_data import validity_address
from ...layout.types import Kind, fields_of, is_ordered, kind_of, repeat_of, width_of
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from ..primitives.masks import count_valid
from ..primitives.numbers import resize_integers
from ..primitives.ranges import Ranges
from . import heap
from .first_entries import with_ranks_first

Bytes = TypeVar("Bytes")
Other = TypeVar("Other")


@dataclass
class Dense(Generic[Bytes]):
    """A dense column. `Bytes` is the type of its buffers: `Buffer` on the device, arrays on the host, or just sizes."""

    length: int
    validity: Bytes | None = None  # whole 32-bit words, from bit 0
    values: Bytes | None = None  # fixed-width values, a byte for each bool, or 64-bit offsets or codes
    data: Bytes | None = None  # the bytes of strings
    children: list[Dense[Bytes]] = field(default_factory=list)  # as `fields_of` lists them
    all_inline: bool = False  # every string is known to fit in its view
    is_joined: bool = False  # a dictionary's entries come from several segments, and so may repeat
    # Of an ordered dictionary whose entries do not appear by rank. `to_dense` leaves only rankings that disagree.
    rankings: Rankings | None = None
    distinct: Any = None  # of joined entries on the host: the distinct ones, and each entry's place among them

    def buffers(self) -> Iterator[Bytes]:
        yield from (own for own in (self.validity, self.values, self.data) if own is not None)
        for child in self.children:
            yield from child.buffers()

    def map(self, function: Callable[[Bytes], Other]) -> Dense[Other]:
        """Returns the same column with `function` applied to each buffer, in the order of `buffers`."""
        own: Any = [None if one is None else function(one) for one in (self.validity, self.values, self.data)]
        children = [child.map(function) for child in self.children]
        return Dense(self.length, own[0], own[1], own[2], children, self.all_inline, rankings=self.rankings)


def aligned_validity(call: Call, view: ColumnView, rows: int) -> Buffer | None:
    """Returns a copy of the view's validity that starts at bit 0."""
    if view.storage.validity is None:
        return None
    validity = call.memory.allocate(bitmap_bytes(rows))
    with Ranges(call) as ranges:
        ranges.copy_bitmap(validity_address(call, view), call.memory.use(validity), rows)
    return validity


def null_count(call: Call, dense: Dense[Buffer]) -> int:
    """Counts the column's nulls. Waits if it has a validity."""
    rows = dense.length
    return rows - count_valid(call, ColumnView(Storage(rows, validity=dense.validity)), rows) if dense.validity else 0


def narrow_integers(call: Call, numbers: Buffer, width: int) -> Buffer:
    """Converts 64-bit offsets or codes that are known to fit in `width` bytes."""
    count = numbers.size // 8
    return numbers if width == 8 else resize_integers(call, numbers, call.memory.allocate(count * width), count)


def to_dense(
    call: Call, type: pa.DataType, view: ColumnView, rows: int, *, shares_validity: bool = False
) -> Dense[Buffer]:
    """Makes a column dense, sharing fixed-width values, and validity if asked. Waits for strings, lists or ranks."""
    storage, kind = view.storage, kind_of(type)
    if shares_validity and storage.validity and view.offset % 32 == 0:
        dense = Dense[Buffer](rows, storage.validity.part(view.offset // 8, bitmap_bytes(rows)))
    else:
        dense = Dense[Buffer](rows, aligned_validity(call, view, rows))
    children, child_rows = view.children(), rows * storage.repeat
    if kind is Kind.BYTES:
        dense.values, dense.data = heap.dense_strings(call, view, rows)
    elif kind in (Kind.LIST, Kind.DICTIONARY):
        if is_ordered(type):
            if (ranked := with_ranks_first(call, storage.heap, type)) is None:
                dense.rankings = heap.entry_rankings(call, storage.heap)
            else:
                view = view._replace(storage=Storage(storage.length, 8, storage.values, storage.validity, ranked))
        dense.values, items = (heap.dense_lists if kind is Kind.LIST else heap.dense_codes)(call, view, rows)
        children, child_rows = list(items.columns), items.length
        dense.is_joined = kind is Kind.DICTIONARY and not view.storage.heap.only_segment()
    elif storage.values is not None:
        dense.values = view.values(rows)
    pairs = zip(fields_of(type), children, strict=True)
    dense.children = [
        to_dense(call, inner.type, child, child_rows, shares_validity=shares_validity) for inner, child in pairs
    ]
    return dense


def from_dense(call: Call, type: pa.DataType, dense: Dense[Buffer]) -> Storage:
    """Makes a dense column's storage, with no wait. Kernels check offsets and codes; the caller checks buffer sizes."""
    kind, validity = kind_of(type), dense.validity
    pairs = zip(fields_of(type), dense.children, strict=True)
    children = tuple(from_dense(call, inner.type, child) for inner, child in pairs)
    if dense.values is None:
        repeat = repeat_of(type)
        return Storage(dense.length, validity=validity, children=children, repeat=repeat)
    values, segments = dense.values, NO_HEAP
    if kind is Kind.DICTIONARY:
        rankings = dense.rankings
        if rankings is None:
            rankings = rankings_of([children[0].length]) if is_ordered(type) else ()
        values, segments = heap.addresses_from_codes(call, values, validity, children[0], rankings=rankings)
    elif kind in (Kind.BYTES, Kind.LIST):
        values, segments = heap.views_from_offsets(call, values, dense.data or children[0])
    return Storage(dense.length, width_of(type), values, validity, NO_HEAP if dense.all_inline else segments)

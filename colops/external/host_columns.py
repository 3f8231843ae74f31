"""Dense columns on the host: the sizes of their rows, and how to load a range of each of many as one column.

A part takes a range from every run, so the work for each range is done in NumPy and in the host library.
"""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..kernels.heaps.dense import Dense, from_dense
from ..kernels.primitives.numbers import join_integers
from ..kernels.primitives.ranges import join_bitmaps
from ..layout.heap import rankings_of
from ..layout.storage import Storage, bitmap_bytes
from ..layout.types import Kind, fields_of, kind_of, repeat_of, width_of
from ..runtime.call import Call
from ..runtime.memory.allocation import Buffer
from ..runtime.transfers import HostRanges, upload_ranges

Numbers = NDArray[np.int64]

# A load has three allocations, so that each can be freed by itself: a sorted copy of the rows needs only the heaps.
_ROWS, _HEAPS, _SCRATCH = range(3)


class HostBuffer:
    def __init__(self, array: NDArray[np.uint8]) -> None:
        self.array, self.address = array, array.ctypes.data

    @cached_property
    def digest(self) -> bytes:
        return hashlib.blake2b(self.array.data).digest()

    @cached_property
    def is_all_ones(self) -> bool:
        return bool(self.array.min(initial=255) == 255)


HostColumn = Dense[HostBuffer]


def _offsets(column: Any) -> NDArray[Any]:
    array = column.values.array
    return array.view(np.int32 if array.size == 4 * (column.length + 1) else np.int64)


def bytes_before(type: pa.DataType, column: HostColumn, rows: Numbers) -> Numbers:
    """Returns the size on the device of all rows before each of `rows`, apart from the entries of dictionaries."""
    kind, sizes = kind_of(type), rows * width_of(type)
    if kind is Kind.DICTIONARY:
        return sizes
    inner = _offsets(column)[rows].astype(np.int64) if kind in (Kind.BYTES, Kind.LIST) else rows * repeat_of(type)
    if kind is Kind.BYTES:
        return sizes + inner
    for field, child in zip(fields_of(type), column.children, strict=True):
        sizes = sizes + bytes_before(field.type, child, inner)
    return sizes


class _Source(NamedTuple):
    """The ranges of host memory for one buffer. If it has a `join`, that makes the buffer from their upload."""

    ranges: HostRanges
    block: int = _SCRATCH
    join: Callable[[Call, Buffer], Buffer] | None = None


def load_ranges(
    call: Call, types: Sequence[pa.DataType], tables: Sequence[Sequence[HostColumn]], starts: Numbers, stops: Numbers
) -> list[Storage]:
    """Uploads the rows from `starts[n]` to `stops[n]` of each table n, end to end. There must be a table."""
    by_column = zip(types, zip(*tables, strict=True), strict=True)
    planned = [_plan(type, columns, starts, stops, _ROWS) for type, columns in by_column]
    sources = [source for column in planned for source in column.buffers()]
    blocks = [[source.ranges for source in sources if source.block == block] for block in (_ROWS, _HEAPS, _SCRATCH)]
    uploaded = list(map(iter, upload_ranges(call, blocks)))

    def on_device(source: _Source) -> Buffer:
        buffer = next(uploaded[source.block])
        return source.join(call, buffer) if source.join else buffer

    return [from_dense(call, type, column.map(on_device)) for type, column in zip(types, planned, strict=True)]


def _plan(type: pa.DataType, columns: Sequence[Any], starts: Numbers, stops: Numbers, block: int) -> Dense[_Source]:
    """Returns the sources of the column that joins a range of each of `columns`. Its values go into `block`."""
    kind, counts = kind_of(type), stops - starts
    planned = Dense[_Source](int(counts.sum()), _validity(columns, starts, stops))
    if kind in (Kind.BYTES, Kind.LIST):
        (planned.values, starts, stops), block = _joined_offsets(columns, starts, stops), _HEAPS
    elif kind is Kind.DICTIONARY:
        (planned.values, columns), block = _joined_codes(columns, starts, counts), _HEAPS
        stops = np.array([column.children[0].length for column in columns], np.int64)
        starts = np.zeros_like(stops)
        planned.rankings = tuple(
            (first + start, first + stop)
            for column, first, entries in zip(columns, _firsts(stops).tolist(), stops.tolist(), strict=True)
            for start, stop in column.rankings or rankings_of([entries])
        )
    elif width := width_of(type):
        planned.values = _Source(_ranges([column.values for column in columns], starts, counts, width), block)
    else:
        starts, stops = starts * repeat_of(type), stops * repeat_of(type)
    if kind is Kind.BYTES:
        planned.data = _Source(_ranges([column.data for column in columns], starts, stops - starts, 1), block)
    for number, field in enumerate(fields_of(type)):
        children = [column.children[number] for column in columns]
        planned.children.append(_plan(field.type, children, starts, stops, block))
    return planned


def _ranges(buffers: Sequence[HostBuffer | None], starts: Numbers, counts: Numbers, widths: Any) -> HostRanges:
    """Returns a range of each buffer, given in items of `widths` bytes."""
    addresses = np.array([buffer.address if buffer else 0 for buffer in buffers], np.int64)
    return HostRanges(addresses + starts * widths, counts * widths)


def _firsts(counts: Numbers) -> Numbers:
    """Returns where each range starts when they lie end to end."""
    return np.cumsum(counts) - counts


def _validity(columns: Sequence[HostColumn], starts: Numbers, stops: Numbers) -> _Source | None:
    bitmaps = [None if column.validity and column.validity.is_all_ones else column.validity for column in columns]
    if not any(bitmaps):
        return None
    has_nulls = np.array([bitmap is not None for bitmap in bitmaps])
    first_bytes = starts // 32 * 4  # kernels read whole words
    ranges = _ranges(bitmaps, first_bytes, (bitmap_bytes(stops) - first_bytes) * has_nulls, 1)
    first_bits = np.where(has_nulls, 8 * _firsts(ranges.sizes) + starts % 32, -1)
    return _Source(ranges, join=partial(join_bitmaps, starts=first_bits, counts=stops - starts))


def _joined_offsets(columns: Sequence[HostColumn], starts: Numbers, stops: Numbers) -> tuple[_Source, Numbers, Numbers]:
    """Returns the offsets of strings or lists, and where each range's bytes or items start and stop."""
    ranges = zip(map(_offsets, columns), starts.tolist(), stops.tolist(), strict=True)
    facts = [(offsets.itemsize, offsets.item(start), offsets.item(stop)) for offsets, start, stop in ranges]
    widths, lows, highs = np.array(facts, np.int64).T
    taken = starts + 1  # a later range's first offset would repeat the last of the range before
    taken[0] = starts[0]
    counts = stops + 1 - taken
    join = partial(join_integers, counts=counts, widths=widths, added=_firsts(highs - lows) - lows)
    return _Source(_ranges([column.values for column in columns], taken, counts, widths), join=join), lows, highs


def _joined_codes(columns: Sequence[HostColumn], starts: Numbers, counts: Numbers) -> tuple[_Source, list[HostColumn]]:
    """Returns the codes of dictionaries, and the columns whose entries they number. Equal entries are loaded once."""
    first_codes: dict[Any, int] = {}
    distinct, added, total = [], [], 0
    for column in columns:
        (entries,) = column.children
        identity = (entries.length, column.rankings, *[buffer.digest for buffer in entries.buffers()])
        if identity not in first_codes:
            first_codes[identity], total = total, total + entries.length
            distinct.append(column)
        added.append(first_codes[identity])
    join = partial(join_integers, counts=counts, widths=np.full_like(counts, 8), added=np.array(added, np.int64))
    return _Source(_ranges([column.values for column in columns], starts, counts, 8), join=join), distinct

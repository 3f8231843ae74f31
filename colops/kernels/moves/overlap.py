"""Finds out whether a write in place could change its own inputs."""

import bisect
import itertools
from collections.abc import Iterator

from ...layout.table_data import FlatTable
from ..primitives.indices import Indices

ByteRanges = Iterator[tuple[int, int]]  # each is a start and an end address


def tables_overlap(first: FlatTable, other: FlatTable) -> bool:
    return _overlap(_table_ranges(first), _table_ranges(other))


def indices_overlap(table: FlatTable, indices: Indices) -> bool:
    return _overlap(_table_ranges(table), _ranges(indices.address, indices.validity, indices.length, indices.width))


def _table_ranges(table: FlatTable) -> ByteRanges:
    for column, (values, validity) in zip(table.layout.columns, table.addresses, strict=True):
        yield from _ranges(values, validity, table.length * column.repeat, column.width)


def _ranges(values: int, validity: int, rows: int, width: int) -> ByteRanges:
    yield values, values + rows * width
    if validity:
        yield validity // 8, (validity + rows + 7) // 8


def _overlap(first: ByteRanges, other: ByteRanges) -> bool:
    ranges = sorted(first)
    furthest_end = [0, *itertools.accumulate((end for _, end in ranges), max)]  # of the first n ranges, for each n
    return any(start < end and furthest_end[bisect.bisect_left(ranges, (end,))] > start for start, end in other)

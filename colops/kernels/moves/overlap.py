"""Finds out whether a write in place could change its own inputs."""

import bisect
import itertools

from ...layout.table_data import FlatTable
from ..primitives.indices import Indices

ByteRanges = list[tuple[int, int]]  # each is a start and an end address


def tables_overlap(first: FlatTable, other: FlatTable) -> bool:
    return _overlap(_table_ranges(first), _table_ranges(other))


def indices_overlap(table: FlatTable, indices: Indices) -> bool:
    return _overlap(_table_ranges(table), _ranges(indices.address, indices.validity, indices.length, indices.width))


def _table_ranges(table: FlatTable) -> ByteRanges:
    ranges = []
    for column, (values, validity) in zip(table.layout.columns, table.addresses, strict=True):
        ranges += _ranges(values, validity, table.length * column.repeat, column.width)
    return ranges


def _ranges(values: int, validity: int, rows: int, width: int) -> ByteRanges:
    of_values = (values, values + rows * width)
    return [of_values, (validity // 8, (validity + rows + 7) // 8)] if validity else [of_values]


def _overlap(first: ByteRanges, other: ByteRanges) -> bool:
    ranges = sorted(first)
    furthest_end = [0, *itertools.accumulate([end for _, end in ranges], max)]  # of the first n ranges, for each n
    return any(start < end and furthest_end[bisect.bisect_left(ranges, (end,))] > start for start, end in other)

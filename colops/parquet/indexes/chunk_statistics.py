"""What footers say of one leaf in many row groups (see chunk_statistics.h)."""

import ctypes
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...native import abi, library
from ..format.footer import Footer

SortOrder = abi.enum("SortOrder")
_SOURCE, _SUMMARY = abi.dtype("StatisticsSource"), abi.dtype("ChunkSummary")
_collect_statistics = library.function("collect_statistics", ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


class ChunkStatistics(NamedTuple):
    chunks: NDArray[Any]  # `ChunkSummary` structs
    values: NDArray[np.uint8]


def statistics_sources(groups: Iterable[tuple[Footer, int]]) -> NDArray[Any]:
    """Takes footers, each with the number of a row group. The result is valid while they live."""
    rows = [(f.address_of_statistics(n), f.address_of_chunks(n), f.address_of_bytes, f.rows[n]) for f, n in groups]
    return np.array(rows, _SOURCE)


def collect_statistics(sources: NDArray[Any], leaf: int) -> ChunkStatistics:
    arguments = (sources.ctypes.data, len(sources), leaf)
    return ChunkStatistics(*library.tables(_collect_statistics, arguments, _SUMMARY, np.uint8))

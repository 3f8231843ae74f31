"""`File`: what a read needs from a Parquet file, wherever its bytes are. The subclasses are in scan/."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import ParquetError
from ...runtime.devices.device import IN_MEMORY


class File(ABC):
    name: str  # for messages
    size: int
    folders: Sequence[str] = ()  # the folders in its path that may be Hive partitions
    is_fetched = False  # its chunks must be brought to memory before a `PageTable` is made

    @abstractmethod
    def read(self, offset: int, size: int) -> Any:
        """Returns those bytes, as an object with the buffer protocol."""

    def tail(self) -> Any:
        """Returns the last 8 bytes, or more where that may save a request."""
        return self.read(max(self.size - 8, 0), min(self.size, 8))

    def attach(self, chunks: NDArray[Any], fetched: FetchedRanges) -> None:
        """Makes the chunks readable by the host library: if they are in memory, turns their offsets into addresses.

        `chunks` is an array of `Chunk` structs, which this changes in place.
        """
        if not (ranges := fetched.get(self)):
            return
        starts: list[int] = []
        addresses, reached = [], 0
        for start, data in sorted(ranges, key=lambda item: (item[0], -len(item[1]))):
            if start + len(data) > reached:  # a range that lies inside another would hide the rest of that one
                starts.append(start)
                addresses.append(np.frombuffer(data, np.uint8).ctypes.data)
                reached = start + len(data)
        offsets = np.array(starts, np.uint64)
        shifts = (np.array(addresses, np.uint64) - offsets)[np.searchsorted(offsets, chunks["start"], "right") - 1]
        chunks["start"] += shifts
        chunks["limit"] += shifts

    def descriptor(self, stack: ExitStack) -> int:
        """Returns a file descriptor that stays open until the stack closes, or IN_MEMORY."""
        return IN_MEMORY

    def changed_error(self) -> ParquetError:
        return ParquetError(f"{self.name}: the file changed while it was being read")


# For each file, the ranges of it that are in memory: an offset, and an object with the buffer protocol.
FetchedRanges = Mapping[File, Sequence[tuple[int, Any]]]

"""`File`: what a read needs from a Parquet file, wherever its bytes are. scan/files.py has the subclasses."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from numpy.typing import NDArray

from ...errors import ParquetError
from ...runtime.devices.device import IN_MEMORY


class File(ABC):
    name: str  # for messages
    size: int
    folders: Sequence[str] = ()  # the folders in its path that may be Hive partitions

    @abstractmethod
    def read(self, offset: int, size: int) -> Any:
        """Returns those bytes, as an object with the buffer protocol."""

    def attach(self, chunks: NDArray[Any]) -> Any:
        """Makes the chunks readable by the host library. A file in memory turns their offsets into addresses.

        `chunks` is an array of `Chunk` structs, which this changes in place.
        Returns an object that the caller must keep for as long as it uses the addresses.
        """
        return None

    def descriptor(self, stack: ExitStack) -> int:
        """Returns a file descriptor that stays open until the stack closes, or IN_MEMORY."""
        return IN_MEMORY

    def changed_error(self) -> ParquetError:
        return ParquetError(f"{self.name}: the file changed while it was being read")

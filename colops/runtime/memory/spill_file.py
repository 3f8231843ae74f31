"""`SpillFile`: the bytes of one spilled block, on disk."""

import contextlib
import os
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import DataError

PIECE_BYTES = 2**26


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must not remove its parent's files
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


class SpillFile:
    """Only the user who runs the process can read the file. It is removed when this is dropped, or at exit."""

    def __init__(self, folder: str | None, pieces: Iterable[NDArray[Any]]) -> None:
        self._size = self._checksum = 0
        try:
            descriptor, self.path = tempfile.mkstemp(prefix="colops-", suffix=".spill", dir=folder)
            remove = weakref.finalize(self, _remove, self.path, os.getpid())
            try:
                with open(descriptor, "wb") as file:
                    for piece in pieces:
                        file.write(piece.data)
                        self._size += piece.size
                        self._checksum = zlib.crc32(piece.data, self._checksum)
            except BaseException:
                remove()
                raise
        except OSError as error:
            where = folder or tempfile.gettempdir()
            raise OSError(error.errno, f"cannot spill to {where} ({error.strerror}); no data is lost") from None

    def pieces(self) -> Iterator[NDArray[np.uint8]]:
        """Reads the file back in pieces, each of which overwrites the one before. Damage is raised at the end."""
        piece, size, checksum = np.empty(min(self._size, PIECE_BYTES), np.uint8), 0, 0
        with contextlib.suppress(FileNotFoundError), open(self.path, "rb") as file:
            while size < self._size and (got := file.readinto(piece[: self._size - size].data)):
                size, checksum = size + got, zlib.crc32(piece[:got].data, checksum)
                yield piece[:got]
        if (size, checksum) != (self._size, self._checksum):
            raise DataError(f"the spill file {self.path} was changed or removed, so the data in it is lost")

"""Reads a file's footer (see footer.h)."""

import ctypes
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import ParquetError
from ...native import abi, library
from ..scan.files import File
from .descriptors import CHUNK

_MAGIC, _ENCRYPTED_MAGIC = b"PAR1", b"PARE"
_BOUNDS = abi.dtype("Bounds")
_read_footer = library.function("read_footer", ctypes.c_void_p, ctypes.c_int64, ctypes.c_uint64)


class Footer:
    def __init__(self, file: File) -> None:
        self.file = file
        self._bytes = np.frombuffer(self._read(), np.uint8)
        arguments = (self._bytes.ctypes.data, self._bytes.size, file.size - 8 - self._bytes.size)
        tables = library.tables(_read_footer, arguments, CHUNK, _BOUNDS, np.int64, np.uint8)
        if not tables:
            raise self.error("the footer is damaged")
        chunks, self._bounds, rows, without_rows = tables
        self.rows: list[int] = rows.tolist()  # of each row group; the file's own total may be wrong
        self.chunks = chunks.reshape(len(rows), len(chunks) // max(len(rows), 1))
        self.without_rows = without_rows.tobytes()

    def error(self, message: str) -> ParquetError:
        return ParquetError(f"{self.file.name}: {message}")

    def _read(self) -> Any:
        size = self.file.size
        if size == 0:
            raise self.error("the file is empty")
        tail = bytes(self.file.read(max(size - 8, 0), min(size, 8)))
        if tail.endswith(_ENCRYPTED_MAGIC):
            raise self.error("the file is encrypted, and colops does not read encryption")
        if size < 12 or not tail.endswith(_MAGIC):
            head = bytes(self.file.read(0, min(size, 16)))
            if head.startswith(_MAGIC):
                raise self.error("the file is cut short: it begins as Parquet, but has no footer")
            raise self.error(f"this is not a Parquet file: it begins with {head!r}")
        length = int.from_bytes(tail[:4], "little")
        if length > size - 12:
            raise self.error(f"the footer is damaged: it claims {length} bytes, in a file of {size}")
        return self.file.read(size - 8 - length, length)

    def bounds(self, row_group: int, leaf: int) -> tuple[bytes, bytes, bool] | None:
        """A chunk's least and greatest value as stored, and whether they are of the old kind."""
        low, low_end, high, high_end, is_old = self._bounds[row_group * self.chunks.shape[1] + leaf].tolist()
        return (bytes(self._bytes[low:low_end]), bytes(self._bytes[high:high_end]), is_old) if low and high else None

    def parsed_by_pyarrow(self) -> Any:
        """The schema's part alone."""
        import pyarrow.parquet as pq

        parts = [_MAGIC, self.without_rows, len(self.without_rows).to_bytes(4, "little"), _MAGIC]
        try:
            return pq.ParquetFile(pa.BufferReader(b"".join(parts)))
        except (pa.ArrowException, OSError, ValueError) as error:
            raise self.error(f"the schema cannot be read: {error}") from error

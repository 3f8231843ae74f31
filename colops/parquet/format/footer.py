"""Reads a file's footer and has footer.h parse it."""

import ctypes
import inspect
from functools import cache, cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...errors import ParquetError
from ...native import abi, library
from .descriptors import CHUNK
from .file import File

# The root, the leaf and each struct count one, and a list or a map counts two. So 63 lists of structs fit.
MAX_SCHEMA_DEPTH = 192

_MAGIC, _ENCRYPTED_MAGIC = b"PAR1", b"PARE"
_STATISTICS = abi.dtype("Statistics")
SortOrder = abi.enum("SortOrder")
_read_footer = library.function("read_footer", ctypes.c_void_p, ctypes.c_int64, ctypes.c_uint64)


@cache
def _depth_option() -> dict[str, int]:
    """The versions of pyarrow that limit a schema's depth stop at 100 by default, which is only 49 lists."""
    import pyarrow.parquet as pq

    has_limit = "schema_depth_limit" in inspect.signature(pq.ParquetFile).parameters
    return {"schema_depth_limit": MAX_SCHEMA_DEPTH} if has_limit else {}


class MinMax(NamedTuple):
    """A chunk's least and greatest value, as the footer stores them."""

    min: bytes
    max: bytes
    order: int  # the `SortOrder` of the leaf's type
    is_deprecated: bool  # the writer compared all values as signed


class Footer:
    """A file ends with its footer, the footer's length in 4 bytes, and the magic bytes "PAR1"."""

    def __init__(self, file: File) -> None:
        self.file = file
        self._bytes = np.frombuffer(self._read(), np.uint8)
        arguments = (self._bytes.ctypes.data, self._bytes.size, file.size - 8 - self._bytes.size)
        tables = library.tables(_read_footer, arguments, CHUNK, _STATISTICS, np.int64, np.uint8)
        if not tables:
            raise self.error("the footer is damaged")
        chunks, self._statistics, rows, schema_part = tables
        self.rows: list[int] = rows.tolist()  # of each row group; the file's own total may be wrong
        self.chunks = chunks.reshape(len(rows), len(chunks) // max(len(rows), 1))  # by row group and leaf
        self.schema_part = schema_part.tobytes()  # the footer without its row groups

    @cached_property
    def first_rows(self) -> list[int]:
        """The number of each row group's first row, and then the file's total."""
        return list(accumulate(self.rows, initial=0))

    def error(self, message: str) -> ParquetError:
        return ParquetError(f"{self.file.name}: {message}")

    def _read(self) -> Any:
        size = self.file.size
        if size == 0:
            raise self.error("the file is empty")
        fetched = self.file.tail()
        tail = bytes(fetched[-8:])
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
        if (missing := length + 8 - len(fetched)) <= 0:
            return bytes(fetched[-8 - length : -8])  # a copy, so that the rest can be freed
        return bytes(self.file.read(size - 8 - length, missing)) + bytes(fetched[:-8])

    def min_max(self, row_group: int, leaf: int) -> MinMax | None:
        """None if the footer lacks either value."""
        found = self._statistics[row_group * self.chunks.shape[1] + leaf]
        min_start, max_start = found["min_start"], found["max_start"]
        if not min_start or not max_start:
            return None
        least, greatest = self._bytes[min_start : found["min_end"]], self._bytes[max_start : found["max_end"]]
        return MinMax(least.tobytes(), greatest.tobytes(), int(found["order"]), bool(found["is_deprecated"]))

    def null_count(self, row_group: int, leaf: int) -> int:
        """Below 0 if the footer lacks it."""
        return int(self._statistics["null_count"][row_group * self.chunks.shape[1] + leaf])

    def parsed_by_pyarrow(self, int96_unit: str) -> Any:
        """A pyarrow `ParquetFile` with this file's schema and no row groups."""
        import pyarrow.parquet as pq

        parts = [_MAGIC, self.schema_part, len(self.schema_part).to_bytes(4, "little"), _MAGIC]
        try:
            source = pa.BufferReader(b"".join(parts))
            return pq.ParquetFile(source, coerce_int96_timestamp_unit=int96_unit, **_depth_option())
        except (pa.ArrowException, OSError, ValueError) as error:
            raise self.error(f"the schema cannot be read: {error}") from error

"""`PageTable`: the chunks of some columns and row groups, and all their pages (see page_table.h)."""

import ctypes
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import ParquetError
from ...native import abi, library
from ...native.threads import for_each
from ...runtime.devices.device import IN_MEMORY, Device
from ..codecs.decompress import decompress_limits
from ..format.descriptors import CHUNK, PAGE, as_records
from ..format.file import FetchedRanges, File
from ..format.footer import Footer
from ..format.schema import LEAF_FIELDS, Leaf, Node
from .header_faults import PageNames, header_error

# The most files in one batch, all of which are open while it loads.
OPEN_FILES = 32

_pointer, _integer = ctypes.c_void_p, ctypes.c_int64
_read_page_headers = library.function("read_page_headers", _pointer, _integer, ctypes.c_char_p, _integer, _pointer)


class RowGroup(NamedTuple):
    footer: Footer
    number: int  # in its file
    file_number: int  # in the data set

    @property
    def rows(self) -> int:
        return self.footer.rows[self.number]


class PageTable:
    """Making one reads and checks every page header. All the files must have one schema.

    `chunks` and `pages` are arrays of the structs in descriptors.cuh. Chunk number `g * len(leaves) + l` is leaf l
    of row group g.
    """

    def __init__(
        self,
        device: Device,
        columns: Sequence[Node],
        groups: Sequence[RowGroup],
        decompress: str,
        fetched: FetchedRanges,
    ) -> None:
        self.columns, self.groups = columns, groups
        self.leaves: list[Leaf] = [leaf for c in columns for leaf in ((c.leaf,) if c.leaf else c.leaves())]
        paths = tuple(leaf.path for leaf in self.leaves)
        self.names = PageNames(tuple((group.footer.file.name, group.number) for group in groups), paths)
        self.chunks = np.zeros(len(groups) * len(self.leaves), CHUNK)
        self.pages = np.zeros(0, PAGE)
        self.files: list[File] = []
        self.file_numbers = np.zeros(len(self.chunks), np.int64)  # each chunk's index in `files`
        self._fetched = fetched  # the bytes of remote files, which the chunks have addresses in
        if len(self.chunks):
            self._describe_chunks()
            self._read_headers(decompress_limits(device, self.chunks, decompress))

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.groups)

    def by_leaf(self, chunks: NDArray[Any]) -> NDArray[Any]:
        """Views an array that has an item for each chunk with a row for each row group and a column for each leaf."""
        return chunks.reshape(len(self.groups), len(self.leaves))

    def _describe_chunks(self) -> None:
        """Fills in what the footers and the schema say about each chunk."""
        table, numbers = self.by_leaf(self.chunks), np.array([leaf.number for leaf in self.leaves])
        rows_by_file: dict[Footer, list[int]] = {}
        for row, group in enumerate(self.groups):
            rows_by_file.setdefault(group.footer, []).append(row)
        for footer, rows in rows_by_file.items():
            own = as_records(footer.chunks)[[self.groups[row].number for row in rows]].take(numbers, 1).view(CHUNK)
            footer.file.attach(own.reshape(-1), self._fetched)
            as_records(table)[rows] = as_records(own)
            self.by_leaf(self.file_numbers)[rows] = len(self.files)
            self.files.append(footer.file)
        for name, values in zip(LEAF_FIELDS, zip(*self.leaves, strict=True), strict=False):
            table[name] = values
        self.chunks["number"] = np.arange(len(self.chunks))

    def _read_headers(self, limits: bytes) -> None:
        """Takes the chunks in steps, if that is needed to keep at most OPEN_FILES files open."""
        step = len(self.chunks) if len(self.files) <= OPEN_FILES else OPEN_FILES * len(self.leaves)
        problem = np.zeros(1, abi.dtype("HeaderProblem"))
        parts: list[NDArray[Any]] = []
        for first in range(0, len(self.chunks), step):
            with ExitStack() as stack:
                self.open(chunks := self.chunks[first : first + step], stack)
                arguments = (chunks.ctypes.data, len(chunks), limits, library.THREADS, problem.ctypes.data)
                tables = library.tables(_read_page_headers, arguments, PAGE)
            if not tables:
                raise header_error(problem[0], self.chunks, self.names)
            if parts:
                chunks["first_page"] += sum(map(len, parts))
            parts.append(as_records(tables[0]))
        self.pages = (parts[0] if len(parts) == 1 else np.concatenate(parts)).view(PAGE)

    def open(self, chunks: NDArray[Any], stack: ExitStack) -> None:
        """Opens the chunks' files until the stack closes, and sets each chunk's `file` to its descriptor."""
        numbers = self.file_numbers[chunks["number"]].tolist()
        descriptors = {number: self.files[number].descriptor(stack) for number in set(numbers)}
        chunks["file"] = [descriptors[number] for number in numbers]

        def explain_early_end(kind: Any, *_: Any) -> None:
            if kind is EOFError:
                names = ", ".join(self.files[number].name for number in sorted(descriptors))
                raise ParquetError(f"{names}: a file became shorter while it was being read") from None

        stack.push(explain_early_end)

    def release_files(self) -> None:
        """Frees the bytes fetched from remote files. Call this once all pages have been uploaded."""
        self._fetched = {}

    def verify_checksums(self) -> None:
        def verify(page: Any) -> None:
            number, source, size = int(page["place"]) >> 32, int(page["source"]), int(page["stored_size"])
            in_memory = self.chunks["file"][number] == IN_MEMORY
            file = self.files[self.file_numbers[number]]
            found = zlib.crc32(ctypes.string_at(source, size) if in_memory else file.read(source, size))
            if found != page["checksum"]:
                place = self.names(int(page["place"]))
                raise ParquetError(f"{place}: the checksum is {found:#x}, but the header says {page['checksum']:#x}")

        for_each(verify, self.pages[self.pages["has_checksum"] != 0])

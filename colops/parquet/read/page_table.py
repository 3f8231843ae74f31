"""`PageTable`: the chunks of some columns and row groups, and all their pages (see page_table.h)."""

import ctypes
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import ParquetError
from ...native import abi, library
from ...native.threads import for_each
from ...runtime.devices.device import IN_MEMORY, Device
from ..codecs.decompress import decompress_limits
from ..format.descriptors import CHUNK, PAGE, as_records
from ..format.file import FetchedRanges, File, FileHandles
from ..format.footer import Footer
from ..format.schema import LEAF_FIELDS, Leaf, Node
from .header_faults import PageNames, header_error

_GROUP_SOURCE = abi.dtype("GroupSource")
_pointer, _integer = ctypes.c_void_p, ctypes.c_int64
_describe_chunks = library.function("describe_chunks", _pointer, _integer, _pointer, _integer, _pointer, _integer)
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
        self.chunks = np.empty(len(groups) * len(self.leaves), CHUNK)
        self.pages = np.zeros(0, PAGE)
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
        rows_by_file: dict[File, list[int]] = {}
        for row, group in enumerate(self.groups):
            rows_by_file.setdefault(group.footer.file, []).append(row)
        self._handles = FileHandles(list(rows_by_file))
        handles = dict(zip(rows_by_file, self._handles.addresses, strict=True))
        sources = np.array(
            [(handles[footer.file], footer.address_of_chunks(n), footer.rows[n]) for footer, n, _ in self.groups],
            _GROUP_SOURCE,
        )
        models = np.zeros(len(self.leaves), CHUNK)
        for name, values in zip((*LEAF_FIELDS, "number"), zip(*self.leaves, strict=True), strict=False):
            models[name] = values
        arguments = (sources.ctypes.data, len(sources), models.ctypes.data, len(models), self.chunks.ctypes.data)
        library.check(_describe_chunks(*arguments, library.THREADS))
        table = as_records(self.by_leaf(self.chunks))
        for file, rows in rows_by_file.items():
            if not file.disk_record:
                file.attach((own := table[rows]).view(CHUNK).reshape(-1), self._fetched)
                table[rows] = own

    def _read_headers(self, limits: bytes) -> None:
        problem = np.zeros(1, abi.dtype("HeaderProblem"))
        arguments = (self.chunks.ctypes.data, len(self.chunks), limits, library.THREADS, problem.ctypes.data)
        if not (tables := library.tables(_read_page_headers, arguments, PAGE)):
            self._file_of(int(problem["place"][0]) >> 32).require_readable()
            raise header_error(problem[0], self.chunks, self.names)
        (self.pages,) = tables

    def _file_of(self, chunk: int) -> File:
        return self.groups[chunk // len(self.leaves)].footer.file

    @contextmanager
    def naming_failed_file(self) -> Iterator[None]:
        """A transfer does not say which of its files could not be read, so this then tries each."""
        try:
            yield
        except (EOFError, OSError):
            for file in dict.fromkeys(group.footer.file for group in self.groups):
                file.require_readable()
            raise

    def release_files(self) -> None:
        """Frees the bytes fetched from remote files. Call this once all pages have been uploaded."""
        self._fetched = {}

    def verify_checksums(self) -> None:
        def verify(page: Any) -> None:
            number, source, size = int(page["place"]) >> 32, int(page["source"]), int(page["stored_size"])
            in_memory = self.chunks["file"][number] == IN_MEMORY
            file = self._file_of(number)
            found = zlib.crc32(ctypes.string_at(source, size) if in_memory else file.read(source, size))
            if found != page["checksum"]:
                place = self.names(int(page["place"]))
                raise ParquetError(f"{place}: the checksum is {found:#x}, but the header says {page['checksum']:#x}")

        for_each(verify, self.pages[self.pages["has_checksum"] != 0])

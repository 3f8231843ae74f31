"""`PageTable`: the chunks of some columns and row groups, with all their page headers (see headers.h)."""

import ctypes
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import ParquetError
from ...native import abi, library
from ...native.threads import for_each
from ...runtime.devices.device import IN_MEMORY, Device
from ..codecs.decompress import routing
from ..format.descriptors import CHUNK, PAGE, Codec, Encoding, as_records
from ..format.footer import Footer
from ..format.schema import LEAF_FIELDS, Leaf, Node, Physical
from ..scan.files import File

# The most files in one batch, all of which are open while it loads.
OPEN_FILES = 32

_pointer, _integer = ctypes.c_void_p, ctypes.c_int64
_walk_pages = library.function("walk_pages", _pointer, _integer, ctypes.c_char_p, _integer, _pointer)
_HeaderFault, _Obstacle = abi.enum("HeaderFault"), abi.enum("Obstacle")
_OBSTACLES = {
    _Obstacle.ENCRYPTED: "it is encrypted, and colops does not read encryption",
    _Obstacle.IN_ANOTHER_FILE: "its pages are in another file; read the data files, not their summary",
    _Obstacle.OUTSIDE_THE_FILE: "the footer puts its pages outside the file",
}
_HEADER_FAULTS = {
    _HeaderFault.UNKNOWN_CODEC: "colops does not read the codec {codec}",
    _HeaderFault.READ_FAILED: "the file could not be read here; it may have been cut short meanwhile",
    _HeaderFault.PAGES_END_EARLY: "the pages end after {found} of {limit} values",
    _HeaderFault.BAD_HEADER: "the page header is damaged",
    _HeaderFault.HEADER_TOO_LARGE: "the page header is over the limit of {limit} bytes",
    _HeaderFault.PAGE_PAST_CHUNK: "the page claims {found} bytes, but only {limit} are left",
    _HeaderFault.IMPOSSIBLE_SIZE: "the page claims {found} bytes, which its {limit} stored bytes cannot give",
    _HeaderFault.LEVELS_PAST_PAGE: "the levels claim {found} bytes of a page of {limit}",
    _HeaderFault.TOO_MANY_VALUES: "the pages hold {found} values or more, but the footer says {limit}",
    _HeaderFault.WRONG_VALUE_COUNT: "the footer gives it {found} values in {limit} rows",
    _HeaderFault.UNKNOWN_ENCODING: "colops does not read the encoding {encoding} for {physical} values",
    _HeaderFault.UNKNOWN_LEVEL_ENCODING: "colops does not read the encoding {encoding} for levels",
    _HeaderFault.LATE_DICTIONARY: "a dictionary page comes after other pages",
    _HeaderFault.NO_DICTIONARY: "the page needs a dictionary, but none comes before it",
    _HeaderFault.DICTIONARY_TOO_SHORT: "a dictionary of {limit} bytes cannot hold {found} values",
}


def name_in(enum: Any, number: int) -> str:
    return next((member.name for member in enum if member == number), f"number {number}")


class RowGroup(NamedTuple):
    footer: Footer
    number: int  # in its file
    file_number: int  # in the data set

    @property
    def rows(self) -> int:
        return self.footer.rows[self.number]


@dataclass(frozen=True)
class PageNames:
    """Puts a page's `place` in words. It holds names only, since it lives until the next wait."""

    row_groups: tuple[tuple[str, int], ...]
    columns: tuple[str, ...]

    def chunk(self, number: int) -> str:
        group, column = divmod(number, len(self.columns))
        file, row_group = self.row_groups[group]
        return f"{file}, row group {row_group}, column {self.columns[column]!r}"

    def __call__(self, place: int) -> str:
        return f"{self.chunk(place >> 32)}, page {place % 2**32}"


class PageTable:
    """Chunk `g * len(leaves) + l` is leaf l of row group g. All the files have one schema."""

    def __init__(self, device: Device, columns: Sequence[Node], groups: Sequence[RowGroup], decompress: str) -> None:
        self.columns, self.groups = columns, groups
        self.leaves: list[Leaf] = [leaf for c in columns for leaf in ((c.leaf,) if c.leaf else c.leaves())]
        paths = tuple(leaf.path for leaf in self.leaves)
        self.names = PageNames(tuple((group.footer.file.name, group.number) for group in groups), paths)
        self.chunks = np.zeros(len(groups) * len(self.leaves), CHUNK)
        self.pages = np.zeros(0, PAGE)
        self.files: list[File] = []
        self.file_numbers = np.zeros(len(self.chunks), np.int64)
        self._fetched: list[Any] = []
        if len(self.chunks):
            self._describe_chunks()
            self._walk(routing(device, self.chunks, decompress))

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.groups)

    def by_leaf(self, chunks: NDArray[Any]) -> NDArray[Any]:
        """The same memory, with a row for each row group and a column for each leaf."""
        return chunks.reshape(len(self.groups), len(self.leaves))

    def _describe_chunks(self) -> None:
        table, numbers = self.by_leaf(self.chunks), np.array([leaf.number for leaf in self.leaves])
        rows_by_file: dict[Footer, list[int]] = {}
        for row, group in enumerate(self.groups):
            rows_by_file.setdefault(group.footer, []).append(row)
        for footer, rows in rows_by_file.items():
            own = as_records(footer.chunks)[[self.groups[row].number for row in rows]].take(numbers, 1).view(CHUNK)
            self._fetched.append(footer.file.attach(own.reshape(-1)))
            as_records(table)[rows] = as_records(own)
            self.by_leaf(self.file_numbers)[rows] = len(self.files)
            self.files.append(footer.file)
        for name, values in zip(LEAF_FIELDS, zip(*self.leaves, strict=True), strict=False):
            table[name] = values
        self.chunks["number"] = np.arange(len(self.chunks))

    def _walk(self, routes: bytes) -> None:
        step = len(self.chunks) if len(self.files) <= OPEN_FILES else OPEN_FILES * len(self.leaves)
        problem = np.zeros(1, abi.dtype("HeaderProblem"))
        parts: list[NDArray[Any]] = []
        for first in range(0, len(self.chunks), step):
            with ExitStack() as stack:
                self.open(chunks := self.chunks[first : first + step], stack)
                arguments = (chunks.ctypes.data, len(chunks), routes, library.THREADS, problem.ctypes.data)
                tables = library.tables(_walk_pages, arguments, PAGE)
            if not tables:
                raise self._header_error(*problem[0].tolist())
            if parts:
                chunks["first_page"] += sum(map(len, parts))
            parts.append(as_records(tables[0]))
        self.pages = (parts[0] if len(parts) == 1 else np.concatenate(parts)).view(PAGE)

    def _header_error(self, fault: int, place: int, found: int, limit: int) -> ParquetError:
        physical = Physical(self.chunks["physical"][place >> 32]).name
        names = {"physical": physical, "encoding": name_in(Encoding, found), "codec": name_in(Codec, found)}
        is_obstacle = fault == _HeaderFault.OBSTACLE
        words = _OBSTACLES[found] if is_obstacle else _HEADER_FAULTS[fault].format(found=found, limit=limit, **names)
        is_whole_chunk = is_obstacle or fault == _HeaderFault.UNKNOWN_CODEC
        return ParquetError(f"{self.names.chunk(place >> 32) if is_whole_chunk else self.names(place)}: {words}")

    def open(self, chunks: NDArray[Any], stack: ExitStack) -> None:
        """Gives the chunks their files' descriptors, which are good until the stack closes."""
        numbers = self.file_numbers[chunks["number"]].tolist()
        descriptors = {number: self.files[number].descriptor(stack) for number in set(numbers)}
        chunks["file"] = [descriptors[number] for number in numbers]

        def name_files(kind: Any, *_: Any) -> None:
            if kind is EOFError:
                names = ", ".join(self.files[number].name for number in sorted(descriptors))
                raise ParquetError(f"{names}: a file became shorter while it was being read") from None

        stack.push(name_files)

    def release_files(self) -> None:
        """Drops what was fetched, once it has all been uploaded."""
        self._fetched.clear()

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

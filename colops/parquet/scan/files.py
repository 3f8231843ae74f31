"""Finds the files that a source names, and reads their bytes: on disk, in memory, or behind a URL or a file object."""

from __future__ import annotations

import errno
import glob
import io
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...native.threads import FETCH_THREADS, for_each
from ..format.file import File

_FETCH_BYTES = 2**25  # adjacent chunks are fetched together up to this size


class LocalFile(File):
    """A file on disk. It is opened for each use, so that a data set may have more files than a process can open."""

    def __init__(self, path: str, folders: Sequence[str] = ()) -> None:
        self.name, self.folders = path, folders
        self._path = os.path.abspath(path)
        status = os.stat(path)
        self.size, self._identity = status.st_size, self._identify(status)

    @staticmethod
    def _identify(status: os.stat_result) -> tuple[int, ...]:
        return status.st_size, status.st_mtime_ns

    def descriptor(self, stack: ExitStack) -> int:
        descriptor = os.open(self._path, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        if self._identify(os.fstat(descriptor)) != self._identity:
            raise self.changed_error()
        return descriptor

    def read(self, offset: int, size: int) -> bytes:
        with ExitStack() as stack:
            return os.pread(self.descriptor(stack), size, offset)


class MemoryFile(File):
    def __init__(self, data: Any) -> None:
        self._bytes = np.frombuffer(data, np.uint8)
        self.name, self.size = "<bytes>", self._bytes.size

    def read(self, offset: int, size: int) -> NDArray[np.uint8]:
        return self._bytes[offset : offset + size]

    def attach(self, chunks: NDArray[Any]) -> None:
        chunks["start"] += self._bytes.ctypes.data
        chunks["limit"] += self._bytes.ctypes.data


class FetchedFile(File):
    """A file behind a URL or a file object. The ranges that a read needs are fetched to memory first."""

    def __init__(self, name: str, size: int, read: Callable[[int, int], Any], folders: Sequence[str] = ()) -> None:
        self.name, self.size, self.folders = name, size, folders
        self._read = read

    def read(self, offset: int, size: int) -> Any:
        data = self._read(offset, size)
        if len(data) != size:
            raise self.changed_error()
        return data

    def attach(self, chunks: NDArray[Any]) -> list[NDArray[np.uint8]]:
        """Fetches the chunks, with neighbours joined into one request, and points them at the fetched bytes."""
        ranges: list[list[int]] = []
        wanted = chunks[chunks["levels"] > 0]
        for start, limit in sorted(zip(wanted["start"].tolist(), wanted["limit"].tolist(), strict=True)):
            if ranges and (start < ranges[-1][1] or start == ranges[-1][1] < ranges[-1][0] + _FETCH_BYTES):
                ranges[-1][1] = max(limit, ranges[-1][1])
            else:
                ranges.append([start, limit])
        fetched: list[Any] = [None] * len(ranges)

        def fetch(number: int) -> None:
            start, limit = ranges[number]
            fetched[number] = np.frombuffer(self.read(start, limit - start), np.uint8)

        for_each(fetch, range(len(ranges)), FETCH_THREADS)
        if ranges:
            starts = np.array([start for start, _ in ranges], np.uint64)
            shifts = np.array([data.ctypes.data for data in fetched], np.uint64) - starts
            shift = shifts[np.searchsorted(starts, chunks["start"], "right") - 1]
            chunks["start"] += shift
            chunks["limit"] += shift
        return fetched


def find_files(source: Any, *, in_list: bool = False) -> list[File]:
    """Lists the files of a source. The folders of a single file count as partitions only if it is `in_list`."""
    if isinstance(source, (list, tuple)):
        if not source:
            raise ValueError("the list of files is empty")
        return [file for item in source for file in find_files(item, in_list=True)]
    if isinstance(source, (bytes, bytearray, memoryview, pa.Buffer, np.ndarray)):
        return [MemoryFile(source)]
    if hasattr(source, "read") and hasattr(source, "seek"):
        return [_from_file_object(source)]
    if not isinstance(source, (str, os.PathLike)):
        raise TypeError(f"a source is a path, a URL, bytes, a file object or a list, not a {type(source).__name__}")
    path = os.path.expanduser(os.fsdecode(source))
    files = _remote_files(path, in_list) if "://" in path else _local_files(path, in_list)
    if not files:
        raise FileNotFoundError(errno.ENOENT, "No Parquet files found", path)
    return files


def _folders(path: str) -> list[str]:
    return path.split("/")[:-1]


def _is_data(relative: str) -> bool:
    """Writers leave markers and checksums beside the data, under names that begin with a dot or an underscore."""
    return not any(part.startswith((".", "_")) for part in relative.split("/"))


def _local_files(path: str, in_list: bool) -> list[File]:
    if os.path.isdir(path):
        found = glob.glob("**", root_dir=path, recursive=True)
        names = sorted(name for name in found if _is_data(name) and os.path.isfile(os.path.join(path, name)))
        return [LocalFile(os.path.join(path, name), _folders(name)) for name in names]
    if set(path).isdisjoint("*?[") or os.path.exists(path):
        return [LocalFile(path, _folders(path) if in_list else ())]
    named = set(path.split("/"))
    found = glob.glob(path, recursive=True)
    matches = sorted(match for match in found if all(part in named or _is_data(part) for part in match.split("/")))
    return [LocalFile(match, _folders(match)) for match in matches if os.path.isfile(match)]


def _read_remote(filesystem: Any, path: str, offset: int, size: int) -> Any:
    with filesystem.open_input_file(path) as file:
        return file.read_at(size, offset)


def _remote_files(url: str, in_list: bool) -> list[File]:
    import pyarrow.fs as fs

    filesystem, path = fs.FileSystem.from_uri(url)
    if isinstance(filesystem, fs.LocalFileSystem):
        return _local_files(path, in_list)

    def fetched(info: Any, folders: Sequence[str]) -> File:
        # The name leaves out the rest of the URL, which may hold a password.
        name = f"{url.partition('://')[0]}://{info.path}"
        return FetchedFile(name, info.size, partial(_read_remote, filesystem, info.path), folders)

    top = filesystem.get_file_info(path)
    if top.type == fs.FileType.NotFound:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    if top.is_file:
        return [fetched(top, _folders(path) if in_list else ())]
    infos = filesystem.get_file_info(fs.FileSelector(path, recursive=True))
    by_name = {info.path.removeprefix(path).lstrip("/"): info for info in infos if info.is_file}
    return [fetched(by_name[name], _folders(name)) for name in sorted(by_name) if _is_data(name)]


def _from_file_object(file: Any) -> File:
    if isinstance(file, io.TextIOBase):
        raise TypeError('a Parquet file must be opened in binary mode, "rb"')
    lock = threading.Lock()

    def read(offset: int, size: int) -> bytes:
        with lock:
            file.seek(offset)
            parts = []
            while size and (part := file.read(size)):  # a raw file may give less than was asked
                parts.append(part)
                size -= len(part)
            return b"".join(parts)

    file.seek(0, os.SEEK_END)
    return FetchedFile(str(getattr(file, "name", "<file object>")), file.tell(), read)

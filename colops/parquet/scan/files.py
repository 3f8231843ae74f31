"""Finds the files that a source names, and reads their bytes: on disk, in memory, or behind a URL or a file object."""

from __future__ import annotations

import errno
import io
import operator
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
from .listing import files_matching, files_under, has_wildcards, is_hidden

_FETCH_BYTES = 2**25  # adjacent chunks are fetched together up to this size
_attributes = operator.attrgetter("st_mode", "st_uid", "st_gid", "st_nlink")


class LocalFile(File):
    """A file on disk. It is opened for each use, so that a data set may have more files than a process can open."""

    def __init__(self, path: str, status: os.stat_result, folders: Sequence[str] = ()) -> None:
        self.name, self.size, self.folders = path, status.st_size, folders
        # `abspath` would drop "link/..", which leads to the parent of the link's target.
        self._path = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        self._status, self._host = status, os.uname().nodename

    def _has_changed(self, now: os.stat_result) -> bool:
        then = self._status
        if (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
            return True
        if os.uname().nodename != self._host:  # another machine may have other inodes for the same file
            return False
        # Tools that copy a file can set its modification time, but not its ctime. A chmod, a chown or a new hard link
        # moves the ctime too, and is harmless.
        is_rewritten = now.st_ctime_ns != then.st_ctime_ns and _attributes(now) == _attributes(then)
        return is_rewritten or now.st_ino != then.st_ino

    def descriptor(self, stack: ExitStack) -> int:
        descriptor = os.open(self._path, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        if self._has_changed(os.fstat(descriptor)):
            raise self.changed_error()
        return descriptor

    def read(self, offset: int, size: int) -> bytes:
        with ExitStack() as stack:
            descriptor = self.descriptor(stack)
            data = os.pread(descriptor, size, offset)
            while len(data) < size:  # one call gives a little under 2 GiB at most
                if not (more := os.pread(descriptor, size - len(data), offset + len(data))):
                    raise self.changed_error()
                data += more
            return data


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
    is_url = "://" in path or path.startswith("file:/")
    files = _remote_files(path, in_list) if is_url else _local_files(path, in_list)
    if not files:
        raise FileNotFoundError(errno.ENOENT, "No Parquet files found", path)
    return files


def _folders(path: str) -> list[str]:
    return path.split("/")[:-1]


def _local_files(path: str, in_list: bool) -> list[File]:
    if os.path.isdir(path):
        top = os.path.join(path, "")
        return [LocalFile(name, status, _folders(name.removeprefix(top))) for name, status in files_under(top).items()]
    if not has_wildcards(path) or os.path.lexists(path):
        return [LocalFile(path, os.stat(path), _folders(path) if in_list else ())]
    return [LocalFile(name, status, _folders(name)) for name, status in files_matching(path).items()]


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
    names = sorted(name for name in by_name if not any(map(is_hidden, name.split("/"))))
    return [fetched(by_name[name], _folders(name)) for name in names]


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

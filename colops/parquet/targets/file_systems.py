"""The few things that a write asks of the local disk, or of a store."""

from __future__ import annotations

import os
import posixpath
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ..scan.stores import Store
from .sinks import DiskSink, Sink, StreamSink

_WITHOUT_FOLDERS = ("s3", "gs", "gcs", "abfs", "abfss", "az")
_LARGEST_COPY = 5 * 2**30  # S3 has no move, and pyarrow copies an object in one request, which has this limit


class Disk:
    most_open_files = None

    def name(self, path: str) -> str:
        return path

    def is_folder(self, path: str) -> bool | None:
        """None if nothing is there."""
        return os.path.isdir(path) if os.path.exists(path) else None

    def make_folder(self, path: str) -> list[str]:
        """Returns the folders that it made, outermost first."""
        try:
            os.mkdir(path)
        except FileExistsError:
            if not os.path.isdir(path):
                raise
            return []
        except FileNotFoundError:
            return self.make_folder(posixpath.dirname(path)) + self.make_folder(path)
        return [path]

    def files_in(self, folder: str, is_recursive: bool) -> list[str]:
        if not os.path.isdir(folder):
            return []
        with os.scandir(folder) as entries:
            found = [(entry.path, entry.is_dir(follow_symlinks=False), entry.is_file()) for entry in entries]
        inner = [path for path, is_folder, _ in found if is_folder and is_recursive]
        return [path for path, _, is_file in found if is_file] + [p for f in inner for p in self.files_in(f, True)]

    def head(self, path: str, size: int) -> bytes:
        with open(path, "rb") as file:
            return file.read(size)

    def sink(self, path: str, name: str) -> Sink:
        return DiskSink(path, name)

    def move(self, source: str, target: str) -> None:
        with suppress(FileNotFoundError):  # a private file must not become a public one
            shutil.copymode(target, source)
        os.replace(source, target)

    def remove(self, path: str) -> None:
        os.unlink(path)


class Remote:
    most_open_files = 64  # each holds a connection and a part's worth of memory

    def __init__(self, store: Store) -> None:
        self._store, self._filesystem = store, store.as_pyarrow()

    def _request(self, path: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._store.request(path, partial(function, *arguments))

    def name(self, path: str) -> str:
        return self._store.name(path)

    def is_folder(self, path: str) -> bool | None:
        try:
            return self._store.status(path).size is None
        except FileNotFoundError:
            return None

    def make_folder(self, path: str) -> list[str]:
        if self._store.scheme not in _WITHOUT_FOLDERS:
            self._request(path, self._filesystem.create_dir, path)
        return []

    def files_in(self, folder: str, is_recursive: bool) -> list[str]:
        return [entry.path for entry in self._store.entries(folder, is_recursive) if entry.size is not None]

    def head(self, path: str, size: int) -> bytes:
        return bytes(self._store.read(path, None, 0, size)) if self._store.status(path).size else b""

    def sink(self, path: str, name: str) -> Sink:
        open_stream = partial(self._filesystem.open_output_stream, path, compression=None)
        return StreamSink(name, open_stream, partial(self._store.request, path), owns_stream=True)

    def move(self, source: str, target: str) -> None:
        filesystem = self._filesystem
        if filesystem.type_name != "s3" or (self._store.status(source).size or 0) <= _LARGEST_COPY:
            self._request(target, filesystem.move, source, target)
            return

        def copy() -> None:
            with filesystem.open_input_stream(source, None) as old, filesystem.open_output_stream(target, None) as new:
                new.upload(old, 2**26)

        self._request(target, copy)
        self.remove(source)

    def remove(self, path: str) -> None:
        self._request(path, self._filesystem.delete_file, path)

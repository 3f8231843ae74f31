"""`Destination`: names the files of a write, and makes them appear all together or not at all.

A file is written under a hidden name beside its real one, which begins with a dot and does not end in `.parquet`. So
no reader takes it for data, even if the process is killed.
"""

from __future__ import annotations

import copy
import errno
import io
import os
import posixpath
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ...native.threads import for_each_request
from ..scan.listing import is_hidden
from ..scan.stores import Locator
from .file_systems import Disk, Remote
from .sinks import Sink, StreamSink

MAGIC = b"PAR1"


class Staged(NamedTuple):
    hidden_path: str
    path: str
    shown: str  # as the caller would name it


class StreamDestination:
    """A file object, a device or a pipe. It has no name to hide, so a failed write leaves it without a footer."""

    is_folder, most_open_files = False, None

    def __init__(self, name: str | None, open_stream: Callable[[], Any]) -> None:
        self._name, self._open = name, open_stream

    def new_sink(self, partition: str) -> Sink:
        return StreamSink(self._name or "", self._open, lambda call: call(), owns_stream=self._name is not None)

    def commit(self) -> list[str]:
        return [self._name] if self._name else []

    def discard(self) -> None:
        """What has been written cannot be taken back."""


class Destination:
    """It pickles, so that workers can each write a `share` of it."""

    def __init__(self, system: Disk | Remote, path: str, shown: str, is_folder: bool, existing: str) -> None:
        self._system, self._path, self._shown, self._existing = system, path, shown, existing
        self.is_folder, self.most_open_files = is_folder, system.most_open_files
        # Names begin with the time, so that a reader meets the rows of a later write after those of an earlier one.
        self._token = self._stem = f"{time.time_ns() // 1000:014x}{secrets.token_hex(4)}"
        self.staged: list[Staged] = []
        self._folders: set[str] = set()
        self._new_folders: list[str] = []
        self._has_begun_commit = False
        if existing == "error" and (self._data_files(path, True) if is_folder else system.is_folder(path) is False):
            raise FileExistsError(errno.EEXIST, 'There is data here already, and existing="error"', shown)
        if existing == "replace" and is_folder and system.is_folder(posixpath.join(path, "_delta_log")):
            raise ValueError(f"{shown} holds a Delta table, whose log would name the files that were replaced")

    def share(self, number: int) -> Destination:
        """A destination for one of several writers. Add what it has `staged` to this one's."""
        part = copy.copy(self)
        part._stem, part.staged, part._folders, part._new_folders = f"{self._token}-{number:05}", [], set(), []
        return part

    def new_sink(self, partition: str) -> Sink:
        """`partition` is the file's folder within the destination, if any."""
        path, shown = self._path, self._shown
        if self.is_folder:
            name = posixpath.join(partition, f"part-{self._stem}-{len(self.staged):06}.parquet")
            path, shown = posixpath.join(path, name), posixpath.join(shown, name)
            if (folder := posixpath.dirname(path)) not in self._folders:
                self._new_folders += self._system.make_folder(folder)
                self._folders.add(folder)
        # A task that is run again must not meet its own earlier files.
        hidden = posixpath.join(posixpath.dirname(path), f".{self._token}-{secrets.token_hex(8)}.unfinished")
        self.staged.append(Staged(hidden, path, shown))
        return self._system.sink(hidden, shown)

    def _data_files(self, folder: str, is_recursive: bool) -> list[str]:
        """Other files, such as a note that someone has left there, are never removed."""
        system, depth = self._system, len(folder.strip("/").split("/"))
        paths = system.files_in(folder, is_recursive)
        visible = [path for path in paths if not any(map(_hides_data, path.strip("/").split("/")[depth:]))]
        return [path for path in visible if path.endswith(".parquet") or system.head(path, len(MAGIC)) == MAGIC]

    def _for_each(self, function: Callable[[Any], Any], items: Iterable[Any]) -> None:
        if isinstance(self._system, Remote):
            return for_each_request(function, items)
        for item in items:
            function(item)

    def commit(self) -> list[str]:
        """Gives every file its name, and then removes what it replaces. All must be whole."""
        older: list[str] = []
        if self._existing == "replace" and self.is_folder:
            folders = {posixpath.dirname(file.path) for file in self.staged}
            self._for_each(lambda folder: older.extend(self._data_files(folder, False)), folders)
        self._has_begun_commit = True
        self._for_each(lambda file: self._system.move(file.hidden_path, file.path), self.staged)
        written, self.staged, self._new_folders = self.staged, [], []  # from here on, a failure must not remove them
        self._for_each(partial(self._remove, ignored=FileNotFoundError), older)
        return [file.shown for file in written]

    def _remove(self, path: str, ignored: type[OSError] = OSError) -> None:
        with suppress(ignored):
            self._system.remove(path)

    def discard(self) -> None:
        """Removes all that this write made, as far as it can."""
        paths = [file.hidden_path for file in self.staged]
        paths += [file.path for file in self.staged if self.is_folder and self._has_begun_commit]
        self._for_each(self._remove, paths)
        for folder in reversed(self._new_folders):
            with suppress(OSError):
                os.rmdir(folder)
        self.staged, self._new_folders = [], []

    def discard_shares(self) -> None:
        """`discard`, for the files of other writers that have not said what they made."""
        self.discard()
        found = self._system.files_in(self._path, True)
        self._for_each(self._remove, [path for path in found if self._token in posixpath.basename(path)])


def _hides_data(name: str) -> bool:
    return is_hidden(name) and not (name.startswith("_") and "=" in name)


def find_destination(
    where: Any, needs_folder: bool, existing: str, filesystem: Any, storage_options: Mapping[str, Any] | None
) -> Destination | StreamDestination:
    if existing not in ("add", "error", "replace"):
        raise ValueError(f'existing is "add", "error" or "replace", not {existing!r}')
    if not isinstance(where, (str, os.PathLike)):
        if not hasattr(where, "write") or isinstance(where, io.TextIOBase):
            raise TypeError(f"Parquet is written to a path, a URL or a binary file, not to a {type(where).__name__}")
        if needs_folder or filesystem is not None or storage_options:
            raise ValueError(
                "partition_by, max_file_bytes, filesystem and storage_options need a path, not a file object"
            )
        return StreamDestination(None, lambda: where)
    if not (text := os.fsdecode(where)):
        raise ValueError("the path is empty")
    store, path, _ = Locator(filesystem, storage_options)(text)
    system, path = (Remote(store), path) if store else (Disk(), os.path.expanduser(path))
    shown = system.name(path) if filesystem is None or "://" in text else text
    is_folder = system.is_folder(path)
    if needs_folder or is_folder or text.endswith("/"):
        if is_folder is False:
            raise NotADirectoryError(errno.ENOTDIR, "This write needs a folder, but that is a file", shown)
        return Destination(system, path if store else os.path.realpath(path), shown, True, existing)
    if store is None and is_folder is False and not os.path.isfile(path):
        return StreamDestination(shown, partial(open, path, "wb"))
    # A link is written through, and not replaced. The working folder may change before the write ends.
    return Destination(system, path if store else os.path.realpath(path), shown, False, existing)

"""`FileNamer`: gives each new file of a write its name, and decides where its bytes go until it is committed.

A file must not show under its name before all are whole. There are two ways to keep it out of sight:

- It is written under a *hidden name* beside its own, which begins with a dot and does not end in `.parquet`, and is
  then moved. No reader takes it for data, even if the process is killed.
- In an object store, its upload is *deferred*: it goes to the file's own name, and only the commit completes it. That
  needs no copy and no right to delete, but only so many uploads can stay open.

Past that number, a file that could not be moved goes straight to its name, and shows as soon as it is whole.
"""

from __future__ import annotations

import copy
import posixpath
import secrets
import time
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple, Self

import pyarrow as pa

from ...io.disk import DISK
from ...io.locations import PublicName
from ...io.sinks import DiskSink, Sink, StreamSink
from ...io.stores import Store
from ...parquet.write.file_statistics import FileStatistics
from .partition_folders import PartitionFolders
from .partitions import Partition

_MOST_DEFERRED_UPLOADS = 64


class Target(NamedTuple):
    """The file or the folder that a write goes to."""

    store: Store
    path: str  # with no links in it
    name: PublicName
    is_folder: bool

    @property
    def folder(self) -> str:
        return self.path if self.is_folder else posixpath.dirname(self.path)


class NewFile(NamedTuple):
    path: str
    name: str  # as the caller would name it
    hidden_path: str | None = None  # where it is until the commit, if it has a hidden name
    upload: StreamSink | None = None  # its stream, if it is not on the local disk


class WrittenFile(NamedTuple):
    """The record of a whole file, which is all that a committer learns of it."""

    file: NewFile
    size: int
    rows: int
    keys: pa.Schema  # the partition keys
    partition: Partition
    statistics: FileStatistics


class FileNamer:
    """Names files. `replaces_file` says that the target is an existing file. `is_private` shuts other users out."""

    ending = ".parquet"

    def __init__(self, target: Target, *, replaces_file: bool = False, is_private: bool = False) -> None:
        self.target, self._replaces_file, self._is_private = target, replaces_file, is_private
        self.will_sync = replaces_file  # the commit syncs its files
        # Names begin with the time, so that a reader meets the rows of a later write after those of an earlier one.
        self.token = self._stem = f"{time.time_ns() // 1000:014x}{secrets.token_hex(4)}"
        self._most_deferred = _MOST_DEFERRED_UPLOADS
        self.forget_files()

    def forget_files(self) -> None:
        self.files: list[NewFile] = []
        self.new_folders: list[str] = []  # outermost first
        self._known_folders: set[str] = set()
        self._folders: PartitionFolders | None = None

    @cached_property
    def may_remove(self) -> bool:
        return self.target.store.may_remove(self.target.folder)

    @cached_property
    def can_move(self) -> bool:
        return self.target.store.has_faithful_moves(self.target.folder) and self.may_remove

    def for_worker(self, stem: str) -> Self:
        """Returns a namer for another process, with `stem` in its names. It defers no upload, and it pickles."""
        _ = self.may_remove, self.can_move  # asked once, and not by every worker
        namer = copy.copy(self)
        namer._stem, namer._most_deferred = f"{self._stem}-{stem}", 0
        namer.forget_files()
        return namer

    def prepare(self, keys: Sequence[pa.Field], partitions: Sequence[Partition]) -> None:
        """Finds the folders of these partitions, all at once, or refuses them before any has a file."""
        self._folders = self._folders or PartitionFolders(self.target.store, self.target.path, keys)
        self._folders.find(partitions)

    def make_folder(self, path: str) -> None:
        if path not in self._known_folders:
            self.new_folders += self.target.store.make_folder(path)
            self._known_folders.add(path)

    def new_file(self, partition: Partition) -> tuple[NewFile, Sink]:
        """Names a file in a partition that has been prepared, and returns it with the sink that takes its bytes."""
        store, path, (name, _), is_folder = self.target
        if is_folder:
            below = posixpath.join(self._folder_of(partition), f"part-{self._stem}-{len(self.files):06}{self.ending}")
            path, name = posixpath.join(path, below), self.target.name.joined(below)
            self.make_folder(posixpath.dirname(path))
        may_defer = len(self.files) < self._most_deferred
        hidden = posixpath.join(posixpath.dirname(path), f".{self.token}-{secrets.token_hex(8)}.unfinished")
        file = NewFile(path, name, hidden if self._needs_hidden_name(may_defer) else None)
        if store is DISK:
            sink: Sink = DiskSink(file.hidden_path or path, name, self._is_private, self.will_sync)
        else:
            is_deferred, create = may_defer and not file.hidden_path, partial(store.create, file.hidden_path or path)
            sink = upload = StreamSink(name, create, partial(store.request, path), closes_stream=not is_deferred)
            file = file._replace(upload=upload)
        self.files.append(file)
        return file, sink

    def _folder_of(self, partition: Partition) -> str:
        return self._folders[partition] if self._folders else ""

    def _needs_hidden_name(self, may_defer: bool) -> bool:
        store = self.target.store
        if store.hides_uploads and may_defer:
            return False
        if self._replaces_file:  # opening a stream to its own name would already destroy the older file
            return True
        return (self.target.is_folder or not store.is_object_store) and self.can_move

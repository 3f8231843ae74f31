"""Finds the data files under a folder, or those that match a glob, by the same rules on disk and in a store.

`glob` and `os.walk` pass over what they cannot read, which would lose rows. Here that raises its `OSError`.
"""

import fnmatch
import os
import posixpath
import stat
import sys
import warnings
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any

from .stores import Entry, Store

_FOLDER_MARKER = "_$folder$"  # Hadoop's tools end the name of an empty object with this, to stand for a folder
_PACKAGE = __name__.partition(".")[0]


def is_hidden(name: str) -> bool:
    """Writers leave markers and checksums beside the data, under names that begin with a dot or an underscore."""
    return name.startswith((".", "_")) or name.endswith(_FOLDER_MARKER)


def has_wildcards(path: str) -> bool:
    return not set(path).isdisjoint("*?[")


class Tree(ABC):
    """Folders and files, for one search. The searches give each file's status by its path, in the order of paths."""

    def __init__(self) -> None:
        self._tables: dict[str, str] = {}  # the folders of lake tables that were met, and what reads each

    @abstractmethod
    def _children(self, folder: str) -> dict[str, bool]:
        """Each name in the folder, and whether it is a folder."""

    @abstractmethod
    def _exists(self, path: str) -> bool: ...

    @abstractmethod
    def _is_folder(self, path: str) -> bool: ...

    @abstractmethod
    def _file(self, path: str) -> tuple[int, Any] | None:
        """A file's size and status. None for anything else."""

    def _identify(self, folder: str) -> Hashable:
        return folder

    def _name(self, path: str) -> str:
        return path

    def _names_in(self, folder: str) -> Iterable[str]:
        """The folder may lie outside the search."""
        return self._children(folder)

    def files_under(self, folder: str) -> dict[str, Any]:
        return self._data_files(self._descendants(folder))

    def files_matching(self, pattern: str, start: str) -> dict[str, Any]:
        """`**` stands for any number of folders, and no wildcard matches a hidden name."""
        *folder_parts, last = pattern.split("/")
        folders = [start]
        for part in filter(None, folder_parts):
            found = [path for folder in folders for path in self._matches(folder, part) if self._is_folder(path)]
            folders = list(dict.fromkeys(folders + found)) if part == "**" else found
        return self._data_files([path for folder in folders for path in self._matches(folder, last)])

    def _data_files(self, paths: list[str]) -> dict[str, Any]:
        files = {path: file for path in sorted(paths) if (file := self._file(path))}
        for folder, function in self._tables.items():
            _warn(
                f"{self._name(folder or '.')} holds a table with a log, which a plain read ignores: it may give "
                f"deleted rows, and miss renamed columns. Use colops.{function}"
            )
        if empty := [path for path, (size, _) in files.items() if not size]:
            more = f", and so were {len(empty) - 1} more" if len(empty) > 1 else ""
            _warn(f"{self._name(empty[0])} has no bytes, and was skipped{more}")
        return {path: status for path, (size, status) in files.items() if size}

    def _matches(self, folder: str, part: str) -> list[str]:
        if part == "**":
            return self._descendants(folder)
        if not has_wildcards(part):
            return [path] if self._exists(path := posixpath.join(folder, part)) else []
        visible, underscored = self._sort_out(folder)
        if underscored := fnmatch.filter(underscored, part):
            beside = (self._holds_data(posixpath.join(folder, name), is_folder) for name, is_folder in visible.items())
            underscored = underscored if part.startswith("_") or not any(beside) else []
        return [posixpath.join(folder, name) for name in fnmatch.filter(visible, part) + underscored]

    def _descendants(self, folder: str, above: tuple[Hashable, ...] = ()) -> list[str]:
        """Follows links, but not one back to a folder that it is inside. `above` identifies those folders."""
        above = above or (self._identify(folder),)
        visible, underscored = self._sort_out(folder)
        paths: list[str] = []

        def add(children: dict[str, bool]) -> None:
            for name, is_folder in children.items():
                path = posixpath.join(folder, name)
                if not is_folder:
                    paths.append(path)
                elif (identity := self._identify(path)) not in above:
                    paths.extend([path, *self._descendants(path, (*above, identity))])

        add(visible)
        if underscored and not any(self._holds_data(path, False) for path in paths):
            add(dict.fromkeys(underscored, True))
        return paths

    def _holds_data(self, path: str, is_folder: bool) -> bool:
        return any((file := self._file(one)) and file[0] for one in (self._descendants(path) if is_folder else [path]))

    def _sort_out(self, folder: str) -> tuple[dict[str, bool], list[str]]:
        """Returns a folder's visible children, and its `_key=value` folders, which count only if no data is beside."""
        children = self._children(folder)
        visible = {name: is_folder for name, is_folder in children.items() if not is_hidden(name)}
        parent, own_name = posixpath.split(folder.rstrip("/"))
        if children.get("_delta_log"):
            self._tables[folder] = "read_delta"
        if children.get("metadata") and self._is_iceberg(folder):
            self._tables[folder] = "read_iceberg"
            del visible["metadata"]
        if own_name == "data" and self._is_iceberg(parent):
            self._tables.setdefault(parent, "read_iceberg")
        return visible, [name for name, is_folder in children.items() if is_folder and name[:1] == "_" and "=" in name]

    def _is_iceberg(self, folder: str) -> bool:
        with suppress(OSError):  # this only decides on a warning, and the folder may be absent or closed to us
            return any(".metadata.json" in name for name in self._names_in(posixpath.join(folder, "metadata")))
        return False


class LocalTree(Tree):
    def _children(self, folder: str) -> dict[str, bool]:
        with os.scandir(folder or ".") as listing:
            # `isdir` never raises, and what is hidden need not be readable.
            return {entry.name: os.path.isdir(entry) if entry.name[0] in "._" else entry.is_dir() for entry in listing}

    def _exists(self, path: str) -> bool:
        try:
            os.lstat(path)
        except FileNotFoundError:
            return False
        return True

    def _is_folder(self, path: str) -> bool:
        return stat.S_ISDIR(os.stat(path).st_mode)

    def _file(self, path: str) -> tuple[int, Any] | None:
        return (status.st_size, status) if stat.S_ISREG((status := os.stat(path)).st_mode) else None

    def _identify(self, folder: str) -> Hashable:
        status = os.stat(folder or ".")
        return status.st_dev, status.st_ino


class ListedTree(Tree):
    """What one listing of a store's folder gave. An empty object that has the name of a folder only marks it."""

    def __init__(self, store: Store, top: str, entries: list[Entry]) -> None:
        super().__init__()
        self._store, self._top = store, posixpath.join(top, "")
        self._files: dict[str, Entry] = {}
        self._folders: dict[str, dict[str, bool]] = defaultdict(dict)
        for entry in entries:
            # Some file systems add or drop a slash at the start, and a key may have two in a row.
            below = entry.path.lstrip("/").removeprefix(self._top.lstrip("/"))
            *folders, name = f"{below}/".split("/") if entry.size is None else below.split("/")
            folder = top
            for child in filter(None, folders):
                self._folders[folder][child] = True
                folder = posixpath.join(folder, child)
            self._folders.setdefault(folder, {})
            if name:
                self._folders[folder].setdefault(name, False)
                self._files[posixpath.join(folder, name)] = entry

    def _children(self, folder: str) -> dict[str, bool]:
        return self._folders.get(folder, {})

    def _exists(self, path: str) -> bool:
        return path in self._files or path in self._folders

    def __contains__(self, path: str) -> bool:
        return self._exists(path)

    def _is_folder(self, path: str) -> bool:
        return path in self._folders

    def _file(self, path: str) -> tuple[int, Any] | None:
        entry = self._files.get(path)
        return (entry.size or 0, entry) if entry and (entry.size or path not in self._folders) else None

    def _name(self, path: str) -> str:
        return self._store.name(path)

    def _names_in(self, folder: str) -> Iterable[str]:
        if self._children(folder) or (folder.startswith(self._top) and folder not in self._folders):
            return self._children(folder)
        return [entry.path for entry in self._store.entries(folder, False)] if "/" in folder else []


def _warn(message: str) -> None:
    """Blames the nearest line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)

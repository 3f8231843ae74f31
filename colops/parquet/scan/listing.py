"""Lists the local files under a folder, or those that match a glob.

`glob` and `os.walk` pass over what they cannot read, which would lose rows. Here that raises its `OSError`.
"""

import fnmatch
import os
import stat
from collections.abc import Iterator


def is_hidden(name: str) -> bool:
    """Writers leave markers and checksums beside the data, under names that begin with a dot or an underscore."""
    return name.startswith((".", "_"))


def has_wildcards(path: str) -> bool:
    return not set(path).isdisjoint("*?[")


def files_under(folder: str) -> dict[str, os.stat_result]:
    """The files at any depth, in the order of their paths."""
    return _files_among(list(_descendants(folder)))


def files_matching(pattern: str) -> dict[str, os.stat_result]:
    """As `files_under`. `**` stands for any number of folders, and no wildcard matches a hidden name."""
    *folder_parts, last = pattern.split("/")
    folders = ["/" if pattern.startswith("/") else ""]
    for part in filter(None, folder_parts):
        found = [path for folder in folders for path in _matches(folder, part) if stat.S_ISDIR(os.stat(path).st_mode)]
        folders = list(dict.fromkeys(folders + found)) if part == "**" else found
    return _files_among([path for folder in folders for path in _matches(folder, last)])


def _files_among(paths: list[str]) -> dict[str, os.stat_result]:
    return {path: status for path in sorted(paths) if stat.S_ISREG((status := os.stat(path)).st_mode)}


def _matches(folder: str, part: str) -> list[str]:
    if part == "**":
        return list(_descendants(folder))
    if has_wildcards(part):
        names = fnmatch.filter(os.listdir(folder or "."), part)
        return [os.path.join(folder, name) for name in names if not is_hidden(name)]
    try:
        os.lstat(path := os.path.join(folder, part))
    except FileNotFoundError:
        return []
    return [path]


def _descendants(folder: str, above: tuple[tuple[int, int], ...] = ()) -> Iterator[str]:
    """Follows links, but not one back to a folder that it is inside. `above` identifies those folders."""
    above = above or (_identify(folder or "."),)
    with os.scandir(folder or ".") as listing:
        entries = [entry for entry in listing if not is_hidden(entry.name)]
    for entry in entries:
        path = os.path.join(folder, entry.name)
        if not entry.is_dir():
            yield path
        elif (identity := _identify(path)) not in above:
            yield path
            yield from _descendants(path, (*above, identity))


def _identify(folder: str) -> tuple[int, int]:
    status = os.stat(folder)
    return status.st_dev, status.st_ino

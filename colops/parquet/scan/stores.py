"""`Store`: the few requests that a read makes of a pyarrow or an fsspec file system. Retries are left to those."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote

from .redaction import Result, call_redacted, secrets_in

_PYARROW_SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss", "hdfs", "viewfs")
_URL = re.compile(
    r"""(?P<scheme>.*?)://
    (?:(?P<user>[^/]*|[^/:]*:(?!\d+/)[^@]*)@)?  # a secret key may hold a slash, but a colon and digits are a port
    (?P<host>[^/]*?)(?P<path>/.*?)?
    (?P<query>\?[\w.-]+=.*)?  # any other question mark is a wildcard
    """,
    re.VERBOSE | re.DOTALL,
)


class Entry(NamedTuple):
    """What a store says about a path. `time` and `tag` tell one version of a file from another, where it has them."""

    path: str
    size: int | None  # None for a folder
    time: int | None = None  # in whole seconds, since a listing and a HEAD may differ in the fraction
    tag: str | None = None  # the ETag

    def differs_from(self, other: Entry) -> bool:
        pairs = ((self.time, other.time), (self.tag, other.tag))
        return self.size != other.size or any(None not in pair and pair[0] != pair[1] for pair in pairs)


class Store(ABC):
    """It pickles if its file system does. Its errors name the path, and show none of `secrets`."""

    can_list = True

    def __init__(self, filesystem: Any, scheme: str, secrets: list[str]) -> None:
        self._filesystem, self.scheme, self._secrets = filesystem, scheme, secrets

    def name(self, path: str) -> str:
        """For messages."""
        if url := _URL.fullmatch(path):  # fsspec's paths for HTTP are whole URLs
            return _name_of(url)
        return f"{self.scheme}://{path}" if self.scheme else path

    def request(self, path: str, function: Callable[[], Result]) -> Result:
        return call_redacted(self.name(path), self._secrets, function)

    def as_pyarrow(self) -> Any:
        """The file system, for a write. Make each call of it through `request`."""
        return self._filesystem

    @abstractmethod
    def status(self, path: str) -> Entry:
        """Raises `FileNotFoundError` if nothing is there."""

    @abstractmethod
    def entries(self, folder: str, is_recursive: bool) -> list[Entry]:
        """Gives nothing, or the file itself, if that is not a folder."""

    def open(self, path: str) -> tuple[Any, Entry | None]:
        """Returns a handle for `read`, which threads may share, and the file's status if opening has shown it."""
        return None, None

    @abstractmethod
    def read(self, path: str, handle: Any, offset: int, size: int) -> Any: ...


class ArrowStore(Store):
    def status(self, path: str) -> Entry:
        from pyarrow.fs import FileType

        def request() -> Entry:
            if (info := self._filesystem.get_file_info(path)).type == FileType.NotFound:
                raise FileNotFoundError
            return self._entry(info)

        return self.request(path, request)

    def entries(self, folder: str, is_recursive: bool) -> list[Entry]:
        from pyarrow.fs import FileSelector

        selector = FileSelector(folder, allow_not_found=True, recursive=is_recursive)
        return [self._entry(info) for info in self.request(folder, lambda: self._filesystem.get_file_info(selector))]

    @staticmethod
    def _entry(info: Any) -> Entry:
        return Entry(info.path, info.size if info.is_file else None, info.mtime_ns and info.mtime_ns // 10**9)

    def open(self, path: str) -> tuple[Any, Entry | None]:
        """Opening an object costs a HEAD, so its handle is kept. Other file systems limit the files that are open."""
        if self._filesystem.type_name not in ("s3", "gcs", "abfs"):
            return None, None
        handle = self.request(path, lambda: self._filesystem.open_input_file(path))
        tag = handle.metadata().get("ETag")
        return handle, Entry(path, handle.size(), tag=tag and tag.decode())

    def read(self, path: str, handle: Any, offset: int, size: int) -> Any:
        def request() -> Any:
            if handle is not None:  # unlike `read_at`, this takes memory from pyarrow's pool, which reuses it
                return handle.get_stream(offset, size).read_buffer(size)
            with self._filesystem.open_input_file(path) as file:
                return file.read_at(size, offset)

        return self.request(path, request)


class FsspecStore(Store):
    """fsspec shares its file systems, and remembers their listings. A read must see what is there now."""

    def __init__(self, filesystem: Any, secrets: list[str]) -> None:
        scheme = filesystem.protocol if isinstance(filesystem.protocol, str) else filesystem.protocol[0]
        super().__init__(filesystem, scheme, [*secrets, *secrets_in(filesystem.storage_options)])
        self.can_list = scheme not in ("http", "https")

    def as_pyarrow(self) -> Any:
        from pyarrow import fs

        return fs.PyFileSystem(fs.FSSpecHandler(self._filesystem))

    def status(self, path: str) -> Entry:
        self._filesystem.invalidate_cache(path)
        entry = self._entry(path, info := self.request(path, lambda: self._filesystem.info(path)))
        if entry.size is None and info["type"] != "directory":
            raise OSError(f"{self.name(path)}: the server does not tell the file's size")
        return entry

    def entries(self, folder: str, is_recursive: bool) -> list[Entry]:
        def request() -> Any:
            try:
                if is_recursive:
                    return self._filesystem.find(folder, detail=True).values()
                return self._filesystem.ls(folder, detail=True)
            except (FileNotFoundError, NotADirectoryError):
                return []

        self._filesystem.invalidate_cache()
        return [self._entry(info["name"], info) for info in self.request(folder, request)]

    @staticmethod
    def _entry(path: str, info: Mapping[str, Any]) -> Entry:
        time = next((info[key] for key in ("LastModified", "last_modified", "mtime", "created") if key in info), None)
        seconds = time.timestamp() if isinstance(time, datetime) else time
        tag = info.get("ETag") or info.get("etag")
        return Entry(
            path,
            None if info["type"] == "directory" else info["size"],
            int(seconds) if isinstance(seconds, (int, float)) else None,
            tag and tag.strip('"'),
        )

    def read(self, path: str, handle: Any, offset: int, size: int) -> Any:
        return self.request(path, lambda: self._filesystem.cat_file(path, start=offset, end=offset + size))


class Location(NamedTuple):
    store: Store | None  # None for the local disk
    path: str
    base: str = ""  # the start of `path` that a file system added; its folders are never partitions


class Locator:
    """Finds the store of each path or URL of one source. URLs that differ only in their path share a store."""

    def __init__(self, filesystem: Any, storage_options: Mapping[str, Any] | None) -> None:
        if filesystem is not None and storage_options:
            raise ValueError("give filesystem or storage_options, not both")
        if not isinstance(storage_options, Mapping | None):
            raise TypeError(f"storage_options must be a dict, not a {type(storage_options).__name__}")
        self._filesystem, self._options = filesystem, storage_options or {}
        self._roots: dict[Any, Location] = {}

    def __call__(self, text: str) -> Location:
        if self._filesystem is not None:
            return self._in_filesystem(self._filesystem, text)
        if text.startswith("file:/"):
            return Location(None, unquote(re.sub(r"^file:(//(localhost)?(?=/))?", "", text)))
        if not (url := _URL.fullmatch(text)):
            if self._options:
                raise ValueError(f"storage_options are for URLs, but {text!r} is a local path")
            return Location(None, text)
        if self._options or url["scheme"].lower() not in _PYARROW_SCHEMES:
            return self._through_fsspec(url)
        if (key := url.group("scheme", "user", "host", "query")) not in self._roots:
            self._roots[key] = _pyarrow_root(url)
        store, root, _ = self._roots[key]
        return Location(store, _join(root, unquote(url["path"] or "")))

    def _through_fsspec(self, url: re.Match[str]) -> Location:
        def connect() -> Any:
            from fsspec.core import url_to_fs

            return url_to_fs(url[0].removeprefix("fsspec+"), **self._options)

        secrets = [*_secrets_of(url), *secrets_in(self._options)]
        filesystem, path = call_redacted(_name_of(url), secrets, connect)
        return self._in_fsspec(filesystem, path, secrets)

    def _in_fsspec(self, filesystem: Any, path: str, secrets: list[str]) -> Location:
        from fsspec.implementations.local import LocalFileSystem

        if type(filesystem) is LocalFileSystem:
            return Location(None, path)
        key = (id(filesystem), *secrets)
        return self._roots.setdefault(key, Location(FsspecStore(filesystem, secrets), ""))._replace(path=path)

    def _in_filesystem(self, filesystem: Any, text: str) -> Location:
        from pyarrow import fs

        url = _URL.fullmatch(text)
        if isinstance(filesystem, fs.PyFileSystem) and type(filesystem.handler) is fs.FSSpecHandler:
            filesystem = filesystem.handler.fs
        if hasattr(filesystem, "cat_file"):
            return self._in_fsspec(filesystem, filesystem._strip_protocol(text), _secrets_of(url) if url else [])
        if not isinstance(filesystem, fs.FileSystem):
            raise TypeError(f"filesystem must be one of pyarrow's or fsspec's, not a {type(filesystem).__name__}")
        path = _path_in(filesystem, url) if url else text
        if isinstance(filesystem, fs.SubTreeFileSystem):
            inner = self._in_filesystem(filesystem.base_fs, _join(filesystem.base_path, path))
            return inner._replace(base=inner.path.removesuffix(path.strip("/")))
        if isinstance(filesystem, fs.LocalFileSystem):
            return Location(None, path)
        if filesystem.type_name not in self._roots:
            # pyarrow's cloud file systems show their keys only in what they pickle.
            scheme = {"s3": "s3", "gcs": "gs", "abfs": "abfs"}.get(filesystem.type_name, "")
            secrets = list(secrets_in(filesystem.__reduce__())) if scheme else []
            self._roots[filesystem.type_name] = Location(ArrowStore(filesystem, scheme, secrets), "")
        return self._roots[filesystem.type_name]._replace(path=path.rstrip("/") or path)


def _join(root: str, path: str) -> str:
    if not (path := path.strip("/")):
        return root.rstrip("/") or root
    return f"{root.rstrip('/')}/{path}" if root else path


def _path_in(filesystem: Any, url: re.Match[str]) -> str:
    """The path that a URL has in a pyarrow file system that the caller gave. It is taken as it is written."""
    path = url["path"] or ""
    if filesystem.type_name == "abfs" and "." in url["host"]:  # the host is the account, and the user a container
        return _join(url["user"] or "", path)
    return path if filesystem.type_name == "hdfs" else url["host"] + path


def name_and_secrets(text: str) -> tuple[str, list[str]]:
    """What messages may show of a path or a URL, and what they may not."""
    url = _URL.fullmatch(text)
    return (_name_of(url), _secrets_of(url)) if url else (text, [])


def _name_of(url: re.Match[str]) -> str:
    return f"{url['scheme']}://{url['host']}{(url['path'] or '').partition('?')[0]}"


def _secrets_of(url: re.Match[str]) -> list[str]:
    user = "" if url["scheme"].startswith("abfs") and ":" not in (url["user"] or "") else url["user"] or ""
    query = url[0].partition("?")[2] if url["scheme"].startswith("http") else (url["query"] or "")[1:]
    return [*user.split(":", 1), query, *secrets_in(dict(parse_qsl(query)))]


def _pyarrow_root(url: re.Match[str]) -> Location:
    from pyarrow.fs import FileSystem

    user = f"{quote(url['user'], safe=':%')}@" if url["user"] else ""
    root, secrets = f"{url['scheme']}://{user}{url['host']}/{url['query'] or ''}", _secrets_of(url)
    filesystem, path = call_redacted(_name_of(url), secrets, lambda: FileSystem.from_uri(root))
    return Location(ArrowStore(filesystem, url["scheme"], secrets), path)

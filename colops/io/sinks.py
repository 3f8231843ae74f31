"""Defines the *sinks*. A sink takes the bytes of one file that is being written: its start, row groups and footer."""

import ctypes
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from ..native import abi
from ..native.threads import RequestThreads, Work

_build_record = abi.builder("WrittenDiskFile")


class DiskSink:
    """A file that the host library writes to. It keeps no descriptor open, so a write may have any number of files."""

    def __init__(self, path: str, name: str, is_private: bool, will_be_synced: bool) -> None:
        self.name, self._path, self._opener = name, path, partial(os.open, mode=0o600 if is_private else 0o666)
        self._record = ctypes.create_string_buffer(_build_record(will_be_synced=will_be_synced) + os.fsencode(path))
        self.handle = ctypes.addressof(self._record)  # as `FileWriter` in native/files.h takes it

    def create(self, opening: bytes) -> None:
        self._write("xb", 0, opening)

    def finish(self, ending: Any, offset: int) -> None:
        self._write("r+b", offset, ending)

    def _write(self, mode: str, offset: int, data: Any) -> None:
        try:
            with open(self._path, mode, opener=self._opener) as file:
                file.seek(offset)
                file.write(data)
        except OSError as error:
            raise type(error)(error.errno, error.strerror, self.name) from None


class StreamSink:
    """A stream that is written from start to end. `request` runs each call of the stream, and may reword errors."""

    handle = None

    def __init__(
        self, name: str, open_stream: Callable[[], Any], request: Callable[..., Any], closes_stream: bool
    ) -> None:
        self.name, self._open, self._request, self._closes_stream = name, open_stream, request, closes_stream
        self.stream: Any = None  # it is opened by the first write
        self.is_closed = False
        self._unwritten: list[Any] = []
        self._latest = Work(lambda: None)
        self._has_failed = False

    def create(self, opening: bytes) -> None:
        """Queues the first bytes. Opening a stream may be a request, so the thread of the first write does that."""
        self._unwritten.append(opening)

    def append(self, threads: RequestThreads, data: Any) -> Work:
        self._latest = threads.begin(partial(self._write_after, self._latest, data))
        return self._latest

    def finish(self, ending: Any, offset: int) -> None:
        self._write_after(self._latest, ending)
        self._latest.finish()
        if self._closes_stream:
            self.close()

    def _write_after(self, earlier: Work, data: Any) -> None:
        earlier.run()
        if self._has_failed:  # whoever waits for that write gets its error
            return
        self._has_failed = True
        if self.stream is None:
            self.stream = self._request(self._open)
        for pending in (*self._unwritten, data):
            rest = memoryview(pending)
            while len(rest):
                written = self._request(partial(self.stream.write, rest))  # a raw file may take only some
                rest = rest[len(rest) if written is None else written :]
        self._unwritten, self._has_failed = [], False

    def close(self) -> None:
        if self.stream is not None and not self.is_closed:
            self._request(self.stream.close)
            self.stream, self.is_closed = None, True


Sink = DiskSink | StreamSink

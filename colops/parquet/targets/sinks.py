"""A *sink* takes the bytes of one file, in order. Its name is hidden until `Destination.commit`."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from ...native.threads import RequestThreads, Task


class DiskSink:
    """It holds no descriptor, so a write may have more files than a process can open. The host library writes to it."""

    def __init__(self, path: str, name: str) -> None:
        self.name, self._path = name, path
        self._record = ctypes.create_string_buffer(os.fsencode(path))
        self.handle = ctypes.addressof(self._record)  # as `FileWriter` in native/files.h takes it

    def create(self, opening: bytes) -> None:
        self._write("xb", 0, opening)

    def finish(self, ending: Any, offset: int) -> None:
        self._write("r+b", offset, ending)

    def _write(self, mode: str, offset: int, data: Any) -> None:
        try:
            with open(self._path, mode) as file:
                file.seek(offset)
                file.write(data)
        except OSError as error:
            raise type(error)(error.errno, error.strerror, self.name) from None

    def abandon(self) -> None:
        """Nothing is open."""


class StreamSink:
    """An object that is written from start to end. `request` runs each call of it, and may reword its errors."""

    handle = None

    def __init__(
        self, name: str, open_stream: Callable[[], Any], request: Callable[[Callable[[], Any]], Any], owns_stream: bool
    ) -> None:
        self.name, self._open, self._request, self._owns_stream = name, open_stream, request, owns_stream
        self._stream: Any = None
        self._unwritten: list[Any] = []
        self._latest = Task(lambda: None)
        self._has_failed = False

    def create(self, opening: bytes) -> None:
        """Opening a stream may be a request, so that is left to the thread of the first write."""
        self._unwritten.append(opening)

    def append(self, threads: RequestThreads, data: Any) -> Task:
        self._latest = threads.begin(partial(self._write_after, self._latest, data))
        return self._latest

    def finish(self, ending: Any, offset: int) -> None:
        self._write_after(self._latest, ending)
        self._latest.finish()
        if self._owns_stream:
            self._request(self._stream.close)

    def _write_after(self, earlier: Task, data: Any) -> None:
        earlier.run()
        if self._has_failed:  # whoever waits for that write gets its error
            return
        self._has_failed = True
        if self._stream is None:
            self._stream = self._request(self._open)
        for part in (*self._unwritten, data):
            rest = memoryview(part)
            while len(rest):
                written = self._request(partial(self._stream.write, rest))  # a raw file may take only a part
                rest = rest[len(rest) if written is None else written :]
        self._unwritten, self._has_failed = [], False

    def abandon(self) -> None:
        if self._owns_stream and self._stream is not None:
            self._request(self._stream.close)


Sink = DiskSink | StreamSink

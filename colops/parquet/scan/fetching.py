"""Fetches the chunks of remote files ahead of their decoding.

The row groups of a read are cut into windows. While one window is decoded, the requests of the next ones are in
flight. A request's bytes are dropped after the last window that has a chunk in them.
"""

from __future__ import annotations

import itertools
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import ParquetError
from ...native.threads import RequestThreads, Task
from ..format.file import FetchedRanges, File
from ..read.page_table import RowGroup
from .remote import FetchedFile, require_unchanged

# Ranges are joined until they reach this size. pyarrow stops just short of it.
REQUEST_BYTES = 2**25
WINDOW_BYTES = 2**27
# No request is begun for a later window while this much is held or on its way.
AHEAD_BYTES = 2**29


class Window(NamedTuple):
    part: int  # the number of the part that its row groups are from
    groups: list[RowGroup]


class _Range:
    """One request. `first` and `last` number the first and the last row group that need it, in the whole read."""

    task: Task

    def __init__(self, file: FetchedFile, start: int, limit: int, first: int, last: int) -> None:
        self.file, self.start, self.size, self.first, self.last = file, start, limit - start, first, last
        self.data: Any = None

    def fetch(self) -> None:
        self.data = self.file.read(self.start, self.size)


class Fetcher:
    """Each of `parts` is some row groups and the numbers of the leaves to read from them. Use it in a `with` block.

    `is_fresh` says that the files were found for this very read, so one that came in a single request is up to date.
    """

    def __init__(self, parts: Sequence[tuple[list[RowGroup], list[int]]], is_fresh: bool) -> None:
        self.windows: list[Window] = []
        self._waiting: deque[_Range] = deque()
        self._begun: deque[_Range] = deque()
        self._done_groups = 0
        first = 0
        for number, (groups, leaves) in enumerate(parts):
            sizes = [np.zeros(0, np.int64)]
            for _, alike in itertools.groupby(groups, lambda group: group.footer):
                sizes.append(self._plan(list(alike), leaves, first))
                first += len(sizes[-1])
            self.windows += [Window(number, groups[start:stop]) for start, stop in _cut(np.concatenate(sizes))]
        files = {group.footer.file: None for groups, _ in parts for group in groups}
        fetched = [file for file in files if isinstance(file, FetchedFile)]
        self._whole: FetchedRanges = {file: [(0, file.whole)] for file in fetched if file.whole is not None}
        self._to_check = [file for file in fetched if not (is_fresh and file in self._whole)]
        self._check: Task | None = None
        self._threads = RequestThreads()

    def _plan(self, groups: list[RowGroup], leaves: list[int], first: int) -> NDArray[Any]:
        """Adds the requests for some row groups of one file. Returns the bytes that they fetch for each."""
        footer, sizes = groups[0].footer, np.zeros(len(groups), np.int64)
        if not isinstance(file := footer.file, FetchedFile) or file.whole is not None:
            return sizes
        chosen = np.ix_([group.number for group in groups], leaves)
        rows, columns = np.nonzero(footer.chunks["levels"][chosen] > 0)
        starts, limits = (footer.chunks[name][chosen][rows, columns].astype(np.int64) for name in ("start", "limit"))
        order = np.lexsort((starts, rows))
        rows, starts, limits = rows[order], starts[order], limits[order]
        for begin, end in _requests(starts, limits, file.gap_bytes):
            start, limit = int(starts[begin]), int(limits[begin:end].max())
            self._waiting.append(_Range(file, start, limit, first + int(rows[begin]), first + int(rows[end - 1])))
            sizes[rows[begin]] += limit - start
        return sizes

    def __enter__(self) -> Fetcher:
        return self

    def __exit__(self, kind: Any, error: Any, _: Any) -> None:
        try:
            if error is None and self._check:
                self._check.finish()
        finally:
            self._threads.close()
            self._begun.clear()
        if isinstance(error, ParquetError):  # what looks like damage may be the bytes of a newer file
            require_unchanged(self._to_check)

    def fetch(self, window: Window) -> FetchedRanges:
        """Waits for the bytes of the next window. The caller must have dropped those of the one before."""
        while self._begun and self._begun[0].last < self._done_groups:
            self._begun.popleft().data = None
        self._done_groups += len(window.groups)
        held = sum(request.size for request in self._begun)
        while self._waiting and (self._waiting[0].first < self._done_groups or held < AHEAD_BYTES):
            self._begun.append(request := self._waiting.popleft())
            request.task = self._threads.begin(request.fetch)
            held += request.size
        if not self._waiting and not self._check and self._to_check:
            tasks = [request.task for request in self._begun]
            self._check = self._threads.begin(lambda: self._check_after(tasks))
        fetched: dict[File, list[tuple[int, Any]]] = defaultdict(list)
        for request in itertools.takewhile(lambda request: request.first < self._done_groups, self._begun):
            request.task.finish()
            fetched[request.file].append((request.start, request.data))
        return {**fetched, **self._whole}

    def _check_after(self, tasks: list[Task]) -> None:
        for task in tasks:
            task.run()
        if not self._threads.is_closed:
            require_unchanged(self._to_check)


def _requests(starts: NDArray[Any], limits: NDArray[Any], gap: int) -> Iterator[tuple[int, int]]:
    """Divides chunks, which are in the order of their use, into runs that one request each can fetch."""
    is_apart = (starts[1:] < starts[:-1]) | (starts[1:] - limits[:-1] > gap)
    for begin, stop in itertools.pairwise([0, *(np.flatnonzero(is_apart) + 1).tolist(), len(starts)]):
        while begin < stop:
            end = begin + int(np.searchsorted(starts[begin:stop], starts[begin] + REQUEST_BYTES))
            yield begin, end
            begin = end


def _cut(sizes: NDArray[Any]) -> Iterator[tuple[int, int]]:
    """Divides row groups of these sizes into windows. There is always one."""
    numbers = (np.cumsum(sizes) - sizes) // WINDOW_BYTES
    return itertools.pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(sizes)])

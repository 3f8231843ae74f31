"""`Loader`: batches for a training loop, read ahead on threads and streams of their own."""

import copy
import operator
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from ..copying.concat import concat
from ..dataset.parquet_file import ParquetFile
from ..dataset.scan.options import ScanOptions
from ..dataset.scan.tasks import live_rows
from ..frame.table import Table
from ..runtime.current import check_earlier_arrays, current_context, synchronize
from ..runtime.read_ahead import read_ahead
from . import refills
from .epoch_plans import EpochPlanner
from .loader_source import LoaderSource
from .old_states import old_progress, with_first_file_columns
from .progress import Progress, Stage

_STATE_VERSION = 4


def _checked(name: str, value: Any, least: int) -> int:
    if (number := operator.index(value)) < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number


class Loader:
    """Iterating over it gives one epoch: each row of `source` once, in `Table`s of `batch_size` rows.

    `source` is a `ParquetFile`, or whatever that takes. `columns`, `filters` and `verify_checksums` are as in
    `read_parquet`. The next rows are read while the loop works, within about `buffer_bytes` of device memory. An error
    in a file, such as a page whose CRC is wrong, is raised by the loop before any batch that it spoils.

    With `shuffle=True` a batch mixes rows from 32 places or more, all over the data, unless its pages are too large
    for the buffer. For the same arguments the order depends only on `seed` and the epoch. With `shard=(k, n)` this is
    loader k of n, which share no row and differ by one row at most. The last batch is short, unless `drop_last=True`,
    which also gives all shards as many batches.

    It pickles and copies as a `ParquetFile` does, and a copy has its own place. A forked child can begin a new loop,
    but going on with its parent's is a `RuntimeError`.

    >>> [len(batch) for batch in colops.Loader("trees.parquet", 2, shuffle=True)]
    [2, 1]
    """

    def __init__(
        self,
        source: Any,
        batch_size: int,
        *,
        columns: Sequence[str] | None = None,
        filters: Any = None,
        shuffle: bool = False,
        seed: int = 0,
        buffer_bytes: int = 2**30,
        shard: tuple[int, int] = (0, 1),
        drop_last: bool = False,
        verify_checksums: bool = True,
    ) -> None:
        self._batch_size, self._drop_last = _checked("batch_size", batch_size, 1), bool(drop_last)
        number, count = map(operator.index, shard)
        if not 0 <= number < count:
            raise ValueError(f"shard is (k, n) with k from 0 to n - 1, not {shard!r}")
        seed, buffer_bytes = _checked("seed", seed, 0), _checked("buffer_bytes", buffer_bytes, 1)
        file = source if isinstance(source, ParquetFile) else ParquetFile(source)
        scan_options = ScanOptions(columns, filters, verify_checksums=verify_checksums)
        self._source = LoaderSource(file._dataset, scan_options, buffer_bytes, seed if shuffle else None)
        self._source_as_given = self._source  # an old state narrows `_source` to the first file's columns
        self._source.plan()  # refuses bad arguments now
        # A state fits only a loader that agrees on all of these.
        self._settings = {"shuffle": bool(shuffle), "seed": seed, "buffer_bytes": buffer_bytes}
        self._shard, self._epoch, self._progress, self._resumes = (number, count), 0, Progress(), False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_progress": replace(self._progress)}  # a running loop moves the original's

    def set_epoch(self, n: int) -> None:
        """Chooses the order of the next loop. Without this, every loop has the order of epoch 0.

        >>> loader = colops.Loader("trees.parquet", 2, shuffle=True)
        >>> loader.set_epoch(1)
        >>> sum(len(batch) for batch in loader)
        3
        """
        if (epoch := _checked("the epoch", n, 0)) != self._epoch:
            self._epoch, self._progress, self._resumes = epoch, Progress(), False

    def state_dict(self) -> dict[str, Any]:
        """Returns the epoch and the place after the latest batch, as plain values that JSON can hold.

        `"epoch"` has the epoch, and `"finished"` tells whether its loop has ended.

        >>> colops.Loader("trees.parquet", 2).state_dict()["epoch"]
        0
        """
        progress, stages = self._progress, self._progress.stages(self._shard[1], self._batch_size)
        source = {"source": self._source.fingerprint(), "first_file_columns": self._source is not self._source_as_given}
        place: dict[str, Any] = {"epoch": self._epoch, "finished": progress.is_finished, "stages": []}
        if stages and not progress.is_finished:
            pieces = self._planner(self._source, progress).pieces
            place |= {"stages": list(map(list, stages)), "old_drop_last": progress.old_drop_last}
            place |= {"pieces": pieces.as_text, "passing_rows": copy.copy(pieces.passing_rows)}
        return {"version": _STATE_VERSION} | self._settings | source | place

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop go on from that place. Only the refills that were under way are read again.

        Any rank's state resumes every rank, also with another number of ranks or `batch_size`, if the ranks had taken
        equally many batches. After a finished loop, that epoch has no rows left.

        The state of a loader with other data, columns, filters, `shuffle`, `seed` or `buffer_bytes` is a `ValueError`.
        Data is told by its footers, partition values and deletes, so a copy of it in another place will do.

        >>> first, second = (colops.Loader("trees.parquet", 2) for _ in range(2))
        >>> _ = next(iter(first))
        >>> second.load_state_dict(first.state_dict())
        >>> [len(batch) for batch in second]
        [1]
        """
        for name, own in self._settings.items():
            if (theirs := state.get(name)) != own:
                raise ValueError(f"this state is of a loader with another {name}: {theirs!r}, not {own!r}")
        if (version := state.get("version")) not in (None, _STATE_VERSION):
            raise ValueError(f"this state has version {version!r}, so it needs another release of colops")
        source, epoch = self._source_as_given, _checked("epoch", state["epoch"], 0)
        if version is None or state["first_file_columns"]:
            unmerged = with_first_file_columns(source.dataset)
            source = source if unmerged is source.dataset else replace(source, dataset=unmerged)
        progress = old_progress(state, source.planner) if version is None else self._progress_of(state, source)
        if progress is None:
            raise ValueError("this state is of a loader with another source, or with other columns or filters")
        self._source, self._epoch, self._progress, self._resumes = source, epoch, progress, True

    def _progress_of(self, state: Mapping[str, Any], source: LoaderSource) -> Progress | None:
        if state.get("source") != source.fingerprint():
            return None
        stages = tuple(Stage(*map(_checked, Stage._fields, stage, (1, 0, 0))) for stage in state["stages"])
        progress = Progress(stages, state.get("old_drop_last"), bool(state["finished"]), state.get("pieces"))
        if stages:
            pieces = self._planner(source, progress).pieces
            pieces.passing_rows = pieces.passing_rows or copy.copy(state["passing_rows"])
        return progress

    def _planner(self, source: LoaderSource, progress: Progress) -> EpochPlanner:
        return source.planner(progress.first_ranks(self._shard[1]), progress.old_drop_last, progress.pieces_text)

    def _rows_of_all_shards(self) -> int:
        """Returns the rows that several shards will give together in their next loop, unless they `drop_last`."""
        progress = self._progress if self._resumes else Progress()
        if progress.is_finished:
            return 0
        shards = progress.shards(self._planner(self._source, progress), self._epoch, self._shard[1])
        return sum(refill.rows for own in shards for refill in own)

    def __len__(self) -> int:
        """Returns the number of batches in an epoch. With `filters` only a read can tell: that is a `TypeError`."""
        if (plan := self._source.plan()).evaluator:
            raise TypeError("a Loader with filters has no len, since only reading tells how many rows pass")
        (rank, ranks), total = self._shard, live_rows(plan.tasks)
        start, stop = refills.even_bounds(total, ranks)[rank]
        return total // ranks // self._batch_size if self._drop_last else -((start - stop) // self._batch_size)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Table]:
        return self._batches(self._epoch)

    def _begin_loop(self, epoch: int) -> tuple[int, Progress]:
        """Returns the epoch and the place at which a loop starts. It is called only once a batch is asked for."""
        if self._resumes:
            self._resumes = False
            return self._epoch, self._progress
        progress = Progress()
        if epoch == self._epoch:
            self._progress = progress
        return epoch, progress

    def _batches(self, epoch: int) -> Generator[Table]:
        epoch, progress = self._begin_loop(epoch)
        if progress.is_finished:
            return
        planner, size = self._planner(self._source, progress), self._batch_size
        own = progress.refills(planner, epoch, self._shard, self._drop_last)
        rest: list[Table] = []  # rows of earlier refills that are too few for a batch
        prepare = partial(refills.prepare, planner.pieces, current_context()._budget)
        with closing(read_ahead(prepare, refills.shuffled, own)) as tables:
            for number, (table, read_next_refill) in enumerate(tables):
                start, rows, timeline = 0, len(table), current_context()._timeline
                check_earlier_arrays()
                for stop in range(size - sum(map(len, rest)), rows + 1, size):
                    if timeline.flag.value:  # finding the current context for every batch would slow the loop
                        check_earlier_arrays()
                    batch, start = table._with_data(table._data.slice(start, stop)), stop
                    if rest:
                        batch, rest = concat([*rest, batch]), []
                    progress.batches += 1
                    progress.refill, progress.row = (number, stop) if stop < rows else (number + 1, 0)
                    yield batch
                    if start <= size:  # the loop has now let go of the last batch of the refill before
                        read_next_refill()
                if start < rows:
                    rest.append(table[start:])
        check_earlier_arrays()
        if rest and not self._drop_last:
            batch = concat(rest)
            progress.batches, progress.refill, progress.row = progress.batches + 1, len(own), 0
            yield batch
        progress.is_finished = True
        synchronize()  # or an error behind the last batches' arrays would outlast the loop

"""`EpochPlanner`: which rows each shard of a `Loader` reads in an epoch, and in which order.

An epoch puts all pieces in an order, and each shard takes one run of their rows. That run is cut into refills.

To shuffle, the data is divided into *strata*: as many stretches of equal size as a refill has pieces. The order takes
a piece from each in turn, so every refill has rows from all over the data. A stratum gives its row groups in a random
order, and each one's pieces in a random order. So a shard meets few row groups, and those only for a while.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .pieces import Pieces
from .refills import Refill, even_bounds, overlaps

_FULLNESS = 0.95  # refills aim at this share of their limit, since they end only where pieces do


def hash_of(*values: object) -> int:
    """Returns a hash that is the same in every process and with every version of NumPy, as resuming needs."""
    return int.from_bytes(hashlib.blake2b(repr(values).encode(), digest_size=8).digest(), "little")


def _random_fractions(count: int, *key: object) -> NDArray[np.float64]:
    """Returns numbers from 0 up to 1, which are as lasting as `hash_of`."""
    return np.frombuffer(hashlib.shake_128(repr(key).encode()).digest(4 * count), "<u4") / 2**32


class EpochPlanner:
    """Plans the epochs that begin on this number of ranks. `seed` is None if nothing is shuffled."""

    def __init__(self, pieces: Pieces, ranks: int, seed: int | None) -> None:
        self.pieces, self._ranks, self._seed = pieces, ranks, seed

    def shards(self, epoch: int, counts_rows: bool) -> list[list[Refill]]:
        """Returns the refills of each shard. Only a single shard can do without `counts_rows`."""
        order = np.arange(len(self.pieces.sizes))
        if self._seed is not None and len(order):
            order = self._shuffled_order(epoch)
        rows = self.pieces.rows() if counts_rows else None
        shards = [(np.arange(len(order)), (0, 0))]
        if rows is not None and self._ranks > 1:
            shards = list(overlaps(rows[order], self._shard_bounds(int(rows.sum()))))
        return [list(self._refills(epoch, rank, order[own], ends, rows)) for rank, (own, ends) in enumerate(shards)]

    def _refills(
        self, epoch: int, rank: int, numbers: NDArray[Any], trimmed: tuple[int, int], rows: NDArray[Any] | None
    ) -> Iterator[Refill]:
        for number, run in enumerate(self._runs(numbers, trimmed)):
            ends = trimmed[0] * (run.start == 0), trimmed[1] * (run.stop == len(numbers))
            key = None if self._seed is None else hash_of(self._seed, epoch, (rank, self._ranks), number)
            stop = None if rows is None else int(rows[numbers[run]].sum()) - sum(ends)
            yield Refill(self._in_read_order(numbers[run], ends), ends, key, 0, stop)

    def _in_read_order(self, numbers: NDArray[Any], trimmed: tuple[int, int]) -> NDArray[Any]:
        """Sorts a refill's pieces, so that those of a row group are read together. One that is trimmed stays put."""
        ordered = numbers.copy()
        ordered[int(trimmed[0] > 0) : len(numbers) - (trimmed[1] > 0)].sort()
        return ordered

    def _shard_bounds(self, total: int) -> list[tuple[int, int]]:
        return even_bounds(total, self._ranks)

    def _shuffled_order(self, epoch: int) -> NDArray[np.int64]:
        pieces, key = self.pieces, (self._seed, epoch)
        sizes, total = pieces.sizes, pieces.sizes.sum()
        count = max(len(sizes) // (self._ranks * math.ceil(total / self._ranks / pieces.refill_bytes)), 1)
        strata = ((np.cumsum(sizes) - sizes / 2) * (count / total)).astype(np.int64)
        of_groups = _random_fractions(len(pieces.plan.tasks), key, "row groups")[pieces.task_numbers]
        order = np.lexsort((_random_fractions(len(sizes), key, "pieces"), of_groups, strata))
        sizes, stratum_sizes = sizes[order], np.bincount(strata, sizes)
        before = np.cumsum(sizes) - sizes - (np.cumsum(stratum_sizes) - stratum_sizes)[strata]
        turns = (before + sizes * _random_fractions(count, key, "turns")[strata]) / stratum_sizes[strata]
        return order[np.argsort(turns, kind="stable")]

    def _runs(self, numbers: NDArray[Any], trimmed: tuple[int, int]) -> Iterable[slice]:
        """Cuts a shard's pieces into refills of about equal size, so that the last mixes as well as the others."""
        before, limit, stop = np.append(0, np.cumsum(self.pieces.sizes[numbers])), self.pieces.refill_bytes, 0
        count = 1 if before[-1] <= limit else math.ceil(before[-1] / (_FULLNESS * limit))
        while (start := stop) < len(numbers):
            left = before[-1] - before[start]
            count = max(count, math.ceil(left / limit))
            even = np.searchsorted(before, before[start] + left / count)
            stop = max(int(min(even, np.searchsorted(before, before[start] + limit, "right") - 1)), start + 1)
            count -= 1
            yield slice(start, stop)

"""Pairs rows with all the rows of another table that have their key (see matches.cu)."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ...runtime.call import Call
from ...runtime.launch import launcher
from ...runtime.memory.allocation import Buffer
from ...runtime.transfers import download
from ..keys.row_key import RowKey
from ..primitives.indices import ONE_BASED, Indices, warps_for
from ..primitives.numbers import resize_integers
from ..primitives.prefix_sum import allocate_counts, exclusive_scan
from .grouping import KeyGrouping, check_rows

_launch_count_matches, _launch_count_unmatched = launcher("count_matches"), launcher("count_unmatched")
_launch_list_pairs = launcher("list_pairs")

# A warp starts with one long search, so it takes many pairs if that still leaves enough warps.
_LEAST_PAIRS_PER_WARP, _MOST_PAIRS_PER_WARP = 32, 1024


class Kept(NamedTuple):
    """Says which pairs to give."""

    matches: int | None = None  # of each sought row: None for all, or the first 1 or 0
    unmatched_sought: bool = False
    unmatched_indexed: bool = False


class CountedPairs(NamedTuple):
    total: int
    kept: Kept
    offsets: Buffer
    first_matches: Buffer


class KeyGroups:
    """The rows of a table, grouped so that all with a given key can be found. Each use must be given the same keys."""

    def __init__(self, call: Call, indexed: RowKey, *, finds_all: bool = True, waits: bool = False) -> None:
        self._later_rows = call.memory.allocate(4 * indexed.rows, fill=0) if finds_all else None
        self._grouping = KeyGrouping(call, indexed, waits=False, later_rows=self._later_rows)
        self._rows_in_order: Buffer | None = None
        self._bounds: Buffer | None = None
        if waits:  # for one that is kept: after this, no use changes it
            self._grouping.learn(download(call, [self._grouping.summary])[0])
            if finds_all:
                self._put_in_order(call)

    def count_pairs(
        self,
        call: Call,
        indexed: RowKey,
        sought: RowKey,
        kept: Kept,
        nulls_equal: bool,
        is_matched: Buffer | None = None,
    ) -> CountedPairs:
        """Looks up the sought keys, and counts the pairs. Waits.

        `is_matched` is a byte for each indexed row, at first 0, in which several lookups can note their matches.
        """
        check_rows(sought.rows)
        grouping, use = self._grouping, call.memory.use
        offsets = allocate_counts(call, sought.rows + indexed.rows * kept.unmatched_indexed)
        first_matches = call.memory.allocate(4 * sought.rows)
        if kept.unmatched_indexed and is_matched is None:
            is_matched = call.memory.allocate(indexed.rows, fill=0)
        fields = {
            "indexed": indexed.struct,
            "sought": sought.struct,
            "groups": use(grouping.groups),
            "is_matched": use(is_matched),
            "counts": use(offsets),
        }
        _launch_count_matches(
            call,
            warps_for(sought.rows),
            shape=grouping.table.shape,
            slots=use(grouping.table.slots),
            summary=use(grouping.summary),
            later_rows=use(self._later_rows) if kept.matches is None else 0,
            first_matches=use(first_matches),
            nulls_equal=nulls_equal,
            keeps_matched=kept.matches != 0,
            keeps_unmatched=kept.unmatched_sought,
            **fields,
        )
        if kept.unmatched_indexed:
            _launch_count_unmatched(call, warps_for(indexed.rows), **fields)
        total, summary = download(call, [exclusive_scan(call, offsets), grouping.summary])
        grouping.learn(summary)
        return CountedPairs(int(total.view(np.int64)[0]), kept, offsets, first_matches)

    def all_pairs(self, call: Call, counted: CountedPairs) -> tuple[Indices | None, Indices]:
        """Does `pairs` for them all. For the sought rows, None stands for every row once."""
        total, kept, _, first_matches = counted
        has_repeats = kept.matches is None and self._grouping.count < self._grouping.rows
        if total == first_matches.size // 4 and not has_repeats and not kept.unmatched_indexed:
            return None, Indices.in_buffer(call, first_matches, 4, ONE_BASED)
        return self.pairs(call, counted, range(total))

    def list_row_numbers(self, call: Call, counted: CountedPairs) -> list[Buffer]:
        """Returns the sought and the indexed rows of pairs that have both, as 64-bit numbers."""
        total = counted.total
        return [
            resize_integers(call, rows.owner, call.memory.allocate(8 * total), total, add=-1)
            for rows in self.pairs(call, counted, range(total))
        ]

    def pairs(self, call: Call, counted: CountedPairs, wanted: range) -> tuple[Indices, Indices]:
        """Returns the sought and the indexed row of each wanted pair, as ONE_BASED indices."""
        (_, kept, offsets, first_matches), total, use = counted, len(wanted), call.memory.use
        if kept.matches is None and total:
            self._put_in_order(call)
        sought, found = call.memory.allocate(4 * total), call.memory.allocate(4 * total)
        even_share = total // call.device.busy_warps // 32 * 32  # the same number for each lane
        per_warp = min(max(even_share, _LEAST_PAIRS_PER_WARP), _MOST_PAIRS_PER_WARP)
        _launch_list_pairs(
            call,
            warps_for(total, per_warp),
            offsets=use(offsets),
            counts=offsets.size // 8 - 1,
            sought_rows=first_matches.size // 4,
            first_pair=wanted.start,
            pairs=total,
            pairs_per_warp=per_warp,
            first_matches=use(first_matches),
            groups=use(self._grouping.groups),
            rows_in_order=use(self._rows_in_order),
            bounds=use(self._bounds),
            sought=use(sought),
            found=use(found),
        )
        return Indices.in_buffer(call, sought, 4, ONE_BASED), Indices.in_buffer(call, found, 4, ONE_BASED)

    def _put_in_order(self, call: Call) -> None:
        if self._grouping.is_scattered and self._rows_in_order is None:
            order = self._grouping.order(call)
            self._rows_in_order, self._bounds = order.rows, order.bounds(call)


@contextmanager
def room_for_pairs(call: Call, pairs: int, row_bytes: int) -> Iterator[None]:
    """Refuses a result that could never fit, before the block allocates it. Any `MemoryError` gives its rows."""
    size, room = pairs * (row_bytes + 8), min(call.device.capacity(), call.memory.budget.limit or 2**63)
    problem = f"the keys match in {pairs:,} rows, which need {size:,} bytes"
    if size > room:
        raise MemoryError(f"{problem}, but there is room for {room:,}; are keys repeated on both sides?")
    try:
        yield
    except MemoryError as error:
        raise MemoryError(f"{problem}: {error}") from error

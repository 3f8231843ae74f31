"""Divides rows by the hash of their keys, into parts that each have all the rows of their keys.

Each run is put in the order of its *buckets*. Only when all are spilled, and so their sizes known, are neighbouring
buckets joined into parts. A part that is still too large is divided again, at the next *level*.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np

from ..frame.table import Table
from ..keys.join import join
from ..keys.partition import grouped_by_partition
from ..keys.sort import sort
from ..keys.window import window
from ..parquet.format.descriptors import runs_within
from .parts import Part, Sections
from .pieces import Allowance, Piece
from .runs import in_spilled_types, spill

# The buckets of each level. They are primes, so that each level divides anew, and one pass of a radix sort suffices.
BUCKETS = (251, 241, 239, 233, 229, 227, 223, 211)


def buckets_of(pieces: Iterable[Piece], by: list[str] | None, allowance: Allowance, level: int) -> Sections:
    """Spills the rows, with a section for each bucket. Those of each key keep their order."""
    count, bounds = BUCKETS[level % len(BUCKETS)], []

    def grouped(piece: Piece) -> Piece:
        table, starts = grouped_by_partition(piece.table, by, count)
        bounds.append(starts)
        return Piece(table, piece.size)

    runs = spill(map(grouped, in_spilled_types(pieces, allowance)))
    return Sections(runs, np.array(bounds, np.int64).reshape(-1, count + 1))


def parts_by_hash(pieces: Iterable[Piece], by: list[str] | None, allowance: Allowance, level: int) -> Iterator[Part]:
    buckets = buckets_of(pieces, by, allowance, level)
    return (buckets.part(own.start, own.stop) for own in runs_within(buckets.costs(allowance), allowance.run))


def heavy_key(part: Part, by: list[str], allowance: Allowance, level: int) -> Table | None:
    """Returns, as a table of one row, a key that has so many of a part's rows that no hash would help, if one has.

    Once the hash has no new level, it returns some key, so that keys with equal hashes are parted in the end.
    """
    batches = part.batches(allowance)
    keys, name = batches[len(batches) // 2].load().table.select(list(dict.fromkeys(by))), "".join(by) + " rows"
    commonest = sort(window(keys, {name: "count"}, by=by), name, descending=True)[:1]
    is_heavy = level >= len(BUCKETS) or 4 * commonest[name].to_numpy()[0] > len(keys)
    return allowance.own(commonest.drop(name), must_copy=True).table if is_heavy else None


def rows_with_key(
    part: Part, by: list[str], key: Table, key_names: list[str], allowance: Allowance, *, is_wanted: bool
) -> Iterator[Piece]:
    """Yields the rows of a part that have a key, or if that is not wanted, the others."""
    how: Literal["semi", "anti"] = "semi" if is_wanted else "anti"
    for piece in part.pieces(allowance):
        if len(rows := join(piece.table, key, by, right_on=key_names, how=how, nulls_equal=True)):
            yield allowance.own(rows)

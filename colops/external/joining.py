"""`external.join`. One side is *built* into a hash table, and the other's pieces are looked up in it."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from ..frame.table import Table
from ..keys.inputs import Names
from ..keys.join import How, JoinArguments
from ..keys.join import join as join_in_memory
from ..keys.unique import unique
from ..parquet.format.descriptors import runs_within
from .built_side import RESULT_RUNS, BuiltSide
from .hashing import buckets_of, heavy_key, rows_with_key
from .inputs import Input
from .parts import Part
from .pieces import Allowance, Piece, joined
from .reducing import reduced_tables
from .results import Job, Tables
from .runs import overlapped

_LEFT, _RIGHT = 0, 1
_BUILT_SHARE = 0.6  # of a run, for a part of the side that is built. The other's pieces and the results need the rest


def join(
    left: Any,
    right: Any,
    on: Names,
    *,
    right_on: Names = None,
    how: How = "inner",
    suffix: str = "_right",
    nulls_equal: bool = False,
    progress: bool = False,
) -> Iterator[Table]:
    """Yields tables that together have the rows of `colops.join`, in any order.

    Each side is a table, a `ParquetFile` or an iterable of tables. The other arguments are those of `colops.join`.
    If either side fits, it stays on the device, and the other is read as the results are taken. `progress=True` shows
    bars, and needs tqdm.

    >>> uses = colops.table({"name": ["oak", "oak"], "use": ["ship", "cask"]})
    >>> sum(map(len, colops.external.join(colops.ParquetFile("trees.parquet"), uses, "name")))
    2
    """
    arguments = JoinArguments.checked(on, right_on, how, suffix, nulls_equal)
    return _Join(Input(left, "left"), Input(right, "right"), arguments).results(progress)


class _Pair(NamedTuple):
    """Each side's rows of some buckets."""

    parts: list[Part]
    built: int  # the side that costs less

    @staticmethod
    def of(parts: list[Part], allowance: Allowance) -> "_Pair":
        return _Pair(parts, min((_RIGHT, _LEFT), key=lambda side: allowance.cost(parts[side].size, parts[side].rows)))

    @property
    def built_part(self) -> Part:
        return self.parts[self.built]

    def probe_batches(self, allowance: Allowance) -> list[Part]:
        """Divides the side that is looked up, so that a batch gives one table of results if each row has one match."""
        probe = self.parts[1 - self.built]
        built_row_bytes, probe_row_bytes = (part.size / max(part.rows, 1) for part in (self.built_part, probe))
        result_row_cost = allowance.cost(probe_row_bytes + built_row_bytes, 1)
        runs = 0.95 * RESULT_RUNS * allowance.cost(probe_row_bytes, 1) / result_row_cost
        return probe.batches(allowance, min(max(runs, 0.5), 1))


class _Join(Job):
    name, row_scratch = "join", 40

    def __init__(self, left: Input, right: Input, arguments: JoinArguments) -> None:
        super().__init__(left, right)
        self._arguments, self._keys = arguments, (list(arguments.on), list(arguments.right_on))
        self._only_filters = arguments.kept.matches is not None  # a semi or an anti join

    def in_memory(self, *tables: Table) -> Table:
        return self._arguments.join(*tables)

    def prepare(self) -> None:
        if self._only_filters:
            self.inputs[_RIGHT].keep_only(list(dict.fromkeys(self._keys[_RIGHT])))
        if not all(own.cannot_fit(Allowance(self.row_scratch)) for own in self.inputs):
            # One side may have much of the memory while the other is read.
            self.runs_in_limit, self.read_share = 6, 0.5

    def run(self, allowance: Allowance, *pieces: Iterator[Piece]) -> Tables:
        self._allowance = allowance
        return self._join(pieces[_LEFT], pieces[_RIGHT], 0)

    def _join(self, left: Iterable[Piece], right: Iterable[Piece], level: int) -> Tables:
        allowance = self._allowance
        if not isinstance(theirs := allowance.peek(right), Iterator):
            yield from self._look_up(theirs, _RIGHT, left)
        elif not isinstance(ours := allowance.peek(left), Iterator):
            yield from self._look_up(ours, _LEFT, theirs)
        else:
            yield from self._join_by_hash(ours, theirs, level)

    def _join_by_hash(self, left: Iterable[Piece], right: Iterable[Piece], level: int) -> Tables:
        allowance = self._allowance
        sides = [buckets_of(own, keys, allowance, level) for own, keys in zip((left, right), self._keys, strict=True)]
        built_costs = min([sides[side].costs(allowance) for side in (_RIGHT, _LEFT)], key=sum)
        pairs = [
            _Pair.of([side.part(buckets.start, buckets.stop) for side in sides], allowance)
            for buckets in runs_within(built_costs, _BUILT_SHARE * allowance.run)
        ]
        yield from self._join_fitting([pair for pair in pairs if pair.built_part.fits(allowance)])
        for pair in pairs:
            if not pair.built_part.fits(allowance):
                yield from self._join_large(*pair, level)

    def _join_fitting(self, pairs: list[_Pair]) -> Tables:
        """Joins parts of which one side fits. Each piece is loaded while the one before is in use."""
        steps = [(pair.built, pair.built_part, pair.probe_batches(self._allowance)) for pair in pairs]
        loads = (part for _, built, batches in steps for part in (built, *batches) if part.rows)
        pieces = overlapped(Part.load, loads)
        for side, built, batches in steps:
            yield from self._look_up(next(pieces) if built.rows else None, side, islice(pieces, len(batches)))

    def _join_large(self, parts: list[Part], built: int, level: int) -> Tables:
        allowance = self._allowance
        if (key := heavy_key(parts[built], self._keys[built], allowance, level)) is None:
            yield from self._join(parts[_LEFT].pieces(allowance), parts[_RIGHT].pieces(allowance), level + 1)
        else:
            left, right = (
                partial(rows_with_key, part, own, key, self._keys[built], allowance)
                for part, own in zip(parts, self._keys, strict=True)
            )
            yield from self._join_one_key(key, built, partial(left, is_wanted=True), partial(right, is_wanted=True))
            yield from self._join(left(is_wanted=False), right(is_wanted=False), level + 1)

    def _join_one_key(self, key: Table, side: int, left: Any, right: Any) -> Tables:
        """Joins rows that all have one key, and so all match or none does. Each side's function gives its pieces."""
        can_match = len(join_in_memory(key, key, self._keys[side], how="semi", nulls_equal=self._arguments.nulls_equal))
        if not (can_match and next(left(), None) and next(right(), None)):
            yield from self._look_up(None, _RIGHT, left())
            yield from self._look_up(None, _LEFT, right())
            return
        for piece in right():
            yield from self._look_up(piece, _RIGHT, left())
            if self._only_filters:
                return

    def _look_up(self, built: Piece | None, side: int, pieces: Iterable[Piece]) -> Tables:
        """Joins one side, of which None stands for no rows, to the pieces of the other."""
        allowance = self._allowance
        if built is None:
            built = Piece(self.inputs[side].empty(), 0)
        if self._only_filters and side == _LEFT:
            yield from self._look_up(self._matched_keys(built, pieces), _RIGHT, [built])
            return
        lookup = BuiltSide(self._arguments, built, allowance, is_left=side == _LEFT)
        for piece in pieces:
            yield from chain.from_iterable(map(lookup.matches, allowance.cut(piece, allowance.run)))
            del piece  # the next may need its memory
        yield from lookup.unmatched(self.inputs[1 - side].empty())

    def _matched_keys(self, left: Piece, right: Iterable[Piece]) -> Piece | None:
        """Returns those of right's keys that left has, which are no more than its rows."""
        allowance, arguments = self._allowance, self._arguments
        swapped = arguments._replace(on=arguments.right_on, right_on=arguments.on, how="semi")
        lookup = BuiltSide(swapped, left, allowance, is_left=False)
        found = (table for piece in allowance.regroup(right, allowance.run) for table in lookup.matches(piece))
        keys = list(map(allowance.own, reduced_tables(map(allowance.own, found), None, unique, allowance)))
        return joined(keys) if keys else None

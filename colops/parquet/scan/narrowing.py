"""Narrows row groups to the rows that page indexes and bloom filters leave a filter to test.

The rows of all the groups are numbered end to end, and cut wherever a page of a tested column begins. Each condition
then has one verdict for each *stretch* between two cuts, and the filter's "and" and "or" join those arrays.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...frame.predicates import Predicate
from ...frame.terms import Condition, Term
from ..format.footer import Footer
from ..indexes import bloom_filters
from ..indexes.page_bounds import IndexedPages, read_page_bounds
from ..read.chunk_table import RowGroup
from ..read.row_ranges import RowRanges
from .deletes import without_deleted
from .statistics import FooterStatistics
from .table_log import TableLog

# Chosen rows are copied out of their pages. If more than this share is left, whole row groups cost less.
_MOST_CHOSEN_SHARE = 0.75

StatisticsOf = Callable[[Term, Footer], Any]


class Narrowing:
    """`statistics_of` gives a `FooterStatistics` if the file stores the term's column as one leaf."""

    def __init__(self, predicate: Predicate, statistics_of: StatisticsOf, groups: list[RowGroup]) -> None:
        self._predicate, self._statistics_of, self._groups = predicate, statistics_of, groups
        self._starts = np.cumsum([0, *(group.stored_rows for group in groups)], dtype=np.int64)
        self._pages: dict[tuple[int, ...], IndexedPages] = {}  # the terms of one column share them
        # For each term, the starts and the stops of the ranges of rows that fail it.
        self._failing: dict[Condition, list[tuple[NDArray[Any], NDArray[Any]]]] = defaultdict(list)
        for term in predicate.conditions:
            if isinstance(term, Term):
                self._ask_bloom_filters(term)
                self._ask_page_indexes(term)

    @property
    def rules_out_rows(self) -> bool:
        return bool(self._failing)

    def _having(self, index: str, term: Term) -> Iterator[tuple[FooterStatistics, list[int]]]:
        """Yields the places of the row groups that have that index for the term, in sets that store the leaf alike."""
        sets: dict[Any, tuple[FooterStatistics, list[int]]] = {}
        for place, (footer, number, _, _) in enumerate(self._groups):
            found = self._statistics_of(term, footer)
            if isinstance(found, FooterStatistics) and footer.chunks[index][number, found.leaf.number]:
                sets.setdefault((found.leaf, found.type), (found, []))[1].append(place)
        return iter(sets.values())

    def _ask_bloom_filters(self, term: Term) -> None:
        if (sought := term.only_values()) is None or len(sought) > bloom_filters.MOST_VALUES:
            return
        for statistics, places in self._having("has_bloom_filter", term):
            if (values := statistics.as_stored(sought)) is not None:
                groups = [self._groups[place] for place in places]
                failing = np.array(places)[~bloom_filters.may_hold_any(groups, statistics.leaf.number, values)]
                self._add_failing(term, self._starts[failing], self._starts[failing + 1])

    def _ask_page_indexes(self, term: Term) -> None:
        for statistics, having in self._having("has_page_index", term):
            if not (places := [at for at in having if statistics.trusts_pages(*self._groups[at][:2])]):
                continue
            if (key := (statistics.leaf.number, *places)) not in self._pages:
                self._pages[key] = read_page_bounds([self._groups[place] for place in places], statistics.leaf.number)
            indexed = self._pages[key]
            failing = indexed.pages[~term.may_hold_each(statistics.page_summaries(indexed))]
            starts = self._starts[places][failing["chunk"]] + failing["first_row"]
            self._add_failing(term, starts, starts + failing["rows"])

    def _add_failing(self, term: Term, starts: NDArray[Any], stops: NDArray[Any]) -> None:
        if len(starts):
            self._failing[term].append((starts, stops))

    def row_groups(self, log: TableLog | None, may_match: Callable[[RowGroup, Condition], bool]) -> list[RowGroup]:
        """`may_match` is what footers and partitions say of a condition."""
        if not self.rules_out_rows:
            return self._groups
        bounds = [ends for ranges in self._failing.values() for pair in ranges for ends in pair]
        cuts = np.unique(np.concatenate([self._starts, *bounds]))
        firsts = cuts[:-1]
        group_of_stretch = np.searchsorted(self._starts, firsts, "right") - 1

        def verdicts(condition: Condition) -> NDArray[np.bool_]:
            may_pass: NDArray[np.bool_] = np.array([may_match(group, condition) for group in self._groups])
            may_pass = may_pass[group_of_stretch]
            for starts, stops in self._failing.get(condition, ()):
                may_pass &= np.searchsorted(starts, firsts, "right") == np.searchsorted(stops, firsts, "right")
            return may_pass

        is_left = np.broadcast_to(self._predicate.combine(verdicts), len(firsts))
        parts = list(RowRanges.joining(firsts[is_left], cuts[1:][is_left]).divided(self._starts))
        left = [self._groups[place] for place, _ in parts]
        if sum(rows.count for _, rows in parts) > _MOST_CHOSEN_SHARE * sum(group.stored_rows for group in left):
            return left
        narrowed = (_within(log, group, rows) for group, (_, rows) in zip(left, parts, strict=True))
        return [group for group in narrowed if group.rows]


def _within(log: TableLog | None, group: RowGroup, rows: RowRanges) -> RowGroup:
    if rows.count == group.stored_rows:
        return group
    chosen = without_deleted(log, group).chosen
    return group.with_rows(rows & chosen if chosen else rows)

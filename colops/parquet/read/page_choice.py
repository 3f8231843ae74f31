"""`PageChoice`: the pages that hold the selected rows of some row groups (see page_choice.h)."""

from __future__ import annotations

import ctypes
import itertools
import math
from collections.abc import Sequence

import numpy as np

from ...io.file import FetchedRanges
from ...layout.types import Kind
from ...native import abi, library
from ..format.chunk_table import RowGroup, describe_chunks
from ..format.schema import Node
from ..indexes.page_maps import PageMapCache, PageMaps

_GROUP_CHOICE = abi.dtype("GroupChoice")
_TABLES = (abi.dtype("PageSpan"), np.int64, abi.dtype("ChoiceBytes"), np.int64, abi.dtype("Shift"), np.int64)
_pointer, _integer = ctypes.c_void_p, ctypes.c_int64
_choose_pages = library.function("choose_pages", _pointer, _integer, _pointer, _integer, _pointer, ctypes.c_double)
# Cutting a page costs the host a look at its levels, which a smaller saving does not repay unless memory is short.
_WORTH_A_CUT = 2**18
_VECTOR_COST = 8  # laying out fixed-size lists may take this many times the bytes of their values


def _leaf_nodes(nodes: Sequence[Node]) -> list[Node]:
    return [leaf for node in nodes for leaf in ((node,) if node.leaf else _leaf_nodes(node.children))]


class PageChooser:
    """Chooses pages for some columns, in any of these row groups. Their files must store the columns alike.

    A dictionary page is left out where no selected page seems to need it, unless `keeps_dictionaries`. Unless
    `spare_bytes` is 0, pages are cut to their selected rows where the others would take a large share of that.
    """

    def __init__(
        self,
        cache: PageMapCache,
        columns: list[Node],
        groups: Sequence[RowGroup],
        keeps_dictionaries: bool,
        spare_bytes: int,
    ) -> None:
        nodes = _leaf_nodes(columns)
        self.columns, self.leaves = columns, [node.leaf for node in nodes if node.leaf]
        self.keeps_dictionaries = keeps_dictionaries
        self.cut_bytes = math.inf
        if spare_bytes and self.leaves:
            share = spare_bytes / len(self.leaves)
            parts = max(len(groups), _VECTOR_COST * any(node.has_fixed_lists() for node in columns))
            self.cut_bytes = max(share / parts, min(share / 4, _WORTH_A_CUT))
        self.maps = PageMaps(cache, self.leaves, [group for group in groups if group.selection])
        # A column of dictionary type has all its entries, whichever rows are read.
        self.needs_dictionary = bytes([keeps_dictionaries or node.kind is Kind.DICTIONARY for node in nodes])


class PageChoice:
    """Some pages, as `spans` for a `PageTable`. `layouts` has, for each leaf, the number of its table in `shifts`.

    Table n is `shifts[shift_starts[n] : shift_starts[n + 1]]`, and table 0 is that of the selected rows.
    """

    def __init__(self, chooser: PageChooser, groups: list[RowGroup]) -> None:
        self.chooser, self.groups, self.columns, self.leaves = chooser, groups, chooser.columns, chooser.leaves
        chunks = describe_chunks(self.leaves, groups)
        choices = np.array([self._describe(group) for group in groups], _GROUP_CHOICE)
        arguments = (
            choices.ctypes.data,
            len(groups),
            chunks.ctypes.data,
            len(self.leaves),
            chooser.needs_dictionary,
            chooser.cut_bytes,
        )
        tables = library.tables(_choose_pages, arguments, *_TABLES)
        self.spans, self._spare_bytes, self._bytes, layouts, self.shifts, ends = tables
        self.layouts: list[int] = layouts.tolist()
        self.shift_starts: list[int] = [0, *ends.tolist()]

    def _describe(self, group: RowGroup) -> tuple[int, int, int]:
        if not group.selection:
            return 0, 0, 0
        bounds, maps = group.selection.bounds, self.chooser.maps.of(group)
        return bounds.ctypes.data, len(bounds), 0 if maps is None else maps.ctypes.data

    def fits(self, spare_bytes: int, room: int) -> bool:
        """Tells whether the pages can be read at once.

        They can if that decodes at most `spare_bytes` for rows that are not selected. They also can if it takes at most
        `room` bytes in all, and the result keeps at most `spare_bytes` of strings from such rows.
        """
        decoded, pages, spare_strings = self._bytes[0].item()
        # The selected rows are copied out once the pages are gone.
        has_room = decoded + max(pages, decoded) <= room and spare_strings <= spare_bytes
        if has_room and not any(node.has_fixed_lists() for node in self.columns):
            return True
        return bool(self._spare_bytes.sum() <= spare_bytes)

    def divided(self, spare_bytes: int, room: int) -> list[PageChoice]:
        """Divides row groups that do not fit into choices that decode about `spare_bytes` for rows not selected."""
        if self.fits(spare_bytes, room):
            return [self]
        before = np.cumsum(self._spare_bytes) - self._spare_bytes
        numbers = before // spare_bytes
        if not numbers.any():
            return [self]
        numbers = before // (before[-1] // (numbers[-1] + 1) + 1)  # as many choices, but of even sizes
        bounds = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(numbers)]
        return [PageChoice(self.chooser, self.groups[start:stop]) for start, stop in itertools.pairwise(bounds)]

    def once_fetched(self, groups: list[RowGroup], fetched: FetchedRanges) -> PageChoice:
        """Returns the choice for some row groups whose spans have been fetched. Page headers may now narrow it."""
        has_learnt = self.chooser.maps.learn_from_fetched(groups, fetched)
        return PageChoice(self.chooser, groups) if has_learnt or len(groups) < len(self.groups) else self

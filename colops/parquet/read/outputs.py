"""Allocates the columns of a read, tells each chunk where its values go, and assembles the result.

Headers do not say how many items a list column has, but a chunk's number of levels bounds it. So each
row group gets that much room, in a range of its own. Lists are views, so the unused tail does no harm.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import ParquetError
from ...kernels.heaps.dense import aligned_validity
from ...kernels.heaps.heap import ListFit, addresses_from_codes, fixed_lists
from ...kernels.moves.gather import gather_rows
from ...layout.storage import ColumnView, Heap, Storage, bitmap_bytes, reserve_addresses
from ...layout.table_data import TableData
from ...layout.types import Kind, storage_type
from ...native import abi
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from ...runtime.sites import Places
from ...runtime.transfers import upload
from ..format.descriptors import Encoding, copy_of, starts_of
from ..format.schema import LIST_KINDS, Node
from .page_table import PageNames, PageTable

_ANCESTOR = abi.dtype("Ancestor")


@dataclass(frozen=True)
class _ListNames:
    """Puts the row of a fixed-size list in words. Its length is checked once all pages are decoded."""

    pages: PageNames
    leaf: int
    starts: tuple[int, ...]  # of each row group

    def __call__(self, row: int) -> str:
        group = bisect.bisect_right(self.starts, row) - 1
        return f"{self.pages.chunk(group * len(self.pages.columns) + self.leaf)}, row {row - self.starts[group]}"


class _Output:
    """The buffers of one node."""

    def __init__(self, node: Node, starts: NDArray[np.uint64], length: int, above: tuple[_Output, ...]) -> None:
        self.node, self.starts, self.length, self.above = node, starts, length, above
        lists = above and [output for output in above if output.node.kind in LIST_KINDS]
        self.is_in_list = bool(lists)
        # A required leaf under a struct that is null has no value either, and decoders need to know.
        self.may_be_absent = node.defined > (lists[-1].node.defined + 1 if lists else 0)
        self.width = node.leaf.width if node.leaf else 16 if node.kind in LIST_KINDS else 0
        self.values: Buffer | None = None
        self.validity: Buffer | None = None
        self.children: list[int] = []  # places in the list of all, since a cycle would keep the buffers alive
        self.first_leaf = 0
        self.address = 0  # in the heap: of a list's items, or of a dictionary's entries
        self.capacities: Any = None  # a list's room for items in each row group
        self.counted: Buffer | None = None
        self.entries: Storage | None = None  # of a dictionary column's dictionary pages
        self.holds_codes = False


class Outputs:
    def __init__(self, call: Call, page_table: PageTable) -> None:
        self._page_table = page_table
        self.chunks = copy_of(page_table.chunks)
        self._table = page_table.by_leaf(self.chunks)
        self._all: list[_Output] = []
        self._leaves: list[_Output] = []
        rows = np.array([group.rows for group in page_table.groups], np.int64)
        self._row_starts, total = starts_of(rows), page_table.rows
        self._columns = [self._add(column, self._row_starts, total, ()) for column in page_table.columns]
        needed = sum(output.length * output.width + output.length // 8 for output in self._all)
        call.memory.require_room(needed, "the decoded columns")
        self._allocate(call)
        self._direct_chunks(call)

    def _add(self, node: Node, starts: NDArray[np.uint64], length: int, above: tuple[_Output, ...]) -> _Output:
        output = _Output(node, starts, length, above)
        output.first_leaf = first = len(self._leaves)
        self._all.append(output)
        if node.leaf:
            self._leaves.append(output)
        if node.kind is Kind.DICTIONARY:
            output.holds_codes = not (self._table["encodings"][:, first] & ~(1 << Encoding.RLE_DICTIONARY)).any()
            output.width = 8 if output.holds_codes else output.width
        if node.kind in LIST_KINDS:
            output.capacities = self._table["levels"][:, first : first + len(list(node.leaves()))].min(axis=1)
            starts, length = starts_of(output.capacities), int(output.capacities.sum())
            output.address = reserve_addresses(length)
        for child in node.children:
            output.children.append(len(self._all))
            self._add(child, starts, length, (*above, output))
        return output

    def _allocate(self, call: Call) -> None:
        nullable = [o for o in self._all if o.node.field.nullable or (o.node.leaf and o.may_be_absent)]
        for output, validity in zip(
            nullable, call.memory.allocate_many([bitmap_bytes(o.length) for o in nullable], 0xFF), strict=True
        ):
            output.validity = validity
        # Decoders write every slot of a page, but nothing says that pages cover the room under a list.
        for fill in (None, 0):
            some = [o for o in self._all if o.width and (fill == 0) == (o.is_in_list or not o.node.leaf)]
            for output, values in zip(
                some, call.memory.allocate_many([o.length * o.width for o in some], fill), strict=True
            ):
                output.values = values
        for output in self._all:
            if output.node.kind in LIST_KINDS:
                output.counted = call.memory.allocate(8 * len(self._row_starts), fill=0)

    def _direct_chunks(self, call: Call) -> None:
        table, leaves = self._table, self._leaves
        starts = np.repeat(self._row_starts[:, None], len(leaves), axis=1)
        ancestors = []
        for number, leaf in enumerate(leaves):
            if leaf.above:
                starts[:, number] = leaf.starts
                ancestors.append((number, self._ancestors_of(call, leaf)))
            if leaf.node.kind is Kind.DICTIONARY:
                self._keep_dictionaries(call, leaf, table[:, number])
        values, widths, validity = (
            np.array(
                [(call.memory.use(leaf.values), leaf.width, call.memory.use(leaf.validity) * 8) for leaf in leaves],
                np.uint64,
            )
            .reshape(-1, 3)
            .T
        )
        table["values"] = values + starts * widths
        table["validity"] = (validity + starts) * (validity != 0)
        self._ancestors = upload(call, *(rows for _, rows in ancestors)) if ancestors else None
        address = call.memory.use(self._ancestors)
        for number, rows in ancestors:
            table["ancestors"][:, number] = address + np.arange(len(rows)) * rows.shape[1] * rows.itemsize
            table["ancestor_count"][:, number] = rows.shape[1]
            address += rows.nbytes

    def _ancestors_of(self, call: Call, leaf: _Output) -> NDArray[Any]:
        """A row for each row group. Of the leaves under a node, the first writes it."""
        table = np.zeros((len(leaf.starts), len(leaf.above)), _ANCESTOR)
        for own, output in zip(table.T, leaf.above, strict=True):
            writes = output.first_leaf == leaf.first_leaf
            own["defined"] = output.node.defined
            if writes and output.validity:
                own["validity"] = call.memory.use(output.validity) * 8 + output.starts
            if output.node.kind in LIST_KINDS:
                own["is_list"] = True
                own["lists"] = call.memory.use(output.values) + 16 * output.starts if writes else 0
                own["items_address"] = output.address + self._all[output.children[0]].starts
                own["capacity"] = output.capacities
                own["items"] = call.memory.use(output.counted) + 8 * np.arange(len(own))
        return table

    def _keep_dictionaries(self, call: Call, leaf: _Output, chunks: NDArray[Any]) -> None:
        """A dictionary column keeps all entries in their order, used or not."""
        assert leaf.node.leaf is not None
        width, count = leaf.node.leaf.width, int(chunks["dictionary_size"].sum())
        starts = starts_of(chunks["dictionary_size"])
        leaf.entries, leaf.address = (
            Storage(count, width, call.memory.allocate(count * width)),
            reserve_addresses(count),
        )
        chunks["dictionary"] = call.memory.use(leaf.entries.values) + starts * width
        chunks["code_address"] = leaf.address + starts if leaf.holds_codes else 0

    def buffers(self) -> Iterator[Buffer | None]:
        """All that kernels reach through the chunks' addresses."""
        yield self._ancestors
        for output in self._all:
            yield from (
                output.values,
                output.validity,
                output.counted,
                output.entries.values if output.entries else None,
            )

    def finish(self, call: Call, heaps: Sequence[Heap]) -> TableData:
        """Once the decoding is queued ahead of `call`'s stream. `heaps` has one for each leaf."""
        return TableData.from_storages(
            call, self._page_table.rows, [self._storage(call, column, heaps) for column in self._columns]
        )

    def _storage(self, call: Call, output: _Output, heaps: Sequence[Heap]) -> Storage:
        node, length = output.node, output.length
        validity = output.validity if node.field.nullable else None
        if node.leaf and node.kind is not Kind.DICTIONARY:
            return Storage(length, output.width, output.values, validity, heaps[output.first_leaf])
        children = tuple(self._storage(call, self._all[child], heaps) for child in output.children)
        if node.kind is Kind.STRUCT:
            return Storage(length, validity=validity, children=children)
        if node.kind is Kind.DICTIONARY:
            return self._dictionary(call, output, validity, heaps[output.first_leaf])
        storage = Storage(length, output.width, output.values, validity, {output.address: children[0]})
        if node.kind is not Kind.FIXED_LIST:
            return storage
        size = storage_type(node.field.type).list_size
        fit = ListFit.EXACT_OR_EMPTY if output.above and output.may_be_absent else ListFit.EXACT
        names = _ListNames(self._page_table.names, output.first_leaf, tuple(output.starts.tolist()))
        call.name_places(Places(names, ParquetError))
        items, positions = fixed_lists(call, ColumnView(storage), length, size, fit)
        (laid_out, _), *_ = gather_rows(call, items, positions, in_order=True).columns
        return Storage(length, validity=validity, children=(laid_out,), repeat=size)

    def _dictionary(self, call: Call, output: _Output, validity: Buffer | None, strings: Heap) -> Storage:
        assert output.entries is not None
        output.entries.heap = strings
        heap: Heap = {output.address: output.entries}
        if output.holds_codes:
            return Storage(output.length, 8, output.values, validity, heap)
        # Some pages hold values rather than indices. Every row then becomes an entry of its own.
        rows = Storage(output.length, output.width, output.values, output.validity, strings)
        rows.validity = aligned_validity(call, ColumnView(rows), output.length)
        addresses, more = addresses_from_codes(call, None, output.validity, rows)
        return Storage(output.length, 8, addresses, validity, heap | more)

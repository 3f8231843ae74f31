"""`filters=`: skips files and row groups that cannot match, and then keeps exactly the rows that do."""

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa

from ...frame.pandas_metadata import without_range_index
from ...frame.table import Table
from ...frame.terms import ACCEPTED, Term
from ...kernels.compare import Order
from ...kernels.heaps.compact import trim_heaps
from ...kernels.moves.gather import gather_rows
from ...kernels.primitives.masks import true_positions
from ...layout.storage import ColumnView, Storage
from ...runtime.call import Call
from ..format.descriptors import Conversion, Physical
from ..format.footer import Footer, SortOrder
from ..format.schema import Leaf
from ..read.page_table import RowGroup
from .dataset import Dataset, Name


def _is_term(item: Any) -> bool:
    return isinstance(item, (tuple, list)) and len(item) == 3 and isinstance(item[1], str)


class _Statistics:
    """Reads one leaf's least and greatest values from a footer, in the form of literals of that `order`."""

    def __init__(self, footer: Footer, leaf: Leaf, order: int) -> None:
        is_signed = order in (Order.BY_SIGNED, Order.BY_FLOAT)
        is_bytes = leaf.physical in (Physical.BYTE_ARRAY, Physical.FIXED_LEN_BYTE_ARRAY)
        self._footer, self._leaf, self._decode = footer, leaf.number, _decoder(leaf, order)
        self._order = int(SortOrder.SIGNED_ORDER if is_signed else SortOrder.UNSIGNED_ORDER)
        self._trusts_deprecated = is_signed and not is_bytes

    def bounds(self, row_group: int) -> tuple[Any, Any] | None:
        """None if they are absent or cannot be trusted."""
        stored = self._footer.min_max(row_group, self._leaf)
        if not stored or stored.order != self._order or (stored.is_deprecated and not self._trusts_deprecated):
            return None
        low, high = self._decode(stored.min), self._decode(stored.max)
        return (low, high) if low is not None and high is not None and low <= high else None  # a NaN is not in order


def _decoder(leaf: Leaf, order: int) -> Callable[[bytes], Any]:
    """Returns a function that decodes one statistic, or gives None if it is malformed."""
    width, is_signed = leaf.physical_width, order == Order.BY_SIGNED
    if order in (Order.BY_BYTES, Order.BY_VIEW):
        return bytes
    if leaf.conversion == Conversion.FROM_BIG_ENDIAN:
        return lambda data: int.from_bytes(data, "big", signed=True) if data and width in (0, len(data)) else None
    if leaf.conversion != Conversion.AS_NUMBER:
        return lambda data: None
    if order == Order.BY_FLOAT:
        return lambda data: struct.unpack("<f" if width == 4 else "<d", data)[0] if len(data) == width else None
    return lambda data: int.from_bytes(data, "little", signed=is_signed) if len(data) == (width or 1) else None


class Filter:
    """A term is one (column, operator, value), and an alternative is a list of terms.

    A row passes if it satisfies all the terms of any one alternative.
    """

    def __init__(self, dataset: Dataset, filters: Any) -> None:
        is_list = isinstance(filters, (list, tuple)) and filters
        given = [filters] if is_list and all(map(_is_term, filters)) else filters
        if not is_list or not all(
            isinstance(terms, (list, tuple)) and terms and all(map(_is_term, terms)) for terms in given
        ):
            raise ValueError("filters must be a list of (column, operator, value), or a list of such lists")
        self._dataset = dataset
        self._statistics: dict[tuple[Term, Footer], _Statistics | None] = {}
        self._alternatives = [[self._term(*term) for term in terms] for terms in given]
        self.names: list[Name] = list(dict.fromkeys(term.name for terms in self._alternatives for term in terms))
        # For each alternative, the numbers of the files that satisfy its terms on partition columns.
        self._files = [set(range(len(dataset.files))) for _ in given]
        for terms, files in zip(self._alternatives, self._files, strict=True):
            for term in terms:
                if term.name in dataset.partitions:
                    files &= set(term.on_host(dataset.partitions[term.name]).nonzero()[0].tolist())

    def _term(self, name: Any, operator: str, value: Any) -> Term:
        if operator not in ACCEPTED:
            raise ValueError(f"{operator!r} is not a filter's operator; those are {', '.join(ACCEPTED)}")
        name = tuple(name) if isinstance(name, list) else name
        return Term(name, operator, value, self._dataset.field(name).type)

    def as_tuples(self) -> list[list[tuple[Any, str, Any]]]:
        """The filter as `filters=` takes it, with lists in place of the iterators that it has used up."""
        return [[(term.name, term.operator, term.value) for term in terms] for terms in self._alternatives]

    def row_groups(self, chosen: Iterable[int] | None) -> list[RowGroup]:
        """Returns those of the chosen row groups that their partitions and statistics do not rule out."""
        groups = self._dataset.row_groups(chosen, sorted(set().union(*self._files)))
        alternatives = list(zip(self._alternatives, self._files, strict=True))
        return [
            group
            for group in groups
            if any(
                group.file_number in files and all(self._may_match(t, group) for t in terms)
                for terms, files in alternatives
            )
        ]

    def _may_match(self, term: Term, group: RowGroup) -> bool:
        if (key := (term, group.footer)) not in self._statistics:
            self._statistics[key] = self._find_statistics(*key)
        statistics = self._statistics[key]
        bounds = statistics.bounds(group.number) if statistics else None
        return not bounds or term.may_hold(*bounds)

    def _find_statistics(self, term: Term, footer: Footer) -> _Statistics | None:
        if term.order is None or term.name in self._dataset.partitions:
            return None
        node = self._dataset.tree(footer).find(term.name)
        if node is None or node.leaf is None or node.field.type != term.type:
            return None
        return _Statistics(footer, node.leaf, term.order)

    def apply(
        self, call: Call, table: Table, groups: list[RowGroup], names: Sequence[Name], kept_columns: int
    ) -> Table:
        """Returns the passing rows of the first `kept_columns` columns. Waits.

        The table has all the rows of `groups`, and `names` has a name for each of its columns.
        """
        rows, state = table._data, call.memory.allocate(len(table), fill=0)
        for terms in self._alternatives:
            for term in terms:
                term.apply(call, rows.select([names.index(term.name)]), state, term is terms[-1])
        passing = true_positions(call, ColumnView(Storage(len(table), 1, state)), len(table))
        schema = pa.schema(list(table.schema)[:kept_columns], table.schema.metadata)
        kept = gather_rows(call, rows.select(range(kept_columns)), passing, in_order=True)
        return Table(schema if kept.length == len(table) else without_range_index(schema), trim_heaps(call, kept))

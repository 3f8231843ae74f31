"""`filters=`: skips files and row groups that cannot match, and then keeps exactly the rows that do."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from ..frame.table import Table
from ..layout.storage import Storage, Window
from ..rows.masks import true_positions
from ..rows.take import take
from ..runtime.call import Call
from .dataset import Dataset, Name
from .headers import RowGroup
from .schema import Conversion, Leaf, Physical
from .terms import ACCEPTED, Order, Term


def _is_term(item: Any) -> bool:
    return isinstance(item, (tuple, list)) and len(item) == 3 and isinstance(item[1], str)


def _bounds(statistics: Any, leaf: Leaf, order: int | None) -> tuple[Any, Any] | None:
    """The least and greatest value as the column stores them. pyarrow hides those that old writers got wrong."""
    if statistics is None or not statistics.has_min_max or leaf.physical == Physical.INT96:
        return None
    bounds: Any = (statistics.min_raw, statistics.max_raw)
    if leaf.conversion == Conversion.FROM_BIG_END:
        bounds = tuple(int.from_bytes(bound, "big", signed=True) for bound in bounds)
    elif order == Order.BY_UNSIGNED:
        bounds = tuple(int(bound) % 2 ** (8 * (leaf.physical_width or 1)) for bound in bounds)
    return None if bounds[0] > bounds[1] else bounds


class Filter:
    """Rows pass if all terms of any one alternative hold."""

    def __init__(self, dataset: Dataset, filters: Any) -> None:
        is_list = isinstance(filters, (list, tuple)) and filters
        given = [filters] if is_list and all(map(_is_term, filters)) else filters
        if not is_list or not all(
            isinstance(terms, (list, tuple)) and terms and all(map(_is_term, terms)) for terms in given
        ):
            raise ValueError("filters must be a list of (column, operator, value), or a list of such lists")
        self._dataset = dataset
        self._alternatives = [[self._term(*term) for term in terms] for terms in given]
        self.names: list[Name] = list(dict.fromkeys(term.name for terms in self._alternatives for term in terms))
        # For each alternative, the files that its terms on partitions leave.
        self._files = [set(range(len(dataset.files))) for _ in given]
        for terms, files in zip(self._alternatives, self._files, strict=True):
            for term in terms:
                if term.name in dataset.partitions:
                    files &= set(term.on_host(dataset.partitions[term.name]).nonzero()[0].tolist())

    def _term(self, name: Any, operator: str, value: Any) -> Term:
        if operator not in ACCEPTED:
            raise ValueError(f"{operator!r} is not a filter's operator; those are {', '.join(ACCEPTED)}")
        name = tuple(name) if isinstance(name, list) else name
        term = Term.of(name, operator, value, self._dataset.field(name).type)
        if term.literals is None:
            term.on_host(pa.nulls(0, term.type))  # refuses a mismatch before anything is read
        return term

    def row_groups(self, chosen: Iterable[int] | None) -> list[RowGroup]:
        groups = self._dataset.row_groups(chosen, sorted(set().union(*self._files)))
        alternatives = list(zip(self._alternatives, self._files, strict=True))
        return [
            group
            for group in groups
            if any(
                group.file_number in files and all(self._may_hold(t, group) for t in terms)
                for terms, files in alternatives
            )
        ]

    def _may_hold(self, term: Term, group: RowGroup) -> bool:
        if term.literals is None or term.name in self._dataset.partitions:
            return True
        node = self._dataset.tree(group.footer).find(term.name)
        if node is None or node.leaf is None or node.field.type != term.type:
            return True
        if group.footer.chunks["obstacle"][group.number, node.leaf.number]:
            return True
        statistics = group.footer.metadata.row_group(group.number).column(node.leaf.number).statistics
        bounds = _bounds(statistics, node.leaf, term.order)
        return bounds is None or term.may_hold(*bounds)

    def apply(self, call: Call, table: Table, names: Sequence[Name], kept_columns: int) -> Table:
        """The passing rows of the table's first columns. `names` are those by which all were asked for. Waits."""
        rows, state = table._rows, call.allocate(len(table), fill=0)
        for terms in self._alternatives:
            for term in terms:
                term.apply(call, rows.select([names.index(term.name)]), state, term is terms[-1])
        passing = true_positions(call, Window(Storage(len(table), 1, state)), len(table))
        schema = pa.schema(list(table.schema)[:kept_columns], table.schema.metadata)
        return Table(schema, take(call, rows.select(range(kept_columns)), passing, in_order=True))

"""`Selection`: some columns of some row groups of a data set, and how their decoded parts become one table."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from ...frame.interop.arrow_in import import_arrow
from ...frame.table import Table
from ...kernels.moves.concat import concat_rows
from ...kernels.moves.gather import gather_rows
from ...kernels.primitives.indices import ALL_ZERO, Indices
from ...layout.table_data import TableData
from ...layout.types import Kind, merge_types
from ...runtime.call import Call
from ..format.footer import Footer
from ..format.schema import Node, SchemaTree
from ..read.page_table import PageTable, RowGroup
from .dataset import Dataset, Name
from .row_labels import with_row_labels


class SameSchemaGroups(NamedTuple):
    """Consecutive row groups whose files have one schema, so that one `PageTable` can describe them."""

    groups: list[RowGroup]
    nodes: list[Node | None]  # for each selected column; None if the files do not store it

    def read_page_table(self, call: Call, decompress: str) -> PageTable:
        return PageTable(call.device, [node for node in self.nodes if node], self.groups, decompress)


class Selection:
    """If `names` is None, every column is selected. `by_schema` has the row groups in their order."""

    def __init__(self, dataset: Dataset, names: Sequence[Name] | None, groups: list[RowGroup]) -> None:
        self._dataset, self._groups = dataset, groups
        self._is_everything = names is None
        self._names: Sequence[Name] = dataset.schema.names if names is None else names
        self._fields = list(dataset.schema) if names is None else [dataset.field(name) for name in names]
        self._has_other_schemas = False  # if so, `_fields` may have been widened to fit them
        trees = {footer: dataset.tree(footer) for footer in dict.fromkeys(group.footer for group in groups)}
        by_tree = itertools.groupby(groups, lambda group: trees[group.footer])
        grouped = [(tree, list(alike)) for tree, alike in by_tree] or [(dataset.first_tree, [])]
        self.by_schema = [SameSchemaGroups(alike, list(self._nodes(tree, alike))) for tree, alike in grouped]

    def _nodes(self, tree: SchemaTree, groups: list[RowGroup]) -> Iterator[Node | None]:
        is_first = tree is self._dataset.first_tree
        for number, name in enumerate(self._names):
            if name in self._dataset.partitions:
                yield None
            elif is_first:
                yield tree.column(number) if self._is_everything else tree.find(name)
            else:
                yield self._fit_column(number, tree.find(name), groups[0].footer)

    def _fit_column(self, number: int, node: Node | None, footer: Footer) -> Node | None:
        """Fits a column of a file with another schema to the first file's type, and widens the result's field to both.

        Returns None if the file lacks the column, which is then all null.
        """
        field, self._has_other_schemas = self._fields[number], True
        if node is None or node.kind is Kind.NULL:
            self._fields[number] = field.with_nullable(True)
            return None
        ours, theirs = field.type, node.field.type
        both_signed = pa.types.is_signed_integer(ours) and pa.types.is_signed_integer(theirs)
        if node.leaf and both_signed and theirs.byte_width < ours.byte_width:
            node, theirs = node._replace(leaf=node.leaf._replace(width=ours.byte_width)), ours
        if (merged := merge_types(ours, theirs)) is None:
            raise footer.error(f"column {field.name!r} is {theirs}, but {ours} in {self._dataset.files[0].name}")
        self._fields[number] = field.with_type(merged).with_nullable(field.nullable or node.field.nullable)
        return node

    def assemble(self, call: Call, decoded: Sequence[TableData]) -> Table:
        """Makes the result from the stored columns of each item of `by_schema`, and adds the columns not stored."""
        parts = []
        for alike, data in zip(self.by_schema, decoded, strict=True):
            stored = iter(data.columns)
            views = [
                next(stored) if node else self._unstored_column(call, alike.groups, name, field).columns[0]
                for node, name, field in zip(alike.nodes, self._names, self._fields, strict=True)
            ]
            parts.append(TableData(call.device, data.length, call.producers, views))
        schema = self._dataset.schema
        if self._has_other_schemas or not self._is_everything:
            schema = pa.schema(self._fields, schema.metadata)
        schema = with_row_labels(schema, self._dataset, self._groups)
        return Table(schema, parts[0] if len(parts) == 1 else concat_rows(call, parts))

    def _unstored_column(self, call: Call, row_groups: list[RowGroup], name: Name, field: pa.Field) -> TableData:
        """Makes a column that the files do not store: each file's partition value repeated, or else nulls."""
        values = self._dataset.partitions.get(name)  # type: ignore[arg-type]
        array = pa.nulls(1, field.type) if values is None else values
        source = TableData.from_storages(call, len(array), [import_arrow(call, array)])
        parts = [source.slice(0, 0)]
        for row, groups in itertools.groupby(row_groups, lambda group: 0 if values is None else group.file_number):
            count = sum(group.rows for group in groups)
            parts.append(gather_rows(call, source.slice(row, row + 1), Indices.implied(count, ALL_ZERO)))
        return parts[1] if len(parts) == 2 else concat_rows(call, parts)

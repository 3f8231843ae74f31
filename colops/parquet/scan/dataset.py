"""`Dataset`: one or many files seen as one table, with the first file's schema and Hive partitions."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from ...errors import ParquetError
from ...frame.interop.arrow_in import import_arrow
from ...frame.table import Table, no_such_column
from ...kernels.moves.concat import concat_rows
from ...kernels.moves.gather import gather_rows
from ...kernels.primitives.indices import ALL_ZERO, Indices
from ...layout.table_data import TableData
from ...layout.types import Kind, merge_types
from ...native.threads import FETCH_THREADS, for_each
from ...runtime.call import Call
from ..format.footer import Footer
from ..format.schema import Node, Tree, tree_of
from ..read.page_table import PageTable, RowGroup
from .files import FetchedFile, File

Name = str | tuple[str, ...]

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def _partitions(files: Sequence[File], taken: Sequence[str]) -> dict[str, pa.Array]:
    """For each `key=value` folder name, a dictionary array with a row for each file."""
    pairs_of = [[folder.split("=", 1) for folder in file.folders if "=" in folder] for file in files]
    found = [{unquote(key): unquote(value) for key, value in pairs} for pairs in pairs_of]
    columns = {}
    for key in dict.fromkeys(key for pairs in found for key in pairs if key not in taken):
        texts = [pairs.get(key, _NULL_PARTITION) for pairs in found]
        values = pa.array([None if text == _NULL_PARTITION else text for text in texts], pa.string())
        with contextlib.suppress(pa.ArrowInvalid):
            values = values.cast(pa.int32())
        columns[key] = values.dictionary_encode()
    return columns


class Dataset:
    """`partitions` are for a part of a larger data set, and have a row for each of these files."""

    def __init__(self, files: list[File], partitions: dict[str, pa.Array] | None = None) -> None:
        self.files = files
        self._footers: dict[int, Footer] = {}
        self._trees: dict[bytes, Tree] = {}
        self.first_tree = self.tree(self.footer(0))
        stored = self.first_tree.schema
        self.partitions = _partitions(files, stored.names) if partitions is None else partitions
        self.schema = stored
        for name, values in self.partitions.items():
            self.schema = self.schema.append(pa.field(name, values.type))

    def footer(self, number: int) -> Footer:
        if number not in self._footers:
            self._footers[number] = Footer(self.files[number])
        return self._footers[number]

    def tree(self, footer: Footer) -> Tree:
        """Files with the first one's schema share its tree, so that they are read as one."""
        if (tree := self._trees.get(footer.without_rows)) is None:
            tree = tree_of(footer)
            tree = next((other for other in list(self._trees.values())[:1] if other.is_like(tree)), tree)
            self._trees[footer.without_rows] = tree
        if footer.rows and footer.chunks.shape[1] != tree.leaf_count:
            raise footer.error(
                f"its row groups have {footer.chunks.shape[1]} columns, but its schema has {tree.leaf_count}"
            )
        return tree

    def row_groups(self, chosen: Iterable[int] | None = None, files: Sequence[int] | None = None) -> list[RowGroup]:
        """Those of `files`, or the chosen ones in that order, numbered across all files."""
        files = range(len(self.files)) if files is None or chosen is not None else files
        if remote := [number for number in files if isinstance(self.files[number], FetchedFile)]:
            for_each(self.footer, remote, FETCH_THREADS)
        groups = [RowGroup(self.footer(f), number, f) for f in files for number in range(len(self.footer(f).rows))]
        if chosen is None:
            return groups
        numbers = [operator.index(number) for number in chosen]
        for number in numbers:
            if not 0 <= number < len(groups):
                raise IndexError(f"{self.files[0].name}: there is no row group {number} among {len(groups)}")
        return [groups[number] for number in numbers]

    def field(self, name: Name) -> pa.Field:
        if name in self.partitions:
            return self.schema.field(name)
        if not isinstance(name, (str, tuple)):
            raise TypeError(f"columns are chosen by name, not by {name!r}")
        if node := self.first_tree.find(name):
            return node.field
        raise ParquetError(f"{self.files[0].name}: {no_such_column(name, self.schema.names)}")  # type: ignore[arg-type]


class Run(NamedTuple):
    """Row groups in a row whose files have one schema."""

    groups: list[RowGroup]
    nodes: list[Node | None]  # for each column; None where the files do not hold it

    def walk(self, call: Call, decompress: str) -> PageTable:
        return PageTable(call.device, [node for node in self.nodes if node], self.groups, decompress)


class Selection:
    """Some columns of some row groups. `names` of None is every column."""

    def __init__(self, dataset: Dataset, names: Sequence[Name] | None, groups: list[RowGroup]) -> None:
        self._dataset = dataset
        self._is_everything = names is None
        self._names: Sequence[Name] = dataset.schema.names if names is None else names
        self._fields = list(dataset.schema) if names is None else [dataset.field(name) for name in names]
        self._widened = False
        trees = {footer: dataset.tree(footer) for footer in dict.fromkeys(group.footer for group in groups)}
        by_tree = itertools.groupby(groups, lambda group: trees[group.footer])
        runs = [(tree, list(own)) for tree, own in by_tree] or [(dataset.first_tree, [])]
        self.runs = [Run(own, list(self._nodes(tree, own))) for tree, own in runs]

    def _nodes(self, tree: Tree, groups: list[RowGroup]) -> Iterator[Node | None]:
        is_first = tree is self._dataset.first_tree
        for number, name in enumerate(self._names):
            if name in self._dataset.partitions:
                yield None
            elif is_first:
                yield tree.column(number) if self._is_everything else tree.find(name)
            else:
                yield self._fitted(number, tree.find(name), groups[0].footer)

    def _fitted(self, number: int, node: Node | None, footer: Footer) -> Node | None:
        """Another file's column, as the first file's type. One that it lacks is all null."""
        field, self._widened = self._fields[number], True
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

    def table(self, call: Call, decoded: Sequence[TableData]) -> Table:
        """From each run's stored columns."""
        parts = []
        for run, rows in zip(self.runs, decoded, strict=True):
            stored = iter(rows.columns)
            columns = zip(run.nodes, self._names, self._fields, strict=True)
            views = [
                next(stored) if node else self._unstored(call, run, *column).columns[0] for node, *column in columns
            ]
            parts.append(TableData(call.device, rows.length, call.producers, views))
        schema = self._dataset.schema
        if self._widened or not self._is_everything:
            schema = pa.schema(self._fields, schema.metadata)
        return Table(schema, parts[0] if len(parts) == 1 else concat_rows(call, parts))

    def _unstored(self, call: Call, run: Run, name: Name, field: pa.Field) -> TableData:
        """A partition column, or nulls."""
        values = self._dataset.partitions.get(name)  # type: ignore[arg-type]
        array = pa.nulls(1, field.type) if values is None else values
        source = TableData.from_storages(call, len(array), [import_arrow(call, array)])
        parts = [source.slice(0, 0)]
        for row, groups in itertools.groupby(run.groups, lambda group: 0 if values is None else group.file_number):
            count = sum(group.rows for group in groups)
            parts.append(gather_rows(call, source.slice(row, row + 1), Indices.implied(count, ALL_ZERO)))
        return parts[1] if len(parts) == 2 else concat_rows(call, parts)

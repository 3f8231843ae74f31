"""`Dataset`: one or many files seen as one table, with the first file's schema and Hive partitions."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from ...errors import ParquetError
from ...frame.table import no_such_column
from ...native.threads import FETCH_THREADS, for_each
from ..format.file import File
from ..format.footer import Footer
from ..format.schema import TICKS_PER_DAY, SchemaTree, schema_tree_of
from ..read.page_table import RowGroup
from .files import FetchedFile
from .hive import partition_columns

# A column's name, a dotted path into structs, or such a path as a tuple.
Name = str | tuple[str, ...]


class SchemaOptions(NamedTuple):
    """The arguments of a read that decide its schema."""

    int96_unit: str | None = None


class Dataset:
    """Only the first footer is read at once, and the others when they are needed.

    Pass `partitions` if the files are part of a larger data set. Each array has a row for each of these files.
    """

    def __init__(
        self, files: list[File], options: SchemaOptions, partitions: dict[str, pa.Array] | None = None
    ) -> None:
        if (unit := options.int96_unit) not in (None, *TICKS_PER_DAY):
            raise ValueError(f'coerce_int96_timestamp_unit is "s", "ms", "us", "ns" or None, not {unit!r}')
        self.files, self.options = files, options
        self._footers: dict[int, Footer] = {}
        self._trees: dict[bytes, SchemaTree] = {}
        self._metadata: dict[bytes, Any] = {}
        self.first_tree = self.tree(self.footer(0))
        stored = self.first_tree.schema
        self.partitions = partition_columns(files, stored.names) if partitions is None else partitions
        self.schema = stored
        for name, values in self.partitions.items():
            self.schema = self.schema.append(pa.field(name, values.type))

    def footer(self, number: int) -> Footer:
        if number not in self._footers:
            self._footers[number] = Footer(self.files[number])
        return self._footers[number]

    def tree(self, footer: Footer) -> SchemaTree:
        """Returns a file's schema tree. Files with the first one's schema share its tree, and so are read together."""
        if (tree := self._trees.get(footer.schema_part)) is None:
            tree = schema_tree_of(footer, self.options.int96_unit or "ns")
            self._metadata[footer.schema_part] = tree.schema.metadata
            tree = next((other for other in list(self._trees.values())[:1] if other.equals(tree)), tree)
            self._trees[footer.schema_part] = tree
        if footer.rows and footer.chunks.shape[1] != tree.leaf_count:
            raise footer.error(
                f"its row groups have {footer.chunks.shape[1]} columns, but its schema has {tree.leaf_count}"
            )
        return tree

    def metadata(self, footer: Footer) -> Any:
        """The metadata of a file's own schema. The tree that it shares has the first file's."""
        self.tree(footer)
        return self._metadata[footer.schema_part]

    def row_groups(self, chosen: Iterable[int] | None = None, files: Sequence[int] | None = None) -> list[RowGroup]:
        """Returns the `chosen` row groups, which are numbered across all files, or else all those of `files`."""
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

"""Pairs a file's Arrow schema with its leaf columns, and works out each node's levels.

pyarrow has already applied the rules for old list forms and `ARROW:schema`. What is left is regular:
a nullable field adds a definition level, and a list adds a definition level and a repetition level.
"""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from ...errors import ParquetError
from ...layout.cast_rules import GROUP_KINDS, LIST_KINDS, FieldNames, has_null_type
from ...layout.types import Kind, fields_of, kind_of, storage_type, width_of
from ...native import abi
from .descriptors import Conversion, Physical
from .footer import MAX_SCHEMA_DEPTH, Footer

# For extension and dictionary types the id does not give the width, so their conversions cannot be cached by it.
_WRAPPER_TYPE_IDS = (pa.uuid().id, pa.dictionary(pa.int8(), pa.null()).id)
_MAX_LIST_DEPTH = abi.constant("MAX_LIST_DEPTH")
# Even a null takes a fixed-size type's full size, so without a limit one damaged number could fill the device.
_LARGEST_FIXED_SIZE = 2**24
TICKS_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
PHYSICAL_WIDTHS = {Physical.INT32: 4, Physical.INT64: 8, Physical.INT96: 12, Physical.FLOAT: 4, Physical.DOUBLE: 8}


class Leaf(NamedTuple):
    """A column as Parquet stores it, with no children. `Chunk` in descriptors.cuh explains those before `number`."""

    physical: int
    physical_width: int
    max_definition: int
    max_repetition: int
    conversion: int
    width: int
    ticks_per_day: int
    refuses_rounding: bool
    number: int  # among the file's leaves
    path: str


# The fields that are copied to each of the leaf's chunks.
LEAF_FIELDS = Leaf._fields[: Leaf._fields.index("number")]


class Node(NamedTuple):
    """A field of the schema at any depth. A struct or a list has `children`, and anything else has a `leaf`.

    A field that the file does not store has neither, and its kind is NULL.
    """

    field: pa.Field
    kind: Kind
    definition_level: int  # the lowest at which it is not null
    children: tuple[Node, ...]
    leaf: Leaf | None
    cast_to: pa.DataType | None = None  # the type that its values are cast to once they are decoded

    def leaves(self) -> Iterator[Leaf]:
        if self.leaf:
            yield self.leaf
        for child in self.children:
            yield from child.leaves()

    def widths(self) -> Iterator[int]:
        """For each leaf, the bytes of a value once it is decoded or cast, whichever is more."""
        if self.leaf:
            yield max(self.leaf.width, 0 if self.cast_to is None else width_of(self.cast_to))
        for child in self.children:
            yield from child.widths()


def conversion_of(physical: int, physical_width: int, type: pa.DataType) -> tuple[int, int]:
    """Returns the `Conversion` that makes stored values into `type`, and the bytes of a value after it."""
    kind = kind_of(type)
    if kind is Kind.DICTIONARY:
        return conversion_of(physical, physical_width, storage_type(type).value_type)
    width = width_of(type)
    if kind is Kind.NULL:
        return Conversion.NO_VALUES, 0
    if physical in (Physical.BYTE_ARRAY, Physical.FIXED_LEN_BYTE_ARRAY):
        if pa.types.is_decimal(storage_type(type)):
            return Conversion.FROM_BIG_ENDIAN, width
        if physical == Physical.BYTE_ARRAY and kind is Kind.BYTES:
            return Conversion.AS_VIEW, width
        if kind is Kind.FIXED and width == physical_width > 0:
            return Conversion.AS_BYTES, width
    elif physical == Physical.INT96:
        if pa.types.is_timestamp(storage_type(type)):
            return Conversion.FROM_INT96, width
    elif kind is (Kind.BOOL if physical == Physical.BOOLEAN else Kind.FIXED) and width in (1, 2, 4, 8, 16, 32):
        return Conversion.AS_NUMBER, width
    raise ParquetError(f"{Physical(physical).name} values cannot be read as {type}")


class SchemaTree:
    """A file's columns as trees of `Node`s. Each is made when asked for, since a read may want 2 columns of 1,000."""

    def __init__(self, footer: Footer, int96_unit: str) -> None:
        parsed = footer.parsed_by_pyarrow(int96_unit)
        self._ticks_per_day = TICKS_PER_DAY[int96_unit]
        self.file = footer.file.name
        self._columns: dict[int, Node] = {}
        self._stored = parsed.schema
        self._conversions: dict[tuple[str, int, int], tuple[int, ...]] = {}  # a wide file has few distinct ones
        try:
            self.schema: pa.Schema = parsed.schema_arrow
            self.fields = list(self.schema)
            self._numbers: dict[str, list[int]] = {}  # of the columns with each name
            self._first_leaves = [0]  # the number of each column's first leaf
            for number, field in enumerate(self.fields):
                self._numbers.setdefault(field.name, []).append(number)
                self._first_leaves.append(self._first_leaves[-1] + _count_leaves(field.type))
            self.null_columns = {field.name for field in self.fields if has_null_type(field.type)}
        except (pa.ArrowException, OSError, ValueError, TypeError) as error:
            raise footer.error(f"the schema cannot be read: {error}") from error
        self.leaf_count = len(self._stored)
        if self._first_leaves[-1] != self.leaf_count:
            raise footer.error("the schema is damaged: its groups do not match its columns")

    def _error(self, message: str) -> ParquetError:
        return ParquetError(f"{self.file}: {message}")

    @cached_property
    def names(self) -> FieldNames:
        return FieldNames(self.schema.names)

    @cached_property
    def has_int96(self) -> bool:
        return any(self._stored.column(number).physical_type == "INT96" for number in range(self.leaf_count))

    def equals(self, other: SchemaTree) -> bool:
        return bool(self.schema.equals(other.schema) and self._stored.equals(other._stored))

    def column(self, number: int) -> Node:
        if number not in self._columns:
            leaves = iter(range(self._first_leaves[number], self._first_leaves[number + 1]))
            self._columns[number] = self._node(self.fields[number], 0, 0, leaves)
        return self._columns[number]

    def find(self, name: str | Sequence[str]) -> Node | None:
        """Finds a column, or a field inside structs by its path. A column whose own name has the dots wins."""
        path = [name] if name in self._numbers else name.split(".") if isinstance(name, str) else list(name)
        numbers = self._numbers.get(path[0], [])
        if len(numbers) > 1:
            raise self._error(f"{len(numbers)} columns are called {path[0]!r}")
        node = self.column(numbers[0]) if numbers else None
        for part in path[1:]:
            if node and node.kind in LIST_KINDS:
                return None
            node = next((child for child in node.children if child.field.name == part), None) if node else None
        # A field taken out of its structs is null wherever one of them is.
        return (
            node._replace(field=node.field.with_nullable(True)) if node and path[1:] and node.definition_level else node
        )

    def _node(self, field: pa.Field, definition: int, repetition: int, leaves: Iterator[int]) -> Node:
        type = field.type
        kind, defined = kind_of(type), definition + field.nullable
        size = width_of(type) if kind is Kind.FIXED else storage_type(type).list_size if kind is Kind.FIXED_LIST else 0
        if size > _LARGEST_FIXED_SIZE:
            raise self._error(f"{field.name!r} has a fixed size of {size:,}; the limit is {_LARGEST_FIXED_SIZE:,}")
        if kind not in GROUP_KINDS:
            return Node(field, kind, defined, (), self._leaf(next(leaves), type, defined, repetition))
        if not _count_leaves(type):  # nothing says which rows of an empty group are null, and pyarrow gives nulls
            return Node(field, Kind.NULL, 0, (), None, type)
        repeats = kind in LIST_KINDS
        children = (self._node(inner, defined + repeats, repetition + repeats, leaves) for inner in fields_of(type))
        return Node(field, kind, defined, tuple(children), None)

    def _leaf(self, number: int, type: pa.DataType, definition: int, repetition: int) -> Leaf:
        stored: Any = self._stored.column(number)
        try:
            if (definition, repetition) != (stored.max_definition_level, stored.max_repetition_level):
                raise ParquetError("its levels do not fit its type")
            if repetition > _MAX_LIST_DEPTH:
                raise ParquetError(f"lists are nested {repetition} deep; the limit is {_MAX_LIST_DEPTH}")
            key = (stored.physical_type, stored.length, type.id)
            if key not in self._conversions or type.id in _WRAPPER_TYPE_IDS:
                physical = Physical[key[0]]
                width = key[1] if physical == Physical.FIXED_LEN_BYTE_ARRAY else PHYSICAL_WIDTHS.get(physical, 0)
                self._conversions[key] = (int(physical), width, *map(int, conversion_of(physical, width, type)))
        except (ParquetError, KeyError) as error:
            raise self._error(f"column {stored.path!r}: {error}") from None
        physical, physical_width, conversion, width = self._conversions[key]
        ticks = self._ticks_per_day
        return Leaf(
            physical, physical_width, definition, repetition, conversion, width, ticks, False, number, stored.path
        )


_recent: deque[tuple[tuple[bytes, str], SchemaTree]] = deque(maxlen=8)


def schema_tree_of(footer: Footer, int96_unit: str) -> SchemaTree:
    """Reuses a recent file's tree if it has the same schema.

    Programs read file after file with one schema, and for a small or a wide file the tree is much of the work.
    """
    key = (footer.schema_part, int96_unit)
    tree = next((tree for stored, tree in _recent.copy() if stored == key), None)
    if tree is None:
        tree = SchemaTree(footer, int96_unit)
        # A tree with extension types is not reused, since their meaning depends on what is registered at the time.
        if b"ARROW:extension" not in tree.schema.serialize().to_pybytes():
            _recent.appendleft((key, tree))
        return tree
    tree = copy.copy(tree)
    tree.file = footer.file.name
    return tree


def _count_leaves(type: pa.DataType, depth: int = 2) -> int:
    """`depth` is the type's level in the file's schema, in which the root has 1."""
    if depth > MAX_SCHEMA_DEPTH:
        raise ValueError(f"it is nested deeper than the limit of {MAX_SCHEMA_DEPTH}")
    if kind_of(type) not in GROUP_KINDS:
        return 1
    is_list = kind_of(type) in LIST_KINDS and not pa.types.is_map(storage_type(type))  # a map's field is a struct
    return sum(_count_leaves(field.type, depth + 1 + is_list) for field in fields_of(type))

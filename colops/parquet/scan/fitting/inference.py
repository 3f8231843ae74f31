"""Works out the fields of a data set from the schemas of several of its files."""

from collections.abc import Iterable

import pyarrow as pa
from pyarrow import types

from ....errors import ParquetError
from ....frame.pandas_metadata import with_changed_fields
from ....layout.cast_rules import FieldNames, unite_fields
from ....layout.types import fields_of, with_fields
from ...format.schema import SchemaTree


def union_of(first: SchemaTree, trees: Iterable[SchemaTree]) -> pa.Schema:
    """Every field of every tree, each in the narrowest type that holds it."""
    fields, has_int96 = first.fields, False
    for tree in trees:
        has_int96 |= tree.has_int96
        try:
            fields = fields if tree is first else unite_fields(fields, tree.fields, any_zone=has_int96)
        except TypeError as error:
            raise ParquetError(f"{tree.file}: {error} in earlier files and in this one") from None
    return with_changed_fields(pa.schema(first.fields, first.schema.metadata), fields)


def _inner_fields(type: pa.DataType) -> list[pa.Field]:
    return fields_of(type) if type.num_fields else []


def without_null_types(field: pa.Field, other: pa.Field) -> pa.Field:
    """`field`, with the types of the same field of another file wherever its own are the null type."""
    if types.is_null(field.type):
        return field.with_type(other.type)
    ours, theirs = _inner_fields(field.type), _inner_fields(other.type)
    if not ours or not theirs or types.is_struct(field.type) != types.is_struct(other.type):
        return field
    if types.is_struct(field.type):
        names, taken = FieldNames(other.type.names), set(field.type.names)
        theirs = [next((theirs[n] for n in names.matching(inner.name, taken)), inner) for inner in ours]
    fields = [without_null_types(*pair) for pair in zip(ours, theirs, strict=True)]
    return field if fields == ours else field.with_type(with_fields(field.type, fields))

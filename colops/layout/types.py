"""Which layout an Arrow type has, and which types may be mixed."""

from enum import IntEnum, auto

import pyarrow as pa
from pyarrow import types


class Kind(IntEnum):
    """How a column's rows are stored."""

    NULL = auto()  # no buffers
    BOOL = auto()  # a byte a row, as CuPy and cuDF have it
    FIXED = auto()  # the values as Arrow has them
    BYTES = auto()  # a 16-byte view into a heap of bytes
    LIST = auto()  # the start and end of a range in a heap of items; maps too
    DICTIONARY = auto()  # an 8-byte address in a heap of values
    FIXED_LIST = auto()  # one child, with `list_size` rows for each row
    STRUCT = auto()  # a child for each field


_TEXT = {pa.string().id, pa.large_string().id, pa.string_view().id}
_BINARY = {pa.binary().id, pa.large_binary().id, pa.binary_view().id}
_LIST_MAKERS = {make(pa.null()).id: make for make in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)}
_WIDE = {t.id for t in (pa.large_string(), pa.large_binary(), pa.large_list(pa.null()), pa.large_list_view(pa.null()))}
# Strings are imported and exported as offsets, so Arrow's string views are cast to and from these types.
WITH_OFFSETS = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
WITH_WIDE_OFFSETS = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}
# Python walks nested types by recursion, with up to three frames for each level, and allows 1,000 frames.
MOST_LEVELS = 200
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_WIDTHS = {Kind.BOOL: 1, Kind.BYTES: 16, Kind.LIST: 16, Kind.DICTIONARY: 8}


def storage_type(type: pa.DataType) -> pa.DataType:
    """Returns the type that an extension type is stored as, and any other type as it is."""
    return storage_type(type.storage_type) if isinstance(type, pa.BaseExtensionType) else type


_kinds_by_id: dict[int, Kind] = {}


def kind_of(type: pa.DataType) -> Kind:
    if (kind := _kinds_by_id.get(type.id)) is None:
        type = storage_type(type)
        kind = _kinds_by_id[type.id] = _classify(type)
    return kind


def _classify(type: pa.DataType) -> Kind:
    if types.is_null(type):
        return Kind.NULL
    if types.is_boolean(type):
        return Kind.BOOL
    if types.is_primitive(type) or types.is_decimal(type) or types.is_fixed_size_binary(type):
        return Kind.FIXED
    if type.id in _TEXT or type.id in _BINARY:
        return Kind.BYTES
    if type.id in _LIST_MAKERS or types.is_map(type):
        return Kind.LIST
    if types.is_dictionary(type):
        return Kind.DICTIONARY
    if types.is_fixed_size_list(type):
        return Kind.FIXED_LIST
    if types.is_struct(type):
        return Kind.STRUCT
    raise TypeError(f"colops has no layout for the type {type}")


def is_text(type: pa.DataType) -> bool:
    return type.id in _TEXT


def is_ticks(type: pa.DataType) -> bool:
    """Tells whether a type is a date, time, timestamp or duration: one signed integer, which counts *ticks*."""
    return bool(types.is_temporal(type) and not types.is_interval(type))


def tick_nanoseconds(type: pa.DataType) -> int:
    if types.is_date(type):
        return 86_400 * _NANOSECONDS["s"] if types.is_date32(type) else _NANOSECONDS["ms"]
    return _NANOSECONDS[type.unit]


def has_wide_offsets(type: pa.DataType) -> bool:
    """Tells whether Arrow gives the type offsets of 64 bits."""
    return storage_type(type).id in _WIDE


def is_list_view(type: pa.DataType) -> bool:
    return bool(types.is_list_view(type) or types.is_large_list_view(type))


def width_of(type: pa.DataType) -> int:
    """Returns the bytes for each row in a storage's `values` buffer, or 0 if the type has none."""
    kind = kind_of(type)
    return int(storage_type(type).byte_width) if kind is Kind.FIXED else _WIDTHS.get(kind, 0)


def repeat_of(type: pa.DataType) -> int:
    """Returns the size of a fixed-size list, or 1 for any other type, as `Storage.repeat` has it."""
    return int(storage_type(type).list_size) if kind_of(type) is Kind.FIXED_LIST else 1


def is_ordered(type: pa.DataType) -> bool:
    """Tells whether it is an ordered dictionary."""
    return kind_of(type) is Kind.DICTIONARY and bool(storage_type(type).ordered)


def without_order(type: pa.DataType) -> pa.DataType:
    """Returns the type with no ordered dictionary at any depth. An extension type stays as it is."""
    if types.is_dictionary(type):
        return pa.dictionary(type.index_type, type.value_type)
    if not type.num_fields or isinstance(type, pa.BaseExtensionType):
        return type
    fields = [field.with_type(without_order(field.type)) for field in fields_of(type)]
    return type if fields == fields_of(type) else with_fields(type, fields)


def fields_of(type: pa.DataType) -> list[pa.Field]:
    """Returns a struct's fields, a list's items, a map's entries, or a dictionary's values."""
    type = storage_type(type)
    if types.is_dictionary(type):
        return [pa.field("values", type.value_type)]
    return [type.field(i) for i in range(type.num_fields)]


def with_replaced_fields(schema: pa.Schema, by_number: dict[int, pa.Field]) -> pa.Schema:
    """Replaces some fields at once. `Schema.set` would copy the whole schema for each."""
    if not by_number:
        return schema
    return pa.schema([by_number.get(number, field) for number, field in enumerate(schema)], schema.metadata)


def merge_types(first: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """Returns `first`, with its inner fields nullable where `other`'s are, or None if the two may not be mixed."""
    if first == other or any(first.id in family and other.id in family for family in (_TEXT, _BINARY)):
        return first
    ours, theirs = fields_of(first), fields_of(other)
    if not _same_family(first, other) or len(ours) != len(theirs):
        return None
    fields = []
    for field, twin in zip(ours, theirs, strict=True):
        if (inner := merge_types(field.type, twin.type)) is None:
            return None
        fields.append(field.with_type(inner).with_nullable(field.nullable or twin.nullable))
    return first if fields == ours else with_fields(first, fields)


def _same_family(first: pa.DataType, other: pa.DataType) -> bool:
    if first.id in _LIST_MAKERS:
        return other.id in _LIST_MAKERS
    if first.id != other.id:
        return False
    if types.is_struct(first):
        return bool(first.names == other.names)
    if types.is_fixed_size_list(first):
        return bool(first.list_size == other.list_size)
    return bool(types.is_map(first) or types.is_dictionary(first))


def with_fields(type: pa.DataType, fields: list[pa.Field]) -> pa.DataType:
    """Returns the same kind of type over other fields, which are as `fields_of` lists them."""
    if types.is_struct(type):
        return pa.struct(fields)
    if types.is_fixed_size_list(type):
        return pa.list_(fields[0], type.list_size)
    if types.is_map(type):
        return pa.map_(*fields[0].type, keys_sorted=type.keys_sorted)
    if types.is_dictionary(type):
        return pa.dictionary(type.index_type, fields[0].type, type.ordered)
    return _LIST_MAKERS[type.id](fields[0])

"""Keys in plain Python: their order, their equality, and the hash of partitions as docs/keys.md defines it."""

import math
import struct
from fractions import Fraction

import pyarrow as pa
from helpers import FLAT_TYPES, make_array, random_value

from colops.layout.types import is_ticks, storage_type, tick_nanoseconds

KEY_TYPES = [
    *FLAT_TYPES,
    *(pa.uuid(), pa.binary(40), pa.dictionary(pa.int16(), pa.string()), pa.dictionary(pa.int8(), pa.int64())),
]
SORTED_TYPES = [type for type in KEY_TYPES if not pa.types.is_interval(type)]
_PRIME, _WORD = 2**61 - 1, 2**64


def repeating_array(random, type, size, distinct=None):
    """A slice of an array in which values repeat."""
    pool = [random_value(random, type) for _ in range(distinct or size // 3 + 1)]
    return make_array(random.choices(pool, k=size + 3), type)[3:]


def key_values(column):
    """Numbers, bytes or None, from Arrow data. Times are in nanoseconds."""
    column = pa.chunked_array(column) if isinstance(column, pa.Array) else column
    return [value for chunk in column.chunks for value in _values_of(chunk)]


def _values_of(array):
    type = storage_type(array.type)
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    if pa.types.is_dictionary(type):
        entries = _values_of(array.dictionary)
        return [None if code is None else entries[code] for code in array.indices.to_pylist()]
    if is_ticks(type):
        ticks = array.view(pa.type_for_alias(f"int{type.bit_width}")).to_pylist()
        return [None if tick is None else tick * tick_nanoseconds(type) for tick in ticks]
    values = (array.view(pa.binary(16)) if pa.types.is_interval(type) else array).to_pylist()
    return [value.encode() if isinstance(value, str) else value for value in values]


def _ranked(value):
    return None if value is None else (True, 0) if value != value else (False, value)


def row_keys(columns):
    """A tuple for each row. Two are equal if the keys are."""
    return list(zip(*(map(_ranked, key_values(column)) for column in columns), strict=True))


def sorted_order(columns, descending, nulls):
    keys = row_keys(columns)
    order = list(range(len(keys)))
    for part in reversed(range(len(columns))):
        absent = [row for row in order if keys[row][part] is None]
        present = [row for row in order if keys[row][part] is not None]
        present.sort(key=lambda row: keys[row][part], reverse=descending[part])
        order = absent + present if nulls[part] == "first" else present + absent
    return order


def kept_rows(columns, keep):
    """The row to keep for each distinct key."""
    numbered = list(enumerate(row_keys(columns)))
    return {key: row for row, key in (numbered if keep == "last" else numbered[::-1])}


def found_rows(indexed, sought, keep="first"):
    rows = kept_rows(indexed, keep)
    return [None if None in key else rows.get(key) for key in row_keys(sought)]


def _hashed_words(value):
    if value is None:
        return [_WORD - 1]
    if isinstance(value, bytes):
        padded = value + bytes(-len(value) % 8)
        return [len(value), *struct.unpack(f">{len(padded) // 8}Q", padded)]
    if isinstance(value, float) and not math.isfinite(value):
        return [_WORD - (2 if value != value else 3 if value > 0 else 4)]
    exact = Fraction(value)
    return [exact.numerator * pow(exact.denominator, -1, _PRIME) % _PRIME]


def key_hash(values):
    state = 0
    for word in (word for value in values for word in _hashed_words(value)):
        state = ((state ^ word) + 0x9E3779B97F4A7C15) % _WORD
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % _WORD
        state = (state ^ state >> 27) * 0x94D049BB133111EB % _WORD
        state ^= state >> 31
    return state


def partition_rows(columns, count):
    parts = [[] for _ in range(count)]
    for row, values in enumerate(zip(*map(key_values, columns), strict=True)):
        parts[key_hash(values) % count].append(row)
    return parts

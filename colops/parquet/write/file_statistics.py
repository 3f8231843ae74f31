"""`FileStatistics`: what a written file holds in each leaf, for a lake table's log (see file_statistics.h)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from ...layout.cast_rules import LIST_KINDS, plain_type
from ...layout.types import Kind, fields_of, is_text, kind_of, storage_type
from ...native import abi
from .stored_types import ValueForm, stored_type

_SUMMARY = abi.dtype("LeafSummary")


class WrittenColumn(NamedTuple):
    """One leaf of a file, over all its row groups. The counts are Parquet's: an empty list is a value and a null."""

    path: tuple[str, ...]  # as in the file, with "list", "element" and "key_value"
    type: pa.DataType
    stored_bytes: int  # of its pages and their headers
    value_count: int
    null_count: int
    nan_count: int
    # No value lies outside these, though long strings are cut. Both are None if there is no value, or no safe bound.
    min: pa.Scalar | None
    max: pa.Scalar | None


@dataclass(frozen=True)
class FileStatistics:
    """A file's statistics, which pickle. Iterating decodes them, as a `WrittenColumn` for each leaf."""

    schema: pa.Schema
    summaries: bytes  # `LeafSummary` structs
    bounds: bytes

    def __iter__(self) -> Iterator[WrittenColumn]:
        leaves = (leaf for field in self.schema for leaf in _leaves(field.type, (field.name,)))
        summaries, start = np.frombuffer(self.summaries, _SUMMARY).tolist(), 0
        for (path, type), (size, values, nulls, nans, min_size, max_size) in zip(leaves, summaries, strict=True):
            least = greatest = None
            if min_size >= 0:
                middle, end = start + min_size, start + min_size + max_size
                least, greatest = _scalar(self.bounds[start:middle], type), _scalar(self.bounds[middle:end], type)
                start = end
            yield WrittenColumn(path, type, size, values, nulls, nans, least, greatest)


def _leaves(type: pa.DataType, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], pa.DataType]]:
    if types.is_map(type := storage_type(type)):
        yield from _leaves(type.key_type, (*path, "key_value", "key"))
        yield from _leaves(type.item_type, (*path, "key_value", "value"))
    elif kind_of(type) in LIST_KINDS:
        yield from _leaves(type.value_type, (*path, "list", "element"))
    elif kind_of(type) is Kind.STRUCT:
        for field in fields_of(type):
            yield from _leaves(field.type, (*path, field.name))
    else:
        yield path, plain_type(type)


def _scalar(bound: bytes, type: pa.DataType) -> pa.Scalar:
    """Decodes a stored bound as a value of `type`. Any layout of strings gives `pa.string()`, or `pa.binary()`."""
    if kind_of(type) is Kind.BYTES:
        return pa.array([bound]).view(pa.string() if is_text(type) else pa.binary())[0]
    stored = stored_type(type)
    assert stored is not None
    if stored.form in (ValueForm.SIGNED_FORM, ValueForm.WIDE_DECIMAL_FORM):
        number = int.from_bytes(bound, "little" if stored.form == ValueForm.SIGNED_FORM else "big", signed=True)
        number = number * (stored.divisor or 1) // (stored.multiplier or 1)
        bound = number.to_bytes(type.byte_width, "little", signed=True)
    return pa.Array.from_buffers(type, 1, [None, pa.py_buffer(bound)])[0]

"""Widens the index type that a file declares for a dictionary, where that cannot number all its entries.

Joining the dictionaries of several tables or files can give more entries than int8 or int16 can count. pyarrow would
refuse a file that still declared such a type.
"""

import pyarrow as pa
from pyarrow import types

from ..frame import parts
from ..kernels.moves.choose import struct_fields
from ..layout.table_data import TableData
from ..layout.types import fields_of, with_fields
from ..runtime.call import Call


def has_narrow_dictionary(type: pa.DataType) -> bool:
    if types.is_dictionary(type):
        return bool(type.index_type.bit_width < 32)
    return bool(type.num_fields) and any(has_narrow_dictionary(field.type) for field in fields_of(type))


def wide_enough(call: Call, type: pa.DataType, column: TableData) -> pa.DataType:
    """The type, with int32 for each index type that is too narrow for the column. May wait."""
    if not has_narrow_dictionary(type):
        return type
    if types.is_dictionary(type):
        most = 2 ** (type.index_type.bit_width - types.is_signed_integer(type.index_type))
        with_repeats = sum(segment.length for _, segment in column.columns[0].storage.heap.segments())
        fits = with_repeats <= most or parts.categories(call, type, column)[1].length <= most
        return type if fits else pa.dictionary(pa.int32(), type.value_type, type.ordered)
    fields = fields_of(type)
    if types.is_struct(type):
        inner = [struct_fields(call, column, [number]) for number in range(len(fields))]
    else:
        inner = [parts.items(call, type, column)[1]]
    return with_fields(
        type, [f.with_type(wide_enough(call, f.type, own)) for f, own in zip(fields, inner, strict=True)]
    )

"""Makes a column of any type in which every row is null."""

import pyarrow as pa

from ...layout.heap import NO_HEAP, Heap, reserve_addresses
from ...layout.storage import Storage, bitmap_bytes
from ...layout.types import Kind, fields_of, kind_of, repeat_of, width_of
from ...runtime.call import Call


def null_rows(call: Call, type: pa.DataType, rows: int) -> Storage:
    kind, width = kind_of(type), width_of(type)
    values = call.memory.allocate(rows * width, fill=0) if width else None
    validity = None if kind is Kind.NULL else call.memory.allocate(bitmap_bytes(rows), fill=0)
    if kind in (Kind.LIST, Kind.DICTIONARY):  # the empty segment shows what the items are like
        no_items = null_rows(call, fields_of(type)[0].type, 0)
        return Storage(rows, width, values, validity, Heap.of(reserve_addresses(0), no_items, 0))
    repeat = repeat_of(type)
    children = tuple(null_rows(call, field.type, rows * repeat) for field in fields_of(type))
    return Storage(rows, width, values, validity, NO_HEAP, children, repeat)

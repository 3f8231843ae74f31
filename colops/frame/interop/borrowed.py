"""Makes storages over another library's Arrow-like buffers on the device. Values and string bytes are shared."""

from __future__ import annotations

from typing import Any, NamedTuple

import pyarrow as pa

from ...kernels.heaps.dense import Dense, from_dense
from ...kernels.moves.gather import unit_of
from ...kernels.primitives.masks import bools_of
from ...kernels.primitives.numbers import resize_integers
from ...kernels.primitives.ranges import Ranges
from ...layout.storage import Storage, bitmap_bytes
from ...layout.types import Kind, fields_of, kind_of, repeat_of, storage_type, width_of
from ...runtime.call import Call
from ...runtime.devices.device import Stream
from ...runtime.memory.allocation import Allocation, Buffer


class ForeignArray(NamedTuple):
    """Another library's array, described by the addresses of its buffers."""

    length: int
    offset: int
    validity: int  # 0 if no row is null
    values: int  # or offsets, or dictionary codes
    width: int  # of each value, offset or code, in bytes; 0 for bools as bits
    children: list[ForeignArray]  # as `fields_of` lists them
    data: int = 0  # the bytes of strings
    data_size: int | None = None  # None where only the last offset tells


class ForeignMemory:
    """Another library's buffers. Dropping `owner` frees them, in the order of `stream` and of no other."""

    def __init__(self, call: Call, owner: Any, stream: Stream, *, is_read_only: bool = False) -> None:
        self._call, self._owner, self._stream, self._is_read_only = call, owner, stream, is_read_only
        # Dropping an allocation ends its lease, which must not happen before the kernel that reads it is queued.
        self._used: list[Allocation] = []

    def storage(self, type: pa.DataType, array: ForeignArray, start: int = 0, rows: int | None = None) -> Storage:
        return from_dense(self._call, type, self._dense(type, array, start, array.length if rows is None else rows))

    def _shared(self, address: int, size: int, counted: int | None = None) -> Buffer:
        """Wraps the owner's memory in a buffer. `nbytes` reports `counted` for it, where `size` is only a bound."""
        if not address or not size:
            return self._call.memory.allocate(0)
        allocation = Allocation(self._owner, address, size if counted is None else counted, self._stream)
        allocation.is_imported, allocation.is_read_only = True, self._is_read_only
        self._used.append(allocation)
        self._call.memory.use(buffer := Buffer(allocation, 0, size))
        return buffer

    def _dense(self, type: pa.DataType, array: ForeignArray, start: int, rows: int) -> Dense[Buffer]:
        if start + rows > array.length:
            raise ValueError(f"an array of {type} has {array.length} rows, but its parent needs {start + rows}")
        kind, first = kind_of(type), array.offset + start
        dense = Dense[Buffer](rows)
        if array.validity:  # it is copied, or a scatter in place would make its owner's count of nulls wrong
            dense.validity = self._call.memory.allocate(bitmap_bytes(rows))
            with Ranges(self._call) as ranges:
                ranges.copy_bitmap(self.bit_address(array.validity, first), self._call.memory.use(dense.validity), rows)
        if kind is Kind.BOOL and not array.width:
            dense.values = bools_of(self._call, self.bit_address(array.values, first), rows)
        elif width_of(type):
            dense.values = self._values(type, array, first, rows + (kind in (Kind.BYTES, Kind.LIST)) if rows else 0)
        if kind is Kind.BYTES:
            size = self._call.device.capacity() if array.data_size is None else array.data_size
            dense.data = self._shared(array.data, size, array.data_size or 0)
        repeat = repeat_of(type)
        for field, child in zip(fields_of(type), array.children, strict=True):
            child_rows = (0, child.length) if width_of(type) else (first * repeat, rows * repeat)
            dense.children.append(self._dense(field.type, child, *child_rows))
        return dense

    def bit_address(self, address: int, bit: int) -> int:
        self._shared(address, 1)  # keeps the owner until this stream has read it
        return address * 8 + bit

    def _values(self, type: pa.DataType, array: ForeignArray, first: int, count: int) -> Buffer:
        call, kind, address = self._call, kind_of(type), array.values + first * array.width
        if not count:
            return call.memory.allocate(8 if kind in (Kind.BYTES, Kind.LIST) else 0, fill=0)
        values = self._shared(address, count * array.width)
        if address % unit_of(array.width):  # Arrow promises alignment to 8 bytes, but kernels load up to 16
            values = call.memory.allocate(values.size)
            with Ranges(call) as ranges:
                ranges.copy_bytes(address, call.memory.use(values), values.size)
        if kind in (Kind.BOOL, Kind.FIXED):
            return values
        has_narrow_codes = kind is Kind.DICTIONARY and array.width < 8
        unsigned = has_narrow_codes and pa.types.is_unsigned_integer(storage_type(type).index_type)
        return resize_integers(call, values, call.memory.allocate(8 * count), count, unsigned=unsigned)

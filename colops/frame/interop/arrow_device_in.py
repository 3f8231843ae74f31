"""Imports columns through the Arrow C device interface."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
from pyarrow import types

from ...errors import NullValueError
from ...kernels.primitives.masks import refuse_nulls
from ...layout.storage import Storage
from ...layout.table_data import TableData
from ...layout.types import (
    WITH_OFFSETS,
    Kind,
    fields_of,
    has_wide_offsets,
    is_list_view,
    kind_of,
    storage_type,
    width_of,
)
from ...runtime.call import Call
from ...runtime.devices.cpu import CPU
from ...runtime.faults import Fault
from .arrow_structs import MANAGED, ON_CUDA, PINNED, children_of, struct_in
from .borrowed import ForeignArray, ForeignMemory


class DeviceArrayCapsule:
    """What `__arrow_c_device_array__` gave. Dropping it releases the buffers."""

    def __init__(self, obj: Any) -> None:
        self._schema, self._capsule = obj.__arrow_c_device_array__()
        self.struct = struct_in(self._capsule)
        if not self.struct.array.release:
            raise ValueError("this Arrow array has been released; a capsule can be taken only once")
        self.field = pa.field(self)

    def __arrow_c_schema__(self) -> Any:
        return self._schema

    def column(self, call: Call) -> Storage:
        return self._foreign_memory(call).storage(self.field.type, _foreign_array(self.field.type, self.struct.array))

    def columns(self, call: Call) -> tuple[pa.Schema, TableData]:
        type, memory = self.field.type, self._foreign_memory(call)
        if not types.is_struct(type):
            raise TypeError(f"a table is made from an Arrow array of structs, not of {type}")
        top = _foreign_array(type, self.struct.array)
        if self.struct.array.null_count > 0:
            raise NullValueError("a table cannot have rows that are null as a whole; use colops.column")
        if top.validity:  # the producer has not counted its nulls
            refuse_nulls(call, memory.bit_address(top.validity, top.offset), top.length, Fault.NULL_ROW)
        pairs = zip(type, top.children, strict=True)
        storages = [memory.storage(field.type, child, top.offset, top.length) for field, child in pairs]
        return pa.schema(type, self.field.metadata), TableData.from_storages(call, top.length, storages)

    def _foreign_memory(self, call: Call) -> ForeignMemory:
        if self.struct.sync_event:
            call.stream.follow_event(self.struct.sync_event[0])
        # The producer frees on a stream that it does not name, so every use, on any stream, needs a lease.
        return ForeignMemory(call, self._capsule, call.device.private_stream(), is_read_only=True)


def device_array_of(call: Call, obj: Any) -> DeviceArrayCapsule | None:
    """Asks `obj` for its data on the GPU. None if it has none there, and so must be imported through the host."""
    if call.device is CPU or not hasattr(obj, "__arrow_c_device_array__") or getattr(obj, "is_cpu", False):
        return None
    capsule = DeviceArrayCapsule(obj)
    if capsule.struct.device_type not in (ON_CUDA, PINNED, MANAGED):
        return None
    if capsule.struct.device_type == ON_CUDA and capsule.struct.device_id != call.device.number:
        raise ValueError(f"this data is on cuda:{capsule.struct.device_id}, but the context is on {call.device.name}")
    return capsule


def _foreign_array(type: pa.DataType, array: Any) -> ForeignArray:
    type, kind = storage_type(type), kind_of(type)
    if type in WITH_OFFSETS or is_list_view(type):
        raise TypeError(f"colops does not take {type} through the Arrow device interface; cast it to offsets first")
    validity, values, data = [*array.buffers[: array.n_buffers], 0, 0, 0][:3]
    width = width_of(type) if kind is Kind.FIXED else 0
    if kind is Kind.DICTIONARY:
        width = type.index_type.byte_width
    elif kind in (Kind.BYTES, Kind.LIST):
        width = 8 if has_wide_offsets(type) else 4
    pairs = zip(fields_of(type), children_of(array), strict=True)
    children = [_foreign_array(field.type, child) for field, child in pairs]
    return ForeignArray(array.length, array.offset, validity if array.null_count else 0, values, width, children, data)

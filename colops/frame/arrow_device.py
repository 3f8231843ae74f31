"""The Arrow C device interface, in and out. pyarrow's wheels know no GPU, so its structs are handled here."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import types

from ..layout.rows import Rows
from ..layout.storage import Storage, Window
from ..layout.types import Kind, fields_of, has_wide_offsets, kind_of, plain, width_of, with_fields
from ..rows.dense import Dense, narrowed, null_count, to_dense
from ..rows.masks import bitmap_of
from ..runtime.call import Call
from ..runtime.cpu import CPU
from ..runtime.memory import Buffer
from .borrowed import Borrowed, Lender

_ON_CUDA = 2
_AS_OFFSETS = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
_WIDER = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}


class _Array(ctypes.Structure):
    pass


_Array._fields_ = (
    *((name, ctypes.c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
    ("buffers", ctypes.POINTER(ctypes.c_uint64)),
    ("children", ctypes.POINTER(ctypes.POINTER(_Array))),
    ("dictionary", ctypes.POINTER(_Array)),
    ("release", ctypes.c_void_p),
    ("private_data", ctypes.c_void_p),
)


class _DeviceArray(ctypes.Structure):
    _fields_ = (
        ("array", _Array),
        ("device_id", ctypes.c_int64),
        ("device_type", ctypes.c_int32),
        ("sync_event", ctypes.POINTER(ctypes.c_uint64)),
    )


_opened = ctypes.PYFUNCTYPE(ctypes.POINTER(_DeviceArray), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _struct_in(capsule: Any) -> Any:
    return _opened(capsule, b"arrow_device_array").contents


def _children_of(array: Any) -> list[Any]:
    return [array.dictionary[0]] if array.dictionary else [array.children[n][0] for n in range(array.n_children)]


# In


class Offered:
    """What `__arrow_c_device_array__` gave. Dropping it releases the buffers."""

    def __init__(self, obj: Any) -> None:
        self._schema, self._capsule = obj.__arrow_c_device_array__()
        self.struct = _struct_in(self._capsule)
        self.field = pa.field(self)

    def __arrow_c_schema__(self) -> Any:
        return self._schema

    def column(self, call: Call) -> Storage:
        return self._lender(call).storage(self.field.type, _borrowed(self.field.type, self.struct.array))

    def columns(self, call: Call) -> tuple[pa.Schema, Rows]:
        type, lender = self.field.type, self._lender(call)
        if not types.is_struct(type):
            raise TypeError(f"a table is made from an Arrow array of structs, not of {type}")
        top = _borrowed(type, self.struct.array)
        pairs = zip(type, top.children, strict=True)
        storages = [lender.storage(field.type, child, top.offset, top.length) for field, child in pairs]
        return pa.schema(type, self.field.metadata), Rows.made(call, top.length, storages)

    def _lender(self, call: Call) -> Lender:
        if self.struct.sync_event:
            call.stream.follow_event(self.struct.sync_event[0])
        # The producer frees on a stream that it does not name, so every use must be seen to its end.
        return Lender(call, self._capsule, call.device.private_stream())


def offered_on_gpu(call: Call, obj: Any) -> Offered | None:
    """None for what is better taken through the host."""
    if call.device is CPU or not hasattr(obj, "__arrow_c_device_array__") or getattr(obj, "is_cpu", False):
        return None
    offered = Offered(obj)
    if offered.struct.device_type != _ON_CUDA:
        return None
    if offered.struct.device_id != call.device.number:
        raise ValueError(f"this data is on cuda:{offered.struct.device_id}, but the context is on {call.device.name}")
    return offered


def _borrowed(type: pa.DataType, array: Any) -> Borrowed:
    type, kind = plain(type), kind_of(type)
    if type in _AS_OFFSETS or _is_list_view(type):
        raise TypeError(f"colops does not take {type} through the Arrow device interface; cast it to offsets first")
    validity, values, data = [*array.buffers[: array.n_buffers], 0, 0, 0][:3]
    width = width_of(type) if kind is Kind.FIXED else 0
    if kind is Kind.DICTIONARY:
        width = type.index_type.byte_width
    elif kind in (Kind.BYTES, Kind.LIST):
        width = 8 if has_wide_offsets(type) else 4
    pairs = zip(fields_of(type), _children_of(array), strict=True)
    children = [_borrowed(field.type, child) for field, child in pairs]
    return Borrowed(array.length, array.offset, validity if array.null_count else 0, values, width, children, data)


def _is_list_view(type: pa.DataType) -> bool:
    return bool(types.is_list_view(type) or types.is_large_list_view(type))


# Out


class _Exported(NamedTuple):
    type: pa.DataType
    length: int
    nulls: int
    buffers: list[Buffer | None]
    children: list[_Exported]

    def all_buffers(self) -> Iterator[Buffer]:
        yield from filter(None, self.buffers)
        for child in self.children:
            yield from child.all_buffers()


def export_capsules(call: Call, described: pa.Schema | pa.DataType, rows: Rows) -> tuple[Any, Any]:
    """Waits, to raise errors and to count nulls. A table goes as an array of structs."""
    windows = rows.opened(call)
    call.wait()
    is_table = isinstance(described, pa.Schema)
    pairs = zip(described.types if is_table else [described], windows, strict=True)
    columns = [_exported(call, type, to_dense(call, type, window, rows.length)) for type, window in pairs]
    described = pa.schema(_fields(described, columns), described.metadata) if is_table else columns[0].type
    top = _Exported(pa.struct(described), rows.length, 0, [None], columns) if is_table else columns[0]
    event = call.stream.new_event() if kind_of(top.type) is not Kind.NULL else None  # which has no buffer to keep it
    handle = ctypes.c_uint64(event.ptr if event else 0)
    # pyarrow exports an empty array that keeps ours alive, and so supplies the capsule and its release.
    zeros = pa.py_buffer(bytes(8))
    keeper = pa.foreign_buffer(
        zeros.address, zeros.size, (zeros, event, handle, list(map(call.lend, top.all_buffers())))
    )
    _, capsule = _empty(top, keeper).__arrow_c_device_array__()
    struct = _struct_in(capsule)
    _fill(call, struct.array, top)
    if call.device is not CPU:
        struct.device_type, struct.device_id = _ON_CUDA, call.device.number
    if event:
        struct.sync_event = ctypes.pointer(handle)
    return described.__arrow_c_schema__(), capsule


def _fields(fields: Sequence[pa.Field], arrays: list[_Exported]) -> list[pa.Field]:
    pairs = zip(fields, arrays, strict=True)
    return [field.with_type(array.type).with_nullable(field.nullable or array.nulls > 0) for field, array in pairs]


def _exported(call: Call, given: pa.DataType, dense: Dense[Buffer]) -> _Exported:
    """The type changes where views become offsets, and where offsets or codes must be wider."""
    type, kind, values = plain(given), kind_of(given), dense.values
    children = [_exported(call, f.type, child) for f, child in zip(fields_of(type), dense.children, strict=True)]
    if (fields := _fields(fields_of(type), children)) != fields_of(type):
        type = with_fields(type, fields)
    if kind is Kind.BOOL:
        values = bitmap_of(call, Window(Storage(dense.length, 1, values)), dense.length)
    elif kind is Kind.DICTIONARY and values:
        fits = children[0].length < 2 ** (type.index_type.bit_width - 1)
        type = pa.dictionary(type.index_type if fits else pa.int64(), type.value_type, type.ordered)
        values = narrowed(call, values, type.index_type.byte_width)
    elif kind in (Kind.BYTES, Kind.LIST) and values:
        is_wide = has_wide_offsets(type) or (dense.data.size if dense.data else children[0].length) >= 2**31
        if kind is Kind.BYTES:
            type = _AS_OFFSETS.get(type, type)
            type = _WIDER.get(type, type) if is_wide else type
        elif is_wide or _is_list_view(type):
            type = (pa.large_list if is_wide else pa.list_)(fields[0])
        values = values if is_wide else narrowed(call, values, 4)
    buffers = [dense.validity, *([values] if width_of(type) or kind is Kind.FIXED else []), *filter(None, [dense.data])]
    nulls = dense.length if kind is Kind.NULL else null_count(call, dense)
    return _Exported(given if type == plain(given) else type, dense.length, nulls, buffers, children)


def _empty(array: _Exported, keeper: pa.Buffer) -> pa.Array:
    """It has the same tree. A consumer may keep any one child, so each holds the keeper."""
    type, children = plain(array.type), [_empty(child, keeper) for child in array.children]
    if types.is_null(type):
        return pa.nulls(0)
    buffers = [keeper] * len(array.buffers)
    if types.is_dictionary(type):
        type = pa.dictionary(type.index_type, children[0].type)
        return pa.DictionaryArray.from_buffers(type, 0, buffers, children[0])
    if children:
        fields = [field.with_type(child.type) for field, child in zip(fields_of(type), children, strict=True)]
        type = pa.list_(fields[0]) if types.is_map(type) else with_fields(type, fields)
    return pa.Array.from_buffers(type, 0, buffers, children=children or None)


def _fill(call: Call, struct: Any, array: _Exported) -> None:
    struct.length, struct.null_count = array.length, array.nulls
    for number, buffer in enumerate(array.buffers[: struct.n_buffers]):
        struct.buffers[number] = call.use(buffer)
    for inner, child in zip(_children_of(struct), array.children, strict=True):
        _fill(call, inner, child)

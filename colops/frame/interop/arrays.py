"""Takes CuPy, NumPy and DLPack arrays as buffers and storages, and maps their dtypes to Arrow types."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from ...layout.storage import Storage
from ...layout.types import Kind, kind_of, storage_type
from ...runtime.call import Call
from ...runtime.devices.cpu import CPU
from ...runtime.devices.device import Device
from ...runtime.devices.discovery import cuda_module
from ...runtime.memory.allocation import Buffer
from ...runtime.transfers import export_array, upload

_DLPACK_HOST, _DLPACK_CUDA = (1, 3), 2  # DLPack's device types; the host has plain and page-locked memory
_LEGACY_STREAM = 1  # DLPack's number for CUDA's default stream


def as_array(obj: Any) -> Any:
    """`obj` as a NumPy or CuPy array over the same memory, or None if it is no array."""
    if isinstance(obj, np.ndarray):
        return obj
    if hasattr(obj, "__arrow_c_array__") or hasattr(obj, "__arrow_c_stream__"):
        return None
    if hasattr(obj, "__dlpack__") and obj.__dlpack_device__()[0] in _DLPACK_HOST:
        return np.from_dlpack(obj)
    if not (hasattr(obj, "__dlpack__") or hasattr(obj, "__cuda_array_interface__")) or not cuda_module():
        return None
    cupy = cuda_module().cupy
    if isinstance(obj, cupy.ndarray):
        return obj
    # DLPack orders the streams by an event, while `__cuda_array_interface__` makes the host wait. Both end in
    # `from_dlpack`, so that `Device.is_borrowed` recognises the result.
    return cupy.from_dlpack(obj if hasattr(obj, "__dlpack__") else cupy.asarray(obj))


def dlpack_device(device: Device) -> tuple[int, int]:
    return (_DLPACK_HOST[0], 0) if device is CPU else (_DLPACK_CUDA, device.number)


def dlpack_capsule(call: Call, numbers: tuple[Buffer, Any, Any], stream: int | None, options: dict[str, Any]) -> Any:
    array = export_array(call, *numbers, call.device.lasting_stream(_LEGACY_STREAM if stream is None else stream))
    with call.stream.made_current():
        return array.__dlpack__(stream=stream, **options)


def can_share(call: Call, array: Any) -> bool:
    if not call.device.owns(array) or not array.flags.c_contiguous:
        return False
    return not isinstance(array, np.ndarray) or (array.flags.writeable and array.flags.aligned)


def buffer_of(call: Call, array: Any) -> Buffer:
    """The array's bytes in row order on the call's device: shared if they can be, else copied."""
    if can_share(call, array):
        return call.memory.wrap(array)
    if isinstance(array, np.ndarray):
        return upload(call, array)
    if call.device.owns(array):
        return copy_as(call, array, array.dtype)
    raise ValueError(f"this array is on cuda:{array.device.id}, but the current context is on {call.device.name}")


def copy_as(call: Call, array: Any, dtype: np.dtype[Any]) -> Buffer:
    copy = array.astype(dtype, order="C")
    if call.device.owns(array):
        call.memory.use(call.memory.wrap(array))  # another library's array must not be freed before it has been copied
    return buffer_of(call, copy)


def number_dtype(type: pa.DataType) -> np.dtype[Any] | None:
    """The NumPy dtype for a bool, integer or float type, or None for any other."""
    type = storage_type(type)
    if pa.types.is_boolean(type) or pa.types.is_integer(type) or pa.types.is_floating(type):
        return np.dtype(type.to_pandas_dtype())
    return None


def item_type(type: pa.DataType) -> pa.DataType:
    """The type of the innermost items of fixed-size lists. Any other type is its own."""
    return item_type(storage_type(type).value_type) if kind_of(type) is Kind.FIXED_LIST else type


def type_of(array: Any, items: pa.DataType | None = None) -> pa.DataType:
    """The Arrow type of an array's rows: each axis after the first is a fixed-size list."""
    type = items or pa.from_numpy_dtype(array.dtype)
    for size in reversed(array.shape[1:]):
        type = pa.list_(type, size)
    return type


def storage_of(values: Buffer, shape: tuple[int, ...], width: int) -> Storage:
    storage = Storage(math.prod(shape), width, values)
    for axis in range(len(shape) - 1, 0, -1):
        storage = Storage(math.prod(shape[:axis]), children=(storage,), repeat=shape[axis])
    return storage

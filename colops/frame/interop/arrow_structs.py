"""The structs of the Arrow C device interface. pyarrow's wheels know no GPU, so colops opens them itself."""

import ctypes
from typing import Any

ON_CUDA, PINNED, MANAGED = 2, 3, 13  # the kinds of memory that kernels can read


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


def struct_in(capsule: Any) -> Any:
    return _opened(capsule, b"arrow_device_array").contents


def children_of(array: Any) -> list[Any]:
    return [array.dictionary[0]] if array.dictionary else [array.children[n][0] for n in range(array.n_children)]

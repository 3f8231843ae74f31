"""Python's functions for capsules, which only its C interface offers."""

import ctypes
from ctypes import c_char_p, c_int, c_void_p, py_object

# (capsule, name)
is_capsule = ctypes.PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
pointer_in = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
# (pointer, address of the name, address of the destructor)
new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_void_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))

"""`SpillFile`: the bytes of one spilled allocation, on disk.

A forked child reaches files through mappings rather than names. A mapping takes no descriptor, keeps a file's bytes
after its name has gone, and ends with the process, however that ends.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import mmap
import os
import sys
import tempfile
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ...errors import DataError
from ...native import library

PORTION_BYTES = 2**26
_CHECKED_BYTES = 2**20  # a check reads this much at a time, which stays in the cache for the checksum
# Linux allows a process 65,530 mappings by default, and one that has used them all cannot allocate memory.
MOST_MAPPINGS = 60_000

# Python's own `mmap` would keep a descriptor for each file.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
_extend_crc = library.function("extend_crc", ctypes.c_uint32, ctypes.c_void_p, ctypes.c_int64)
_FIRST_CRC = 2**32 - 1

_FIRST_PROCESS = os.getpid()
_named_files: weakref.WeakSet[SpillFile] = weakref.WeakSet()  # those that this process made
_mapped_for_child: list[SpillFile] = []  # empty except during a fork
_mappings: set[int] = set()  # the address of each


def _map(descriptor: int, size: int) -> NDArray[np.uint8]:
    """Returns the file's bytes, which stay mapped for as long as the array or a view of it lives."""
    if len(_mappings) >= MOST_MAPPINGS:
        raise OSError(errno.EMFILE, f"a process can map {MOST_MAPPINGS:,} spill files at most")
    address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
    if address == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    _mappings.add(address)
    array = np.asarray(mapping := _Mapping(address, size))
    weakref.finalize(mapping, _unmap, address, size).atexit = False
    return array


class _Mapping:
    """Shows NumPy a range of memory that must not be written to."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, True)}


def _unmap(address: int, size: int) -> None:
    _mappings.discard(address)
    _libc.munmap(address, size)


def _is_forked() -> bool:
    """Tells whether this process was forked. It then usually ends by `os._exit`, which leaves named files behind."""
    if os.getpid() != _FIRST_PROCESS:
        return True
    # One of multiprocessing's children may have imported colops after the fork.
    module = sys.modules.get("multiprocessing")
    return bool(module and module.parent_process() and module.get_start_method(allow_none=True) != "spawn")


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must not remove its parent's files
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


class SpillFile:
    """A file that only the user who runs the process can read. It is removed when this is dropped, or at exit."""

    def __init__(self, folder: str | None, portions: Iterable[NDArray[Any]]) -> None:
        self._size, self._checksum = 0, _FIRST_CRC
        self.path: str | None = None  # a forked process's own files have no name
        self._mapped: NDArray[np.uint8] | None = None
        try:
            if _is_forked():
                self._write_unnamed(folder, portions)
            else:
                self._write_named(folder, portions)
        except OSError as error:
            message = f"cannot spill to {folder or tempfile.gettempdir()} ({error.strerror}); no data is lost"
            raise OSError(error.errno, message) from None

    def _write_named(self, folder: str | None, portions: Iterable[NDArray[Any]]) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="colops-", suffix=".spill", dir=folder)
        remove = weakref.finalize(self, _remove, self.path, os.getpid())
        try:
            with open(descriptor, "wb") as file:
                self._write(file, portions)
        except BaseException:
            remove()
            raise
        _named_files.add(self)

    def _write_unnamed(self, folder: str | None, portions: Iterable[NDArray[Any]]) -> None:
        with tempfile.TemporaryFile(prefix="colops-", suffix=".spill", dir=folder) as file:
            self._write(file, portions)
            file.flush()
            self._mapped = _map(file.fileno(), self._size)

    def _write(self, file: IO[bytes], portions: Iterable[NDArray[Any]]) -> None:
        for portion in portions:
            file.write(portion.data)
            self._size += portion.size
            self._checksum = _extend_crc(self._checksum, portion.ctypes.data, portion.size)

    def portions(self, most_bytes: int = PORTION_BYTES) -> Iterator[NDArray[np.uint8]]:
        """Reads the file back in portions, each of which may overwrite the one before. Damage is raised at the end."""
        size, checksum = 0, _FIRST_CRC
        for portion in self._read_by_name(most_bytes) if self._mapped is None else self._read_mapped(self._mapped):
            size, checksum = size + portion.size, _extend_crc(checksum, portion.ctypes.data, portion.size)
            yield portion
        if (size, checksum) != (self._size, self._checksum):
            name = f"the spill file {self.path}" if self.path else "a spill file"
            raise DataError(f"{name} was changed or removed, so the data in it is lost")

    def mapped(self) -> NDArray[np.uint8]:
        """Checks the whole file, and returns its bytes, which are read again as they are used."""
        deque(self.portions(_CHECKED_BYTES), maxlen=0)
        if self._mapped is not None:
            return self._mapped
        assert self.path
        with open(self.path, "rb", buffering=0) as file:
            return _map(file.fileno(), self._size)

    def _read_by_name(self, most_bytes: int) -> Iterator[NDArray[np.uint8]]:
        assert self.path
        portion, left = np.empty(min(self._size, most_bytes), np.uint8), self._size
        with contextlib.suppress(FileNotFoundError), open(self.path, "rb") as file:
            while left and (got := file.readinto(portion[:left].data)):
                left -= got
                yield portion[:got]

    def _read_mapped(self, mapped: NDArray[np.uint8]) -> Iterator[NDArray[np.uint8]]:
        with contextlib.suppress(OSError):  # the parent may have removed the name
            if self.path and os.stat(self.path).st_size < self._size:
                return  # reading a mapping past the end of its file would kill the process
        for start in range(0, self._size, PORTION_BYTES):
            yield mapped[start : start + PORTION_BYTES]


def _map_for_child() -> None:
    """Maps the named files before a fork. No file is made meanwhile, since the fork holds the lock of spilling.py."""
    for spilled in list(_named_files):
        assert spilled.path
        # A file that is damaged or cannot be mapped is left for the child to read by name.
        with contextlib.suppress(OSError), open(spilled.path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size == spilled._size:
                spilled._mapped = _map(file.fileno(), spilled._size)
                _mapped_for_child.append(spilled)


def _unmap_in_parent() -> None:
    while _mapped_for_child:
        _mapped_for_child.pop()._mapped = None


def _adopt_in_child() -> None:
    _mapped_for_child.clear()
    _named_files.clear()


os.register_at_fork(before=_map_for_child, after_in_parent=_unmap_in_parent, after_in_child=_adopt_in_child)

"""Python's view of the structs, enums and constants that the C++ sources mark `ABI`."""

import struct
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from . import sources


def constant(name: str) -> int:
    return sources.constants()[name]


@cache
def enum(name: str) -> Any:
    return IntEnum(name, sources.enums()[name])


@cache
def packer(name: str) -> struct.Struct:
    """Packs fields in their declared order. Nested structs and arrays are bytes, padded with zeros."""
    layout = sources.layout(name)
    pattern = "<"
    for field in layout.fields:
        pattern += "x" * (field.offset - struct.calcsize(pattern)) + field.code
    return struct.Struct(pattern + "x" * (layout.size - struct.calcsize(pattern)))


@cache
def dtype(name: str) -> np.dtype[Any]:
    """The same struct, for tables of them."""
    layout = sources.layout(name)
    names, offsets, codes = zip(*layout.fields, strict=True)
    formats = [f"V{code[:-1]}" if code.endswith("s") else code for code in codes]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": layout.size})


class Kernel:
    """Names a `KERNEL` of the sources. Devices compile or look it up on first launch."""

    __slots__ = ("name", "path", "pack", "is_heavy")

    def __init__(self, name: str, *, is_heavy: bool = False) -> None:
        self.name = name
        self.is_heavy = is_heavy  # one warp's work is worth a host thread
        self.path, arguments = sources.kernels()[name]
        self.pack = packer(arguments).pack

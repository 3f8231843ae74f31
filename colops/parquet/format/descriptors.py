"""NumPy's view of the structs in descriptors.cuh, and helpers for arrays of them."""

import ctypes
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...native import abi

CHUNK, PAGE = abi.dtype("Chunk"), abi.dtype("Page")
Codec, Encoding = abi.enum("Codec"), abi.enum("Encoding")
Physical, Conversion = abi.enum("Physical"), abi.enum("Conversion")
PAGE_PADDING = abi.constant("PAGE_PADDING")


def text_at(address: Any) -> str:
    """Returns the text of a `const char*` field, which is empty for a null pointer."""
    return ctypes.string_at(int(address)).decode() if address else ""


def as_records(table: NDArray[Any]) -> NDArray[Any]:
    """Views an array of structs as opaque items, which NumPy copies far faster than field by field."""
    return table.view(f"V{table.itemsize}")


def copy_of(table: NDArray[Any]) -> NDArray[Any]:
    return as_records(table).copy().view(table.dtype)


def pick(table: NDArray[Any], numbers: slice | NDArray[Any]) -> NDArray[Any]:
    """Returns `table[numbers]`, but faster."""
    return as_records(table)[numbers].view(table.dtype)


def starts_of(sizes: NDArray[Any]) -> NDArray[np.uint64]:
    """Returns where each item starts when they lie end to end."""
    return (np.cumsum(sizes) - sizes).astype(np.uint64)


def stored_bytes(chunks: NDArray[Any]) -> int:
    """Returns the bytes that the chunks take in their files."""
    return int((chunks["limit"] - chunks["start"]).sum())


def scratch_bytes(chunks: NDArray[Any]) -> NDArray[Any]:
    """Returns the device memory that each chunk needs only until it is decoded."""
    return np.add(chunks["uploaded_bytes"], chunks["decompressed_bytes"])


def runs_within(sizes: Sequence[float], limit: float) -> list[slice]:
    """Cuts a list into runs whose sizes add up to at most `limit`, or that have just one item."""
    starts, used = [], 0.0
    for number, size in enumerate(sizes):
        used += size
        if used > limit or not number:
            starts.append(number)
            used = size
    return [slice(*pair) for pair in itertools.pairwise([*starts, len(sizes)])]

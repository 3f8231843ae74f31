"""NumPy's side of the tables that describe a read (see tables.cuh)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...native import abi

CHUNK, PAGE = abi.dtype("Chunk"), abi.dtype("Page")
Codec, Encoding = abi.enum("Codec"), abi.enum("Encoding")
PAGE_PADDING = abi.constant("PAGE_PADDING")


def as_records(table: NDArray[Any]) -> NDArray[Any]:
    """A table's structs as opaque items, which NumPy copies far faster than field by field."""
    return table.view(f"V{table.itemsize}")


def copy_of(table: NDArray[Any]) -> NDArray[Any]:
    return as_records(table).copy().view(table.dtype)


def pick(table: NDArray[Any], numbers: NDArray[Any]) -> NDArray[Any]:
    return as_records(table)[numbers].view(table.dtype)


def starts_of(sizes: NDArray[Any]) -> NDArray[np.uint64]:
    """Where each item starts when they lie end to end."""
    return (np.cumsum(sizes) - sizes).astype(np.uint64)


def stored_bytes(chunks: NDArray[Any]) -> int:
    return int((chunks["limit"] - chunks["start"]).sum())


def scratch_bytes(chunks: NDArray[Any]) -> NDArray[Any]:
    """What each chunk needs only until it is decoded."""
    return np.add(chunks["arriving_bytes"], chunks["inflated_bytes"])

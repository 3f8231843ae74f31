"""Registers tables and columns with Dask. They travel packed: through the host, or between GPUs where the link can."""

from typing import Any

import numpy as np
from dask.sizeof import sizeof
from distributed.protocol import cuda_deserialize, cuda_serialize, dask_deserialize, dask_serialize

from ..copying.packing import Packed, data_on_host, pack, pack_column, unpack, unpack_column
from ..frame.column import Column
from ..frame.table import Table
from ..runtime.context import Context

_KINDS = (Table, Column)


def _packed(frame: Table | Column) -> tuple[dict[str, Any], Packed]:
    is_column = isinstance(frame, Column)
    packed = pack_column(frame) if isinstance(frame, Column) else pack(frame)
    return {"metadata": packed.metadata, "is_column": is_column}, packed


def _through_host(frame: Table | Column) -> tuple[dict[str, Any], list[Any]]:
    header, packed = _packed(frame)
    return header, [data_on_host(packed).data]


def _on_device(frame: Table | Column) -> tuple[dict[str, Any], list[Any]]:
    if frame.device == "cpu":
        raise NotImplementedError  # Dask then tries its next way
    with Context(frame.device):  # it ends with a wait, since the link knows no streams
        header, packed = _packed(frame)
    return header, [packed.data]


def _receive(header: dict[str, Any], frames: list[Any]) -> Table | Column:
    (data,) = frames
    data = data if hasattr(data, "__cuda_array_interface__") else np.frombuffer(data, np.uint8)
    return (unpack_column if header["is_column"] else unpack)(Packed(header["metadata"], data))


def register_sending() -> None:
    """Only for programs that import `colops.dask`, since the other end must be able to receive."""
    dask_serialize.register(_KINDS)(_through_host)
    cuda_serialize.register(_KINDS)(_on_device)


dask_deserialize.register(_KINDS)(_receive)
cuda_deserialize.register(_KINDS)(_receive)
sizeof.register(_KINDS)(lambda frame: frame.nbytes)

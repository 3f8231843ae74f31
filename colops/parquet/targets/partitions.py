"""Groups the rows of a table by the values of some columns, and names a folder for each group as Hive does."""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from ...frame.interop.arrow_out import export_arrow
from ...frame.table import Table
from ...kernels.keys.hash_table import distinct_rows
from ...kernels.keys.order import sorted_rows
from ...kernels.keys.row_key import KeyColumns, row_key
from ...kernels.moves.gather import gather_rows
from ...kernels.primitives.indices import Indices
from ...keys.inputs import read_keys
from ...layout.cast_rules import plain_type
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from ...runtime.transfers import download
from ..scan.hive import NULL_PARTITION

_LONGEST_NAME = 255


class Partitions(NamedTuple):
    order: Buffer | None  # the rows as 32-bit numbers, group by group; None if they stay as they are
    bounds: list[int]  # where each group begins in that order, and then the number of rows
    folders: list[str]


def check_partition_column(field: pa.Field) -> None:
    try:
        pa.nulls(0, plain_type(field.type)).cast(pa.string())
    except pa.ArrowException:
        raise TypeError(f"column {field.name!r} is {field.type}, whose values cannot name folders") from None


def group_rows(call: Call, table: Table, names: Sequence[str]) -> Partitions:
    """The rows of a group keep their order. Waits, if there are any `names`."""
    if not names:
        return Partitions(None, [0, len(table)], [""])
    keys = read_keys(call, table, names)
    order = sorted_rows(call, row_key(call, keys))
    ordered = gather_rows(call, keys.data, Indices.in_buffer(call, order, 4))
    firsts = distinct_rows(call, row_key(call, KeyColumns(keys.types, ordered)), keeps_first=True)
    values = export_arrow(call, keys.types, gather_rows(call, ordered, firsts, in_order=True))
    steps = [_folder_names(name, own) for name, own in zip(names, values, strict=True)]
    starts = download(call, [firsts.owner])[0].view(np.uint32).tolist()
    return Partitions(order, [*starts, len(table)], list(map("/".join, zip(*steps, strict=True))))


def _folder_names(name: str, values: pa.ChunkedArray) -> list[str]:
    key = quote(name, safe="")
    if key.startswith(("_", ".")):  # readers would take the folder for a hidden one
        key = f"%{ord(key[0]):02X}{key[1:]}"
    try:
        texts = values.cast(pa.string()).to_pylist()
    except pa.ArrowInvalid as error:
        raise ValueError(f"a value of column {name!r} cannot name a folder: {error}") from None
    if NULL_PARTITION in texts:
        raise ValueError(f"column {name!r} has the text {NULL_PARTITION}, which readers would take for a null")
    folders = [f"{key}={NULL_PARTITION if text is None else quote(text, safe='')}" for text in texts]
    if len(longest := max(folders, key=len, default="")) > _LONGEST_NAME:
        raise ValueError(f"a value of column {name!r} is too long to name a folder: {longest[:40]}...")
    return folders

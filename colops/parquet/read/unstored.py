"""Makes the columns and fields that a file does not store."""

from collections.abc import Iterable

import pyarrow as pa

from ...frame.interop.arrow_in import import_arrow
from ...kernels.moves.concat import concat_rows
from ...kernels.moves.gather import gather_rows
from ...kernels.primitives.indices import ALL_ZERO, Indices
from ...layout.storage import Storage
from ...layout.table_data import TableData
from ...runtime.call import Call


def repeated_values(call: Call, values: pa.Array, runs: Iterable[tuple[int, int]]) -> Storage:
    """Each run is a row of `values`, and the number of times that it repeats."""
    source = TableData.from_storages(call, len(values), [import_arrow(call, values)])
    parts = [gather_rows(call, source.slice(row, row + 1), Indices.implied(count, ALL_ZERO)) for row, count in runs]
    return (parts[0] if len(parts) == 1 else concat_rows(call, parts or [source.slice(0, 0)])).columns[0].storage


def null_rows(call: Call, type: pa.DataType, rows: int) -> Storage:
    return repeated_values(call, pa.nulls(1, type), [(0, rows)])

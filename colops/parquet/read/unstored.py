"""Makes the columns and fields that a file does not store."""

from collections.abc import Iterable

import pyarrow as pa

from ...frame.interop.arrow_in import import_arrow
from ...kernels.moves.choose import repeat_row
from ...kernels.moves.concat import concat_rows
from ...layout.storage import Storage
from ...layout.table_data import TableData
from ...runtime.call import Call


def repeated_values(call: Call, values: pa.Array, runs: Iterable[tuple[int, int]]) -> Storage:
    """Each run is a row of `values`, and the number of times that it repeats."""
    source = TableData.from_storages(call, len(values), [import_arrow(call, values)])
    parts = [repeat_row(call, source.slice(row, row + 1), count) for row, count in runs]
    return (parts[0] if len(parts) == 1 else concat_rows(call, parts or [source.slice(0, 0)])).columns[0].storage

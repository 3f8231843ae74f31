"""`filter`."""

from typing import Any, TypeVar

from ..frame.frame import Frame
from ..frame.to_column import bool_column
from ..kernels.moves.gather import gather_rows
from ..kernels.primitives.masks import true_positions
from ..runtime.call import Call
from .gather import gather_array
from .inputs import bare_array

Source = TypeVar("Source")


def filter(source: Source, mask: Any) -> Source:
    """The rows of a table, column or array where `mask` is true. Waits, to learn their number.

    `mask` has a bool for each row, in a list, an array or a column. A null drops its row.

    >>> colops.filter(colops.column([1, 2, 3]), [True, None, True]).to_numpy()
    array([1, 3])
    """
    with Call("filter") as call:
        given: Any = source if isinstance(source, Frame) else bare_array(source, "source")
        if isinstance(given, Frame):
            given._data.acquire(call)
        (bools,) = bool_column(call, mask, len(given), "mask")._data.acquire_columns(call)
        kept = true_positions(call, bools, len(given))
        if isinstance(source, Frame):
            rows = gather_rows(call, source._data, kept, in_order=True)
            return source._with_data(rows) if rows.length == len(source) else source._with_rows(rows)
        return gather_array(call, given, kept, 0)

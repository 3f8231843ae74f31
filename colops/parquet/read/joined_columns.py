"""`JoinedColumns`: the result of a remote read, which is fetched and decoded a *window* of row groups at a time."""

from collections.abc import Sequence

from ...kernels.moves.concat import concat_rows
from ...layout.heap import merge_heaps
from ...layout.table_data import TableData
from ...layout.types import Kind
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from ..format.schema import Node


class JoinedColumns:
    """Footers give the size of a flat column, so each window decodes into its own rows of one. The others are copied.

    `Outputs` allocates the buffers in the first window, and moves `next_row` on in each.
    """

    def __init__(self, columns: Sequence[Node], rows: int) -> None:
        self.rows, self.next_row = rows, 0
        self.buffers: dict[int, tuple[Buffer | None, Buffer | None]] = {  # values and validity, by the column's number
            number: (None, None)
            for number, node in enumerate(columns)
            if node.leaf and node.leaf.width and node.kind is not Kind.DICTIONARY and node.cast_to is None
        }

    def join(self, call: Call, windows: Sequence[TableData]) -> TableData:
        if len(windows) == 1:
            return windows[0]
        views = list(windows[0].columns)
        for number in self.buffers:
            storage = views[number].storage
            storage.heap = merge_heaps([window.columns[number].storage.heap for window in windows])
        if others := [number for number in range(len(views)) if number not in self.buffers]:
            copies = concat_rows(call, [window.select(others) for window in windows]).columns
            for number, copy in zip(others, copies, strict=True):
                views[number] = copy
        return TableData(call.device, self.rows, call.producers, views)

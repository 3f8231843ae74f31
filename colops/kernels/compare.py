"""Tests a column against the literals of one filter term (see compare.cu)."""

import itertools
import struct
from collections.abc import Sequence

import numpy as np

from ..layout.storage import ColumnView
from ..layout.table_data import validity_address, values_address
from ..native import abi
from ..runtime.call import Call
from ..runtime.launch import launcher
from ..runtime.memory.allocation import Buffer
from ..runtime.transfers import upload
from .heaps.segments import byte_segments
from .primitives.indices import warps_for

Order, Outcome = abi.enum("Order"), abi.enum("Outcome")
Literal = int | float | bytes

_launch_compare = launcher("compare")
_ROWS_PER_WARP = abi.constant("COMPARED_ROWS_PER_WARP")


def compare(
    call: Call,
    view: ColumnView,
    state: Buffer,
    literals: Sequence[Literal],
    *,
    order: int,
    accepted: int,
    ends_alternative: bool,
) -> None:
    """Records in `state`, which has a byte for each row, whether each row's `Outcome` is among the `accepted`.

    The literals must be sorted, and be values as the column stores them.
    """
    rows, width = state.size, view.storage.width
    encoded = [_encode(literal, width, order) for literal in literals]
    offsets = np.array([0, *itertools.accumulate(map(len, encoded))], np.int64)
    uploaded = upload(call, offsets, np.frombuffer(b"".join(encoded), np.uint8))
    segments = byte_segments(call, view.storage.heap)
    _launch_compare(
        call,
        warps_for(rows, _ROWS_PER_WARP),
        values=values_address(call, view),
        validity=validity_address(call, view),
        rows=rows,
        segments=segments.struct,
        offsets=call.memory.use(uploaded),
        literals=call.memory.use(uploaded) + offsets.nbytes,
        literal_count=len(encoded),
        state=call.memory.use(state),
        width=width,
        order=order,
        accepted=accepted,
        ends_alternative=ends_alternative,
    )


def _encode(literal: Literal, width: int, order: int) -> bytes:
    if isinstance(literal, int):
        return literal.to_bytes(max(width, 8), "little", signed=order == Order.BY_SIGNED)
    return struct.pack("d", literal) if isinstance(literal, float) else literal

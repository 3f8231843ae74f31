"""Launches reductions of groups: for each group's result, or for each row's result so far (see reducers.cuh)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from ...errors import DataError
from ...layout.cast_rules import integer_range, scale_of
from ...layout.heap import NO_HEAP
from ...layout.storage import ColumnView, Storage, bitmap_bytes
from ...layout.table_data import TableData, values_address
from ...layout.types import width_of
from ...native import abi
from ...runtime.call import Call
from ...runtime.launch import launcher
from ...runtime.memory.allocation import Buffer
from ...runtime.sites import Places
from ..keys.row_key import KeyColumns, row_key
from ..primitives.indices import ONE_BASED, TILE, Indices, ceil_div
from .grouping import Grouping, GroupOrder

Function, _ScanStep = abi.enum("Function"), abi.enum("ScanStep")

_launch_reduce_ranges, _launch_join_range_tails = launcher("reduce_ranges"), launcher("join_range_tails")
_launch_fill_tables, _launch_join_tables = launcher("fill_tables"), launcher("join_tables")
_build_reduction = abi.builder("Reduction")
_PER_LAUNCH, _REDUCER_BYTES = abi.constant("REDUCTIONS_PER_LAUNCH"), abi.constant("REDUCER_BYTES")

# The ranges fix the order in which floats are added, so they depend on the data alone. This many fill a large GPU.
MOST_RANGES, LEAST_RANGE = 2560, 1024
# The tables of this many groups fit a warp's scratch, for all but the widest reducer.
FEW_GROUPS = abi.constant("TABLE_SCRATCH_BYTES") // 32
# A range has at least this many rows for each state of its table, so that joining the tables is the smaller part.
ROWS_PER_STATE = 8


class Values(NamedTuple):
    """A column that the call has acquired, of a type that `KeyColumns` may have."""

    type: pa.DataType
    view: ColumnView

    @staticmethod
    def of_bitmap(validity: Buffer, rows: int, offset: int = 0) -> "Values":
        """Makes a column that can only be counted: it has a validity, and values of no bytes."""
        return Values(pa.bool_(), ColumnView(Storage(rows, 0, None, validity), offset))


class Reduction(NamedTuple):
    name: str  # of its result, for errors
    function: int  # a `Function`
    values: Values | None  # None stands for a column with no nulls
    result: pa.DataType
    carried: ColumnView | None = None  # the column from which a minimum or a maximum is copied


def reduce_groups(
    call: Call, grouping: Grouping, order: Callable[[], GroupOrder], reductions: Sequence[Reduction]
) -> list[Storage]:
    """Returns each reduction's result for each group. `order` gives the grouping's order, if that is needed."""
    if not uses_tables(call, grouping):
        return scan_groups(call, order(), reductions, is_running=False)
    unsorted, groups = GroupOrder(grouping.rows, grouping.count, None, grouping.groups), grouping.count
    least = max(LEAST_RANGE, ROWS_PER_STATE * groups)
    state_bytes = _in_ranges(grouping.rows, least, {})[0] * max(groups, 1) * _REDUCER_BYTES
    per_launch = max(call.memory.fit_to_limit(_PER_LAUNCH * state_bytes) // max(state_bytes, 1), 1)

    def launch(count: int, **fields: Any) -> None:
        ranges, fields = _in_ranges(grouping.rows, least, fields)
        states = call.memory.allocate(count * ranges * groups * _REDUCER_BYTES)
        _launch_fill_tables(call, count * ranges, count=count, states=call.memory.use(states), groups=groups, **fields)
        if ranges > 1:
            _launch_join_tables(
                call, count * groups, count=count, states=call.memory.use(states), groups=groups, **fields
            )

    return _reduce(call, unsorted, reductions, groups, launch, per_launch=per_launch)


def uses_tables(call: Call, grouping: Grouping) -> bool:
    """Tells whether tables of states beat a sort. A large one is slow on a GPU, but suits `cpu`, and saves launches."""
    suits_any_table = call.device.lanes == 1 or grouping.rows <= 2 * LEAST_RANGE
    return grouping.count <= FEW_GROUPS or (grouping.is_scattered and suits_any_table)


def scan_groups(
    call: Call, order: GroupOrder, reductions: Sequence[Reduction], *, is_running: bool, is_by_place: bool = False
) -> list[Storage]:
    """Returns each group's results, or if `is_running` those of each row and the rows before it in its group.

    `is_by_place` says that the values are in `order` already.
    """

    def launch(count: int, **fields: Any) -> None:
        ranges, fields = _in_ranges(order.places, LEAST_RANGE, fields)
        states = call.memory.allocate(count * ranges * _REDUCER_BYTES)
        fields |= {"count": count, "states": call.memory.use(states)}
        if ranges > 1:
            _launch_reduce_ranges(call, count * (ranges - 1), step=_ScanStep.REDUCE_TAILS, **fields)
            _launch_join_range_tails(call, count, **fields)
        step = _ScanStep.FINISH_ROWS if is_running else _ScanStep.FINISH_GROUPS
        _launch_reduce_ranges(call, count * ranges, step=step, **fields)

    return _reduce(call, order, reductions, order.places if is_running else order.count, launch, is_by_place)


def found_rows(call: Call, result: Storage) -> Indices:
    """Returns the result of a `Function.LAST_VALUE_ROW` as indices."""
    return Indices.in_buffer(call, ColumnView(result).values(result.length), 4, ONE_BASED)


def _in_ranges(places: int, least: int, fields: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    """Divides places into ranges of at least `least`. Returns their number, and the fields with theirs added."""
    size = TILE * ceil_div(max(least, ceil_div(places, MOST_RANGES)), TILE)
    ranges = ceil_div(places, size)
    return ranges, fields | {"ranges": ranges, "places_per_range": size}


def _reduce(
    call: Call,
    order: GroupOrder,
    reductions: Sequence[Reduction],
    length: int,
    launch: Callable[..., None],
    is_by_place: bool = False,
    per_launch: int = _PER_LAUNCH,
) -> list[Storage]:
    """Allocates results of `length` rows, and calls `launch` with the fields for each launch's worth of reductions."""
    results = _allocate_results(call, reductions, length)
    if any(one.function == Function.SUM and _sum_range(one.result) for one in reductions):
        call.name_places(Places(_RowOfResult(tuple([one.name for one in reductions])), DataError))
    for first in range(0, len(reductions) if length else 0, per_launch):
        numbers = range(first, min(first + per_launch, len(reductions)))
        columns: dict[Values, int] = {}
        structs = [_to_struct(call, reductions[number], number, results[number], columns) for number in numbers]
        data = TableData(call.device, order.places, call.producers, [values.view for values in columns])
        if columns and not is_by_place:
            data = order.by_place(call, data)
        key = row_key(call, KeyColumns([values.type for values in columns], data))
        launch(len(structs), values=key.struct, order=order.to_struct(call), reductions=b"".join(structs))
    return results


def _allocate_results(call: Call, reductions: Sequence[Reduction], length: int) -> list[Storage]:
    widths = [width_of(one.result) for one in reductions]
    nullable = list(map(_may_give_null, reductions))
    buffers = call.memory.allocate_many([length * width for width in widths])
    bitmaps = call.memory.allocate_many([bitmap_bytes(length)] * sum(nullable), fill=0xFF)
    return [
        Storage(
            length,
            width,
            values,
            bitmaps.pop() if has_nulls else None,
            one.carried.storage.heap if one.carried else NO_HEAP,
        )
        for one, width, values, has_nulls in zip(reductions, widths, buffers, nullable, strict=True)
    ]


def _may_give_null(reduction: Reduction) -> bool:
    if reduction.values is None or reduction.function < Function.SUM:
        return False
    return reduction.values.view.storage.validity is not None or reduction.function in (
        Function.VARIANCE,
        Function.DEVIATION,
    )


def _to_struct(call: Call, reduction: Reduction, number: int, result: Storage, columns: dict[Values, int]) -> bytes:
    """Packs the kernels' `Reduction`, and adds its values to `columns` if they are new."""
    _, function, values, type, carried = reduction
    least, greatest = (function == Function.SUM and _sum_range(type)) or (b"", b"")
    return _build_reduction(
        target=call.memory.use(result.values),
        validity=8 * call.memory.use(result.validity),
        carried=values_address(call, carried) if carried and values and carried != values.view else 0,
        function=function,
        column=columns.setdefault(values, len(columns)) if values else -1,
        width=result.width,
        scale=scale_of(values.type) if values else 0,
        number=number,
        least=least,
        greatest=greatest,
    )


@lru_cache(maxsize=64)
def _sum_range(type: pa.DataType) -> tuple[bytes, ...]:
    """Returns the least and the greatest sum that a type holds, in four limbs, or nothing for a float."""
    return (
        ()
        if pa.types.is_floating(type)
        else tuple([n.to_bytes(32, "little", signed=True) for n in integer_range(type)])
    )


@dataclass(frozen=True)
class _RowOfResult:
    """Describes where a sum failed. Equal instances are registered once, so a loop of calls uses no more memory."""

    names: tuple[str, ...]

    def __call__(self, place: int) -> str:
        return f"row {place % 2**32} of column {self.names[place >> 32]!r}"

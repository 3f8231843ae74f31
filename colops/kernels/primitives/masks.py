"""Bools, bitmaps and nulls (see masks.cu)."""

from ...layout.storage import ColumnView, bitmap_bytes
from ...layout.table_data import validity_address, values_address
from ...native import abi
from ...runtime.call import Call
from ...runtime.faults import Fault
from ...runtime.memory.allocation import Buffer
from ...runtime.transfers import read_count
from .indices import Indices, warps_for
from .prefix_sum import allocate_counts, scan

_PACK, _UNPACK = abi.Kernel("pack_bits"), abi.Kernel("unpack_bits")
_POSITIONS, _FILL = abi.Kernel("positions_of_ones"), abi.Kernel("fill_nulls")
_SPAN = abi.constant("MASK_SPAN")


def bitmap_of(call: Call, bools: ColumnView, rows: int, ones: Buffer | None = None) -> Buffer:
    """The rows that are true and not null. `ones` gets their number in each span."""
    words = call.memory.allocate(bitmap_bytes(rows))
    source = values_address(call, bools), validity_address(call, bools)
    call.launch(_PACK, warps_for(rows, _SPAN), *source, rows, call.memory.use(words), call.memory.use(ones))
    return words


def bools_of(call: Call, bits: int, rows: int) -> Buffer:
    """From a bit address. Address 0 is all ones."""
    bools = call.memory.allocate(rows)
    call.launch(_UNPACK, warps_for(rows, _SPAN), bits, rows, call.memory.use(bools))
    return bools


def count_valid(call: Call, view: ColumnView, rows: int) -> int:
    """Waits."""
    warps = warps_for(rows, _SPAN)
    ones = allocate_counts(call, warps)
    call.launch(_PACK, warps, 0, validity_address(call, view), rows, 0, call.memory.use(ones))
    return read_count(call, scan(call, ones))


def true_positions(call: Call, bools: ColumnView, rows: int) -> Indices:
    """Waits, for their number."""
    warps = warps_for(rows, _SPAN)
    ones = allocate_counts(call, warps)
    words = bitmap_of(call, bools, rows, ones)
    width = 4 if rows <= 2**32 else 8
    positions = call.memory.allocate(width * read_count(call, scan(call, ones)))
    call.launch(
        _POSITIONS, warps, call.memory.use(words), rows, call.memory.use(ones), call.memory.use(positions), width
    )
    return Indices.in_buffer(call, positions, width)


def refuse_nulls(call: Call, validity: int, rows: int, fault: int) -> None:
    """A null is `fault` at the next wait."""
    if validity:
        call.launch(_FILL, warps_for(rows, _SPAN), call.report, validity, 1, 1, rows, 0, 0, 0, 1, fault)


def without_nulls(call: Call, view: ColumnView, rows: int, fill: bytes | None) -> Buffer:
    """The values of a number column, or of fixed-size lists of numbers. A null fails unless filled."""
    levels = list(view.walk())
    items, per_row = levels[-1]
    storage, count = items.storage, rows * per_row
    values = items.values(count)
    # Unfilled nulls become zeros where they lie, but never where something else sees a value.
    in_place = fill is None and not values.allocation.is_imported and not storage.is_masked_view
    fault = Fault.NULL_VALUE if fill is None else Fault.NO_FAULT
    for level, repeat in levels:
        if level.storage.validity is None or not count:
            continue
        result = values if in_place else call.memory.allocate(values.size)
        call.launch(
            _FILL,
            warps_for(count, _SPAN),
            *(call.report, validity_address(call, level), per_row // repeat, per_row, count),
            *(
                call.memory.use(values),
                call.memory.use(result),
                int.from_bytes(fill or b"", "little"),
                storage.width,
                fault,
            ),
        )
        values, in_place = result, True
    return values

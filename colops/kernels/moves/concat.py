"""Joins rows end to end."""

from collections.abc import Sequence
from functools import reduce

from ...layout.table_data import FlatTable, TableData
from ...layout.table_layout import NO_VALIDITY, TableLayout, merge_layouts, placement
from ...runtime.call import Call
from ..primitives.ranges import Ranges
from .gather import merge_table_heaps


def concat_rows(call: Call, parts: Sequence[TableData], form: TableLayout | None = None) -> TableData:
    """Always a copy. `form` may ask for more validity than the parts have."""
    opened = [part.acquire(call) for part in parts]
    form = form or reduce(merge_layouts, (strips.layout for strips in opened))
    length = sum(part.length for part in parts)
    place = placement(form, length)
    blocks = [call.memory.allocate(size) for size in place.block_sizes]
    outputs = place.addresses([call.memory.use(block) for block in blocks])
    with Ranges(call) as ranges:
        for number, (strip, (values, validity)) in enumerate(zip(form.columns, outputs, strict=True)):
            done = 0
            for part, strips in zip(parts, opened, strict=True):
                rows = part.length * strip.repeat
                from_values, from_validity = strips.addresses[number]
                ranges.copy_bytes(from_values, values + done * strip.width, rows * strip.width)
                if validity != NO_VALIDITY:
                    ranges.copy_bits(from_validity, validity * 8 + done, rows)
                done += rows
            if validity != NO_VALIDITY:
                ranges.copy_bits(0, validity * 8 + done, -done % 32)  # leaves no bit of the last word unset
    return TableData.from_blocks(call, length, place, blocks, merge_table_heaps(opened))


def overwrite(ranges: Ranges, target: FlatTable, source: FlatTable) -> None:
    """Copies all rows. The target must have a validity wherever the source has."""
    for strip, (values, validity), new in zip(target.layout.columns, target.addresses, source.addresses, strict=True):
        ranges.copy_bytes(new[0], values, target.length * strip.repeat * strip.width)
        ranges.copy_bits(new[1], validity, target.length * strip.repeat if validity else 0)

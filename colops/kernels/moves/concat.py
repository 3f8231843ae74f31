"""Copies whole tables: end to end into a new one, or over an old one."""

from collections.abc import Sequence
from functools import reduce

from ...layout.table_data import FlatTable, TableData
from ...layout.table_layout import NO_VALIDITY, TableLayout, merge_layouts, placement
from ...runtime.call import Call
from ..primitives.ranges import Ranges
from .gather import merge_table_heaps


def concat_rows(call: Call, parts: Sequence[TableData], layout: TableLayout | None = None) -> TableData:
    """The result is a copy, even of one part. `layout` may ask for a validity where no part has one."""
    flat_parts = [part.acquire(call) for part in parts]
    layout = layout or reduce(merge_layouts, (flat.layout for flat in flat_parts))
    length = sum(part.length for part in parts)
    place = placement(layout, length)
    blocks = [call.memory.allocate(size) for size in place.block_sizes]
    outputs = place.addresses([call.memory.use(block) for block in blocks])
    with Ranges(call) as ranges:
        for number, (column, (values, validity)) in enumerate(zip(layout.columns, outputs, strict=True)):
            done = 0
            for flat in flat_parts:
                rows = flat.length * column.repeat
                source_values, source_validity = flat.addresses[number]
                ranges.copy_bytes(source_values, values + done * column.width, rows * column.width)
                if validity != NO_VALIDITY:
                    ranges.copy_bits(source_validity, validity * 8 + done, rows)
                done += rows
            if validity != NO_VALIDITY:
                ranges.copy_bits(0, validity * 8 + done, -done % 32)  # sets the rest of the last word
    return TableData.from_blocks(call, length, place, blocks, merge_table_heaps(flat_parts))


def overwrite(ranges: Ranges, target: FlatTable, source: FlatTable) -> None:
    """Copies all rows of `source` over those of `target`, which must have a validity wherever `source` has."""
    columns = zip(target.layout.columns, target.addresses, source.addresses, strict=True)
    for column, (values, validity), (source_values, source_validity) in columns:
        rows = target.length * column.repeat
        ranges.copy_bytes(source_values, values, rows * column.width)
        ranges.copy_bits(source_validity, validity, rows if validity else 0)

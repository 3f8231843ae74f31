"""Joins rows end to end."""

from collections.abc import Sequence
from functools import reduce

from ...layout.table_layout import NO_VALIDITY, Form, join_forms, placement
from ...layout.table_data import Rows, Strips
from ...runtime.call import Call
from ..primitives.ranges import Ranges
from .gather import join_strip_heaps


def join(call: Call, parts: Sequence[Rows], form: Form | None = None) -> Rows:
    """Always a copy. `form` may ask for more validity than the parts have."""
    opened = [part.strips(call) for part in parts]
    form = form or reduce(join_forms, (strips.form for strips in opened))
    length = sum(part.length for part in parts)
    place = placement(form, length)
    blocks = [call.allocate(size) for size in place.sizes]
    outputs = place.addresses([call.use(block) for block in blocks])
    with Ranges(call) as ranges:
        for number, (strip, (values, validity)) in enumerate(zip(form.strips, outputs, strict=True)):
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
    return Rows.placed(call, length, place, blocks, join_strip_heaps(opened))


def overwrite(ranges: Ranges, target: Strips, source: Strips) -> None:
    """Copies all rows. The target must have a validity wherever the source has."""
    for strip, (values, validity), new in zip(target.form.strips, target.addresses, source.addresses, strict=True):
        ranges.copy_bytes(new[0], values, target.length * strip.repeat * strip.width)
        ranges.copy_bits(new[1], validity, target.length * strip.repeat if validity else 0)

"""Launches a gather (see take.cu)."""

from collections.abc import Sequence

from ...layout.storage import Heap, merge_heaps
from ...layout.table_data import FlatTable, TableData
from ...layout.table_layout import NO_VALIDITY, merge_layouts, placement
from ...native import abi
from ...runtime.call import Call
from ...runtime.devices.cpu import CPU
from ...runtime.memory.allocation import Buffer
from ..primitives.indices import OUTSIDE_FAILS, TILE, Indices, warps_for
from .gather_row_major import PackedRoute

_TAKE, _PACK_MASKS = abi.Kernel("take"), abi.Kernel("pack_masks")
_MASKED_SPAN = abi.constant("MASKED_SPAN")
_pack_source, _pack_output = abi.packer("Source").pack, abi.packer("Output").pack


def gather_rows(
    call: Call,
    source: TableData,
    indices: Indices,
    *,
    policy: int = OUTSIDE_FAILS,
    null_rows: bool = False,
    in_order: bool = False,
    fallback: TableData | None = None,
) -> TableData:
    """`null_rows` gives every column a validity, for indices that may name no row.

    `in_order` says that the indices are known to rise, or nearly.
    """
    strips = source.acquire(call)
    form, heaps, count = strips.layout, strips.heaps, indices.length
    kept: FlatTable | None = None
    if fallback is not None:
        kept = fallback.acquire(call)
        form, heaps = merge_layouts(kept.layout, form), merge_table_heaps([kept, strips])
    if null_rows:
        form = form.with_null_rows
    place = placement(form, count)
    if len(place.block_sizes) == 1:
        blocks = [call.memory.allocate(place.block_sizes[0])]
        base, outputs = call.memory.use(blocks[0]), place.relative_outputs
    else:
        blocks = [call.memory.allocate(size) for size in place.block_sizes]
        base, outputs = 0, form.join_by_launch(place.outputs([call.memory.use(block) for block in blocks]))

    checked, cache_bytes = indices.pack(source.length, policy), call.device.cache_bytes
    is_large = source.length * form.row_bytes > cache_bytes and not in_order
    packed = PackedRoute.if_it_may_pay(call, form, source.length, count, checked) if is_large else None
    # FlatTable that fit the cache are read one at a time, so that each stays there. Otherwise a warp moves
    # all of them, and the indices are read once.
    together = packed or count * 8 > cache_bytes or call.device is CPU
    may_mask = is_large and not packed and source.length <= 2 * count and count * 8 <= cache_bytes
    for number, (repeat, members) in enumerate(form.launches):
        size, masks = len(members), None
        if may_mask and form.mostly_nullable[number]:
            masks = call.memory.allocate_if_free(
                warps_for(size, 8) * warps_for(source.length, _MASKED_SPAN) * _MASKED_SPAN
            )
        arguments = (
            call.report,
            checked,
            base,
            repeat,
            size,
            size if together else 1,
            kept is not None,
            call.memory.use(packed.verdict) if packed else 0,
            packed.plan.members[number] if packed else 0,
            call.memory.use(masks) if masks else 0,
            strips.sources[number],
            kept.sources[number] if kept else b"",
            outputs[number],
        )
        if masks:
            call.launch(_PACK_MASKS, masks.size // _MASKED_SPAN, *arguments)
        call.launch(_TAKE, (count * repeat + TILE - 1) // TILE * (1 if together else size or 1), *arguments)
    if packed:
        packed.launch(call, checked, count, strips, kept, place.outputs([call.memory.use(block) for block in blocks]))
    return TableData.from_blocks(call, count, place, blocks, heaps)


def gather_array_rows(call: Call, address: int, rows: int, row_bytes: int, indices: Indices, policy: int) -> Buffer:
    """The same for one array, which needs none of a table's bookkeeping."""
    result = call.memory.allocate(indices.length * row_bytes)
    width = unit_of(address | row_bytes) if row_bytes else 0
    repeat = row_bytes // width if width else 1
    head = (call.report, indices.pack(rows, policy), call.memory.use(result), repeat, 1, 1, False, 0, 0, 0)
    output = _pack_output(0, NO_VALIDITY, width)
    call.launch(_TAKE, warps_for(indices.length * repeat), *head, _pack_source(address, 0), b"", output)
    return result


def unit_of(size: int) -> int:
    """The widest load that divides a size, or several sizes and addresses ORed together."""
    return (size | 16) & -(size | 16)


def merge_table_heaps(parts: Sequence[FlatTable]) -> list[Heap] | None:
    having = [part.heaps for part in parts if part.heaps]
    return [merge_heaps(heaps) for heaps in zip(*having, strict=True)] if having else None

"""Decides whether a gather may go by packed rows, and launches that (see take_packed.cu)."""

from collections.abc import Container, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..layout.form import Form, Placement
from ..layout.rows import Strips
from ..native import abi
from ..runtime.call import Call
from ..runtime.memory import Buffer
from .indices import TILE, warps_for

_SAMPLE, _PACK, _TAKE = (abi.Kernel(name) for name in ("sample_indices", "pack_rows", "take_packed"))
_MOST_STRIPS, _ROW_BYTES = abi.constant("PACKED_STRIPS"), abi.constant("PACKED_ROW_BYTES")
_pack_source = abi.packer("Source").pack

# On an H100 a random read of memory takes as long as streaming this many bytes.
RANDOM_READ_BYTES = 110
# The same for a read that hits the L2 cache.
CACHED_READ_BYTES = 15


class Packed(NamedTuple):
    flag: int  # the address of the kernel's verdict on the indices
    strips: Container[int]
    owner: Buffer | None


NOT_PACKED = Packed(0, (), None)


class Group(NamedTuple):
    """Strips that share a packed row."""

    members: list[int]
    row_bytes: int
    mask_bytes: int


def _groups(form: Form) -> list[Group]:
    """Fills rows widest strip first. A row is padded to whole sectors only within one row of the source."""
    strips = form.strips
    fitting = [n for n, s in enumerate(strips) if s.repeat == 1 and s.width in (0, 1, 2, 4, 8, 16)]
    rows: list[list[int]] = []
    used = _ROW_BYTES + 1
    for number in sorted(fitting, key=lambda n: -strips[n].width):
        used += strips[number].width
        if used > _ROW_BYTES or len(rows[-1]) == _MOST_STRIPS:
            rows.append([])
            used = strips[number].width
        rows[-1].append(number)
    groups = []
    for members in rows:
        size = sum(strips[number].width for number in members)
        padded = next(size + -size % unit for unit in (32, 16, 8, 4, 1) if size + -size % unit <= form.row_bytes)
        nullable = sum(strips[number].nullable for number in members)
        groups.append(Group(members, padded, 4 if nullable > 16 else (nullable + 7) // 8))
    return groups


def _pays(form: Form, group: Group, rows: int, count: int, cache_bytes: int) -> bool:
    def read_cost(size: float) -> float:
        """Of one row among `rows` of this size."""
        return size and max(CACHED_READ_BYTES, RANDOM_READ_BYTES * min(1.0, rows * size / (2 * cache_bytes)))

    strips = [form.strips[number] for number in group.members]
    direct = sum(read_cost(strip.width) + read_cost(strip.nullable / 8) for strip in strips)
    packed = read_cost(group.row_bytes) + read_cost(group.mask_bytes)
    return count * direct > 2 * rows * group.row_bytes + count * packed


class _Plan(NamedTuple):
    groups: list[Group]
    strips: frozenset[int]
    masks_at: int  # in the scratch, which the groups use in turn
    scratch_bytes: int


@lru_cache(maxsize=64)
def _plan(form: Form, rows: int, count: int, cache_bytes: int) -> _Plan | None:
    if not (groups := [group for group in _groups(form) if _pays(form, group, rows, count, cache_bytes)]):
        return None
    masks_at = rows * max(group.row_bytes for group in groups)
    masks_at += -masks_at % 16
    strips = frozenset(number for group in groups for number in group.members)
    return _Plan(groups, strips, masks_at, masks_at + rows * max(group.mask_bytes for group in groups))


def take_packed(
    call: Call,
    indices: bytes,
    rows: int,
    count: int,
    source: Strips,
    fallback: Strips | None,
    place: Placement,
    blocks: Sequence[Buffer],
) -> Packed:
    """Queues the packed route where it may pay. The caller queues the direct one, and one of them runs."""
    form, cache_bytes = place.form, call.device.cache_bytes
    plan = _plan(form, rows, count, cache_bytes)
    if plan is None or (scratch := call.allocate_if_free(plan.scratch_bytes)) is None:
        return NOT_PACKED
    verdict = call.allocate(4)
    flag, packed_rows = call.use(verdict), call.use(scratch)
    call.launch(_SAMPLE, 1, call.report, indices, cache_bytes // form.row_bytes, flag)
    outputs = place.outputs([call.use(block) for block in blocks])
    # Fewer warps end sooner if this route is not taken, but there must be enough to fill the device.
    span = TILE * (4 if min(rows, count) > 4 * TILE * call.device.busy_warps else 1)
    for members, row_bytes, mask_bytes in plan.groups:
        arguments = (
            *(call.report, indices, flag, packed_rows, packed_rows + plan.masks_at, row_bytes, mask_bytes),
            *(len(members), fallback is not None, span),
            b"".join(_pack_source(*source.addresses[number]) for number in members),
            b"".join(_pack_source(*fallback.addresses[number]) for number in members) if fallback else b"",
            b"".join(outputs[number] for number in members),
        )
        call.launch(_PACK, warps_for(rows, span), *arguments)
        call.launch(_TAKE, warps_for(count, span), *arguments)
    return Packed(flag, plan.strips, verdict)

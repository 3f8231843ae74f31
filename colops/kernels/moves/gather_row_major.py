"""Decides whether a gather may go by packed rows, and launches that (see take_packed.cu)."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ...layout.table_data import FlatTable
from ...layout.table_layout import TableLayout
from ...native import abi
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from ..primitives.indices import TILE, warps_for

_SAMPLE, _PACK, _TAKE = (abi.Kernel(name) for name in ("sample_indices", "pack_rows", "take_packed"))
_MOST_STRIPS, _ROW_BYTES = abi.constant("PACKED_COLUMNS"), abi.constant("PACKED_ROW_BYTES")
_pack_source = abi.packer("Source").pack

# Measured on an H100, in the bytes that could be streamed in the same time.
RANDOM_READ_BYTES = 110
CACHED_READ_BYTES = 32  # a random read that hits the L2 cache; for a validity bit it is half this


class Group(NamedTuple):
    """FlatTable that share a packed row."""

    members: list[int]
    row_bytes: int
    mask_bytes: int


def _mask_bytes(strips: int) -> int:
    return 4 if strips > 16 else (strips + 7) // 8


def _groups(form: TableLayout) -> list[Group]:
    """Fills rows widest strip first. A row is padded to whole sectors only within one row of the source."""
    strips = form.columns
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
        groups.append(Group(members, padded, _mask_bytes(nullable)))
    return groups


def _pays(form: TableLayout, group: Group, rows: int, count: int, cache_bytes: int) -> bool:
    strips = [form.columns[number] for number in group.members]
    misses = (min(1.0, rows * strip.width / (1.6 * cache_bytes)) for strip in strips if strip.width)
    direct = sum(max(CACHED_READ_BYTES, RANDOM_READ_BYTES * share) for share in misses)
    packed = RANDOM_READ_BYTES + group.row_bytes
    if count * 8 > cache_bytes:  # below this, validity is read eight strips at a time either way
        direct += CACHED_READ_BYTES / 2 * sum(strip.nullable for strip in strips)
        packed += RANDOM_READ_BYTES * bool(group.mask_bytes)
    return count * direct > count * packed + 2.5 * rows * group.row_bytes


class Plan(NamedTuple):
    groups: list[Group]
    members: list[int]  # for each direct launch, a bit for each strip that the groups hold
    masks_at: int  # in the scratch, which the groups use in turn
    scratch_bytes: int


@lru_cache(maxsize=64)
def _plan(form: TableLayout, rows: int, count: int, cache_bytes: int) -> Plan | None:
    if not (groups := [group for group in _groups(form) if _pays(form, group, rows, count, cache_bytes)]):
        return None
    masks_at = rows * max(group.row_bytes for group in groups)
    masks_at += -masks_at % 16
    held = {number for group in groups for number in group.members}
    members = [sum(1 << bit for bit, number in enumerate(launch.members) if number in held) for launch in form.launches]
    return Plan(groups, members, masks_at, masks_at + rows * max(group.mask_bytes for group in groups))


class PackedRoute(NamedTuple):
    """Both routes are queued. A kernel's verdict, on whether the indices are scattered, says which one runs."""

    plan: Plan
    scratch: Buffer
    verdict: Buffer

    @staticmethod
    def if_it_may_pay(call: Call, form: TableLayout, rows: int, count: int, indices: bytes) -> "PackedRoute | None":
        plan = _plan(form, rows, count, call.device.cache_bytes)
        if not plan or not (scratch := call.memory.allocate_if_free(plan.scratch_bytes)):
            return None
        verdict = call.memory.allocate(4)
        call.launch(
            _SAMPLE, 1, call.report, indices, call.device.cache_bytes // form.row_bytes, call.memory.use(verdict)
        )
        return PackedRoute(plan, scratch, verdict)

    def launch(
        self,
        call: Call,
        indices: bytes,
        count: int,
        source: FlatTable,
        fallback: FlatTable | None,
        outputs: Sequence[bytes],
    ) -> None:
        plan, rows, flag, packed_rows = (
            self.plan,
            source.length,
            call.memory.use(self.verdict),
            call.memory.use(self.scratch),
        )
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

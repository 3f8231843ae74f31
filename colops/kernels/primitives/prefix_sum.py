"""Prefix sums (see scan.cu)."""

from ...native import abi
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from .indices import warps_for

_SUM, _SCAN = abi.Kernel("sum_spans"), abi.Kernel("scan_spans")
_SPAN = abi.constant("SCAN_SPAN")


def allocate_counts(call: Call, size: int) -> Buffer:
    """Room for `size` 64-bit counts and their total."""
    return call.memory.allocate(8 * (size + 1), fill=None if size else 0)


def scan(call: Call, counts: Buffer) -> Buffer:
    """Replaces each count by the sum of those before it. Returns the place of the total."""
    size = counts.size // 8 - 1
    warps = warps_for(size, _SPAN)
    spans = None
    if warps > 1:
        spans = allocate_counts(call, warps)
        call.launch(_SUM, warps, call.memory.use(counts), size, call.memory.use(spans))
        scan(call, spans)
    call.launch(_SCAN, warps, call.memory.use(counts), size, call.memory.use(spans))
    return counts.part(8 * size, 8)

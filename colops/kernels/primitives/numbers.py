"""Changes the width of numbers (see numbers.cu)."""

from ...native import abi
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from .indices import warps_for

_FLOATS, _INTEGERS = abi.Kernel("convert_floats"), abi.Kernel("resize_integers")
_SPAN = abi.constant("NUMBER_SPAN")


def convert_floats(call: Call, source: Buffer, target: Buffer) -> Buffer:
    """From float32 to float64 or back, as the two sizes say."""
    count = max(source.size, target.size) // 8
    call.launch(
        _FLOATS,
        warps_for(count, _SPAN),
        call.memory.use(source),
        call.memory.use(target),
        count,
        target.size > source.size,
    )
    call.stats.device_conversions += 1
    return target


def resize_integers(
    call: Call,
    source: Buffer,
    target: Buffer,
    count: int,
    *,
    add: int = 0,
    bound: int = 0,
    validity: int = 0,
    unsigned: bool = False,
) -> Buffer:
    """Their widths follow from the buffers' sizes. A valid row beyond 64 bits, or not below `bound`, fails."""
    if count:
        call.launch(
            _INTEGERS,
            warps_for(count, _SPAN),
            *(call.report, call.memory.use(source), validity, call.memory.use(target), count, add, bound),
            *(source.size // count, target.size // count, unsigned),
        )
    return target

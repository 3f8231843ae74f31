"""Changes the width of numbers (see numbers.cu)."""

import numpy as np
from numpy.typing import NDArray

from ...native import abi
from ...runtime.call import Call
from ...runtime.launch import launcher
from ...runtime.memory.allocation import Buffer
from .indices import warps_for
from .ranges import launch_ranges

_launch_convert_floats, _launch_resize_integers = launcher("convert_floats"), launcher("resize_integers")
_launch_join_integers = launcher("join_integers")
_NUMBERS_PER_WARP, _RANGES_PER_LAUNCH = abi.constant("NUMBERS_PER_WARP"), abi.constant("INTEGER_RANGES_PER_LAUNCH")
_INTEGER_RANGE = abi.dtype("IntegerRange")


def convert_floats(call: Call, source: Buffer, target: Buffer) -> Buffer:
    """Converts float32 to float64, or the reverse, as the two buffers' sizes say. Returns `target`."""
    count = max(source.size, target.size) // 8
    _launch_convert_floats(
        call,
        warps_for(count, _NUMBERS_PER_WARP),
        source=call.memory.use(source),
        target=call.memory.use(target),
        count=count,
        widens=target.size > source.size,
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
    """Converts integers between the widths that the two buffers' sizes imply, and adds `add`. Returns `target`.

    A row that is not null is an error if it needs more than 64 bits, or if its magnitude is not below `bound`.
    """
    if count:
        _launch_resize_integers(
            call,
            warps_for(count, _NUMBERS_PER_WARP),
            source=call.memory.use(source),
            validity=validity,
            target=call.memory.use(target),
            count=count,
            add=add,
            bound=bound,
            source_width=source.size // count,
            target_width=target.size // count,
            is_unsigned=unsigned,
        )
    return target


def join_integers(
    call: Call, source: Buffer, counts: NDArray[np.int64], widths: NDArray[np.int64], added: NDArray[np.int64]
) -> Buffer:
    """Widens ranges of offsets or codes that lie end to end to 64 bits, and adds a number to those of each range."""
    target = call.memory.allocate(8 * int(counts.sum()))
    ranges, sizes = np.empty(len(counts), _INTEGER_RANGE), counts * widths
    ranges["source"] = call.memory.use(source) + sizes.cumsum() - sizes
    ranges["target"] = call.memory.use(target) + 8 * (counts.cumsum() - counts)
    ranges["count"], ranges["added"], ranges["width"] = counts, added, widths
    launch_ranges(call, _launch_join_integers, ranges, -(-counts // _NUMBERS_PER_WARP), _RANGES_PER_LAUNCH)
    return target

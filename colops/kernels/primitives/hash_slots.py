"""Allocates a hash table of rows (see hash_slots.cuh)."""

import secrets

from ...native import abi
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer

_build_shape, _RANGE_BYTES = abi.builder("HashShape"), abi.packer("KeyRange").size


def allocate_slots(
    call: Call, rows: int, *, keeps_first: bool, are_wide: bool = False, has_range: bool = False
) -> tuple[Buffer, bytes]:
    """Returns empty slots for that many rows, of 4 bytes if those suffice, and the kernels' `HashShape` for them."""
    width, bits = 8 if are_wide or rows >= 2**32 else 4, (2 * rows - 1).bit_length()
    shape = _build_shape(
        seed=secrets.randbits(64),
        rows=rows,
        slot_width=width,
        hash_bits=bits,
        claim_bits=rows.bit_length(),
        keeps_first=keeps_first,
        has_range=has_range,
    )
    return call.memory.allocate((width << bits) + has_range * _RANGE_BYTES, fill=0), shape

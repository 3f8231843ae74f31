"""Indices as the kernels take them (see indices.cuh)."""

from typing import Any, NamedTuple

from ...native import abi
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer

_kinds, _policies = abi.enum("IndexKind"), abi.enum("IndexPolicy")
SIGNED, UNSIGNED, ONE_BASED = int(_kinds.SIGNED), int(_kinds.UNSIGNED), int(_kinds.ONE_BASED)
COUNTING, ALL_ZERO = int(_kinds.COUNTING), int(_kinds.ALL_ZERO)
OUTSIDE_FAILS, NULL_FAILS = int(_policies.OUTSIDE_FAILS), int(_policies.NULL_FAILS)
TILE = abi.constant("TILE")

_pack = abi.packer("Indices").pack


class Indices(NamedTuple):
    address: int
    validity: int
    length: int
    kind: int
    width: int
    owner: Any  # keeps the memory until the kernels that read it are queued

    @staticmethod
    def in_buffer(call: Call, buffer: Buffer, width: int, kind: int = UNSIGNED) -> "Indices":
        return Indices(call.memory.use(buffer), 0, buffer.size // width, kind, width, buffer)

    @staticmethod
    def implied(length: int, kind: int, validity: int = 0) -> "Indices":
        return Indices(0, validity, length, kind, 0, None)

    def pack(self, limit: int, policy: int) -> bytes:
        return _pack(self.address, self.validity, self.length, limit, self.kind, self.width, policy)


def warps_for(count: int, span: int = TILE) -> int:
    return (count + span - 1) // span

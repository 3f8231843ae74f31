"""Collects copies of byte and bit ranges into few launches (see ranges.cu)."""

from __future__ import annotations

from typing import Any

from ...native import abi
from ...runtime.call import Call
from .indices import warps_for

_COPY = abi.Kernel("copy_ranges")
_PER_LAUNCH, _SPAN = abi.constant("RANGES_PER_LAUNCH"), abi.constant("RANGE_SPAN")
_pack_range = abi.packer("Range").pack


class Ranges:
    """The copies are all queued by the end of the `with` block, in no set order."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._packed: list[bytes] = []
        self._warps = 0

    def __enter__(self) -> Ranges:
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        if kind is None:
            self._launch()

    def copy_bytes(self, source: int, target: int, size: int) -> None:
        self._add(source, target, size, False)

    def copy_bits(self, source: int, target: int, size: int) -> None:
        """Takes bit addresses. A source of 0 is all ones."""
        self._add(source, target, size, True)

    def copy_bitmap(self, source: int, address: int, size: int) -> None:
        """Fills a new bitmap, to the end of its last word."""
        self.copy_bits(source, address * 8, size)
        self.copy_bits(0, address * 8 + size, -size % 32)

    def _add(self, source: int, target: int, size: int, is_bits: bool) -> None:
        if size:
            self._packed.append(_pack_range(source, target, size, self._warps, is_bits))
            self._warps += warps_for(size, 8 * _SPAN if is_bits else _SPAN)
            if len(self._packed) == _PER_LAUNCH:
                self._launch()

    def _launch(self) -> None:
        self._call.launch(_COPY, self._warps, len(self._packed), b"".join(self._packed))
        self._packed, self._warps = [], 0

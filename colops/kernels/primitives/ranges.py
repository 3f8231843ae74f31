"""Collects copies of byte and bit ranges into few launches (see ranges.cu)."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...layout.storage import bitmap_bytes
from ...native import abi
from ...runtime.call import Call
from ...runtime.launch import Launcher, launcher
from ...runtime.memory.allocation import Buffer
from .indices import warps_for

_launch_copy_ranges = launcher("copy_ranges")
_PER_LAUNCH, _BYTES_PER_WARP = abi.constant("RANGES_PER_LAUNCH"), abi.constant("RANGE_BYTES_PER_WARP")
_build_range, _RANGE = abi.builder("Range"), abi.dtype("Range")
_UNITS_PER_WARP = np.array([_BYTES_PER_WARP, 8 * _BYTES_PER_WARP])


def copy_bytes_and_bits(call: Call, sources: NDArray[Any], targets: NDArray[Any], sizes: NDArray[Any]) -> None:
    """Does what `Ranges` does, for arrays. The last axis of each array has a range of bytes, and then one of bits."""
    places = sizes.ravel().nonzero()[0]
    ranges = np.zeros(len(places), _RANGE)
    ranges["source"], ranges["target"], ranges["size"] = sources.take(places), targets.take(places), sizes.take(places)
    ranges["is_bits"], all_warps = places & 1, ((sizes + (_UNITS_PER_WARP - 1)) // _UNITS_PER_WARP).take(places)
    launch_ranges(call, _launch_copy_ranges, ranges, all_warps, _PER_LAUNCH)


def launch_ranges(call: Call, launch: Launcher, ranges: NDArray[Any], all_warps: NDArray[Any], per_launch: int) -> None:
    """Launches a kernel that uses range_of_warp.cuh. `all_warps` has the number of warps for each range."""
    for start in range(0, len(ranges), per_launch):
        own, warps = ranges[start : start + per_launch], all_warps[start : start + per_launch]
        own["first_warp"] = (ends := warps.cumsum()) - warps
        launch(call, int(ends[-1]), count=len(own), ranges=own.tobytes())


def join_bitmaps(call: Call, source: Buffer, starts: NDArray[np.int64], counts: NDArray[np.int64]) -> Buffer:
    """Makes one bitmap of ranges of the bits in `source`. A range that starts at -1 is all ones."""
    total = int(counts.sum())
    target = call.memory.allocate(bitmap_bytes(total))
    sources, targets, sizes = np.zeros((3, len(counts) + 1, 2), np.int64)
    sources[:-1, 1] = np.where(starts < 0, 0, 8 * call.memory.use(source) + starts)
    sizes[:-1, 1], sizes[-1, 1] = counts, -total % 32  # the extra range sets the rest of the last word
    targets[:, 1] = 8 * call.memory.use(target) + sizes[:, 1].cumsum() - sizes[:, 1]
    copy_bytes_and_bits(call, sources, targets, sizes)
    return target


class Ranges:
    """Collects copies in a `with` block. All are queued by the end of the block, and they run in no set order."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._structs: list[bytes] = []
        self._warps = 0

    def __enter__(self) -> Ranges:
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        if kind is None:
            self._launch()

    def copy_bytes(self, source: int, target: int, size: int) -> None:
        self._add(source, target, size, False)

    def copy_bits(self, source: int, target: int, size: int) -> None:
        """Copies bits between bit addresses. A source of 0 is all ones."""
        self._add(source, target, size, True)

    def copy_bitmap(self, source: int, address: int, size: int) -> None:
        """Copies bits to a new bitmap at a byte `address`, and sets the rest of its last word."""
        self.copy_bits(source, address * 8, size)
        self.copy_bits(0, address * 8 + size, -size % 32)

    def _add(self, source: int, target: int, size: int, is_bits: bool) -> None:
        if size:
            self._structs.append(
                _build_range(source=source, target=target, size=size, first_warp=self._warps, is_bits=is_bits)
            )
            self._warps += warps_for(size, 8 * _BYTES_PER_WARP if is_bits else _BYTES_PER_WARP)
            if len(self._structs) == _PER_LAUNCH:
                self._launch()

    def _launch(self) -> None:
        _launch_copy_ranges(self._call, self._warps, count=len(self._structs), ranges=b"".join(self._structs))
        self._structs, self._warps = [], 0

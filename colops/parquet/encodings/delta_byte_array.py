"""Launches the two kernels of delta_byte_array.cu, and allocates between them what the first has measured."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...layout.heap import Heap, merge_heaps, reserve_addresses
from ...native import abi
from ...runtime.call import Call
from ...runtime.launch import launcher
from ...runtime.transfers import download, upload
from ..format.descriptors import PAGE_PADDING, Conversion, starts_of

_EXPANSION = abi.dtype("PrefixExpansion")
_build_decode_args = abi.builder("DecodeArgs")
_launch_measure = launcher("measure_delta_byte_array")
_launch_decode = launcher("decode_delta_byte_array")


def decode_delta_byte_array(call: Call, tables: dict[str, int], chunks: NDArray[Any], heaps: list[Heap]) -> None:
    """Waits. `tables` are the addresses in `DecodeArgs`, and `chunks` has the chunk of each warp's page.

    `heaps` has one heap for each leaf. A string column's is replaced by one that also has the expanded values.
    """
    warps = len(chunks)
    measured = call.memory.allocate(warps * _EXPANSION.itemsize, fill=0)
    decode_args = _build_decode_args(report=call.report, **tables)
    _launch_measure(call, warps, decode=decode_args, expansions=call.memory.use(measured))
    expansions = download(call, [measured])[0].view(_EXPANSION)

    leaves = chunks["number"] % len(heaps)
    buffers = []  # keeps those that join no heap alive until the kernel is queued
    for leaf in np.unique(leaves).tolist():
        in_leaf = leaves == leaf
        sizes = expansions["size"][in_leaf].clip(0)
        call.memory.require_room(int(sizes.sum()), "the strings of DELTA_BYTE_ARRAY pages")
        buffers.append(buffer := call.memory.allocate(int(sizes.sum()) + PAGE_PADDING))
        address = reserve_addresses(buffer.size)
        expansions["bytes"][in_leaf] = starts_of(sizes) + call.memory.use(buffer)
        expansions["address"][in_leaf] = starts_of(sizes) + address
        if chunks["conversion"][in_leaf][0] == Conversion.AS_VIEW:
            heaps[leaf] = merge_heaps([heaps[leaf], Heap.of(address, buffer, buffer.size)])

    placed = upload(call, expansions)
    decode_args = _build_decode_args(report=call.report, **tables)  # the wait gave the call a new report
    _launch_decode(call, warps, decode=decode_args, expansions=call.memory.use(placed))

"""Launches the kernels that decode one batch of pages (see decode.h)."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...layout.storage import Heap, reserve_addresses
from ...native import abi, library
from ...runtime.call import Call
from ...runtime.transfers import download, upload
from ..format.descriptors import CHUNK, PAGE, PAGE_PADDING, starts_of
from ..format.schema import Conversion

_WORK, _SPELLING = abi.dtype("Work"), abi.dtype("Spelling")
*_STAGES, _SPELL = (abi.Kernel(stage.name.lower()) for stage in abi.enum("Stage"))
_MEASURE = abi.Kernel("measure_delta_byte_array")
_pack_decode_args = abi.packer("DecodeArgs").pack

_pointer, _integer = ctypes.c_void_p, ctypes.c_int64
_BATCH = (_pointer, _integer, _pointer, _integer)  # chunks, their number, pages, lanes
_measure_decode = library.function("measure_decode", *_BATCH, _integer, _pointer)
_plan_decode = library.function("plan_decode", *_BATCH, _pointer, _pointer, _pointer)
_Sizes = _integer * (abi.packer("DecodeSizes").size // 8)


class Decode:
    """Making it uploads the batch's tables. The chunks must say where their values go."""

    def __init__(self, call: Call, chunks: NDArray[Any], pages: NDArray[Any]) -> None:
        self._call = call
        batch, sizes = (chunks.ctypes.data, len(chunks), pages.ctypes.data, call.device.lanes), _Sizes()
        _measure_decode(*batch, call.device.busy_warps, sizes)
        workspace_bytes, page_count, _, *self._warps = sizes
        self._pages_at = chunks.nbytes
        self._work_at = self._pages_at + page_count * PAGE.itemsize
        self._tables = np.empty(self._work_at + sum(self._warps) * _WORK.itemsize, np.uint8)
        self._workspace = call.memory.allocate(workspace_bytes)
        _plan_decode(*batch, sizes, call.memory.use(self._workspace), self._tables.ctypes.data)
        self._uploaded = upload(call, self._tables)

    def launch(self, heaps: list[Heap]) -> None:
        """`heaps` has one for each leaf. DELTA_BYTE_ARRAY pages add to them, and make this wait."""
        call = self._call
        chunks = call.memory.use(self._uploaded)
        pages, work = chunks + self._pages_at, chunks + self._work_at
        call.device.prepare(kernel for kernel, warps in zip(_STAGES, self._warps, strict=False) if warps)
        for kernel, warps in zip(_STAGES, self._warps, strict=False):
            call.launch(kernel, warps, call.report, chunks, pages, work)
            work += warps * _WORK.itemsize
        if self._warps[-1]:
            self._spell_out((chunks, pages, work), self._warps[-1], heaps)

    def _spell_out(self, tables: tuple[int, int, int], warps: int, heaps: list[Heap]) -> None:
        call = self._call
        measured = call.memory.allocate(warps * _SPELLING.itemsize, fill=0)
        call.launch(_MEASURE, warps, _pack_decode_args(call.report, *tables), call.memory.use(measured))
        spellings = download(call, [measured])[0].view(_SPELLING)
        all_chunks, pages, work = np.split(self._tables, [self._pages_at, self._work_at])
        chunks = all_chunks.view(CHUNK)[pages.view(PAGE)["chunk"][work.view(_WORK)["page"][-warps:]]]
        leaves = chunks["number"] % len(heaps)
        buffers = []
        for leaf in np.unique(leaves).tolist():
            own = leaves == leaf
            sizes = spellings["size"][own].clip(0)
            call.memory.require_room(int(sizes.sum()), "the strings of DELTA_BYTE_ARRAY pages")
            buffers.append(call.memory.allocate(int(sizes.sum()) + PAGE_PADDING))
            address = reserve_addresses(buffers[-1].size)
            spellings["bytes"][own] = starts_of(sizes) + call.memory.use(buffers[-1])
            spellings["address"][own] = starts_of(sizes) + address
            if chunks["conversion"][own][0] == Conversion.AS_VIEW:
                heaps[leaf] = heaps[leaf] | {address: buffers[-1]}
        placed = upload(call, spellings)
        call.launch(_SPELL, warps, _pack_decode_args(call.report, *tables), call.memory.use(placed))

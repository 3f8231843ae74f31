"""The distinct values of a column or of a dictionary, in order of first appearance, and codes (see distinct.cu).

A dictionary's are those that an export to Arrow gives. As there, values that have fields are not compared. The call
must have acquired the views that it passes here.
"""

import random
from typing import Any

import pyarrow as pa

from ...layout.storage import ColumnView, Storage
from ...layout.table_data import TableData, validity_address, values_address
from ...layout.types import Kind, kind_of
from ...runtime.call import Call
from ...runtime.launch import launcher
from ...runtime.memory.allocation import Buffer
from ...runtime.transfers import read_count
from ..moves.concat import concat_rows
from ..moves.gather import gather_rows
from ..primitives.indices import Indices, warps_for
from ..primitives.prefix_sum import allocate_counts, exclusive_scan
from .dense import aligned_validity
from .heap import addresses_from_codes, dense_codes, dictionary_entries, look_up_codes
from .segments import byte_segments

_launch_claim_entries, _launch_find_first_entries = launcher("claim_entries"), launcher("find_first_entries")
_launch_number_entries = launcher("number_entries")
COMPARED_KINDS = (Kind.BOOL, Kind.FIXED, Kind.BYTES)
_SEED = random.SystemRandom().getrandbits(64)  # no result depends on it, and no file can be made to collide under it


class _FirstEntries:
    """For each entry of a column, the first one that equals it."""

    def __init__(self, call: Call, entries: TableData, type: pa.DataType) -> None:
        (view,), count, use = entries.acquire_columns(call), entries.length, call.memory.use
        self._call, self._entries, self._warps = call, entries, warps_for(count)
        self._places, self._firsts_before = call.memory.allocate(8 * count), allocate_counts(call, count)
        slot_count = 2 << count.bit_length()
        slots, segments = call.memory.allocate(8 * slot_count, fill=0), byte_segments(call, view.storage.heap)
        self._fields: dict[str, Any] = {
            "count": count,
            "places": use(self._places),
            "firsts_before": use(self._firsts_before),
        }
        fields = self._fields | {"validity": validity_address(call, view), "slots": use(slots)}
        _launch_claim_entries(
            call,
            self._warps,
            **fields,
            values=values_address(call, view),
            width=view.storage.width,
            are_strings=kind_of(type) is Kind.BYTES,
            segments=segments.struct,
            seed=_SEED,
            slot_mask=slot_count - 1,
        )
        _launch_find_first_entries(call, self._warps, **fields)
        self._distinct_count = exclusive_scan(call, self._firsts_before)

    def write_narrow_codes(self, codes: Buffer) -> None:
        _launch_number_entries(self._call, self._warps, **self._fields, narrow_codes=self._call.memory.use(codes))

    def codes_and_values(self) -> tuple[Buffer, TableData]:
        """Each entry's 64-bit code, or -1 for a null, and a copy of the distinct entries. Waits."""
        call = self._call
        firsts = call.memory.allocate(8 * read_count(call, self._distinct_count))
        _launch_number_entries(call, self._warps, **self._fields, firsts=call.memory.use(firsts))
        return self._places, gather_rows(call, self._entries, Indices.in_buffer(call, firsts, 8), in_order=True)


def encode_dictionary(call: Call, view: ColumnView, rows: int, type: pa.DataType) -> Storage:
    """A dictionary column with the same values, which must be of one of the `COMPARED_KINDS`. Waits."""
    data = TableData(call.device, rows, call.producers, [view])
    codes, distinct = _FirstEntries(call, data, type).codes_and_values()
    addresses, heap = addresses_from_codes(call, codes, None, distinct.columns[0].storage, into=codes)
    return Storage(rows, 8, addresses, aligned_validity(call, view, rows), heap)


def distinct_values(call: Call, view: ColumnView, value_type: pa.DataType) -> TableData:
    """A copy of the distinct entries of a dictionary column. Waits."""
    entries, _ = dictionary_entries(call, view.storage.heap)
    if kind_of(value_type) not in COMPARED_KINDS:
        return concat_rows(call, [entries])
    return _FirstEntries(call, entries, value_type).codes_and_values()[1]


def distinct_codes(call: Call, view: ColumnView, rows: int, value_type: pa.DataType) -> TableData:
    """Each row's int32 place in `distinct_values`, or a null if the row or its entry is null. Does not wait."""
    entry_numbers, entries = dense_codes(call, view, rows)
    (entry_view,), count = entries.acquire_columns(call), entries.length
    codes = call.memory.allocate(4 * count)
    if kind_of(value_type) in COMPARED_KINDS:
        _FirstEntries(call, entries, value_type).write_narrow_codes(codes)
    else:
        _launch_number_entries(call, warps_for(count), count=count, narrow_codes=call.memory.use(codes))
    by_entry = Storage(count, 4, codes, aligned_validity(call, entry_view, count))
    return look_up_codes(call, entry_numbers, TableData.from_storages(call, count, [by_entry]))

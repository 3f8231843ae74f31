"""Builds and searches a hash table of keys (see hash_table.cu)."""

from ...layout.storage import ColumnView, Storage
from ...layout.table_data import TableData
from ...layout.table_layout import FlatColumn, placement, table_layout
from ...native import abi
from ...runtime.call import Call
from ...runtime.launch import launcher
from ...runtime.memory.allocation import Buffer
from ..primitives.hash_slots import allocate_slots
from ..primitives.indices import Indices, warps_for
from ..primitives.masks import true_positions
from .row_key import RowKey

_launch_index_keys, _launch_find_keys = launcher("index_keys"), launcher("find_keys")
_launch_find_key_range = launcher("find_key_range")
_FINDS_PER_WARP, _RANGE_ROWS_PER_WARP = abi.constant("FINDS_PER_WARP"), abi.constant("RANGE_ROWS_PER_WARP")
_FOUND_LAYOUT = table_layout((FlatColumn(8, nullable=True, repeat=1, children=0, child_repeat=1, is_top_level=True),))

# Fewer integers are always hashed, since the launch that finds their range would cost more than direct slots save.
LEAST_ROWS_FOR_RANGE = 2**12


class HashTable:
    """Maps keys to their rows. It stores only row numbers, so each use must be given the keys that it indexed."""

    def __init__(
        self,
        call: Call,
        key: RowKey,
        *,
        keeps_first: bool,
        is_kept: Buffer | None = None,
        slot_numbers: Buffer | None = None,
    ) -> None:
        has_range = key.is_one_integer and LEAST_ROWS_FOR_RANGE <= key.rows < 2**32
        self.slots, self.shape = allocate_slots(call, key.rows, keeps_first=keeps_first, has_range=has_range)
        use = call.memory.use
        fields = {"indexed": key.struct, "shape": self.shape, "slots": use(self.slots)}
        if has_range:
            _launch_find_key_range(call, warps_for(key.rows, _RANGE_ROWS_PER_WARP), **fields)
        _launch_index_keys(call, warps_for(key.rows), is_kept=use(is_kept), slot_numbers=use(slot_numbers), **fields)

    def find(self, call: Call, indexed: RowKey, sought: RowKey) -> TableData:
        """Returns an int64 column with each sought key's row, or null."""
        place = placement(_FOUND_LAYOUT, sought.rows)
        blocks = [call.memory.allocate(place.block_sizes[0])]
        ((found, validity),) = place.addresses([call.memory.use(blocks[0])])
        _launch_find_keys(
            call,
            warps_for(sought.rows, _FINDS_PER_WARP),
            indexed=indexed.struct,
            sought=sought.struct,
            shape=self.shape,
            slots=call.memory.use(self.slots),
            found=found,
            validity=validity,
        )
        return TableData.from_blocks(call, sought.rows, place, blocks, None)


def distinct_rows(call: Call, key: RowKey, *, keeps_first: bool) -> Indices:
    """Returns the first or the last row of each key, in order. Nulls equal each other. Waits."""
    is_kept = call.memory.allocate(key.rows, fill=1)
    HashTable(call, key, keeps_first=keeps_first, is_kept=is_kept)
    return true_positions(call, ColumnView(Storage(key.rows, 1, is_kept)), key.rows)

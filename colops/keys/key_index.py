"""`KeyIndex`: a hash table from keys to their rows (see key_index.cu)."""

import secrets
from typing import Any, Literal

import pyarrow as pa

from ..copying.inputs import read_integer_array
from ..frame.column import Column
from ..frame.to_column import make_column
from ..kernels.heaps.heap import dictionary_values
from ..kernels.heaps.segments import Segments, byte_segments
from ..kernels.moves.concat import concat_rows
from ..kernels.primitives.indices import SIGNED, UNSIGNED, warps_for
from ..layout.table_data import TableData
from ..layout.table_layout import FlatColumn, placement, table_layout
from ..layout.types import Kind, is_ticks, kind_of, merge_types, storage_type, tick_nanoseconds
from ..native import abi
from ..runtime.call import Call
from ..runtime.launch import launcher
from .python_keys import keys_from_python
from .times import are_comparable_times, rescaled

_launch_index_keys, _launch_find_keys = launcher("index_keys"), launcher("find_keys")
_KeyKind, _FINDS_PER_WARP = abi.enum("KeyKind"), abi.constant("FINDS_PER_WARP")
_build_keys = abi.builder("Keys")
_INTEGER_KEYS = {SIGNED: _KeyKind.SIGNED_KEYS, UNSIGNED: _KeyKind.UNSIGNED_KEYS}
_FOUND_TYPE = pa.int64()
_FOUND_LAYOUT = table_layout((FlatColumn(8, nullable=True, repeat=1, children=0, child_repeat=1, is_top_level=True),))


class _Keys:
    """A column of keys, with any dictionary replaced by its values."""

    def __init__(self, call: Call, column: Column) -> None:
        self.type, self.data = storage_type(column.type), column._data
        if kind_of(self.type) is Kind.DICTIONARY:
            self.type, self.data = storage_type(self.type.value_type), dictionary_values(call, self.data)
        if kind_of(self.type) is Kind.BYTES:
            self._kind = _KeyKind.STRING_KEYS
        elif pa.types.is_integer(self.type) or is_ticks(self.type):
            self._kind = _KeyKind.UNSIGNED_KEYS if pa.types.is_unsigned_integer(self.type) else _KeyKind.SIGNED_KEYS
        else:
            raise TypeError(f"keys are integers, dates, times or strings, not {column.type}")

    def to_struct(self, call: Call) -> tuple[bytes, Segments | None]:
        """The kernels' `Keys`, and the segments of any strings, which must be kept until the launch."""
        flat = self.data.acquire(call)
        segments = byte_segments(call, flat.heaps[0]) if flat.heaps else None
        ((values, validity),) = flat.addresses
        struct = _build_keys(
            values=values,
            validity=validity,
            rows=flat.length,
            segments=segments.struct if segments else b"",
            kind=self._kind,
            width=flat.layout.row_bytes,
        )
        return struct, segments

    def match_type(self, call: Call, indexed: pa.DataType) -> None:
        """Makes these keys comparable with those of an index, or refuses them."""
        if are_comparable_times(indexed, self.type):
            if tick_nanoseconds(indexed) != tick_nanoseconds(self.type):
                self.data = rescaled(call, self.to_struct(call)[0], self.data.length, self.type, indexed)
        elif not all(map(pa.types.is_integer, (indexed, self.type))) and not merge_types(indexed, self.type):
            raise TypeError(f"the index holds {indexed}, but these keys are {self.type}")


class KeyIndex:
    """Finds the rows of keys. Build it once and use it many times, from any thread. Nothing waits.

    `keys` is one column of integers, dates, times, strings, or a dictionary of those. They are
    copied, so later changes to them do not show. Of equal keys, `keep` names the row to give:
    "first" or "last". A null key is never found.

    >>> index = colops.KeyIndex(["ash", "elm", "ash"], keep="last")
    >>> index.find(["ash", "fir"]).to_arrow().to_pylist()
    [2, None]
    """

    def __init__(self, keys: Any, *, keep: Literal["first", "last"] = "first") -> None:
        if keep not in ("first", "last"):
            raise ValueError(f'keep is "first" or "last", not {keep!r}')
        with Call("KeyIndex") as call:
            self._keys = _Keys(call, make_column(call, keys))
            self._keys.data = concat_rows(call, [self._keys.data])
            self._holds_integers = pa.types.is_integer(self._keys.type)
            rows = self._keys.data.length
            width, bits = 4 if rows < 2**32 else 8, (2 * rows - 1).bit_length()
            self._slots = call.memory.allocate(width << bits, fill=0)
            self._hashing = {
                "seed": secrets.randbits(64),
                "slot_width": width,
                "hash_bits": bits,
                "keeps_first": keep == "first",
            }
            indexed, _segments = self._keys.to_struct(call)
            _launch_index_keys(
                call, warps_for(rows), indexed=indexed, slots=call.memory.use(self._slots), **self._hashing
            )

    def __repr__(self) -> str:
        return f"<colops.KeyIndex of {self._keys.data.length:,} {self._keys.type} on {self._keys.data.device.name}>"

    def find(self, keys: Any) -> Column:
        """Each key's row, as an int64 `Column` that is null where there is none. Does not wait.

        Integers of any type compare by value, and so do times of any unit and zone. Keys of another kind
        are a `TypeError`, as is a naive column among zoned keys. A naive Python time is taken as UTC,
        with a warning. Pass the result to `gather` for a lookup; its `is_valid()` is `isin`.

        >>> colops.KeyIndex([10, 20]).find([20, 5]).is_valid().tolist()
        [True, False]
        """
        with Call("find") as call:
            given, rows, _owner = self._read_sought(call, keys)
            indexed, _segments = self._keys.to_struct(call)
            place = placement(_FOUND_LAYOUT, rows)
            blocks = [call.memory.allocate(place.block_sizes[0])]
            ((found, validity),) = place.addresses([call.memory.use(blocks[0])])
            _launch_find_keys(
                call,
                warps_for(rows, _FINDS_PER_WARP),
                indexed=indexed,
                sought=given,
                slots=call.memory.use(self._slots),
                found=found,
                validity=validity,
                **self._hashing,
            )
            return Column(_FOUND_TYPE, TableData.from_blocks(call, rows, place, blocks, None))

    def _read_sought(self, call: Call, keys: Any) -> tuple[bytes, int, Any]:
        """The kernels' `Keys`, their number, and what must be kept until the launch."""
        if self._holds_integers and (integers := read_integer_array(call, keys)) and not call.device.is_borrowed(keys):
            address, _, rows, kind, width, owner = integers
            return _build_keys(values=address, rows=rows, kind=_INTEGER_KEYS[kind], width=width), rows, owner
        type, is_python = self._keys.type, isinstance(keys, (list, tuple))
        sought = _Keys(call, keys_from_python(call, keys, type) if is_python else make_column(call, keys))
        sought.match_type(call, type)
        struct, segments = sought.to_struct(call)
        return struct, sought.data.length, (sought, segments)

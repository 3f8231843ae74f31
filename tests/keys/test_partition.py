import datetime
import math
from decimal import Decimal
from random import Random
from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest
from helpers import NESTED_TYPES, SIZES, make_array, random_table, rows_of
from key_model import KEY_TYPES, key_hash, key_values, partition_rows, repeating_array

import colops

NUMBER_TYPES = [
    pa.float16(),
    pa.float32(),
    pa.float64(),
    pa.decimal32(9, 2),
    pa.decimal128(20, 9),
    pa.decimal256(70, 30),
]
INTEGER_TYPES = [pa.int8(), pa.int64(), pa.dictionary(pa.int8(), pa.int32()), *NUMBER_TYPES]
TEXT_TYPES = [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())]
# Stored data depends on these hashes, so they must never change. docs/keys.md shows some of them.
PINNED = [
    (None, [pa.null(), pa.int8(), pa.string()], 0xE4D971771B652C20),
    (0, [pa.uint64(), *INTEGER_TYPES], 0xE220A8397B1DCDAF),
    (1, [pa.uint8(), *INTEGER_TYPES], 0x910A2DEC89025CC1),
    (True, [pa.bool_()], 0x910A2DEC89025CC1),
    (-7, INTEGER_TYPES, 0x2FF7901A0B19FA66),
    (2**64 - 1, [pa.uint64(), pa.decimal128(30, 3)], 0x63CBE1E459320DD7),
    (Decimal("-1.5"), NUMBER_TYPES, 0x86BD4C9220A4686C),
    (Decimal("0.1"), NUMBER_TYPES[3:], 0xCA1728592FFED617),
    (5e-324, [pa.float64()], 0x6DC4E0AB7011D21C),
    (math.nan, NUMBER_TYPES[:3], 0xF3203E9039F4A821),
    (math.inf, NUMBER_TYPES[:3], 0xF75F04CBB5A1A1DD),
    (-math.inf, NUMBER_TYPES[:3], 0xC164BB7B2B9B3E3A),
    ("", TEXT_TYPES, 0xE220A8397B1DCDAF),
    ("ash", [pa.binary(), pa.binary(3), *TEXT_TYPES], 0xBB7CA3C5FACCAD1D),
    ("größer als zwölf Bytes", TEXT_TYPES, 0x38D7046C66CBF885),
    (UUID(int=1).bytes, [pa.uuid(), pa.binary()], 0x6660AC5A47F5F6C0),
    (datetime.date(2026, 1, 1), [pa.date32(), pa.date64()], 0x0E41239F784E15E7),
    (datetime.datetime(1969, 1, 1, 12), [pa.timestamp("s"), pa.timestamp("ns", "Asia/Tokyo")], 0x7D90AEE6DB259B66),
    (datetime.timedelta(seconds=3), [pa.duration("s"), pa.duration("us")], 0x0412871E64CFB103),
]


def rows_by_partition(columns, count):
    keys = {f"c{number}": column for number, column in enumerate(columns)}
    parts = colops.partition(colops.table(keys | {"row": np.arange(len(columns[0]))}), list(keys), count)
    return [rows_of(part["row"]) if len(part) else [] for part in parts]


@pytest.mark.parametrize(("value", "types", "expected"), PINNED, ids=[repr(value) for value, *_ in PINNED])
def test_the_hash_is_a_stored_format(value, types, expected):
    for type in types:
        column = make_array([float(value) if pa.types.is_floating(type) else value], type)
        assert key_hash(key_values(column)) == expected
        for count in (251, 1000):
            assert rows_by_partition([column], count).index([0]) == expected % count, type


def test_the_hash_of_two_columns_is_pinned():
    assert key_hash([b"ash", 1]) == 0xA089DCE83CE636E8
    assert rows_by_partition([pa.array(["ash"]), pa.array([1])], 1000).index([0]) == 0xA089DCE83CE636E8 % 1000


@pytest.mark.parametrize("type", KEY_TYPES, ids=str)
def test_every_type(type):
    columns = [repeating_array(Random(0), type, 200)]
    assert rows_by_partition(columns, 7) == partition_rows(columns, 7)


@pytest.mark.parametrize("size", [*SIZES, 3073])
def test_several_columns(size):
    random = Random(size)
    columns = [repeating_array(random, type, size) for type in random.sample(KEY_TYPES, 3)]
    for count in (1, 2, 257):
        assert rows_by_partition(columns, count) == partition_rows(columns, count)


@pytest.mark.parametrize("count", [3, 3000])
def test_a_table_larger_than_the_cache_moves_whole(context, tiny_cache, count):
    arrow = random_table(Random(0), [pa.int64(), pa.string(), *NESTED_TYPES], 700)
    parts = colops.partition(colops.table(arrow), "c0", count)
    assert context.stats.waits == 1 and len(parts) == count and parts[0].schema == arrow.schema
    rows = rows_of(arrow)
    expected = [rows[row] for part in partition_rows([arrow["c0"]], count) for row in part]
    assert rows_of(colops.concat(filter(len, parts))) == expected


@pytest.mark.parametrize("step", [1, 8, 2**32])
def test_regular_keys_spread_evenly(xp, step):
    sizes = [len(part) for part in colops.partition(colops.table({"a": xp.arange(4000) * step}), "a", 8)]
    assert min(sizes) > 400


def test_mistakes():
    table = colops.table({"a": [1], "list": [[1]]})
    with pytest.raises(ValueError, match=r"from 1 to 2\*\*32, not 0"):
        colops.partition(table, "a", 0)
    with pytest.raises(TypeError, match="cannot be interpreted as an integer"):
        colops.partition(table, "a", 2.0)
    with pytest.raises(TypeError, match="column 'list' of list<item: int64> cannot be a key"):
        colops.partition(table, "list", 2)
    with pytest.raises(TypeError, match="takes a Table, not a Column"):
        colops.partition(table["a"], None, 2)

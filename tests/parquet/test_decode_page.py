import decimal
import struct

import numpy as np
import pyarrow as pa
import pytest
from helpers import SIZES, rows_of
from parquet_bytes import ints, packed, repeats, sized, varint, zigzag

import colops


def deltas(values):
    """One block of 128, in four miniblocks of 8 bits."""
    steps = np.diff(values).tolist()
    head = varint(128) + varint(4) + varint(len(values)) + zigzag(values[0])
    body = bytes(step - min(steps) for step in steps).ljust((len(steps) + 31) // 32 * 32, b"\0")
    return head + zigzag(min(steps)) + bytes([8] * 4) + body


WORDS = ["", "thirteen byte", "thirteen trees"]
PAGES = {
    "PLAIN int8": (pa.int8(), ints(-1, 2, 127), [-1, 2, 127]),
    "PLAIN double": (pa.float64(), struct.pack("<3d", 1, 2.5, -3), [1, 2.5, -3]),
    "PLAIN bool": (pa.bool_(), b"\5", [True, False, True]),
    "PLAIN string": (pa.string(), b"".join(sized(word.encode()) for word in WORDS), WORDS),
    "PLAIN decimal": (pa.decimal128(4, 2), b"\xff\xff\0\1\1\0", [decimal.Decimal(n) / 100 for n in (-1, 1, 256)]),
    "RLE bool": (pa.bool_(), sized(repeats(2, 1) + packed([0], 1)), [True, True, False]),
    "RLE_DICTIONARY string": (pa.string(), b"\2" + repeats(1, 2) + packed([0, 1], 2), [WORDS[2], *WORDS[:2]]),
    "PLAIN_DICTIONARY string": (pa.string(), b"\0" + varint(6), [""] * 3),
    "BYTE_STREAM_SPLIT int32": (pa.int32(), bytes([1, 2, 3, 0, 0, 1]) + bytes(6), [1, 2, 259]),
    "DELTA_BINARY_PACKED int64": (pa.int64(), deltas([7, -3, 100]), [7, -3, 100]),
    "DELTA_LENGTH_BYTE_ARRAY string": (pa.string(), deltas([0, 13, 14]) + "".join(WORDS).encode(), WORDS),
    "DELTA_BYTE_ARRAY string": (pa.string(), deltas([0, 0, 9]) + deltas([0, 13, 5]) + b"thirteen bytetrees", WORDS),
}


def decode(name, body, count=3, **options):
    dictionary = colops.column(["skipped", *WORDS])[1:]
    encoding = name.split()[0]
    return colops.decode_page(
        body, type=PAGES[name][0], encoding=encoding, num_values=count, dictionary=dictionary, **options
    )


@pytest.mark.parametrize("name", PAGES)
def test_each_encoding(context, xp, name):
    _, body, expected = PAGES[name]
    column = decode(name, xp.asarray(np.frombuffer(b"?" + body, np.uint8))[1:])
    assert context.stats.waits == name.startswith("DELTA_BYTE")
    assert column.to_arrow().to_pylist() == expected
    column = decode(name, sized(packed([0, 1, 1, 0, 1], 1)) + body, 5, nullable=True)
    assert column.to_arrow().to_pylist() == [None, *expected[:2], None, expected[2]]
    assert rows_of(decode(name, sized(repeats(200, 0)), 200, nullable=True)) == [None] * 200
    assert rows_of(decode(name, b"", 0)) == []


@pytest.mark.parametrize("name", PAGES)
def test_a_page_cut_anywhere_is_an_error_or_still_right(name):
    _, body, expected = PAGES[name]
    body, refused = sized(repeats(3, 1)) + body, 0
    for size in range(len(body)):
        try:
            assert decode(name, body[:size], nullable=True).to_arrow().to_pylist() == expected
        except colops.ParquetError as error:
            assert str(error).startswith("decode_page at test_decode_page.py")
            refused += 1
    assert refused > 6


@pytest.mark.parametrize("size", [*SIZES, pytest.param(200_001, marks=pytest.mark.large), 65_700])
def test_nulls_and_ranges(size):
    random = np.random.default_rng(size)
    valid = random.random(size) < 0.7
    values = random.integers(0, 256, int(valid.sum()))
    levels = sized(varint((size + 7) // 8 * 2 + 1) + np.packbits(valid, bitorder="little").tobytes())
    runs = b"\x08" + b"".join(packed(values[at : at + 40].tolist(), 8) for at in range(0, len(values), 40))
    expected = np.zeros(size, np.int32)
    expected[valid] = values
    for encoding, body in (("PLAIN", values.astype("<i4").tobytes()), ("RLE_DICTIONARY", runs)):
        dictionary = colops.column(np.arange(256, dtype="int32"))
        column = colops.decode_page(
            levels + body, type=pa.int32(), encoding=encoding, num_values=size, nullable=True, dictionary=dictionary
        )
        assert column.to_arrow().equals(pa.chunked_array([pa.array(expected, mask=~valid)]))


@pytest.mark.parametrize(
    ("name", "body", "words"),
    [
        ("PLAIN int8", ints(1, 2), "the page's 8 bytes end before its values do"),
        ("PLAIN string", sized(b"a") + ints(-1) + bytes(9), "a value claims 4294967295 bytes where 9 fit"),
        ("RLE_DICTIONARY string", b"\2" + repeats(3, 3), "index 3 is outside a dictionary of 3 values"),
        ("RLE_DICTIONARY string", b"\x21" + bytes(20), "a bit width of 33 is above the limit of 32"),
        ("RLE_DICTIONARY string", b"\1" + bytes(40), "end before its values do"),
        ("DELTA_BINARY_PACKED int64", bytes([100, 3, 3, 0]), "blocks of 100 deltas cannot have 3 miniblocks"),
        ("DELTA_BINARY_PACKED int64", deltas([1, 2]), "end before its values do"),
        ("DELTA_LENGTH_BYTE_ARRAY string", deltas([1, -1, 1]) + b"ab", "a value claims"),
        (
            "DELTA_BYTE_ARRAY string",
            deltas([0, 2, 0]) + deltas([1, 1, 1]) + b"abc",
            "shares 2 bytes with one of only 1",
        ),
    ],
)
def test_an_inconsistent_page_is_named(name, body, words):
    with pytest.raises(colops.ParquetError, match=words):
        decode(name, body).to_arrow()


def test_a_level_above_the_maximum():
    with pytest.raises(colops.ParquetError, match="level 2 is above the column's maximum of 1"):
        decode("PLAIN int8", sized(repeats(3, 2)) + ints(1, 2, 3), nullable=True).to_arrow()


def test_mistakes_that_the_host_can_see():
    def call(**options):
        return colops.decode_page(**{"data": b"", "type": pa.int32(), "encoding": "PLAIN", "num_values": 0, **options})

    for encoding in ("ALP", "RLE", "plain"):
        with pytest.raises(colops.ParquetError, match=f"'{encoding}' for INT32"):
            call(encoding=encoding)
    with pytest.raises(colops.ParquetError, match="needs a Column as its dictionary"):
        call(encoding="RLE_DICTIONARY")
    for options in (
        {"data": np.zeros(4)},
        {"type": pa.list_(pa.int8())},
        {"encoding": "RLE_DICTIONARY", "dictionary": colops.column([1])},
    ):
        with pytest.raises(TypeError):
            call(**options)


def test_a_dictionary_with_a_null_is_refused():
    def first_of(entries):
        options = {"type": pa.int64(), "encoding": "RLE_DICTIONARY", "num_values": 1, "dictionary": entries}
        return rows_of(colops.decode_page(b"\1" + repeats(1, 0), **options))

    entries = colops.column([7, None, 9])
    assert first_of(entries[2:]) == [9]
    with pytest.raises(colops.NullValueError, match="row 1 of the dictionary is null"):
        first_of(entries)

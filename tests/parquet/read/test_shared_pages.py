"""Pages that several warps share: Snappy's blocks, and ranges of PLAIN byte arrays (see chain.cuh)."""

import struct
from random import Random

import pyarrow as pa
import pytest
from helpers import assert_same, rows_of, to_parquet
from parquet_bytes import BYTE_ARRAY, data_page, file_of, sized, varint

import colops
from colops.parquet.codecs import decompress
from colops.runtime.devices.discovery import find_device

BLOCK, SNAPPY = 2**16, 1


@pytest.fixture(autouse=True)
def shared_as_on_a_gpu(context, monkeypatch):
    monkeypatch.setattr(decompress, "GIANT_PAGE_BYTES", BLOCK)
    monkeypatch.setattr(find_device(context.device), "busy_warps", 10_000)
    monkeypatch.setattr(find_device(context.device), "lanes", 32)


def literal(data):
    return bytes([62 << 2]) + (len(data) - 1).to_bytes(3, "little") + data


def copy(size, offset):
    return bytes([(size - 1) << 2 | 3]) + struct.pack("<I", offset)


def read_snappy(elements, size):
    page = data_page(varint(size) + elements, size // 4, size=size)
    return colops.read_parquet(file_of([page], size // 4, codec=SNAPPY))["a"].to_numpy().tobytes()


WORDS = [Random(seed).randbytes(seed % 40 + 3) for seed in range(200)]
CONTENTS = {
    "words": lambda random: b"".join(random.choices(WORDS, k=6000)),
    "noise": lambda random: random.randbytes(140_000),
    "zeros": lambda random: bytes(140_000),
    "mixed": lambda random: b"".join(random.randbytes(random.choice([9, 90, 3000])) * 2 for _ in range(70)),
}


@pytest.mark.parametrize("content", CONTENTS)
def test_snappy_pages_of_several_blocks(content):
    data = CONTENTS[content](Random(0))
    assert len(data) > 2 * BLOCK
    table = pa.table({"a": [data, None, b"x"]})
    options = {"use_dictionary": False, "write_statistics": False, "data_page_version": "2.0"}
    assert_same(colops.read_parquet(to_parquet(table, **options)), table)


def test_snappy_that_copies_from_an_earlier_block_or_runs_across_blocks():
    noise = Random(0).randbytes(BLOCK)
    assert read_snappy(literal(noise) + copy(64, BLOCK) * 9, BLOCK + 576) == noise + noise[:576]
    assert read_snappy(literal(noise * 3), 3 * BLOCK) == noise * 3


@pytest.mark.parametrize(
    ("tail", "words"),
    [
        (copy(64, BLOCK + 1), "the compressed data is damaged"),
        (copy(64, 8)[:-1], "the compressed data is damaged"),
        (copy(60, 8), f"it decompresses to {BLOCK + 60} bytes"),
        (copy(64, 8) + literal(b"x"), "the compressed data is damaged"),
    ],
)
def test_damage_in_a_later_block(tail, words):
    with pytest.raises(colops.ParquetError, match=f"page 0: {words}"):
        read_snappy(literal(bytes(BLOCK)) + tail, BLOCK + 64)


VALUES = {
    "text": lambda random: b"word " * random.randrange(1, 9),
    "mostly empty": lambda random: b"x" * (random.random() < 0.02),
    "like sizes": lambda random: sized(b"abc") * random.randrange(5),
    "zeros": lambda random: bytes(random.randrange(30)),
    "some long": lambda random: random.randbytes(random.choice([3] * 200 + [1500, 40_000])),
}


@pytest.mark.parametrize("nulls", [0, 0.3])
@pytest.mark.parametrize("values", VALUES)
def test_ranges_of_byte_arrays(values, nulls):
    random = Random(0)
    table = pa.table({"a": [None if random.random() < nulls else VALUES[values](random) for _ in range(3200)]})
    assert_same(colops.read_parquet(to_parquet(table, use_dictionary=False, compression="none")), table)


@pytest.mark.parametrize("row", [0, 1151, 1152, 3199])
def test_the_first_bad_size_is_named_whichever_range_has_it(row):
    body = sized(b"value") * row + struct.pack("<I", 70_000) + sized(b"value") * (3199 - row)
    with pytest.raises(colops.ParquetError, match="page 0: a value claims 70000 bytes"):
        rows_of(colops.read_parquet(file_of([data_page(body, 3200)], 3200, physical=BYTE_ARRAY)))

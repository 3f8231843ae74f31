"""Our Gzip against zlib."""

import gzip
import struct
import zlib
from random import Random

import pytest
from compressed_pages import GZIP, KINDS, content, damaged, decompressed

import colops

STRATEGIES = [zlib.Z_DEFAULT_STRATEGY, zlib.Z_FIXED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE]
AS_GZIP, AS_ZLIB, BARE = 31, 15, -15


def read(*pages):
    return decompressed(GZIP, pages)


def compressed(data, level=6, strategy=zlib.Z_DEFAULT_STRATEGY, wrapping=AS_GZIP, step=2**30):
    stream = zlib.compressobj(level, wbits=wrapping, strategy=strategy)
    parts = [data[start : start + step] for start in range(0, len(data), step)]
    return b"".join(stream.compress(part) + stream.flush(zlib.Z_SYNC_FLUSH) for part in parts) + stream.flush()


@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_data_and_of_block(kind):
    random = Random(kind)
    pages = [content(random, kind, size) for size in (4, 100, 3000)]
    ways = [(0, STRATEGIES[0]), *((6, strategy) for strategy in STRATEGIES)]
    assert read(*[(compressed(page, *way), len(page)) for way in ways for page in pages]) == b"".join(pages) * len(ways)


@pytest.mark.large
@pytest.mark.parametrize("level", range(10))
def test_every_level(level):
    random = Random(level)
    pages = [content(random, kind, 200_000) for kind in KINDS]
    assert read(*[(gzip.compress(page, level), len(page)) for page in pages]) == b"".join(pages)


def test_codes_of_every_length():
    data = bytearray(b"".join(bytes([byte]) * round(1.7**byte) for byte in range(17)).ljust(12_000, b"\x10"))
    Random(0).shuffle(data)
    assert read((compressed(data, strategy=zlib.Z_HUFFMAN_ONLY), len(data))) == data


def test_several_members_of_many_blocks():
    first, second = content(Random(0), "words", 1001), content(Random(1), "mixed", 2003)
    body = compressed(first, step=70) + gzip.compress(b"") + compressed(second, step=333)
    assert read((body, 3004)) == first + second


def test_a_header_with_every_field():
    data = content(Random(0), "words", 400)
    header = b"\x1f\x8b\x08\x1e" + bytes(6) + struct.pack("<H", 5) + b"ex\0ra" + b"name\0comment\0"
    header += struct.pack("<H", zlib.crc32(header) % 2**16)
    body = header + compressed(data, wrapping=BARE) + struct.pack("<II", zlib.crc32(data), len(data))
    assert read((body, 400)) == gzip.decompress(body)


@pytest.mark.parametrize("size", [4, 9000, pytest.param(3_000_000, marks=pytest.mark.large)])
def test_a_zlib_stream(size):
    data = content(Random(size), "mixed", size)
    assert read((compressed(data, wrapping=AS_ZLIB), size)) == data


@pytest.mark.parametrize("wrapping", [AS_GZIP, AS_ZLIB])
@pytest.mark.parametrize("kind", ["words", "noise"])
def test_random_damage_never_changes_the_output(kind, wrapping):
    random, refused = Random(kind), 0
    data = content(random, kind, 600)
    for _ in range(30):
        try:
            assert read((damaged(random, compressed(data, wrapping=wrapping, step=300)), 600)) == data
        except colops.ParquetError as error:
            refused += "column 'a', page 0: " in str(error)
    assert refused > 15


def test_a_match_cannot_reach_into_the_member_before():
    data = b"the same words, "
    stream = zlib.compressobj(wbits=BARE, zdict=data)
    second = gzip.compress(b"")[:10] + stream.compress(data) + stream.flush() + struct.pack("<II", zlib.crc32(data), 16)
    with pytest.raises(colops.ParquetError, match="the compressed data is damaged"):
        read((gzip.compress(data) + second, 32))


@pytest.mark.large
def test_a_page_of_100_megabytes():
    data = content(Random(0), "mixed", 1_000_000) * 100
    assert read((gzip.compress(data, 1), len(data))) == data

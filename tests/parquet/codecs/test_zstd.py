"""Our Zstd against libzstd, which pyarrow and zstandard wrap."""

import contextlib
import struct
from random import Random

import pyarrow as pa
import pytest
from compressed_pages import KINDS, ZSTD, content, damaged, decompressed

import colops
from colops.parquet.codecs import decompress

RAW, REPEATED, COMPRESSED = range(3)
ONE_SYMBOL_TABLES, OLD_TABLES = 0b01010100, 0b11111100


@pytest.fixture(params=["in stages", "whole"])
def read(request, monkeypatch):
    monkeypatch.setattr(decompress, "GIANT_PAGE_BYTES", 0)
    return lambda *pages: decompressed(ZSTD, pages, "host" if request.param == "whole" else "device")


def compressed(data, level=1):
    return pa.Codec("zstd", level).compress(data, asbytes=True)


def streamed(data, step):
    """A frame with no content size, and a block for each step. Small blocks reuse earlier tables."""
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as stream:
        for start in range(0, len(data), step):
            stream.write(data[start : start + step])
            stream.flush()
    return sink.getvalue().to_pybytes()


def by_libzstd(body):
    return pa.CompressedInputStream(pa.BufferReader(body), "zstd").read()


def block(kind, body, size=None):
    return ((len(body) if size is None else size) << 3 | kind << 1).to_bytes(3, "little") + body


def frame(*blocks):
    return struct.pack("<IBB", 0xFD2FB528, 0, 0x80) + b"".join(blocks) + bytes([1, 0, 0])


def sequences(literals, count, symbols, extra_bits="", kind=RAW, literal_count=None):
    """A block whose sequences all have the same three symbols. With none, it reuses those of the block before."""
    header = ((literal_count or len(literals)) << 4 | 0b1100 | kind).to_bytes(3, "little")
    counted = b"\xff" + struct.pack("<H", count - 0x7F00) if count >= 0x7F00 else struct.pack(">H", 0x8000 + count)
    tables = bytes([ONE_SYMBOL_TABLES, *symbols] if symbols else [OLD_TABLES])
    stream = int("1" + extra_bits, 2).to_bytes(len(extra_bits) // 8 + 1, "little")
    return block(COMPRESSED, header + literals + counted + tables + stream)


@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_data(read, kind):
    random = Random(kind)
    pages = [content(random, kind, size) for size in (4, 60, 252, 1000, 9000)]
    bodies = [(compressed(page, level), len(page)) for level in (-5, 1, 19) for page in pages]
    assert read(*bodies) == b"".join(pages) * 3


@pytest.mark.large
@pytest.mark.parametrize("level", [level for level in range(-5, 23) if level])
def test_every_level(read, level):
    random = Random(level)
    pages = [content(random, kind, 300_000) for kind in KINDS]
    assert read(*[(compressed(page, level), len(page)) for page in pages]) == b"".join(pages)


@pytest.mark.parametrize("step", [13, 700, 3000])
def test_many_small_blocks(read, step):
    random = Random(step)
    data = b"".join(content(random, kind, 4 * step) for kind in KINDS)
    assert read((streamed(data, step), len(data))) == data


def test_several_frames_and_skippable_ones(read):
    first, second = content(Random(0), "words", 2000), content(Random(1), "keys", 400)
    skippable = struct.pack("<II", 0x184D2A5B, 3) + b"abc"
    body = skippable + compressed(first) + compressed(b"") + skippable + streamed(second, 99) + skippable
    assert read((body, 2400)) == first + second


START = block(RAW, bytes(range(64)))
HAND_MADE = {
    "a repeated byte, and empty blocks": frame(block(RAW, b""), block(REPEATED, b"x", 400), block(REPEATED, b"y", 0)),
    "a repeated literal": frame(START, sequences(b"z", 4, (5, 2, 0), "01" * 4, REPEATED, literal_count=40)),
    "tables of one symbol, reused": frame(
        START, sequences(b"abcd", 4, (1, 4, 0), "0110" * 4), block(RAW, b"four"), sequences(b"ABCD", 4, None, "1" * 16)
    ),
    "each recent offset, across blocks": frame(
        START,
        sequences(b"abcd", 4, (1, 5, 0), "00001" + "00111" + "10000" + "11111"),
        sequences(b"efgh", 4, (1, 1, 0), "1011"),
        sequences(b"", 4, (0, 0, 1)),
        sequences(b"", 4, (0, 1, 1), "0110"),
    ),
    "the latest offset less one, again and again": frame(
        START,
        sequences(b"a", 1, (1, 5, 0), "11111"),
        sequences(b"", 20, (0, 1, 1), "1" * 20),
        sequences(b"", 8, None, "1" * 8),
    ),
    "long literals and a long match": frame(
        sequences(bytes(range(256)) * 9, 1, (30, 9, 47), "0" * 19 + "1" + "0" * 11)
    ),
}


@pytest.mark.parametrize("name", HAND_MADE)
def test_blocks_that_libzstd_seldom_writes(read, name):
    expected = by_libzstd(HAND_MADE[name])
    assert read((HAND_MADE[name], len(expected))) == expected


@pytest.mark.large
def test_a_block_of_the_most_sequences(read):
    body = frame(START, sequences(b"", 43_688, (0, 2, 0), "0111" * 21_844))
    assert read((body, 64 + 3 * 43_688)) == by_libzstd(body)


@pytest.mark.parametrize("size", [4, 12, 32, 60, 5000])
def test_checksums(read, size):
    zstandard = pytest.importorskip("zstandard")
    data = Random(size).randbytes(size)
    body = zstandard.ZstdCompressor(write_checksum=True).compress(data)
    odd = zstandard.ZstdCompressor(write_checksum=True).compress(data[:-1]) + compressed(data[-1:])
    assert read((body + body, 2 * size), (odd, size)) == data * 3
    with pytest.raises(colops.ParquetError, match="page 0: the compressed data is damaged"):
        read((body[:-5] + bytes([body[-5] ^ 1]) + body[-4:], size))


DAMAGED = {
    "no Zstd at all": (b"PAR1" * 5, 16),
    "a match from before the frame": (frame(START) + frame(sequences(b"a", 1, (1, 2, 0), "01")), 68),
    "an offset of zero": (frame(START, sequences(b"", 1, (0, 1, 1), "1")), 68),
    "an offset past every page": (frame(START, sequences(b"a", 1, (1, 31, 0), "1" * 31)), 68),
    "too few literals": (frame(START, sequences(b"abc", 4, (1, 2, 0), "0" * 8)), 80),
    "bits left over": (frame(START, sequences(b"a", 1, (1, 2, 0), "000")), 68),
    "too few bits": (frame(START, sequences(b"a", 1, (1, 2, 0), "0")), 68),
    "a table of an earlier frame": (
        frame(START, sequences(b"a", 1, (1, 0, 0))) + frame(START, sequences(b"a", 1, None)),
        136,
    ),
    "a block over 128 KiB": (frame(START, sequences(b"", 2, (0, 2, 52), "0" * 35 + "1")), 64 + 2 * 65_539 + 2),
    "a wrong content size": (struct.pack("<IBB", 0xFD2FB528, 0x20, 65) + START + bytes([1, 0, 0]), 64),
    "a frame that needs a dictionary": (struct.pack("<IBBB", 0xFD2FB528, 1, 0x80, 7) + START + bytes([1, 0, 0]), 64),
    "a frame that never ends": (frame(START)[:-3], 64),
    "bytes after the last frame": (frame(START) + b"\0", 64),
    "more than the page claims": (frame(START), 60),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damage(read, name):
    with pytest.raises(colops.ParquetError, match="column 'a', page 1: the compressed data is damaged"):
        read((frame(START), 64), DAMAGED[name])


@pytest.mark.parametrize("kind", ["words", "keys", "few bytes"])
def test_random_damage_is_refused_or_read_as_libzstd_reads_it(read, kind):
    random, refused = Random(kind), 0
    body = streamed(content(random, kind, 1200), 400)
    for changed in (damaged(random, body) for _ in range(30)):
        try:
            ours = read((changed, 1200))
        except colops.ParquetError:
            refused += 1
            continue
        with contextlib.suppress(OSError):  # libzstd also minds a window's size
            assert ours == by_libzstd(changed)
    assert refused


@pytest.mark.large
def test_a_page_of_100_megabytes_with_far_matches():
    zstandard = pytest.importorskip("zstandard")
    part = content(Random(0), "keys", 50_000_000)
    parameters = zstandard.ZstdCompressionParameters.from_level(1, window_log=27, enable_ldm=True)
    body = zstandard.ZstdCompressor(compression_params=parameters).compress(part * 2)
    assert len(body) < len(part) / 2
    assert decompressed(ZSTD, [(body, 2 * len(part))]) == part * 2

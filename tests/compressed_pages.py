"""Data of the kinds that lead compressors down different paths, and a way to have colops decompress any bytes."""

import numpy as np
from parquet_bytes import data_page, file_of

import colops

GZIP, ZSTD = 2, 6


def _words(random, size):
    words = [bytes(random.choices(b"etaoinshrdlu ", k=random.randint(2, 9))) for _ in range(300)]
    return b" ".join(random.choices(words, [1 / (rank + 1) for rank in range(300)], k=size // 3))


def _mixed(random, size):
    """Noise, runs, short periods and far repeats, in stretches of many lengths."""
    data = bytearray(random.randbytes(20))
    while len(data) < size:
        length = random.choice([1, 3, 8, 20, 70, 300, 1500, size // 9])
        distance = min(len(data), random.choice([1, 2, 7, 8, 9, 15, 100, 3000, 300_000]))
        repeated = (data[-distance:] * (length // distance + 1))[:length]
        data += random.randbytes(length % 2000) if random.random() < 0.3 else repeated
    return bytes(data)


def _numbers(random):
    return np.random.default_rng(random.getrandbits(32))


_CONTENTS = {
    "words": _words,
    "mixed": _mixed,
    "noise": lambda random, size: random.randbytes(size),
    "zeros": lambda random, size: bytes(size),
    "keys": lambda random, size: _numbers(random).integers(0, 2**20, size // 8 + 1).tobytes(),
    "counting": lambda random, size: np.arange(size // 4, dtype="i4").tobytes(),
    "skewed": lambda random, size: _numbers(random).geometric(0.05, size).astype("u1").tobytes(),
    "few bytes": lambda random, size: _numbers(random).geometric(0.5, size).astype("u1").tobytes(),
}
KINDS = list(_CONTENTS)


def content(random, kind, size):
    """`size` must be a multiple of 4."""
    return _CONTENTS[kind](random, size)[:size].ljust(size)


def decompressed(codec, pages, decompress="device"):
    """`pages` are pairs of compressed bytes and the size that they claim to make, which is a multiple of 4."""
    total = sum(size for _, size in pages)
    data = file_of(
        [data_page(body, size // 4, size=size) for body, size in pages], total // 4, codec=codec, declared=total
    )
    return colops.read_parquet(data, decompress=decompress)["a"].to_numpy().tobytes()


def damaged(random, body):
    body = bytearray(body)
    at = random.choice([random.randrange(len(body)), random.randrange(min(40, len(body)))])
    if random.random() < 0.1:
        return bytes(body[: at + 1])
    body[at] ^= random.choice([1 << random.randrange(8), random.randrange(1, 256)])
    return bytes(body)

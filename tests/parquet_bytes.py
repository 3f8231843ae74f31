"""Writes Parquet byte by byte, for pages and files that no real writer would make."""

import struct

PLAIN, RLE, BIT_PACKED, RLE_DICTIONARY = 0, 3, 4, 8
INT32, BYTE_ARRAY = 1, 6
REQUIRED, OPTIONAL, REPEATED = range(3)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def zigzag(number):
    return varint(2 * number if number >= 0 else -2 * number - 1)


def _typed(value):
    if isinstance(value, int):
        return 6 if isinstance(value, Long) else 5, zigzag(value)
    if isinstance(value, (str, bytes)):
        return 8, varint(len(value)) + (value.encode() if isinstance(value, str) else value)
    if isinstance(value, dict):
        return 12, thrift(value)
    items = [_typed(item) for item in value]
    return 9, bytes([0xF0 | items[0][0]]) + varint(len(items)) + b"".join(body for _, body in items)


class Long(int):
    pass


def thrift(fields):
    typed = ((number, *_typed(value)) for number, value in fields.items())
    return b"".join(bytes([kind]) + zigzag(number) + body for number, kind, body in typed) + b"\0"


def repeats(count, value, size=1):
    return varint(2 * count) + value.to_bytes(size, "little")


def packed(values, width):
    groups = (len(values) + 7) // 8
    bits = sum(value << k * width for k, value in enumerate(values))
    return varint(2 * groups + 1) + bits.to_bytes(groups * width, "little")


def sized(data):
    return struct.pack("<I", len(data)) + data


def ints(*values):
    return struct.pack(f"<{len(values)}i", *values)


def data_page(body, count, encoding=PLAIN, size=None, levels=RLE):
    size = len(body) if size is None else size
    return thrift({1: 0, 2: size, 3: len(body), 5: {1: count, 2: encoding, 3: levels, 4: levels}}) + body


def dictionary_page(body, count):
    return thrift({1: 2, 2: len(body), 3: len(body), 7: {1: count, 2: PLAIN}}) + body


def file_of(pages, rows, values=None, physical=INT32, repetition=REQUIRED, codec=0, statistics=None):
    """One column called "a", in one row group."""
    body = b"".join(pages)
    size, values = Long(len(body)), Long(rows if values is None else values)
    meta = {1: physical, 2: [PLAIN], 3: ["a"], 4: codec, 5: values, 6: size, 7: size, 9: Long(4)}
    meta |= {12: statistics} if statistics else {}
    schema = [{4: "root", 5: 1}, {1: physical, 3: repetition, 4: "a"}]
    footer = thrift({1: 1, 2: schema, 3: Long(rows), 4: [{1: [{2: Long(4), 3: meta}], 2: size, 3: Long(rows)}]})
    return b"PAR1" + body + footer + struct.pack("<I", len(footer)) + b"PAR1"

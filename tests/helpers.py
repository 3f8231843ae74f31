"""Random Arrow data, comparisons that treat floats as bits, and a way to hold a stream."""

import datetime
import decimal
import gc
import io
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import colops

FLAT_TYPES = [
    pa.bool_(),
    *(pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(pa.float16(), pa.float32(), pa.float64()),
    *(pa.date32(), pa.date64(), pa.time32("ms"), pa.time64("us")),
    *(pa.timestamp("us"), pa.timestamp("ms", "UTC"), pa.duration("us"), pa.month_day_nano_interval()),
    *(pa.decimal32(7, 2), pa.decimal64(15, 2), pa.decimal128(30, 5), pa.decimal256(60, 10)),
    *(pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()),
    *(pa.binary(3), pa.binary(16), pa.binary(24), pa.null()),
]
NESTED_TYPES = [
    pa.list_(pa.int32()),
    pa.large_list(pa.string()),
    pa.list_view(pa.float64()),
    pa.large_list_view(pa.list_(pa.bool_())),
    pa.list_(pa.float32(), 3),
    pa.list_(pa.list_(pa.string(), 2), 2),
    pa.struct([("a", pa.int8()), ("b", pa.list_(pa.string_view()))]),
    pa.struct([]),
    pa.map_(pa.string(), pa.list_(pa.int64())),
    pa.dictionary(pa.int16(), pa.string()),
    pa.list_(pa.dictionary(pa.int32(), pa.int64())),
    pa.uuid(),
    pa.fixed_shape_tensor(pa.int16(), [2, 2]),
]
ALL_TYPES = FLAT_TYPES + NESTED_TYPES
# Around the edges of a word, a tile and a span.
SIZES = [0, 1, 31, 32, 33, 127, 128, 129, 513, 1025]

_WORDS = ["", "a", "größe", "東京", "1234", "1234567", "12345678", "twelve bytes", "thirteen byte", "🌲" * 9, "x" * 90]


def random_value(random, type, nulls=0.2):
    types = pa.types
    if isinstance(type, pa.BaseExtensionType):
        return random_value(random, type.storage_type, nulls)
    if types.is_null(type) or random.random() < nulls:
        return None
    if types.is_dictionary(type):
        return random.choice(_WORDS) if types.is_string(type.value_type) else random.randrange(20)
    if types.is_struct(type):
        return {field.name: random_value(random, field.type, nulls * field.nullable) for field in type}
    if types.is_map(type):
        return [(f"key number {k}", random_value(random, type.item_type, nulls)) for k in range(random.randrange(3))]
    if types.is_nested(type):
        size = type.list_size if types.is_fixed_size_list(type) else random.randrange(4)
        return [random_value(random, type.value_type, nulls * type.value_field.nullable) for _ in range(size)]
    return _flat_value(random, type)


def _flat_value(random, type):
    types = pa.types
    if types.is_boolean(type):
        return random.random() < 0.5
    if types.is_integer(type):
        return random.getrandbits(type.bit_width) - types.is_signed_integer(type) * 2 ** (type.bit_width - 1)
    if types.is_floating(type):
        return random.choice([float("nan"), -0.0, float("inf"), random.randrange(-999, 999) / 8, 1.5])
    if types.is_decimal(type):
        return decimal.Decimal(f"{random.randrange(1 - 10**type.precision, 10**type.precision)}e-{type.scale}")
    if types.is_date(type):
        return datetime.date(2000, 1, 1) + datetime.timedelta(random.randrange(-20000, 20000))
    if types.is_interval(type):
        return pa.MonthDayNano([random.randrange(99) for _ in range(3)])
    if types.is_temporal(type):
        return random.randrange(86_400_000)
    if types.is_fixed_size_binary(type):
        return random.randbytes(type.byte_width)
    text = random.choice(_WORDS) + random.choice(["", str(random.randrange(1000))])
    return text if "string" in str(type) else text.encode()


def make_array(values, type):
    if isinstance(type, pa.BaseExtensionType):
        return type.wrap_array(make_array(values, type.storage_type))
    return pa.array(values, type)


def random_array(random, type, size, nulls=0.2):
    """It is a slice, so that no test passes by an offset of zero."""
    skip = random.randrange(9)
    return make_array([random_value(random, type, nulls) for _ in range(skip + size + 2)], type)[skip : skip + size]


def random_table(random, types, size, nulls=0.2):
    return pa.table({f"c{number}": random_array(random, type, size, nulls) for number, type in enumerate(types)})


def random_type(random, depth=3, leaves=tuple(FLAT_TYPES), lists=(pa.list_, pa.large_list, pa.list_view)):
    choice = random.randrange(7) if depth else 0

    def inner():
        return random_type(random, depth - 1, leaves, lists)

    def field(name):
        type = inner()
        return pa.field(name, type, nullable=pa.types.is_null(type) or random.random() < 0.7)

    if choice == 2:
        return random.choice(lists)(field("element"))
    if choice == 3:
        return pa.struct([field(f"f{number}") for number in range(random.randint(1, 3))])
    if choice == 4:
        return pa.map_(pa.string(), inner())
    if choice == 5 and pa.list_view in lists:
        return pa.list_(inner(), random.randrange(4))
    return pa.dictionary(pa.int32(), pa.string()) if choice == 6 else random.choice(leaves)


def _comparable(value):
    if isinstance(value, float):
        return struct.pack("d", value)
    if isinstance(value, dict):
        return {key: _comparable(item) for key, item in value.items()}
    return [_comparable(item) for item in value] if isinstance(value, (list, tuple)) else value


def rows_of(data):
    """The rows of Arrow or colops data as Python values, with floats as their bits."""
    if not isinstance(data, (pa.Table, pa.Array, pa.ChunkedArray)):
        data = data.to_arrow()
        data.validate(full=True)
    return _comparable(data.to_pylist())


def assert_same(found, expected):
    """`found` is a colops table or column, and `expected` Arrow data."""
    found = found.to_arrow()
    found.validate(full=True)
    if isinstance(expected, pa.Table):
        assert found.schema.equals(expected.schema, check_metadata=True), f"{found.schema}\n{expected.schema}"
        assert found.num_rows == expected.num_rows
        pairs = zip(found.columns, expected.columns, strict=True)
    else:
        assert found.type == expected.type
        pairs = [(found, pa.chunked_array(expected) if isinstance(expected, pa.Array) else expected)]
    for ours, theirs in pairs:
        if "float" in str(ours.type) or "double" in str(ours.type) or not ours.equals(theirs):
            assert rows_of(ours) == rows_of(theirs)


def to_parquet(table, data_page_version="1.0", **options):
    """Most files have pages of version 1, though newer releases of pyarrow write version 2 by default."""
    sink = io.BytesIO()
    pq.write_table(table, sink, data_page_version=data_page_version, **options)
    return sink.getvalue()


def pyarrow_reads(data, **options):
    return pq.read_table(pa.BufferReader(data) if isinstance(data, bytes) else data, **options)


# It gives up after some ten seconds, so that a call which does wait fails the test and does not hang it.
SPIN = """
extern "C" __global__ void spin(volatile int* flags) {
  for (long long start = clock64(); !flags[0] && clock64() - start < 20000000000ll;) {}
  flags[1] = 1;
}
"""


def on_new_thread(function):
    """There it has default contexts and a current stream of its own."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def held(stream):
    """Nothing that is queued on the stream runs until the block ends, and a wait that needs it fails the test."""
    import cupy

    gc.collect()  # other tests' garbage may free device memory, which waits for every stream
    return getattr(cupy, "simulated_hold", _held_by_spinning)(stream)


@contextmanager
def _held_by_spinning(stream):
    import cupy
    import cupyx

    flags = cupyx.zeros_pinned(2, np.int32)
    with stream:
        cupy.RawKernel(SPIN, "spin")((1,), (1,), (np.uint64(flags.ctypes.data),))
    try:
        yield
        assert not flags[1], "something waited for the held stream"
    finally:
        flags[0] = 1
        stream.synchronize()


def using(context):
    """Like `with context`, but leaving does not wait, so the block's work may still be queued after it."""
    return context._made_current()


def overwrite_free_blocks(context, size):
    """Takes the blocks of this size that the pool offers on the context's stream, writes to them, and waits."""
    with context:
        colops.concat([context.array_module.full(size, -1, "int8") for _ in range(8)])


def spill_all(context):
    """Takes the whole `memory_limit` of the context for a moment, so that every block which may spill does."""
    with context, suppress(MemoryError):
        taken = []
        while True:
            taken.append(colops.concat([context.array_module.full(1000, -1)]))  # an array cannot spill

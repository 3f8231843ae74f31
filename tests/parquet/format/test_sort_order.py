"""Statistics count only where the footer's own schema gives them an order that colops knows."""

import pytest
from parquet_bytes import BYTE_ARRAY, FIXED_LEN_BYTE_ARRAY, INT32, SchemaElement, Statistics, data_page, file_of, ints
from parquet_bytes import sized as with_size

import colops

STRING, ENUM, FLOAT16, GEOMETRY, GEOGRAPHY, NOT_YET_DEFINED = ({number: {}} for number in (1, 4, 15, 17, 18, 30))
UTF8, INT_32, INTERVAL = 0, 17, 21


@pytest.mark.parametrize(
    ("physical", "element", "is_trusted"),
    [
        (INT32, {}, True),
        (INT32, SchemaElement(converted_type=INT_32), True),
        (INT32, SchemaElement(logicalType=NOT_YET_DEFINED), False),
        (BYTE_ARRAY, {}, True),
        (BYTE_ARRAY, SchemaElement(converted_type=UTF8), True),
        (BYTE_ARRAY, SchemaElement(logicalType=STRING), True),
        (BYTE_ARRAY, SchemaElement(logicalType=ENUM), True),
        (BYTE_ARRAY, SchemaElement(logicalType=GEOMETRY), False),
        (BYTE_ARRAY, SchemaElement(logicalType=GEOGRAPHY), False),
        (BYTE_ARRAY, SchemaElement(logicalType=NOT_YET_DEFINED), False),
        (BYTE_ARRAY, SchemaElement(logicalType=NOT_YET_DEFINED, converted_type=UTF8), False),
        (FIXED_LEN_BYTE_ARRAY, SchemaElement(type_length=12), True),
        (FIXED_LEN_BYTE_ARRAY, SchemaElement(type_length=12, converted_type=INTERVAL), False),
        (FIXED_LEN_BYTE_ARRAY, SchemaElement(type_length=12, logicalType=NOT_YET_DEFINED), False),
    ],
)
def test_statistics_that_leave_out_the_one_value(physical, element, is_trusted):
    literal, bound = (7, ints(1)) if physical == INT32 else (b"z" * 12, b"a" * 12)
    body = {INT32: ints(7), BYTE_ARRAY: with_size(b"z" * 12), FIXED_LEN_BYTE_ARRAY: b"z" * 12}[physical]
    statistics = Statistics(min_value=bound, max_value=bound)
    data = file_of([data_page(body, 1)], 1, physical=physical, statistics=statistics, element=element)
    assert len(colops.read_parquet(data, filters=[("a", "=", literal)])) == (not is_trusted)


def test_statistics_of_float16_skip_nothing():
    one, two = b"\x00\x3c", b"\x00\x40"
    options = {"statistics": Statistics(min_value=one, max_value=one), "physical": FIXED_LEN_BYTE_ARRAY}
    data = file_of([data_page(two, 1)], 1, element=SchemaElement(type_length=2, logicalType=FLOAT16), **options)
    assert len(colops.read_parquet(data, filters=[("a", "=", 2.0)])) == 1

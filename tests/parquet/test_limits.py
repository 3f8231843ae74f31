"""The limits that docs/parquet.md states, from both sides, and NumPy integers as arguments."""

import numpy as np
import pyarrow as pa
import pytest
from helpers import rows_of, to_parquet
from parquet_bytes import FIXED_LEN_BYTE_ARRAY, SchemaElement, data_page, file_of, ints, thrift

import colops


def nested(lists, structs_in_each):
    array = pa.array([1, None])
    for _ in range(lists):
        for _ in range(structs_in_each):
            array = pa.StructArray.from_arrays([array], ["s"])
        array = pa.ListArray.from_arrays([0, len(array)], array)
    return pa.table({"a": array})


@pytest.mark.parametrize(("structs", "store_schema"), [(0, True), (0, False), (1, False)])
def test_lists_at_the_greatest_depth(structs, store_schema):
    table = nested(63, structs)
    assert colops.read_parquet(to_parquet(table, store_schema=store_schema)).to_arrow().to_pylist() == table.to_pylist()


def test_lists_past_the_greatest_depth():
    with pytest.raises(colops.ParquetError, match="lists are nested 64 deep; the limit is 63"):
        colops.read_parquet(to_parquet(nested(64, 0)))


def test_the_greatest_depth_of_a_schema():
    table = nested(1, 188)
    assert colops.read_parquet(to_parquet(table, store_schema=False)).to_arrow().to_pylist() == table.to_pylist()
    with pytest.raises(colops.ParquetError, match="192"):
        colops.read_parquet(to_parquet(nested(1, 189), store_schema=False))


@pytest.mark.large
def test_the_largest_page_header():
    def file_with_header_of(size):
        page = data_page(ints(7), 1)
        unknown_field = thrift({99: bytes(size - (len(page) - 4) - 7)})[:-1]  # its id and its size take 7 bytes
        return file_of([unknown_field + page], 1)

    assert rows_of(colops.read_parquet(file_with_header_of(2**26))["a"]) == [7]
    with pytest.raises(colops.ParquetError, match="over the limit of 67108864 bytes"):
        colops.read_parquet(file_with_header_of(2**26 + 1))


@pytest.mark.large
def test_the_largest_fixed_size():
    value = bytes(2**24 - 1) + b"z"
    data = file_of([data_page(value, 1)], 1, physical=FIXED_LEN_BYTE_ARRAY, element=SchemaElement(type_length=2**24))
    assert rows_of(colops.read_parquet(data)["a"]) == [value]


@pytest.mark.parametrize("integer", [np.int8, np.uint8, np.int32, np.uint64])
def test_numpy_integers(integer):
    file = colops.ParquetFile(to_parquet(pa.table({"a": range(900)}), row_group_size=300))
    batches = file.iter_batches(max_bytes=integer(127), row_groups=np.array([2, 0], integer))
    assert [rows_of(batch["a"])[0] for batch in batches] == [600, 0]
    assert file.load_pages(row_groups=[integer(1)]).num_rows == 300
    column = colops.decode_page(ints(*range(127)), type=pa.int32(), encoding="PLAIN", num_values=integer(127))
    assert rows_of(column) == list(range(127))

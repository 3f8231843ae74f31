"""Shapes that the format does not provide for, but that writers have published."""

import pyarrow as pa
import pytest
from helpers import pyarrow_reads, rows_of, to_parquet
from parquet_bytes import BYTE_ARRAY, OPTIONAL, REPEATED, REQUIRED, SchemaElement, data_page, file_of, ints, sized

import colops


@pytest.mark.parametrize("repetition", [REQUIRED, OPTIONAL, REPEATED])
def test_a_group_with_no_fields_is_null(repetition):
    group = SchemaElement(repetition_type=repetition, name="empty", num_children=0)
    data = file_of([data_page(ints(1, 2), 2)], 2, before=[group])
    table = colops.read_parquet(data)
    assert table.schema == pyarrow_reads(data).schema
    assert table.to_arrow().to_pylist() == [{"empty": None, "a": 1}, {"empty": None, "a": 2}]
    assert rows_of(colops.read_parquet([data, data], columns=["empty"], schema="union")["empty"]) == [None] * 4


def test_a_decimal_of_no_bytes_is_zero():
    decimal = SchemaElement(converted_type=5, scale=0, precision=7)
    page = data_page(sized(b"") + sized(b"\xff") + sized(b""), 3)
    assert rows_of(colops.read_parquet(file_of([page], 3, physical=BYTE_ARRAY, element=decimal))["a"]) == [0, -1, 0]


@pytest.mark.parametrize("name", [b"outer", b"list", b"element", b"inner"])
@pytest.mark.parametrize("options", [{}, {"schema": "union"}, {"columns": ["outer.inner"]}], ids=str)
def test_a_name_that_is_not_utf8_is_refused_at_any_depth(name, options):
    data = to_parquet(pa.table({"outer": [[{"inner": 1}]]})).replace(name, b"\xff" + name[1:])
    with pytest.raises(colops.ParquetError, match="the schema cannot be read"):
        colops.read_parquet(data, **options)

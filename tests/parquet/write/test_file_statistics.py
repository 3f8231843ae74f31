"""The record of a written file's statistics, against the table and the file's own footer."""

import math
import pickle
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import FLAT_TYPES, random_array
from written_files import metadata_of, written

from colops.parquet.write.file_schema import FileSchema


@pytest.fixture
def recorded(monkeypatch):
    """Returns a function that writes one file, and gives its bytes and its columns' records after a pickle."""
    records, footer = [], FileSchema.footer

    def record_and_end(schema, chunks, data_end):
        records.append(pickle.dumps(schema.statistics(chunks)))
        return footer(schema, chunks, data_end)

    monkeypatch.setattr(FileSchema, "footer", record_and_end)
    return lambda table, **options: (written(table, **options), list(pickle.loads(records.pop())))


@pytest.mark.parametrize("type", [t for t in FLAT_TYPES if t not in (pa.month_day_nano_interval(), pa.null())], ids=str)
def test_bounds_are_those_of_all_the_row_groups(recorded, type):
    values = pa.concat_arrays([pa.nulls(20, type), random_array(Random(0), type, 100)])
    plain = values
    if pa.types.is_floating(type):
        values = values.filter(pc.invert(values.is_nan()), null_selection_behavior="emit_null")
        plain = values.cast(pa.float64())
    elif "string" in str(type) or type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        plain = pa.array([value and value[:15] for value in values.to_pylist()])
        values = plain.cast(type)
    elif pa.types.is_decimal(type):
        plain = values.cast(pa.decimal256(type.precision, type.scale))
    _, (column,) = recorded({"a": values}, row_group_size=10)
    ordered = plain.drop_null().sort()
    assert (column.min.cast(plain.type), column.max.cast(plain.type)) == (ordered[0], ordered[-1])
    assert (column.value_count, column.null_count, column.nan_count) == (len(values), values.null_count, 0)


def test_paths_sizes_and_counts_are_the_footers(recorded):
    table = {
        "a.b": pa.array(["elm", None, "ash"]).dictionary_encode(),
        "items": [[{"x": 1, "y": None}], [], None],
        "pairs": pa.array([[("k", 2.5)], [("j", 1.5)], []], pa.map_(pa.string(), pa.float32())),
    }
    data, columns = recorded(table, row_group_size=2, bloom_filters="a.b")
    items, pairs = ("items", "list", "element"), ("pairs", "key_value")
    assert [c.path for c in columns] == [("a.b",), (*items, "x"), (*items, "y"), (*pairs, "key"), (*pairs, "value")]
    for number, column in enumerate(columns):
        chunks = [metadata_of(data).row_group(group).column(number) for group in range(2)]
        assert ".".join(column.path) == chunks[0].path_in_schema
        assert column.stored_bytes == sum(chunk.total_compressed_size for chunk in chunks)
        assert column.value_count == sum(chunk.num_values for chunk in chunks)
        assert column.null_count == sum(chunk.statistics.null_count for chunk in chunks)
    bounds = [None if c.min is None else (c.min.as_py(), c.max.as_py()) for c in columns]
    assert bounds == [("ash", "elm"), (1, 1), None, ("j", "k"), (1.5, 2.5)]


def test_one_row_group_without_bounds_leaves_the_file_without(recorded):
    table = {"nan": [1.0, math.nan, 2.0], "long": [b"a", b"\xff" * 70, b"b"], "cut": ["", "b" * 70, "a"]}
    _, (nan, long, cut) = recorded(table, row_group_size=1)
    assert (nan.nan_count, nan.min, nan.max, long.min, long.max) == (1, None, None, None, None)
    assert (cut.min.as_py(), cut.max.as_py()) == ("", "b" * 63 + "c")


def test_a_file_of_no_rows(recorded):
    assert recorded({"a": np.arange(0)})[1] == [(("a",), pa.int64(), 0, 0, 0, 0, None, None)]

"""What `write_delta` and `write_iceberg` do alike."""

import datetime as dt
import operator
from decimal import Decimal
from random import Random

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from helpers import random_table
from lake_tables import assert_same_rows
from written_lakes import SCHEMA, rows

import colops

pytestmark = pytest.mark.large

NOON = dt.datetime(2031, 5, 6, 12, 0, 0, 123456)
TYPES = [
    *(pa.bool_(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.decimal128(9, 2), pa.decimal128(30, 5)),
    *(pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.string(), pa.binary(), pa.list_(pa.string())),
    *(pa.struct({"a": pa.int32(), "b": pa.list_(pa.float64())}), pa.map_(pa.string(), pa.int64())),
]


@pytest.mark.parametrize("partition_by", [[], ["plot"]], ids=str)
def test_the_modes(lake, partition_by):
    lake.create(partition_by=partition_by)
    assert lake.write(rows(range(9))) == lake.version()
    lake.write(colops.table(part) for part in (rows([9]), rows([]), rows([10])))
    lake.check(rows(range(11)))
    lake.write(rows([30, 31]), mode="replace")
    lake.check(rows([30, 31] + [2, 5, 8] * bool(partition_by)))
    lake.write(rows([40]), mode="overwrite")
    lake.check(rows([40]))
    before = lake.state()
    for nothing in (rows([]), []):
        assert lake.write(nothing) == lake.write(nothing, mode="replace") == before[0] and lake.state() == before
    lake.write(rows([]), mode="overwrite")
    lake.check(rows([]))
    assert lake.commits() == 5


def test_every_type_is_read_back_by_every_reader(lake):
    data = random_table(Random(0), TYPES, 200)
    lake.create(data.schema).write(data, row_group_size=64)
    lake.check(data)
    polars = pytest.importorskip("polars")
    frame = polars.read_delta(lake.target) if lake.format == "delta" else polars.scan_iceberg(lake.table()).collect()
    assert_same_rows(frame.to_arrow().cast(data.schema), data)


@pytest.mark.parametrize(
    "values",
    [
        ["a b", "a/b", "x%20y", "100%", "é=🌲", "..", "~[]{}", "a+b&c?#:*'\"\\", "__HIVE", "y" * 300, "y" * 301, None],
        [-(2**63), 0, 2**63 - 1, None],
        [True, False, None],
        [dt.date(1, 1, 1), dt.date(1969, 12, 31), dt.date(9999, 12, 31)],
        [NOON, dt.datetime(1969, 12, 31, 23, 59, 59, 1), NOON.replace(microsecond=0), None],
        [NOON.replace(tzinfo=dt.UTC), NOON.replace(microsecond=0, tzinfo=dt.UTC)],
        [Decimal("-0.01"), Decimal("12345.60"), Decimal("0.00")],
        [1.5, -0.25, float("inf"), float("nan"), None],
        [b"abc", b"a b/"],
    ],
    ids=lambda values: str(pa.array(values).type),
)
def test_partition_values_are_read_back_and_found_again(lake, values):
    data = pa.table({"id": range(len(values)), "key": values})
    lake.create(data.schema, ["key"]).write(data)
    lake.check(data)
    lake.write(other := data.set_column(0, "id", pc.add(data["id"], 100)).slice(1), mode="replace")
    lake.check(data.slice(0, 1), other)
    assert lake.merge(data.slice(0, 2)) == (1, 1, 0)
    lake.optimize()
    lake.check(data.slice(0, 2), other)
    assert len(lake.files()) == len(values)


EXTREMES = {
    "integers": [2**53 + 1, -(2**63), 2**63 - 1],
    "doubles": [0.1, -0.0, 1e300, float("inf"), 5e-324],
    "floats": pa.array([0.1, 16777217.0, -1e-30], pa.float32()),
    "widest decimals": [Decimal("9" * 38), Decimal("-" + "9" * 38), Decimal("1234567890123456")],
    "bools": [True, False],
    "decimals": [Decimal("12345678901234567890.123456789"), Decimal("-0.000000001"), Decimal("0.1")],
    "times": [NOON, dt.datetime(1969, 12, 31, 23, 59, 59, 999999), dt.datetime(9999, 12, 31, 23, 59, 59, 999999)],
    "zoned times": [NOON.replace(tzinfo=dt.UTC), dt.datetime(1, 1, 1, 0, 0, 0, 1, dt.UTC)],
    "dates": [dt.date(1, 1, 1), dt.date(9999, 12, 31)],
    "texts": ["", 'a"\\\n\0', "é" * 200, "\U0010ffff" * 99, "\ud7ff" * 99, "z" * 15 + "\x7f" * 70],
    "bytes": [b"\xff" * 99, b"\0", b"a" * 99],
}


@pytest.mark.parametrize("kind", EXTREMES)
def test_statistics_hide_no_row(lake, kind):
    """Each value has a file of its own, beside a null."""
    values = pa.array(EXTREMES[kind])
    data = pa.table(
        {"file": [*range(len(values))] * 2, "x": pa.concat_arrays([values, pa.nulls(len(values), values.type)])}
    )
    lake.create(data.schema, ["file"]).write(data)
    table = lake.table()
    for value in values:
        for name, symbol, long_name in [
            ("eq", "=", "EqualTo"),
            ("ge", ">=", "GreaterThanOrEqual"),
            ("le", "<=", "LessThanOrEqual"),
        ]:
            expression = getattr(operator, name)(pc.field("x"), value)
            if lake.format == "delta":
                theirs = table.to_pyarrow_dataset().to_table(filter=expression)
            else:
                kinds = pytest.importorskip("pyiceberg.expressions")
                theirs = table.scan(getattr(kinds, long_name)("x", value.as_py())).to_arrow()
            assert_same_rows(theirs, data.filter(expression))
            assert_same_rows(lake.read(filters=[("x", symbol, value.as_py())]), data.filter(expression))
    assert len(lake.read(filters=pc.field("x").is_null())) == len(values)


def test_statistics_spare_every_reader_the_other_files(lake):
    lake.create().write(rows(range(10)))
    (first,) = lake.folder.rglob("*.parquet")
    lake.write(rows(range(10, 20), name="wood"))
    first.unlink()
    assert len(lake.read(filters=[("id", ">", 9)])) == len(lake.read(filters=[("name", ">", "u")])) == 10
    if lake.format == "delta":
        assert len(lake.table().to_pyarrow_dataset().to_table(filter=pc.field("id") > 9)) == 10
    else:
        assert len(lake.table().scan("id > 9").to_arrow()) == 10


def test_a_rivals_delete_by_statistics_spares_nan(lake):
    data = pa.table({"x": [1.0, float("nan")]})
    lake.create(data.schema).write(data)
    lake.rival_delete("x < 5")
    lake.check(data.slice(1))


def test_data_is_fitted_to_the_table(lake):
    given = {"NAME": pa.array(["ash"]).dictionary_encode(), "id": pa.array([1], pa.uint8())}
    lake.create(partition_by=["plot"]).write(given)
    lake.check(pa.table([[1], [None], ["ash"]], SCHEMA))


def test_the_row_labels_of_a_filtered_pandas_frame_are_no_column(lake):
    pytest.importorskip("pandas")
    frame = rows(range(9)).to_pandas().iloc[[5, 0, 1]]
    (lake if lake.format == "delta" else lake.create()).write(frame)
    assert lake.merge(frame) == (0, 3, 0)
    lake.check(rows([0, 1, 5]))


REQUIRED = pa.schema(
    [
        pa.field("key", pa.int32()),
        pa.field("id", pa.int32(), False),
        pa.field("plot", pa.string(), False),
        pa.field("site", pa.struct([pa.field("x", pa.int64(), False), pa.field("y", pa.int64())])),
    ]
)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"age": [1]}, ValueError, "no column 'age'"),
        ({"site": [{"x": 1, "z": 2}]}, ValueError, "no column 'site.z'"),
        ({"id": ["one"]}, TypeError, "'id'"),
        ({"id": [2**31]}, colops.DataError, "'id'"),
        ({"id": [1.5]}, colops.DataError, "'id'"),
        ({"id": pa.array([None], pa.int32())}, colops.DataError, "id"),
        ({"id": None}, colops.DataError, "id"),
        ({"plot": pa.array([None], pa.string())}, colops.DataError, "plot"),
        ({"site": [{"y": 1}]}, colops.DataError, "site"),
    ],
)
@pytest.mark.parametrize("call", ["write", "merge"])
def test_what_the_table_cannot_hold_changes_nothing(lake, call, change, error, words):
    good = {"key": [1], "id": [1], "plot": ["a"], "site": [{"x": 1, "y": 2}]}
    lake.create(REQUIRED, ["plot"]).write(good)
    bad = {name: values for name, values in (good | {"key": [2]} | change).items() if values is not None}
    before = lake.state()
    with pytest.raises(error, match=words):
        lake.write(map(colops.table, [good, bad])) if call == "write" else lake.merge(bad, "key")
    assert lake.state() == before


def test_an_iterable_that_fails_changes_nothing(lake):
    def failing():
        yield rows(range(9))
        raise KeyboardInterrupt

    before = lake.create(partition_by=["plot"]).state()
    with pytest.raises(KeyboardInterrupt):
        lake.write(failing(), mode="overwrite")
    assert lake.state() == before


def test_options_reach_the_files(lake):
    options = {"compression": "zstd", "max_file_bytes": 8000, "use_dictionary": ["plot"], "bloom_filters": "id"}
    lake.create().write(data := rows(range(2000)), **options)
    lake.check(data)
    paths = list(lake.folder.rglob("*.parquet"))
    assert len(paths) > 1 and max(path.stat().st_size for path in paths) <= 8000
    group = pq.read_metadata(paths[0]).row_group(0)
    assert group.column(0).compression == "ZSTD" and [group.column(n).has_dictionary_page for n in (0, 2)] == [0, 0]


def test_bad_arguments(lake):
    before = lake.create().state()
    for data, options, error, words in [
        (rows([1]), {"mode": "error"}, ValueError, "mode is"),
        (rows([1]), {"existing": "add"}, TypeError, "existing"),
        (rows([1]), {"partition_by": "plot"}, (ValueError, TypeError), "partition"),
        (iter([]), {"mode": "overwrite"}, ValueError, "has no table"),
        ("trees", {}, TypeError, "a table is made from"),
    ]:
        with pytest.raises(error, match=words):
            lake.write(data, **options)
    assert lake.state() == before
    with pytest.raises(TypeError, match="not a int"):
        getattr(colops, f"write_{lake.format}")(rows([1]), 5)

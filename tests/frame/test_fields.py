"""A field keeps its metadata, and is nullable wherever it holds a null."""

import io
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import colops

NOTE = {b"crs": b"4326"}
CODED = pa.dictionary(pa.int32(), pa.string())


def nested_types(nullable):
    """Each with a way to make its row from the one value inside."""
    field = pa.field("x", pa.int64(), nullable, NOTE)
    return [
        (pa.struct([field]), lambda x: {"x": x}),
        (pa.list_(field), lambda x: [x]),
        (pa.list_(field, 1), lambda x: [x]),
        (pa.large_list(pa.struct([field])), lambda x: [None, {"x": x}]),
        (pa.map_(pa.string(), field.with_name("value")), lambda x: [("k", x)]),
        (pa.struct([("inner", pa.struct([field]))]), lambda x: {"inner": {"x": x}}),
    ]


@pytest.mark.parametrize(
    "move",
    [
        lambda c: c[:],
        lambda c: colops.column(c, pa.large_binary()),
        lambda c: colops.column(c, valid=[True, False]),
        lambda c: colops.gather(c, [None, 0]),
        lambda c: colops.filter(c, [True, True]),
        lambda c: colops.scatter(c, [0], None),
        lambda c: colops.scatter(c, [0], None, inplace=True),
        lambda c: colops.concat([c[:1], colops.column([b"z"])]),
        lambda c: colops.split(colops.compact(c), [0])[1],
        lambda c: pickle.loads(pickle.dumps(c)),
    ],
)
def test_metadata_goes_with_a_column(move):
    table = colops.table(pa.table({"g": [b"x", b"y"]}, pa.schema([pa.field("g", pa.binary(), False, NOTE)])))
    column = move(table["g"])
    for made in colops.table({"h": column}), table.with_columns({"h": column}):
        assert made.to_arrow().schema.field("h").metadata == NOTE
    assert table.with_columns({"g": [1, 2]}).schema.field("g").metadata is None


@pytest.mark.parametrize(("type", "row"), nested_types(False))
def test_a_null_row_leaves_inner_fields_as_they_were(type, row):
    schema = pa.schema([pa.field("s", type, metadata=NOTE)])
    table = colops.table(pa.table({"s": [row(1), row(2)]}, schema))
    for moved in colops.gather(table, [None, 1]), colops.scatter(table, [0], None):
        for result in moved, colops.concat([moved[:1], table[1:]]), pickle.loads(pickle.dumps(moved)):
            arrow = result.to_arrow()
            arrow.validate(full=True)
            assert arrow.schema.equals(schema, check_metadata=True)
            assert arrow["s"].to_pylist() == [None, row(2)]


@pytest.mark.parametrize(("required", "nullable"), list(zip(nested_types(False), nested_types(True), strict=True)))
@pytest.mark.parametrize("is_python", [False, True])
def test_an_inner_null_makes_its_field_nullable_in_every_view(required, nullable, is_python):
    (type, row), expected = required, nullable[0]
    table = colops.table({"s": colops.column([row(1), row(2)], type)})
    values = [row(None)] if is_python else pa.array([row(None)], expected)
    assert colops.scatter(table, [0], {"s": values}).schema.field("s").type == expected
    assert colops.scatter(table["s"], [0], values, inplace=True).type == expected
    for view in table, colops.gather(table, [0, 1]), pickle.loads(pickle.dumps(table)):
        assert view.to_arrow().schema.field("s").type.equals(expected, check_metadata=True)
        pq.write_table(view.to_arrow(), saved := io.BytesIO())
        assert pq.read_table(saved)["s"].to_pylist() == [row(None), row(2)]


def test_a_gather_follows_the_schema_that_a_scatter_in_place_left():
    table = colops.table(pa.table({"a": [1]}, pa.schema([pa.field("a", pa.int64(), False)])))
    assert not colops.gather(table, [0]).schema.field("a").nullable
    colops.scatter(table, [0], None, inplace=True)
    assert colops.gather(table, [0]).schema.field("a").nullable


def test_the_type_asked_for_keeps_its_metadata():
    type = pa.list_(pa.field("x", pa.int64(), metadata=NOTE))
    assert colops.column(pa.array([[1]]), type).to_arrow().type.value_field.metadata == NOTE


@pytest.mark.parametrize(
    ("type", "row"),
    [
        (pa.struct([("d", CODED)]), {"d": "a"}),
        (pa.struct([("s", pa.struct([pa.field("d", CODED, False)]))]), {"s": {"d": "a"}}),
        (pa.list_(CODED, 2), ["a", "b"]),
    ],
)
@pytest.mark.parametrize("inplace", [False, True])
def test_a_null_over_a_dictionary(type, row, inplace):
    for null in None, [None], pa.array([None], type), pa.scalar(None, type):
        result = colops.scatter(colops.column([row, row], type), [0], null, inplace=inplace)
        assert pickle.loads(pickle.dumps(result)).to_arrow().to_pylist() == [None, row]

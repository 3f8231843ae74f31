"""What only Delta has: new tables, transactions, column mapping, and rules that deltalake leaves to us."""

import datetime as dt
import json
import math
import shutil
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from lake_tables import delta_actions, delta_commit, delta_delete, delta_protocol
from written_lakes import SCHEMA, after, rows

import colops

pytestmark = [pytest.mark.host, pytest.mark.large]


def test_a_new_table_has_types_that_delta_knows(delta):
    moment = dt.datetime(2031, 5, 6, 12)
    given = {
        "small": pa.array([255], pa.uint8()),
        "large": pa.array([2**64 - 1], pa.uint64()),
        "naive": pa.array([moment], pa.timestamp("ns")),
        "zoned": pa.array([moment], pa.timestamp("s", "Asia/Tokyo")),
        "kind": pa.array(["ash"]).dictionary_encode(),
        "pair": pa.array([[1, 2]], pa.list_(pa.uint16(), 2)),
    }
    assert delta.write(given, partition_by="kind") == 0
    values = [[255], [Decimal(2**64 - 1)], [moment], [moment.replace(tzinfo=dt.UTC)], ["ash"], [[1, 2]]]
    delta.check(pa.table(values, list(given)))
    assert "timestampNtz" in delta.table().protocol().writer_features


def test_a_new_table_may_have_no_rows(delta):
    assert delta.write(rows([]), partition_by=["plot"]) == 0 and delta.write(rows([1]), partition_by="Plot") == 1
    delta.check(rows([1]))


@pytest.mark.parametrize(
    ("data", "partition_by", "error", "words"),
    [
        ({"a": [1], "A": [2]}, None, ValueError, "several columns"),
        ({"a": [dt.time(1)]}, None, TypeError, "Delta cannot store"),
        ({"a": pa.array([1], pa.timestamp("ns"))}, None, colops.DataError, "'a'"),
        ({"a": [1]}, "b", KeyError, "b"),
        ({"a": [1]}, "a", ValueError, "at least one column"),
        ({"a": [1], "b": [[1]]}, "b", TypeError, "partition column"),
        ({"a": [1], "b": [""]}, "b", colops.DataError, "cannot tell from a null"),
        ({"a": [1], "b": [b"\xff"]}, "b", colops.DataError, "cannot hold as text"),
        ({"a": [1], "b": pa.array([3_000_000], pa.date32())}, "b", colops.DataError, "outside the years"),
    ],
)
def test_a_table_that_cannot_be_made_leaves_nothing(delta, data, partition_by, error, words):
    with pytest.raises(error, match=words):
        delta.write(data, partition_by=partition_by)
    assert not delta.folder.exists()


def test_a_path_that_holds_other_data_is_refused(delta, tmp_path):
    colops.write_parquet(rows([1]), delta.folder, partition_by="plot")
    with pytest.raises(ValueError, match="holds other data"):
        delta.write(rows([2]), mode="overwrite")
    (file,) = delta.files_on_disk()
    with pytest.raises((ValueError, OSError)):
        colops.write_delta(rows([2]), file)
    colops.write_delta(rows([2]), tmp_path / "table")
    with pytest.raises(ValueError, match="without its log"):
        colops.write_delta(rows([2]), tmp_path / "table" / "inside")


@pytest.mark.parametrize("target", ["a b", "absent/../a b/", "link", "file://{}/a%20b"])
def test_the_ways_to_name_a_folder(tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to("a b")
    assert [colops.write_delta(rows([id]), target.format(tmp_path)) for id in (0, 1)] == [0, 1]
    assert len(colops.read_delta("a b")) == 2


def test_a_path_that_deltalake_could_not_open_is_refused(tmp_path):
    with pytest.raises(ValueError, match="an escape such as %20"):
        colops.write_delta(rows([0]), tmp_path / "a%20b")


def test_a_transaction_is_written_once(delta):
    versions = [delta.write(rows([n]), transaction=("job", number)) for n, number in enumerate([5, 5, 4, 6])]
    assert versions == [0, 0, 0, 1] and delta.write(rows([]), transaction=("other", 0)) == 2
    files = len(delta.files_on_disk())
    assert (
        delta.write(after(lambda: delta.write(rows([7]), transaction=("job", 7)), rows([8])), transaction=("job", 7))
        == 3
    )
    assert len(delta.files_on_disk()) == files + 2 and delta.table().transaction_version("other") == 0
    delta.check(rows([0, 3, 7]))
    with pytest.raises(TypeError, match="name and a number"):
        delta.write(rows([1]), transaction="job")


def test_a_handle_is_read_anew_and_left_at_the_new_version(delta):
    handle = delta.create().table()
    delta.rival_append(rows([1]))
    assert colops.write_delta(rows([2]), handle) == handle.version() == 2
    colops.write_delta(rows([3]), handle, mode="overwrite")
    delta.check(rows([3]))
    assert colops.merge(handle, rows([4]), "id") == (1, 0, 0) and colops.optimize(handle) == handle.version() == 5


@pytest.mark.parametrize("mode", ["overwrite", "replace"])
def test_the_tables_identity_and_schema_stay(delta, mode):
    schema = SCHEMA.set(0, pa.field("id", pa.int64(), False, {"comment": "a number"}))
    delta.create(schema, ["plot"], {"delta.logRetentionDuration": "interval 9 days"}).write(rows(range(3)))
    before = delta.table()
    delta.write(rows([3]), mode=mode)
    table = delta.table()
    assert (table.metadata().id, table.metadata().configuration) == (
        before.metadata().id,
        before.metadata().configuration,
    )
    assert table.schema() == before.schema() and table.protocol() == before.protocol()


@pytest.mark.parametrize("mode", ["name", "id"])
def test_column_mapping(delta, mode):
    def data(*arguments, **options):
        return (table := rows(*arguments, **options)).append_column("site", [[{"x": [1], "y": 2}] * len(table)])

    delta.create(data([0]).schema, ["plot"], {"delta.columnMapping.mode": mode})
    delta.write(data(range(6)), bloom_filters=["id", "site.y"])
    stored = pq.read_schema(next(delta.folder.rglob("*.parquet")))
    assert all(field.name.startswith("col-") and b"PARQUET:field_id" in field.metadata for field in stored)
    delta.write(data([9]), mode="replace")
    delta.merge(data([1, 10], name="new"))
    delta.optimize(cluster_by=["id", "name"])
    delta.check(data([2, 4, 5, 9]), data([1, 10], name="new"))
    assert pa.table(delta.table().get_add_actions())["min"][0][stored.names[0]].is_valid
    delta.write(data([11]), mode="overwrite")
    delta.check(data([11]))


@pytest.mark.parametrize(
    ("properties", "indexed"),
    [({"delta.dataSkippingNumIndexedCols": "1"}, ["id"]), ({"delta.dataSkippingStatsColumns": "`Name`"}, ["name"])],
    ids=str,
)
def test_the_table_chooses_the_columns_with_statistics(delta, properties, indexed):
    delta.create(properties=properties).write(rows([1]))
    assert list(json.loads(delta_actions(delta.folder, "add")[0]["stats"])["minValues"]) == indexed


CALLS = {
    "append": lambda lake: lake.write(rows([7])),
    "overwrite": lambda lake: lake.write(rows([7]), mode="overwrite"),
    "replace": lambda lake: lake.write(rows([6]), mode="replace"),
    "insert": lambda lake: lake.merge(rows([7])),
    "update": lambda lake: lake.merge(rows([0])),
    "optimize": lambda lake: lake.optimize(),
}
RESULTS = {"append": [0, 1, 3, 7], "overwrite": [7], "replace": [1, 6], "insert": [0, 1, 3, 7]}


def with_metadata(lake, version, configuration=(), **first_field):
    metadata = delta_actions(lake.folder, "metaData")[-1]
    schema = json.loads(metadata["schemaString"])
    schema["fields"][0]["metadata"] = {f"delta.{key}": value for key, value in first_field.items()}
    changed = metadata | {"schemaString": json.dumps(schema), "configuration": dict(configuration)}
    delta_commit(lake.folder, {"protocol": {"minReaderVersion": 1, "minWriterVersion": version}}, {"metaData": changed})


def with_feature(lake, name):
    delta_commit(lake.folder, {"protocol": delta_protocol()["protocol"] | {"writerFeatures": [name]}})


def move(lake, add, path):
    removal = {"path": add["path"], "dataChange": True, "deletionTimestamp": 0}
    delta_commit(lake.folder, {"remove": removal}, {"add": add | {"path": path}})


def with_other_escapes(lake):
    move(lake, add := delta_actions(lake.folder, "add")[0], add["path"].replace("=", "%3D"))


NEW_ROWS = set(CALLS) - {"optimize"}
# Each has what gives a table the rule, the words that name it, and the calls that it refuses.
RULES = {
    "constraint": (lambda lake: lake.table().alter.add_constraint({"low": "id < 5"}), "constraint 'low'", NEW_ROWS),
    "generated": (lambda lake: with_metadata(lake, 4, generationExpression="id"), "generated column 'id'", NEW_ROWS),
    "invariant": (
        lambda lake: with_metadata(lake, 2, invariants='{"expression": {"expression": "id < 5"}}'),
        "invariant on the column 'id'",
        NEW_ROWS,
    ),
    "append only": (
        lambda lake: with_metadata(lake, 2, {"delta.appendOnly": "true"}),
        "append-only",
        {"overwrite", "replace", "update"},
    ),
    "change feed": (
        lambda lake: with_metadata(lake, 4, {"delta.enableChangeDataFeed": "true"}),
        "change data feed",
        {"update"},
    ),
    "deletion vector": (
        lambda lake: delta_delete(lake.folder, {0: [1]}),
        "deletion vector",
        {"replace", "update", "optimize"},
    ),
    "feature": (lambda lake: with_feature(lake, "rowTracking"), "feature 'rowTracking'", set(CALLS)),
    "identity": (lambda lake: with_metadata(lake, 6, **{"identity.start": 1}), "identity", set(CALLS)),
    "other escapes": (with_other_escapes, "escapes paths otherwise", {"overwrite", "replace", "update", "optimize"}),
    "domain metadata": (lambda lake: with_feature(lake, "domainMetadata"), "", set()),
    "version 5": (lambda lake: with_metadata(lake, 5), "", set()),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("rule", RULES)
def test_a_rule_is_honoured_or_refused_before_any_file_is_written(delta, monkeypatch, rule, call):
    add_rule, words, refused = RULES[rule]
    delta.write(rows([0, 0] if rule == "deletion vector" else [0]), partition_by="plot")
    delta.write(rows([1, 3]))
    add_rule(delta)
    if call in refused:
        monkeypatch.delattr("colops.dataset.write.naming.FileNamer.new_file")
        with pytest.raises(ValueError, match=words):
            CALLS[call](delta)
    else:
        CALLS[call](delta)
        delta.check(rows(RESULTS.get(call, [0, 1, 3])))


def test_a_file_is_removed_whatever_signs_its_path_has(delta):
    delta.write(rows([0, 1]))
    (file,), (add,) = delta.folder.glob("*.parquet"), delta_actions(delta.folder, "add")
    file.rename(file.with_name("!$&'()+,;=@~ %é*.parquet"))
    move(delta, add, "!$&'()+,;=@~%20%25%C3%A9%2A.parquet")
    delta.write(rows([2]))
    delta.merge(rows([0], name="new"))
    delta.check(rows([1, 2]), rows([0], name="new"))


def test_a_change_feed_shows_only_what_changed(delta):
    delta.create(partition_by=["plot"], properties={"delta.enableChangeDataFeed": "true"})
    for ids in ([0, 1], [4]):
        delta.write(rows(ids))
    delta.optimize()
    delta.write(rows([3]), mode="replace")
    feed = pa.table(delta.table().load_cdf(starting_version=3)).select(["id", "_change_type"])
    assert sorted(tuple(row.values()) for row in feed.to_pylist()) == [(0, "delete"), (3, "insert")]


def test_a_table_that_was_made_again_is_another(delta):
    def make_again():
        shutil.rmtree(delta.folder)
        delta.rival_append(rows([2]))

    delta.write(rows([1]))
    handle = delta.table()
    with pytest.raises(colops.ConflictError, match="replaced the table"):
        delta.write(after(make_again, rows([3])))
    colops.write_delta(rows([4]), handle)
    assert set(handle.file_uris()) == delta.files()
    delta.check(rows([2, 4]))


def test_an_append_outlasts_the_log_that_it_read(delta):
    def rival():
        for id in (1, 2):
            delta.rival_append(rows([id]))
        delta.table().create_checkpoint()
        delta.table().cleanup_metadata()

    delta.create(properties={"delta.logRetentionDuration": "interval 0 seconds"}).write(after(rival, rows([3])))
    delta.check(rows([1, 2, 3]))


def test_checkpoints_are_written(delta):
    delta.create(properties={"delta.checkpointInterval": "2"})
    for id in range(4):
        delta.merge(rows([0, id]))
    assert list(delta.folder.glob("_delta_log/*.checkpoint.parquet"))
    delta.check(rows(range(4)))


def test_a_file_has_bounds_for_all_columns_or_for_none(delta):
    """deltalake with pyarrow 25 takes a missing bound to mean that no row passes."""
    wide, last = Decimal("12345678901234567.89"), dt.datetime(9999, 12, 31, 23, 59, 59, 999999)
    data = {"file": [0, 0, 1, 1], "x": [1.0, 2.0, 1.0, math.nan], "wide": [wide] * 4, "until": [last] * 4}
    colops.write_delta(data | {"bytes": [b"a"] * 4, "none": pa.nulls(4, pa.int8())}, delta.folder, partition_by="file")
    whole, with_nan = (json.loads(add["stats"], parse_float=Decimal) for add in delta_actions(delta.folder, "add"))
    assert whole["minValues"] == {"x": 1, "wide": 12345678901234500, "until": "9999-12-31T23:59:59.999"}
    assert whole["maxValues"] == {"x": 2, "wide": 12345678901234600, "until": "9999-12-31T23:59:59.999999"}
    assert with_nan == {"numRecords": 2}
    assert len(delta.table().to_pyarrow_dataset().to_table(filter=pc.field("x") == 1)) == 2

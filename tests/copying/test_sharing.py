"""A write in place shows whole in the columns that share rows with its target, and not at all in others."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from helpers import rows_of

import colops

OLD, NEW = "the string that was there", "a string that is new here"


def source():
    return colops.table({"n": [1, 2, 3], "s": [OLD, "b", "c"], "l": [[1], [2], [3]]})


def write(table):
    colops.scatter(table, [0, 1], {"n": [None, 9], "s": [NEW, None], "l": [None, [7, 8]]}, inplace=True)


def each_column(function):
    return lambda table: colops.table({name: function(table[name]) for name in table.column_names})


SHARING = {
    "slice": lambda table: table[:3],
    "select": lambda table: table.select(table.column_names),
    "table": colops.table,
    "columns": each_column(colops.column),
}
SEPARATE = {
    "masked": each_column(lambda column: colops.column(column, valid=[True] * 3)),
    "gather": lambda table: colops.gather(table, [0, 1, 2]),
    "concat": lambda table: colops.concat([table]),
    "compact": colops.compact,
    "split": lambda table: colops.split(table, [])[0],
    "unpack": lambda table: colops.unpack(colops.pack(table)),
    "pickle": lambda table: pickle.loads(pickle.dumps(table)),
}


@pytest.mark.parametrize("to_source", [False, True])
@pytest.mark.parametrize("name", [*SHARING, *SEPARATE])
def test_sharing_is_all_or_nothing(name, to_source):
    first = source()
    second = (SHARING | SEPARATE)[name](first)
    target, other = (first, second) if to_source else (second, first)
    write(target)
    assert rows_of(target)[:2] == [{"n": None, "s": NEW, "l": None}, {"n": 9, "s": None, "l": [7, 8]}]
    assert rows_of(other) == rows_of(target if name in SHARING else source())


def test_tables_unpacked_from_one_buffer_are_separate():
    packed = colops.pack(source())
    first, second = colops.unpack(packed), colops.unpack(packed)
    write(first)
    assert rows_of(second) == rows_of(colops.unpack(packed)) == rows_of(source())


def test_a_null_written_in_place_leaves_a_shared_array_its_value(xp):
    array = xp.asarray([1, 2, 3])
    colops.scatter(colops.column(array), [0, 1], [None, 9], inplace=True)
    assert array.tolist() == [1, 9, 3]


@pytest.mark.large
def test_threads_write_to_their_own_rows_of_one_table(context):
    threads, rows = 4, 96

    def values(row):
        return {"s": f"{NEW} {row}" if row % 3 else None, "l": [row] * (row % 4), "n": None if row % 5 else row}

    schema = pa.schema({"s": pa.string(), "l": pa.list_(pa.int64()), "n": pa.int64()})
    table = colops.table(pa.Table.from_pylist([{"s": "", "l": [], "n": 0}] * threads * rows, schema))

    def write_rows(first):
        with colops.Context(context.device, stream="new"):
            for row in range(first, threads * rows, threads):  # neighbours share a word of the validity
                colops.scatter(table, [row], pa.Table.from_pylist([values(row)], schema), inplace=True)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(write_rows, range(threads)))
    finally:
        sys.setswitchinterval(interval)
    assert rows_of(table) == [values(row) for row in range(threads * rows)]

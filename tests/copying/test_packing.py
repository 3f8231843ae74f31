"""compact, split, pack and unpack."""

import pickle
from pathlib import Path
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from helpers import ALL_TYPES, assert_same, random_table, random_type, rows_of

import colops


def mixed(random, types):
    """A table whose heaps have several segments, and its rows."""
    tables = [random_table(random, types, 25) for _ in range(2)]
    rows = rows_of(tables[0]) + rows_of(tables[1])
    indices = [random.randrange(50) for _ in range(45)]
    return colops.gather(colops.concat(map(colops.table, tables)), indices)[3:], [rows[k] for k in indices[3:]]


@pytest.mark.parametrize("seed", range(12))
def test_rows_survive(seed):
    random = Random(seed)
    table, rows = mixed(random, [random_type(random) for _ in range(3)] if seed else ALL_TYPES)
    for copy in (colops.compact(table), colops.unpack(colops.pack(table)), pickle.loads(pickle.dumps(table))):
        assert copy.schema == table.schema
        assert rows_of(copy) == rows
    parts = colops.split(table, [0, 9, 9, 41])
    assert [rows_of(part) for part in parts] == [[], rows[:9], [], rows[9:41], rows[41:]]
    for part in parts:
        assert len({buffer.allocation for storage, _ in part._data.columns for buffer in storage.buffers()}) <= 1
    assert rows_of(colops.concat(parts)) == rows


def test_compact_drops_what_no_row_uses():
    table = colops.table({"s": ["x" * 5000] * 200, "l": [["y" * 5000, "z"]] * 200})
    few = colops.gather(table, [3])
    assert few.nbytes > 2_000_000 and colops.compact(few).nbytes < 13_000
    assert colops.split(table, [1])[0].nbytes < 11_000


def test_only_strings_and_lists_wait(context):
    table = colops.table({"a": [1, None, 3]})
    colops.unpack(colops.pack(colops.split(colops.compact(table), [1])[1]))
    assert context.stats.waits == 0
    colops.pack(colops.table({"s": ["a"], "l": [[1]]}))
    assert context.stats.waits == 1


def test_split_copies_and_checks_its_points(xp):
    array = xp.arange(6).reshape(3, 2)
    head, tail = colops.split(array, [1])
    array[:] = 0
    assert (head.tolist(), tail.tolist()) == ([[0, 1]], [[2, 3], [4, 5]])
    for points in ([2, 1], [-1], [4]):
        with pytest.raises(ValueError, match="must rise, from 0 to 3"):
            colops.split(array, points)


def test_packed_bytes_travel():
    table = pa.table({"s": ["a string for the heap", None], "n": [1, 2]}, metadata={"k": "v"})
    packed = colops.pack(colops.table(table))
    data = bytes(packed.data.tolist())
    assert_same(colops.unpack(colops.Packed(packed.metadata, data)), table)
    assert_same(
        colops.unpack(colops.Packed(packed.metadata, np.frombuffer(bytearray(b"x" + data), np.uint8)[1:])), table
    )
    assert_same(pickle.loads(pickle.dumps(colops.column(table["s"]), 4)), table["s"])
    apart = []
    stream = pickle.dumps(colops.table(table), 5, buffer_callback=apart.append)
    assert_same(pickle.loads(stream, buffers=apart), table)
    assert [bytes(buffer) for buffer in apart] == [data]


def test_unpack_checks_the_metadata():
    packed = colops.pack(colops.table({"s": ["abc"]}))
    metadata = packed.metadata
    for bad, words in (
        (b"junk", "not the metadata"),
        (metadata[:6] + b"\3" + metadata[7:], "format 3"),
        (metadata[:-1], "damaged"),
        (metadata + metadata[-24:], "damaged"),
        (metadata[:-8] + (999).to_bytes(8, "little"), "describes"),
    ):
        with pytest.raises(colops.DataError, match=words):
            colops.unpack(colops.Packed(bad, packed.data))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (["ab", "c"], "offsets of row 0 reach 99"),
        ([[1], [2]], "offsets of row 0"),
        (pa.array(["a", "b"]).dictionary_encode(), "code 99 in row 1"),
    ],
)
def test_kernels_check_offsets_and_codes(values, words):
    packed = colops.pack(colops.table({"a": values}))
    packed.data[8] = 99
    table = colops.unpack(packed)
    with pytest.raises(colops.DataError, match=words):
        table.to_arrow()


def test_damaged_data_gives_an_error_or_a_sound_table():
    random = Random(5)
    packed = colops.pack(mixed(random, [pa.list_(pa.binary()), pa.dictionary(pa.int8(), pa.int64())])[0])
    outcomes = set()
    for _ in range(40):
        data = bytearray(packed.data.tolist())
        data[random.randrange(len(data))] = random.randrange(256)
        try:
            colops.unpack(colops.Packed(packed.metadata, data)).to_arrow().validate(full=True)
            outcomes.add("sound")
        except colops.DataError:
            outcomes.add("refused")
    assert outcomes == {"sound", "refused"}


def test_format_version_1_still_opens():
    """The files are never written again: they stand for what users have stored."""
    folder = Path(__file__).parents[1] / "data"
    table, column = pickle.loads((folder / "format-1.pickle").read_bytes())
    expected = pa.ipc.open_stream(folder / "format-1.arrows").read_all()
    assert_same(table, expected)
    assert_same(column, expected.column(0))

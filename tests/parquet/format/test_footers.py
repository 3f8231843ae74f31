"""Threads share the row groups of a large footer, and the footers of many files."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import to_parquet

import colops
from colops.native import library
from colops.parquet.format.chunk_statistics import collect_statistics, statistics_sources
from colops.parquet.format.footer import read_footer
from colops.parquet.scan.files import MemoryFile

pytestmark = pytest.mark.host

ROW_GROUP_OPENING = b"\x19\x2c\x26\x00"  # a list of two structs, whose first has a file_offset of 0


@pytest.mark.parametrize("threads", [1, 2, 7, 64])
@pytest.mark.parametrize("padding", [b"", ROW_GROUP_OPENING * 3], ids=["plain", "statistics that look like row groups"])
def test_any_number_of_threads_reads_the_same_row_groups(monkeypatch, threads, padding):
    numbers = np.arange(3000)
    data = to_parquet(pa.table({"n": numbers, "b": [padding + b"%d" % n for n in numbers]}), row_group_size=1)
    assert ROW_GROUP_OPENING + b"\x1c" in data
    monkeypatch.setattr(library, "THREADS", threads)
    footer, expected = read_footer(MemoryFile(data)), pq.read_metadata(pa.BufferReader(data))
    assert footer.rows == [1] * 3000
    assert footer.chunks["start"][:, 1].tolist() == [
        expected.row_group(n).column(1).dictionary_page_offset for n in numbers
    ]
    chunks, values = collect_statistics(statistics_sources((footer, n) for n in range(3000)), leaf=1)
    greatest = [values[start:end].tobytes() for start, end in chunks[["max_start", "max_end"]].tolist()]
    assert greatest == [padding + b"%d" % n for n in numbers]


def test_each_of_many_files_keeps_its_own_statistics_and_schema(tmp_path):
    for n in range(300):
        table = pa.table({"n": pa.array([n, n], pa.int32() if n % 7 == 3 else pa.int64())})
        pq.write_table(table, tmp_path / f"{n:03}.parquet", row_group_size=1 + n % 2)
    assert colops.read_parquet(tmp_path)["n"].to_numpy().tolist() == np.repeat(np.arange(300), 2).tolist()
    assert colops.read_parquet(tmp_path, filters=[("n", "in", [3, 250])])["n"].to_numpy().tolist() == [3, 3, 250, 250]


def test_the_one_bad_file_among_many_is_named(tmp_path):
    for n in range(50):
        pq.write_table(pa.table({"n": [n]}), tmp_path / f"{n:02}.parquet")
    (path := tmp_path / "31.parquet").write_bytes(path.read_bytes()[:-3])
    with pytest.raises(colops.ParquetError, match=r"31\.parquet: the file is cut short"):
        colops.read_parquet(tmp_path)

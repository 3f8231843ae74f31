"""Writes with colops, and checks the file against pyarrow's own copy of the same table."""

import io
import re

import pyarrow as pa
import pyarrow.parquet as pq
from helpers import pyarrow_reads, rows_of, to_parquet

import colops


def written(table, **options):
    colops.write_parquet(
        table if isinstance(table, colops.Table) else colops.table(table), sink := io.BytesIO(), **options
    )
    return sink.getvalue()


def metadata_of(data):
    return pq.read_metadata(pa.BufferReader(data))


def chunk_of(data, column=0, row_group=0):
    return metadata_of(data).row_group(row_group).column(column)


def assert_round_trip(arrow, table=None, **options):
    """`table` is the same on the device, if it has some history."""
    data = written(arrow if table is None else table, **options)
    expected = pyarrow_reads(to_parquet(arrow[:0])).schema
    wanted = rows_of(arrow if arrow.schema == expected else arrow.cast(expected))
    readers = [lambda data: colops.read_parquet(data).to_arrow()]
    # pyarrow cannot read a null among fixed-size lists, which tensors also are.
    readers += [pyarrow_reads] * (not re.search("fixed_size_list|fixed_shape_tensor", str(expected)))
    for read in readers:
        (found := read(data)).validate(full=True)
        assert found.schema.equals(expected, check_metadata=True), f"{found.schema}\n{expected}"
        assert rows_of(found) == wanted
    return data

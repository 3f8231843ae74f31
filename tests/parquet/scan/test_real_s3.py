"""Reads from SeaweedFS."""

import pyarrow as pa
from helpers import assert_same, to_parquet

import colops

TABLE = pa.table({"id": range(6), "name": list("abcdef")})


def test_a_url(s3):
    s3.put("a.parquet", to_parquet(TABLE))
    assert_same(colops.read_parquet(s3.url("a.parquet")), TABLE)

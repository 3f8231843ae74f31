"""Tables in partitions, on Dask's workers."""

from .partitions import Partitions, gather, read_parquet

__all__ = ["Partitions", "gather", "read_parquet"]

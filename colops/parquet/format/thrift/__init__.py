"""Thrift's compact protocol, and the numbers of Parquet's fields in it."""

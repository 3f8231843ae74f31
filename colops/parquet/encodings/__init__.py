"""Levels, and a kernel file for each of Parquet's encodings."""

"""Reads an Iceberg table's position deletes, which are Parquet files, and deletion vectors, in Puffin files."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..errors import ParquetError
from ..native.threads import for_each_request
from .snapshot import bitmap_of

# By the path of a data file, the rows that a delete file removes from it.
_Positions = dict[str, NDArray[np.int64]]


def deleted_rows(io: Any, tasks: list[Any]) -> dict[int, NDArray[np.uint64]]:
    """`TableLog.deleted`. A task lists just the delete files that apply to its data file, and tasks share them."""
    found: dict[str, _Positions] = {}

    def read(file: Any) -> None:
        with io.new_input(file.file_path).open() as stream:
            data = stream.read()
        found[file.file_path] = _in_puffin(data) if file.file_format.name == "PUFFIN" else _in_parquet(data)

    for_each_request(read, {file.file_path: file for task in tasks for file in task.delete_files}.values())
    deleted = {}
    for number, task in enumerate(tasks):
        path, rows = task.file.file_path, task.file.record_count
        if parts := [found[file.file_path][path] for file in task.delete_files if path in found[file.file_path]]:
            positions = np.concatenate(parts)
            if len(outside := positions[(positions < 0) | (positions >= rows)]):
                raise ParquetError(f"row {outside[0]} of {path} is deleted, but that file has {rows} rows")
            is_deleted = np.zeros(rows, bool)
            is_deleted[positions] = True
            deleted[number] = bitmap_of(is_deleted)
    return deleted


def _in_parquet(data: bytes) -> _Positions:
    import pyarrow.parquet as pq

    table = pq.ParquetFile(pa.BufferReader(data), read_dictionary=["file_path"]).read(["file_path", "pos"])
    paths, positions = table["file_path"].combine_chunks(), table["pos"].to_numpy()
    codes = paths.indices.to_numpy()
    ends = np.cumsum(np.bincount(codes, minlength=len(paths.dictionary)))
    parts = np.split(positions[np.argsort(codes, kind="stable")], ends)
    return dict(zip(paths.dictionary.to_pylist(), parts, strict=False))


def _in_puffin(data: bytes) -> _Positions:
    from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
    from pyiceberg.table.puffin import PuffinFile

    vectors = deletion_vectors_from_puffin_file(PuffinFile(data))
    return {vector.referenced_data_file: vector.to_vector().to_numpy().astype(np.int64) for vector in vectors}

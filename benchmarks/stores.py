"""Reads from an S3 server on loopback that adds 30 ms to each request. The remark has the numbers of requests."""

import mmap
import multiprocessing
from collections.abc import Callable
from functools import cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import colops
from tests.s3_server import Bucket, Server

from .harness import CASES, Case
from .tpch import data_folder

DELAY = 0.03
COLUMNS = [f"c{number}" for number in range(12)]
SOME_COLUMNS = ["c1", "c5", "c9"]
# The files of each data set, the row groups of a file, and their rows. A row takes 96 bytes.
SHAPES = {"100_files": (100, 1, 10_000), "1_gb": (1, 10, 2**20)}


def _write(name: str) -> Path:
    folder, (files, groups, rows) = data_folder() / "store" / name, SHAPES[name]
    if not folder.exists():
        (unfinished := folder.with_suffix(".partial")).mkdir(parents=True, exist_ok=True)
        random, schema = np.random.default_rng(0), pa.schema(dict.fromkeys(COLUMNS, pa.float64()))
        for number in range(files):
            with pq.ParquetWriter(unfinished / f"{number:03}.parquet", schema, use_dictionary=False) as writer:
                for _ in range(groups):
                    writer.write_table(pa.table(list(random.random((len(COLUMNS), rows))), schema))
        unfinished.rename(folder)
    return folder


def _serve(folder: Path, pipe: Connection) -> None:
    """Sends its endpoint. Then it answers each message with the number of requests so far."""
    with Server(DELAY) as server:
        for path in folder.iterdir():
            with path.open("rb") as file:
                server.put(f"{folder.name}/{path.name}", mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        pipe.send(server.endpoint)
        while pipe.recv():
            pipe.send(len(server.requests))


@cache
def _server(folder: Path) -> tuple[Bucket, Connection]:
    """It has a process of its own, so that it does not compete for the reader's GIL."""
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=_serve, args=(folder, theirs), daemon=True).start()
    return Bucket(ours.recv(), "bucket"), ours


def _requests_so_far(pipe: Connection) -> int:
    pipe.send(True)
    return pipe.recv()


def read_store(name: str, columns: list[str] | None) -> Case:
    bucket, pipe = _server(folder := _write(name))
    path = f"{bucket.path}/{name}" + "/000.parquet" * (SHAPES[name][0] == 1)
    options = {"columns": columns, "filesystem": bucket.filesystem()}
    ours, theirs = partial(colops.read_parquet, path, **options), partial(pq.read_table, path, **options)

    def matches(table: colops.Table) -> bool:
        """A column at a time, to save memory."""
        same = (
            table.select([one]).to_arrow().equals(pq.read_table(folder, columns=[one])) for one in table.schema.names
        )
        return table.schema.names == (columns or COLUMNS) and all(same)

    def requests(read: Callable[[], Any]) -> int:
        before = _requests_so_far(pipe)
        read()
        return _requests_so_far(pipe) - before

    return Case(
        ours,
        matches,
        {"pyarrow": lambda: theirs},
        remark=lambda: f"requests {requests(ours)}, pyarrow {requests(theirs)}",
    )


for _name in SHAPES:
    CASES[f"store_{_name}"] = partial(read_store, _name, None)
    CASES[f"store_{_name}_3_of_12"] = partial(read_store, _name, SOME_COLUMNS)

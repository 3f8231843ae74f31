"""Jobs on lineitem from Parquet to Parquet under a limit, beside the same jobs with none. The sort has DuckDB too."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import colops
from colops import external

from . import files
from .harness import CASES, Case
from .tpch import data_folder

# Takes `colops` or `colops.external`, and the function that opens a table of TPC-H for it.
Job = Callable[[Any, Callable[[str], Any]], Any]

_TOTALS = {f"{own} of {name}": (name, own) for name in ("l_quantity", "l_extendedprice") for own in ("sum", "max")}
JOBS: dict[str, Job] = {
    "sort": lambda module, read: module.sort(read("lineitem"), "l_partkey"),
    "unique": lambda module, read: module.unique(read("lineitem"), ["l_partkey", "l_suppkey", "l_shipdate"]),
    "join": lambda module, read: module.join(read("lineitem"), read("orders"), "l_orderkey", right_on="o_orderkey"),
    "groups": lambda module, read: module.aggregate(read("lineitem"), "l_orderkey", _TOTALS),
}


def _limit() -> int:
    """1 GiB on a GPU, and the same share of the data on `cpu`."""
    return int(2**30 * files.scale() / 5)


class Result:
    """A job's new file, in a folder of its own. Dropping it removes the file, which is not timed."""

    stats: Any

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(dir=data_folder())
        self.path = Path(self._folder.name) / "result.parquet"

    def __del__(self) -> None:
        self._folder.cleanup()


def _within_limit(job: str, host_limit: int | None, copies: int = 1) -> Result:
    result = Result()
    with colops.Context(memory_limit=_limit(), host_limit=host_limit) as context:
        tables = JOBS[job](external, lambda name: colops.ParquetFile([files.tpch(name)] * copies))
        colops.write_parquet(tables, result.path)
    result.stats = context.stats
    return result


def _with_no_limit(job: str, copies: int = 1) -> Result:
    columns = ["l_orderkey", "l_quantity", "l_extendedprice"] if job == "groups" else None
    table = JOBS[job](colops, lambda name: colops.read_parquet([files.tpch(name)] * copies, columns=columns))
    colops.write_parquet(table, (result := Result()).path)
    return result


def _is_right(job: str, copies: int, found: Result) -> bool:
    """Compares the hashes of whole rows with those of the job in memory: in order for a sort, and else in any."""
    hashes = []
    for result in (found, _with_no_limit(job, copies)):
        batches = colops.ParquetFile(result.path).iter_batches()
        own = colops.concat(colops.column(colops.partition_hash(table, table.column_names)) for table in batches)
        hashes.append((own if job == "sort" else colops.sort(own)).to_numpy())
    return found.stats.peak_bytes <= _limit() and np.array_equal(*hashes)


def _sort_in_duckdb() -> Callable[[], Result]:
    import duckdb

    def run() -> Result:
        rows = duckdb.read_parquet(str(files.tpch("lineitem"))).order("l_partkey")
        rows.write_parquet(str((result := Result()).path))
        return result

    results = run(), _with_no_limit("sort")
    if not np.array_equal(*(pq.read_table(result.path, columns=["l_partkey"])[0] for result in results)):
        raise AssertionError("DuckDB gives a wrong result")
    return run


def _disk_alone(size: int) -> Callable[[], Any]:
    """Writes as many bytes as were spilled, and reads them back. Like spill files, they are not synced."""
    portion = np.random.default_rng(0).integers(0, 256, 2**24, np.uint8)

    def run() -> None:
        with tempfile.TemporaryFile(buffering=0) as file:
            for start in range(0, size, len(portion)):
                file.write(portion[: size - start].data)
            file.seek(0, os.SEEK_SET)
            while file.readinto(portion.data):
                pass

    return run


def beyond(job: str, host_limit: int | None) -> Case:
    run = partial(_within_limit, job, host_limit)
    stats, peers = run().stats, {"no limit": lambda: partial(_with_no_limit, job)}
    peers |= {"duckdb": _sort_in_duckdb} if job == "sort" else {}
    peers |= {"the disk alone": partial(_disk_alone, stats.spilled_bytes)} if host_limit == 0 else {}
    remark = f"peak {stats.peak_bytes / _limit():.0%} of the limit, {stats.spilled_bytes / 1e6:,.0f} MB spilled"
    return Case(run, partial(_is_right, job, 1), peers, remark=lambda: remark)


def four_times(host_limit: int | None) -> Case:
    peers = {"four sorts": lambda: lambda: [_within_limit("sort", host_limit) for _ in range(4)]}
    return Case(partial(_within_limit, "sort", host_limit, 4), partial(_is_right, "sort", 4), peers)


for place, host_limit in {"host": None, "disk": 0}.items():
    CASES.update({f"beyond_{place}_{job}": partial(beyond, job, host_limit) for job in JOBS})
    CASES[f"beyond_{place}_sort_x4"] = partial(four_times, host_limit)

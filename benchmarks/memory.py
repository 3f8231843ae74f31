"""Spilling, transfers and threads."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import colops

from . import files
from .copying import Numbers, equal, permutation
from .harness import CASES, Case, array_module, on_gpu, pylibcudf, scaled


def over_the_limit(host_limit: int | None) -> Case:
    """Makes 16 tables that are four times the limit together, and then gathers from each."""
    rows = scaled(2**20)
    data, indices, limit = Numbers(rows, 8, False), permutation(rows), 4 * rows * 64

    def job(**limits: Any) -> Any:
        with colops.Context(**limits) as context:
            tables = [colops.gather(data.table, indices) for _ in range(16)]
            heads = [colops.compact(colops.gather(table, indices)[:9]) for table in tables]
        return heads, context.stats

    def check(result: Any) -> bool:
        heads, stats = result
        expected = [array[indices[indices[:9]]] for array in data.arrays]
        return stats.peak_bytes <= limit < stats.spilled_bytes and all(equal(head, expected) for head in heads)

    return Case(partial(job, memory_limit=limit, host_limit=host_limit), check, {"no limit": lambda: job})


def _array(size: int, dtype: str = "float64") -> Any:
    return np.random.default_rng(0).random(size // np.dtype(dtype).itemsize, dtype)


def to_device(size: int) -> Case:
    array = _array(scaled(size))
    peers = {"cupy": lambda: partial(array_module().asarray, array)}

    def pin_each_time() -> Any:
        cupy = array_module()
        pinned, result = cupy.cuda.PinnedMemory(array.nbytes), cupy.empty_like(array)
        np.frombuffer(cupy.cuda.PinnedMemoryPointer(pinned, 0), array.dtype, array.size)[:] = array
        result.data.copy_from_host(pinned.ptr, array.nbytes)
        return result

    if on_gpu() and size <= 2**20:
        peers["pinning each time"] = lambda: pin_each_time
    return Case(partial(colops.column, array), lambda column: np.array_equal(column.to_numpy(), array), peers)


def to_host(size: int) -> Case:
    array = _array(scaled(size))
    column = colops.column(array)
    return Case(column.to_numpy, partial(np.array_equal, array), {"cupy": lambda: column.to_array().get})


def widened_export() -> Case:
    array = _array(scaled(2**29), "float32")
    column, tight = colops.column(array), colops.Context(memory_limit=1)

    def on_host() -> Any:
        with tight:
            return column.to_numpy("float64")

    return Case(partial(column.to_numpy, "float64"), partial(np.array_equal, array), {"host route": lambda: on_host})


def from_arrow() -> Case:
    arrow = pq.read_table(files.file("snappy"))
    peers = {"pylibcudf": lambda: partial(pylibcudf().Table.from_arrow, arrow)}
    return Case(partial(colops.table, arrow), lambda table: table.to_arrow().equals(arrow), peers)


def to_arrow() -> Case:
    arrow = pq.read_table(files.file("snappy"))
    peers = {"pylibcudf": lambda: pylibcudf().Table.from_arrow(arrow).to_arrow}
    return Case(colops.read_parquet(files.file("snappy")).to_arrow, arrow.equals, peers)


def gathers_on_threads(threads: int = 8, calls: int = 300) -> Case:
    """Each call is a gather of 1,024 rows x 8 nullable columns, and a wait."""
    data, indices, pool = Numbers(1024, 8, True), permutation(1024), ThreadPoolExecutor(threads)
    streams = [array_module().cuda.Stream(non_blocking=True) if on_gpu() else None for _ in range(threads)]
    colops.synchronize()
    latencies: list[float] = []

    def ours(stream: Any) -> Any:
        with colops.Context(stream=stream):
            for _ in range(calls):
                start = time.perf_counter()
                result = colops.gather(data.table, indices)
                colops.synchronize()
                latencies.append(time.perf_counter() - start)
        return result

    def for_cudf() -> Any:
        plc, table = pylibcudf(), data.for_cudf()
        rows = plc.Column.from_array(indices)

        def theirs(stream: Any) -> None:
            for _ in range(calls):
                plc.copying.gather(table, rows, plc.copying.OutOfBoundsPolicy.DONT_CHECK, stream=stream)
                stream.synchronize()

        return lambda: list(pool.map(theirs, streams))

    return Case(
        lambda: list(pool.map(ours, streams)),
        lambda results: all(equal(result, (array[indices] for array in data.filled())) for result in results),
        {"pylibcudf": for_cudf},
        threads * calls,
        lambda: f"99th percentile {np.percentile(latencies, 99) * 1e6:.0f} us",
    )


CASES.update(
    {
        "spill_to_host": partial(over_the_limit, None),
        "spill_to_disk": partial(over_the_limit, 0),
        "upload_1g": partial(to_device, 2**30),
        "upload_1m": partial(to_device, 2**20),
        "download_1g": partial(to_host, 2**30),
        "download_as_float64": widened_export,
        "lineitem_from_arrow": from_arrow,
        "lineitem_to_arrow": to_arrow,
        "threads_gather_1k_x8_nulls": gathers_on_threads,
    }
)

"""Shows whether memory stays flat under long load, and checks results: `python -m benchmarks.load`."""

import argparse
import gc
import io
import resource
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import colops

from .harness import array_module, on_gpu

ROWS, THREADS, READINGS = 5000, 8, 5
ARROW = pa.table({"n": np.arange(ROWS), "s": [f"a long string, number {k}" if k % 7 else None for k in range(ROWS)]})


class PinnedBytes:
    """What CuPy's pinned pool has ever taken. Each thread's staging buffer is apart from that, and of a fixed size."""

    total = 0

    def __init__(self) -> None:
        cuda = array_module().cuda

        def allocate(size: int) -> object:
            self.total += size
            return cuda.PinnedMemoryPointer(cuda.PinnedMemory(size), 0)

        cuda.set_pinned_memory_allocator(cuda.PinnedMemoryPool(allocate).malloc)


def reading(pinned: PinnedBytes | None) -> str:
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    words = f"host {resident / 1e6:,.1f} MB, {len(gc.get_objects()):,} objects"
    if pinned is None:
        return words
    device = array_module().get_default_memory_pool().total_bytes()
    return f"{words}, device {device / 1e6:.2f} MB, pinned {pinned.total:,} B"


def calls_with_no_wait(calls: int, report: Callable[[str], None]) -> None:
    """Each step adds one to every number, and turns the rows round by one."""
    xp = array_module()
    with colops.Context(stream="new") as context:
        table, turned, first = colops.table(ARROW), xp.roll(xp.arange(ROWS), -1), xp.zeros(1, int)
        steps = calls // 5
        for step in range(1, steps + 1):
            table = colops.gather(table, turned)
            table = colops.scatter(table, first, colops.gather(table, first))
            table = table.with_columns({"n": table["n"].to_array() + 1})
            if step % (steps // READINGS) == 0:
                report(f"{5 * step:,} calls, {context.stats.waits} waits")
        rows = (np.arange(ROWS) + steps) % ROWS
        if table.to_arrow() != pa.table({"n": rows + steps, "s": ARROW["s"].take(rows)}):
            raise AssertionError("the result is wrong")


def threads_with_errors(seconds: float, report: Callable[[str], None]) -> None:
    sink, stop, rounds = io.BytesIO(), threading.Event(), [0] * THREADS
    pq.write_table(ARROW, sink, use_dictionary=False, compression={"n": "snappy", "s": "none"}, write_statistics=False)
    good = sink.getvalue()
    damaged = good.replace(b"\x18\0\0\0a long string, number 99", b"\xff\xff\xff\x7fa long string, number 99")
    shared = colops.table(ARROW)
    index = colops.KeyIndex(shared["s"])
    colops.synchronize()

    def one_round(random: np.random.Generator) -> None:
        rows, fault = random.integers(0, ROWS, 64), random.integers(8)
        expected = ARROW.take(rows)
        table = colops.read_parquet(damaged if fault == 0 else good)
        result = colops.gather(colops.concat([table, shared]), rows + (2 * ROWS if fault == 1 else ROWS * (rows % 2)))
        result = colops.scatter(result, [0], colops.gather(shared.select(["s"]), index.find(result["s"][:1])))
        try:
            is_right = result.to_arrow() == expected and fault > 1
        except colops.ColopsError as error:
            is_right = fault <= 1 and isinstance(error, (colops.ParquetError, colops.OutOfBoundsError)[fault])
        if not is_right:
            raise AssertionError("a result or an error is wrong")

    def work(number: int) -> None:
        random = np.random.default_rng(number)
        with colops.Context(stream="new"):
            while not stop.is_set():
                one_round(random)
                rounds[number] += 1

    with ThreadPoolExecutor(THREADS) as pool:
        jobs = [pool.submit(work, number) for number in range(THREADS)]
        for _ in range(READINGS):
            time.sleep(seconds / READINGS)
            report(f"{sum(rounds):,} rounds")
        stop.set()
        for job in jobs:
            job.result()


def passing_threads(count: int, report: Callable[[str], None]) -> None:
    """As a server might have it: each request gets a new thread and a new stream."""
    sink = io.BytesIO()
    pq.write_table(ARROW, sink)
    shared = colops.table(ARROW)

    def serve(row: int) -> pa.Table:
        with colops.Context(stream="new"):
            return colops.gather(colops.concat([shared, colops.read_parquet(sink.getvalue())]), [ROWS + row]).to_arrow()

    for number in range(1, count + 1):
        with ThreadPoolExecutor(1) as pool:
            if pool.submit(serve, number % ROWS).result() != ARROW.slice(number % ROWS, 1):
                raise AssertionError("a result is wrong")
        if number % (count // READINGS) == 0:
            report(f"{number:,} threads")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, default=180)
    parser.add_argument("--threads", type=int, default=500)
    options = parser.parse_args()
    pinned = PinnedBytes() if on_gpu() else None
    loads = {calls_with_no_wait: options.calls, threads_with_errors: options.seconds, passing_threads: options.threads}
    for load, amount in loads.items():
        if amount:
            load(amount, lambda done: print(f"{done}: {reading(pinned)}", flush=True))
    print(f"On {colops.current_context().device}, every result and error was right.")


if __name__ == "__main__":
    main()

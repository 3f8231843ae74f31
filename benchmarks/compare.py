"""Prints colops beside its peers: `python -m benchmarks.compare [PATTERN]`. It needs no asv."""

import argparse
import collections
import gc
import re
import statistics
import time
from collections.abc import Callable
from typing import Any

import colops

from .harness import array_module, finish, on_gpu, pylibcudf
from .suite import CASES

LIBRARIES = ["pylibcudf", "cudf", "cupy", "pyarrow"]


def median_seconds(run: Callable[[], Any], budget: float = 0.4) -> float:
    """Wall time, to a device synchronisation, leaving out the first run."""
    times: list[float] = []
    while len(times) < 4 or (sum(times[1:]) < budget and len(times) < 2000):
        start = time.perf_counter()
        result = run()
        finish()
        times.append(time.perf_counter() - start)
        del result
    return statistics.median(times[1:])


def shown(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def kernel_times(run: Callable[[], Any]) -> str:
    """By PyTorch's profiler, which sees every library's kernels."""
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        run()
        finish()
    totals: collections.Counter[str] = collections.Counter()
    for event in profiler.events():
        totals[event.name] += event.device_time / 1e6
    kernels = sum(seconds for name, seconds in totals.items() if not name.startswith("Mem"))
    top = (f"{name[:24]} {shown(seconds)}" for name, seconds in totals.most_common(6) if seconds)
    return f"kernels {shown(kernels)}: {', '.join(top)}"


def peak_memory(library: str, run: Callable[[], Any]) -> str:
    if library == "pylibcudf":
        import rmm.statistics

        with rmm.statistics.statistics():
            result = run()
            counts = rmm.statistics.get_statistics()
        return f"peak {counts.peak_bytes / 1e6:,.0f} MB, result {counts.current_bytes / 1e6:,.0f} MB"
    pool = array_module().get_default_memory_pool()
    colops.synchronize()
    pool.free_all_blocks()
    before = pool.total_bytes()
    result = run()
    # The pool has given nothing back, so this counts its fragments too.
    return f"peak {(pool.total_bytes() - before) / 1e6:,.0f} MB, result {getattr(result, 'nbytes', 0) / 1e6:,.0f} MB"


def compare(name: str, options: argparse.Namespace) -> None:
    case = CASES[name]()
    if not case.check(case.run()):
        raise AssertionError(f"{name} gives a wrong result")
    wanted = [peer for peer in case.peers if peer in options.peers or peer not in LIBRARIES]
    ways = {"colops": case.run} | {peer: case.peers[peer]() for peer in wanted}
    times = {library: median_seconds(run) / case.calls for library, run in ways.items()}
    colops.synchronize()
    ours = times.pop("colops")
    peers = "".join(f"  {peer} {shown(seconds)} ({seconds / ours:.2f}x)" for peer, seconds in times.items())
    print(f"{name:<28} {shown(ours):>10}{peers}  {case.remark()}", flush=True)
    for library in ways.keys() & {"colops", "pylibcudf"}:
        if options.profile:
            print(f"    {library} {kernel_times(ways[library])}")
        if options.memory:
            print(f"    {library} {peak_memory(library, ways[library])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the cases' names")
    parser.add_argument("--peers", nargs="*", default=LIBRARIES if on_gpu() else ["pyarrow"])
    parser.add_argument("--profile", action="store_true", help="also the time of each kernel; needs PyTorch")
    parser.add_argument("--memory", action="store_true", help="also peak device memory")
    options = parser.parse_args()
    if "pylibcudf" in options.peers:
        try:
            pylibcudf()
        except ImportError:
            print("pylibcudf is not installed")
            options.peers = [peer for peer in options.peers if "cudf" not in peer]
    print(f"On {colops.current_context().device}. A ratio is the peer's time over ours.")
    for name in filter(re.compile(options.pattern).search, CASES):
        compare(name, options)
        gc.collect()
        if on_gpu():
            colops.synchronize()
            array_module().get_default_memory_pool().free_all_blocks()


if __name__ == "__main__":
    main()

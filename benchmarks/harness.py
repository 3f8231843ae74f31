"""What a benchmark case is, and the device that cases run on."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import colops

CASES: dict[str, Callable[[], "Case"]] = {}


@dataclass
class Case:
    run: Callable[[], Any]  # colops's way
    check: Callable[[Any], bool]  # whether its result is right
    # For each peer, what sets it up and returns its way. None is called unless it is to be timed.
    peers: dict[str, Callable[[], Callable[[], Any]]] = field(default_factory=dict)
    calls: int = 1  # times are divided by this
    remark: Callable[[], str] = str  # printed after the times


@cache
def on_gpu() -> bool:
    return colops.current_context().device != "cpu"


@cache
def array_module() -> Any:
    return colops.current_context().array_module


def scaled(size: int) -> int:
    """Sizes are meant for an H100. On `cpu` the large ones shrink."""
    return size if on_gpu() or size <= 2**16 else max(size // 32, 2**16)


def finish() -> None:
    if on_gpu():
        array_module().cuda.runtime.deviceSynchronize()


@cache
def pylibcudf() -> Any:
    """At its best."""
    os.environ.setdefault("KVIKIO_NTHREADS", "16")
    os.environ.setdefault("KVIKIO_AUTO_DIRECT_IO_WRITE", "0")
    import pylibcudf
    import rmm

    pool = rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), initial_pool_size=24 * 2**30)
    rmm.mr.set_current_device_resource(pool)
    return pylibcudf


@cache
def cudf() -> Any:
    """Over the same pool as `pylibcudf`, with CuPy's allocator put back."""
    pylibcudf()
    allocator = array_module().cuda.get_allocator()
    import cudf

    array_module().cuda.set_allocator(allocator)
    return cudf

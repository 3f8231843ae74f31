"""The module `cupy`, as far as colops and its tests use it."""

from functools import partial
from types import SimpleNamespace

import numpy as np

from . import cuda, driver, memory, streams
from .arrays import asarray, compute, from_dlpack, ndarray

__all__ = ["asarray", "cuda", "from_dlpack", "ndarray"]

simulated_hold = streams.hold  # what `helpers.held` uses in place of a spinning kernel

empty = ndarray
arange, zeros, ones, full = (partial(compute, function) for function in (np.arange, np.zeros, np.ones, np.full))


def __getattr__(name):
    """NumPy's dtypes are CuPy's too, and its functions hand their work to the array."""
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(np, name)


def array(values, dtype=None):
    return asarray(values, dtype).copy()


def asnumpy(values):
    return values.get() if isinstance(values, ndarray) else np.asarray(values)


def ascontiguousarray(values, dtype=None):
    values = asarray(values, dtype)
    return values if values.flags.c_contiguous else values.copy()


def get_default_memory_pool():
    return memory.POOL


def clear_memo():
    """The host library's kernels are never unloaded."""


class RawModule:
    def __init__(self, *, code, options):
        self._code = code

    def compile(self):
        """The host library has every kernel already."""

    def get_function(self, name):
        assert f"KERNEL({name}," in self._code
        return SimpleNamespace(kernel=SimpleNamespace(ptr=driver.load_kernel(name)))

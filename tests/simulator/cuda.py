"""The module `cupy.cuda`."""

# ruff: noqa: F401 (these names are the module)
from . import driver, runtime
from .memory import (
    Memory,
    MemoryPointer,
    PinnedMemory,
    UnownedMemory,
    alloc,
    alloc_pinned_memory,
    get_allocator,
    malloc_managed,
    set_allocator,
    using_allocator,
)
from .streams import Event, Graph, Stream, get_current_stream, synchronize_device


class Device:
    """There is one, so choosing it changes nothing."""

    def __init__(self, device=0):
        self.id = device

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def synchronize(self):
        synchronize_device()

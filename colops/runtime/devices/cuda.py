"""The `cuda` device. CuPy allocates and compiles; the host library launches and copies."""

from __future__ import annotations

import ctypes
import math
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np
from cupy.cuda import get_current_stream, runtime
from numpy.typing import NDArray

from ...native import abi, library, sources
from ...native.locks import Lock
from ...native.threads import for_each
from .cuda_choice import DeviceChoice, StreamChoice
from .device import Device, Stream, StreamRef, new_staging

# More threads than this gain nothing on a 48 GB/s bus, and each needs two slots of page-locked memory.
_COPY_THREADS = min(library.THREADS, 16)
# Transfers in the background leave some cores free, or the user's thread would often wait for one.
_BACKGROUND_COPY_THREADS = min(math.ceil(library.THREADS * 5 / 8), _COPY_THREADS)
_SLOT_BYTES = 2**21

_pointer, _integer = ctypes.c_void_p, ctypes.c_int64
_launch = library.function("launch", _pointer, ctypes.c_char_p, _integer, _integer, _pointer)
_copy_and_wait = library.function("copy_and_wait", _pointer, _pointer, _integer, _pointer)
_allocate = cupy.cuda.alloc


def _pass_driver_to_library() -> None:
    driver = ctypes.CDLL("libcuda.so.1")
    names = abi.dtype("Driver").names or ()
    addresses = [ctypes.cast(driver[name], ctypes.c_void_p).value for name in names]
    library.function("set_driver", ctypes.c_char_p)(abi.packer("Driver").pack(*addresses))


_pass_driver_to_library()


def _event() -> Any:
    return cupy.cuda.Event(disable_timing=True)


class CudaStream(Stream):
    device: Cuda

    def __init__(self, device: Cuda, handle: Any, underlying: Any = None) -> None:
        """Wraps `handle`, the CuPy stream that users see. If data must not keep that alive, it keeps `underlying`."""
        self.device = device
        self.handle = handle
        # Each thread has its own per-thread default stream, so work goes to the legacy one, which all of them follow.
        underlying = cupy.cuda.Stream.null if handle.ptr == cupy.cuda.Stream.ptds.ptr else underlying or handle
        self.pointer = underlying.ptr
        self.ref = StreamRef(self, underlying)

    def allocate(self, size: int) -> tuple[Any, int]:
        device = self.device
        if device.retired or device.draining:
            device.reclaim()
        # The pool files a block under the stream that is current when it is handed out.
        if (current := get_current_stream(device.number)).ptr == self.handle.ptr:
            memory = _allocate(size or 1)
        else:
            try:
                self.handle.use()
                memory = _allocate(size or 1)
            finally:
                current.use()
        return memory, memory.ptr

    def launch(self, kernel: abi.Kernel, arguments: bytes, warps: int) -> None:
        function = self.device.functions.get(kernel) or self.device.compile(kernel)
        if result := _launch(function, arguments, warps, kernel.block_threads, self.pointer):
            self.device.check(result)

    def fill(self, address: int, byte: int, size: int) -> None:
        runtime.memsetAsync(address, byte, size, self.pointer)

    def copy_and_wait(self, host_address: int, address: int, size: int) -> None:
        if result := _copy_and_wait(host_address, address, size, self.pointer):
            self.device.check(result)
        if self.device.retired or self.device.draining:
            self.device.reclaim()

    def follow(self, other: Stream | StreamRef) -> None:
        if other.pointer != self.pointer:
            event = self.device.local.event or self.device.local.bind()
            runtime.eventRecord(event.ptr, other.pointer)
            runtime.streamWaitEvent(self.pointer, event.ptr)

    def new_event(self) -> Any:
        return self.ref.cupy_stream.record(_event())

    def follow_event(self, event: int) -> None:
        runtime.streamWaitEvent(self.pointer, event)

    def wait(self) -> None:
        self.ref.cupy_stream.synchronize()
        if self.device.retired or self.device.draining:
            self.device.reclaim()

    def is_current(self) -> bool:
        number, local = self.device.number, self.device.local
        is_current = get_current_stream(number).ptr == self.handle.ptr and runtime.getDevice() == number
        if is_current and not local.event:  # a new thread counts as being on GPU 0 before it is bound to any
            local.bind()
        return is_current

    def made_current(self) -> StreamChoice:
        return StreamChoice(self.device.number, self.handle)


class _PerThread(threading.local):
    """What a thread keeps on one device. Each thing is made when work needs it, so an unused device stays closed."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.event: Any = None
        self.private_streams: dict[int, Stream] = {}
        self.staging: NDArray[Any] | None = None
        self.copy_threads = _COPY_THREADS

    def bind(self) -> Any:
        """Binds the thread to the device, and returns the event with which its streams follow each other."""
        with DeviceChoice(self.number):
            self.event = _event()
        return self.event


class _Staging:
    """A thread's page-locked buffer for transfers. It is not from CuPy's pool, so dropping it frees it."""

    def __init__(self) -> None:
        slots = 2 * _COPY_THREADS
        memory = cupy.cuda.PinnedMemory(slots * _SLOT_BYTES)
        events = [_event() for _ in range(slots)]
        self._handles = np.array([event.ptr for event in events], np.uint64)
        self.struct = new_staging(
            slots=memory.ptr, events=self._handles.ctypes.data, slot_bytes=_SLOT_BYTES, threads=_COPY_THREADS
        )
        weakref.finalize(self, self._release, memory, events, os.getpid()).atexit = False

    @staticmethod
    def _release(memory: Any, events: list[Any], process: int) -> None:
        """Keeps `memory` until the copies through it have ended. A forked child cannot wait for them."""
        for event in events if os.getpid() == process else ():
            event.synchronize()


class _ReadOnlyMemory(cupy.cuda.UnownedMemory):
    """Marks memory as read-only. CuPy's arrays have no flag for that, but every view of an array keeps its memory."""


def marked_read_only(array: Any) -> Any:
    """Returns the same array over memory to which colops refuses to write."""
    if not array.size:
        return array
    memory = _ReadOnlyMemory(array.data.ptr, array.nbytes, array, array.data.device_id)
    return cupy.ndarray(array.shape, array.dtype, cupy.cuda.MemoryPointer(memory, 0), array.strides)


class Cuda(Device):
    lanes = 32

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number
        self.name = f"cuda:{number}"
        properties = runtime.getDeviceProperties(number)
        # Hopper's L2 is two halves, and data that every multiprocessor reads is kept in both.
        self.cache_bytes = properties["l2CacheSize"] // 2
        self.busy_warps = 128 * properties["multiProcessorCount"]
        self._capacity: int = properties["totalGlobalMem"]
        self.local = _PerThread(number)
        self.functions: dict[abi.Kernel, int] = {}
        # Retired blocks, in groups, with the events after which each group may go back to the pool.
        self.draining: deque[tuple[list[Any], list[Any]]] = deque()
        self._loaded: list[Any] = []
        self._modules: dict[Path, Any] = {}
        self._streams: weakref.WeakValueDictionary[int, CudaStream] = weakref.WeakValueDictionary()
        self._spare_streams: list[Any] = []
        self._spare_events: list[Any] = []
        self._spare_staging: deque[_Staging] = deque(maxlen=2)  # each epoch of a Loader has two new threads
        self._lock = Lock()

    def function(self, kernel: abi.Kernel) -> int:
        return self.functions.get(kernel) or self.compile(kernel)

    def compile(self, kernel: abi.Kernel) -> int:
        function = self._module(kernel.path).get_function(kernel.name).kernel
        self._loaded.append(function)  # without this reference, `cupy.clear_memo` would unload it
        self.functions[kernel] = function.ptr
        return self.functions[kernel]

    def _module(self, path: Path) -> Any:
        if path not in self._modules:
            module = cupy.RawModule(code=sources.cuda_source(path), options=sources.NVRTC_FLAGS)
            with DeviceChoice(self.number):
                module.compile()
            self._modules.setdefault(path, module)
        return self._modules[path]

    def prepare(self, kernels: Iterable[abi.Kernel]) -> None:
        if len(paths := {k.path for k in kernels if k not in self.functions} - self._modules.keys()) > 1:
            for_each(self._module, paths)

    def stream(self, handle: Any = None) -> Stream:
        if handle is None:
            handle = get_current_stream(self.number)
        elif not isinstance(handle, cupy.cuda.Stream):
            if not hasattr(handle, "__cuda_stream__"):
                raise TypeError(f'a stream is "new" or an object with __cuda_stream__, not {handle!r}')
            handle = cupy.cuda.Stream.from_external(handle)
        with self._lock:
            return self._streams.setdefault(handle.ptr, CudaStream(self, handle))

    def new_stream(self) -> Stream:
        """Reuses a dropped stream if one is idle, since CuPy's pool keeps freed blocks even for a destroyed stream."""
        with self._lock, DeviceChoice(self.number):
            if idle := next((spare for spare in self._spare_streams[::-1] if spare.done), None):
                self._spare_streams.remove(idle)
            underlying = idle or cupy.cuda.Stream(non_blocking=True)
            handle = cupy.cuda.Stream.from_external(underlying)
            handle.device_id = self.number
            weakref.finalize(handle, self._spare_streams.append, underlying).atexit = False
            self._streams[handle.ptr] = stream = CudaStream(self, handle, underlying)
            return stream

    def default_stream(self) -> Stream:
        return self.stream(cupy.cuda.Stream.null)

    def lasting_stream(self, pointer: int) -> Stream | None:
        if pointer in (runtime.streamLegacy, runtime.streamPerThread):
            return self.default_stream()
        if get_current_stream(self.number).ptr == pointer:
            return self.stream()
        torch = sys.modules.get("torch")  # PyTorch takes its streams from a pool that it never frees
        if torch and torch.cuda.is_initialized() and torch.cuda.current_stream(self.number).cuda_stream == pointer:
            return self.stream(SimpleNamespace(__cuda_stream__=lambda: (0, pointer)))
        return self._streams.get(pointer)

    def private_stream(self, number: int = 0) -> Stream:
        streams = self.local.private_streams
        if number not in streams:
            streams[number] = self.new_stream()
        return streams[number]

    def staging(self) -> NDArray[Any]:
        """Returns the thread's `Staging`. Page-locking is slow, so a thread that ends leaves its own for the next."""
        if self.local.staging is None:
            with self._lock:
                buffer = self._spare_staging.pop() if self._spare_staging else _Staging()
            self.local.staging = buffer.struct[:]
            buffer.struct.view(abi.dtype("Staging"))["threads"] = self.local.copy_threads
            weakref.finalize(self.local.staging, self._spare_staging.append, buffer).atexit = False
        return self.local.staging

    def leave_cores_free(self) -> None:
        self.local.copy_threads = _BACKGROUND_COPY_THREADS

    def reclaim(self, *, wait: bool = False) -> None:
        """Gives the pool the dropped blocks that every stream has finished with (see `Lease`)."""
        with self._lock:
            if self.retired:
                leases = [self.retired.popleft() for _ in range(len(self.retired))]
                users: set[StreamRef] = set().union(*(users for _, users in leases))
                if events := [user.cupy_stream.record(self._spare_event()) for user in users if not user.is_idle()]:
                    self.draining.append((events, leases))
            while wait and self.draining:
                for event in self.draining[0][0]:
                    event.synchronize()
                self._spare_events += self.draining.popleft()[0]
            # One stalled stream must not hold back the rest, so an unfinished entry goes to the back.
            while self.draining and all(event.done for event in self.draining[0][0]):
                self._spare_events += self.draining.popleft()[0]
            self.draining.rotate(-1)

    def _spare_event(self) -> Any:
        """Returns an event, reused if it can be: making one takes up to 0.4 ms while other threads queue copies."""
        return self._spare_events.pop() if self._spare_events else _event()

    def wait_for_leases(self) -> bool:
        if has_leases := bool(self.draining):
            self.reclaim(wait=True)
        return has_leases

    def allocate_page_locked(self, size: int) -> NDArray[np.uint8]:
        return np.frombuffer(cupy.cuda.alloc_pinned_memory(size), np.uint8, size)

    def capacity(self) -> int:
        return self._capacity

    def owns(self, array: Any) -> bool:
        return isinstance(array, cupy.ndarray) and array.data.device_id == self.number

    def is_borrowed(self, array: Any) -> bool:
        return type(array.data.mem).__name__ in ("DLPackMemory", "_ReadOnlyMemory")

    def is_read_only(self, array: Any) -> bool:
        return isinstance(array.data.mem, _ReadOnlyMemory)

    def address_of(self, array: Any) -> int:
        return array.data.ptr

    def array(self, owner: Any, address: int, size: int, offset: int, shape: tuple[int, ...], dtype: Any) -> Any:
        memory = cupy.cuda.UnownedMemory(address, size, owner, self.number)
        return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, offset))

    def new_array(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return None if self.retired or self.draining else cupy.ndarray(shape, dtype)

    def free_bytes(self) -> int:
        return int(runtime.memGetInfo()[0]) + self.cached_bytes()

    def cached_bytes(self) -> int:
        return int(cupy.get_default_memory_pool().free_bytes())

    def release_cached(self) -> None:
        self.reclaim()
        cupy.get_default_memory_pool().free_all_blocks()

    def check(self, result: int) -> None:
        if 0 < result < 1000:  # the range of the driver's own error codes
            raise cupy.cuda.driver.CUDADriverError(result)
        super().check(result)


_devices: dict[int, Cuda] = {}


def device(number: int) -> Cuda:
    """Returns the one object for a GPU. With `functools.cache`, threads that race would each get their own."""
    if number not in _devices:
        if not 0 <= number < (count := runtime.getDeviceCount()):
            raise ValueError(f"there is no device cuda:{number}; this machine has {count}")
        _devices.setdefault(number, Cuda(number))
    return _devices[number]


def current_stream_key() -> tuple[int, int]:
    """Returns the number of CuPy's current device and its current stream's pointer, cheaply enough for each call."""
    number = runtime.getDevice()
    return number, get_current_stream(number).ptr


def _refuse(*_: Any, **__: Any) -> Any:
    raise RuntimeError(
        'CUDA cannot be used in a forked process: start it with "spawn", or work inside `with colops.Context("cpu")`'
    )


def _disable() -> None:
    """Makes CUDA calls in a forked child fail clearly. Replacing the methods spares the parent a check in each."""
    for name in ("allocate", "launch", "fill", "copy_and_wait", "follow", "wait", "is_current", "made_current"):
        setattr(CudaStream, name, _refuse)
    globals().update(device=_refuse, current_stream_key=_refuse)


os.register_at_fork(after_in_child=_disable)

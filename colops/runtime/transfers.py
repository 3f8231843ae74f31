"""How data enters and leaves a call: uploads, downloads, and arrays over its buffers."""

import itertools
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..native import abi, library
from .call import Call
from .devices.device import COPY_RANGE, IN_MEMORY, Stream, copy_ranges
from .memory.allocation import Buffer
from .memory.call_memory import CallMemory

_address_of = attrgetter("ctypes.data")
_PUT_BYTES, _pack_put = abi.Kernel("put_bytes"), abi.packer("PutBytesArgs").pack
_BYTES_PER_PUT, _PUT_BYTES_PER_WARP = abi.constant("BYTES_PER_PUT"), abi.constant("PUT_BYTES_PER_WARP")
MOST_PUT_BYTES = 5 * _BYTES_PER_PUT  # a copy on another stream costs about as much as this many launches


class HostRanges(NamedTuple):
    """Ranges of host memory that are to lie end to end."""

    addresses: NDArray[np.int64]
    sizes: NDArray[np.int64]


def upload(call: Call, *parts: NDArray[Any]) -> Buffer:
    """Copies host arrays end to end to a new buffer. They are read in full before this returns, with no wait."""
    size = sum([part.nbytes for part in parts])
    if size > MOST_PUT_BYTES or not call.recorder.allows_waits:  # a graph would put the bytes again in each replay
        return upload_on_private_stream(call, *parts)
    buffer = call.memory.allocate(size)
    put_bytes(call, b"".join([part.tobytes() for part in parts]), call.memory.use(buffer))
    return buffer


def upload_each(call: Call, buffers: Sequence[Sequence[NDArray[Any]]]) -> list[Buffer]:
    """Does `upload` for the parts of each buffer. The large ones share one transfer, which keeps the bus busy."""
    sizes = [sum([part.nbytes for part in parts]) for parts in buffers]
    large = [number for number, size in enumerate(sizes) if size > MOST_PUT_BYTES]
    if len(large) < 2:
        return [upload(call, *parts) for parts in buffers]
    memory = call.memory.for_uploads()
    made = {number: memory.allocate(sizes[number]) for number in large}
    # A transfer merges a range with the next if that follows it on the device, and one copy must not span two
    # allocations. In falling order of address, none follows the one before.
    by_address = sorted([(memory.use(buffer), number) for number, buffer in made.items()], reverse=True)
    _copy_ranges_in(memory.stream, [(buffers[number], address) for address, number in by_address])
    call.stream.follow(memory.stream)
    return [made.get(number) or upload(call, *parts) for number, parts in enumerate(buffers)]


def upload_ranges(call: Call, blocks: Sequence[Sequence[HostRanges]]) -> list[list[Buffer]]:
    """Does `upload_each` for many ranges of host memory. The buffers of each inner list share one allocation."""
    memory, made = call.memory.for_uploads(), []
    for sources in blocks:
        sizes = [int(source.sizes.sum()) for source in sources]
        # A gap follows each buffer, so that no copy spans two allocations.
        *starts, total = itertools.accumulate([size + 256 - size % 256 for size in sizes], initial=0)
        made.append(list(map(memory.allocate_rounded(total).part, starts, sizes)) if sources else [])
    if every := list(itertools.chain(*blocks)):
        ranges = np.empty(sum([len(source.sizes) for source in every]), COPY_RANGE)
        ranges["file"] = IN_MEMORY
        ranges["host"] = np.concatenate([source.addresses for source in every])
        ranges["size"] = np.concatenate([source.sizes for source in every])
        targets = zip(memory.use_each(list(itertools.chain(*made))), every, strict=True)
        ranges["device"] = np.concatenate([address + sizes.cumsum() - sizes for address, (_, sizes) in targets])
        memory.stream.upload(ranges)
        call.stream.follow(memory.stream)
    return made


def put_bytes(call: Call, data: bytes, address: int) -> None:
    """Writes up to MOST_PUT_BYTES to the device, in the order of the call's stream. It counts as no launch."""
    for start in range(0, len(data), _BYTES_PER_PUT):
        size = len(part := data[start : start + _BYTES_PER_PUT])
        call.stream.launch(_PUT_BYTES, _pack_put(address + start, size, part), -(-size // _PUT_BYTES_PER_WARP))


def upload_on_private_stream(call: Call, *parts: NDArray[Any], into: Buffer | None = None) -> Buffer:
    """Does `upload` on a stream that has none of the user's work. `into` is a buffer from `memory.for_uploads()`."""
    buffer = _copy_in(memory := call.memory.for_uploads(), parts, into)
    call.stream.follow(memory.stream)
    return buffer


def upload_on_own_stream(call: Call, *parts: NDArray[Any]) -> Buffer:
    """Does `upload` for a call whose stream is private and about idle, since this may wait for that stream's work."""
    return _copy_in(call.memory, parts, None)


def _copy_in(memory: CallMemory, parts: Sequence[NDArray[Any]], into: Buffer | None) -> Buffer:
    buffer = into or memory.allocate(sum([part.nbytes for part in parts]))
    _copy_ranges_in(memory.stream, [(parts, memory.use(buffer))])
    return buffer


def _copy_ranges_in(stream: Stream, targets: Sequence[tuple[Sequence[NDArray[Any]], int]]) -> None:
    """Copies each target's arrays end to end to its address."""
    arrays: list[NDArray[Any]] = []
    ranges = []
    for parts, address in targets:
        for array in map(np.ascontiguousarray, parts):
            arrays.append(array)  # it may be a copy, which must outlast the transfer
            ranges.append((array.ctypes.data, address, array.nbytes))
            address += array.nbytes
    stream.upload(copy_ranges(ranges))


def download(call: Call, buffers: Sequence[Buffer]) -> list[NDArray[np.uint8]]:
    """Copies buffers to the host. Only a call's first download counts as a wait: later ones follow its own work."""
    call.wait()
    arrays = [library.host_bytes(buffer.size) for buffer in buffers]
    ranges = zip(map(_address_of, arrays), call.memory.use_each(buffers), map(len, arrays), strict=True)
    call.stream.download(copy_ranges(ranges))
    return arrays


def download_together(call: Call, buffers: Sequence[Buffer]) -> NDArray[np.uint8]:
    """Does `download` into one array. A large one gets huge pages, and so far fewer page faults than many would."""
    call.wait()
    sizes = [buffer.size for buffer in buffers]
    array = np.empty(sum(sizes), np.uint8)
    addresses = itertools.accumulate(sizes, initial=array.ctypes.data)
    call.stream.download(copy_ranges(zip(addresses, call.memory.use_each(buffers), sizes, strict=False)))
    return array


def download_unchecked(call: Call, buffer: Buffer) -> NDArray[np.uint8]:
    """Copies a buffer to the host, waiting for the call's stream alone. Kernels' errors are left for the next wait."""
    call.count_wait()
    array = library.host_bytes(buffer.size)
    call.stream.download(copy_ranges([(array.ctypes.data, call.memory.use(buffer), buffer.size)]))
    return array


def read_count(call: Call, buffer: Buffer) -> int:
    """Downloads one 64-bit integer. Waits."""
    return int(download(call, [buffer])[0].view(np.int64)[0])


def note_array(call: Call) -> None:
    """Notes that the call gives the user an array. Raises if an earlier one is seen to have come from failed work."""
    timeline = call.context._timeline
    if timeline.flag.value and timeline.latest_array != call.number:  # one call may hand out several
        call.context._check_earlier_arrays()
    timeline.latest_array = call.number
    call.require_good_inputs()


def small_array(call: Call, shape: tuple[int, ...], dtype: Any, size: int) -> Any:
    """Allocates an array as the user would, which is quicker than `export_array`. None if that is not safe."""
    if size >= call.memory.budget.smallest or call.caller or not call.recorder.allows_waits:
        return None
    try:
        return call.device.new_array(shape, dtype)
    except MemoryError:  # the budget may be able to spill something
        return None


def export_array(
    call: Call,
    buffer: Buffer,
    shape: tuple[int, ...],
    dtype: Any,
    consumer: Stream | None = None,
    is_for_user: bool = True,
) -> Any:
    """Makes a device array over a buffer, for work on the call's stream, its caller's and `consumer`."""
    if is_for_user:
        note_array(call)
    else:
        call.require_good_inputs()
    call.memory.use(buffer)
    allocation = buffer.allocation
    others = [consumer] if consumer else []
    if call.caller:
        call.caller.give_array()
        others.append(call.caller.stream)
    for other in others:
        allocation.record_use(other)
    # The array keeps the streams, since the user may queue more work on any of them while it lives.
    owners = (call.memory.pin(buffer), call.stream, others)
    return call.device.array(owners, allocation.address, allocation.size, buffer.offset, shape, dtype)


def array_over(call: Call, buffer: Buffer, shape: tuple[int, ...], dtype: Any) -> Any:
    """Makes a device array for a step of the call itself."""
    return export_array(call, buffer, shape, dtype, is_for_user=False)

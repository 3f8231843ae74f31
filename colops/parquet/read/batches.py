"""Divides a read's chunks into batches, in the order in which they are to load."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...runtime.call import Call
from ..encodings.encoding_table import EncodingTrait, encodings_with
from ..format.descriptors import pick, scratch_bytes
from .page_table import OPEN_FILES, PageTable

# A read's scratch is about one batch for each private stream.
BATCH_BYTES = 192 * 2**20
# A job is long if one warp decompresses more than LONG_JOB_BYTES. Batches of chunks with long jobs are larger by
# the factor, so that few of them have to wait for a stream.
LONG_JOB_BYTES, LONG_BATCH_FACTOR = 2**18, 2

_WAITING_ENCODINGS = encodings_with(EncodingTrait.WAITS_FOR_SIZE)


class Batch(NamedTuple):
    """Chunks that are uploaded, decompressed and decoded together."""

    chunks: NDArray[Any]
    is_deferred: bool  # its pages stay on the device, and are decoded once all batches have loaded


def batches_of(call: Call, page_table: PageTable) -> list[Batch]:
    chunks, limit = page_table.chunks, call.memory.fit_to_limit(BATCH_BYTES)
    # Chunks whose decoding makes the host wait are decoded together at the end, so that a read waits only once.
    deferred = (chunks["encodings"] & _WAITING_ENCODINGS) != 0
    if _device_bytes(chunks).sum() <= limit and len(page_table.files) <= OPEN_FILES:
        return [Batch(chunks, is_deferred=bool(deferred.any()))] if len(chunks) else []
    batches = []
    for is_deferred in (False, True):
        chosen = pick(chunks, np.flatnonzero(deferred == is_deferred))
        batches += [Batch(part, is_deferred) for part in _divide(call, page_table, chosen)]
    return batches


def _device_bytes(chunks: NDArray[Any]) -> NDArray[Any]:
    """The device memory that each chunk's pages and decoded dictionary take."""
    return np.add(scratch_bytes(chunks) + chunks["heap_bytes"], chunks["dictionary_size"] * chunks["width"])


def _divide(call: Call, page_table: PageTable, chunks: NDArray[Any]) -> list[NDArray[Any]]:
    """Cuts chunks into batches. Long jobs go first, so that the end of a read does not wait for one."""
    sizes, limit = _device_bytes(chunks), call.memory.fit_to_limit(BATCH_BYTES)
    sizes[chunks["longest_job"] > LONG_JOB_BYTES] //= call.memory.fit_to_limit(LONG_BATCH_FACTOR * limit) // limit
    file_groups = page_table.file_numbers[chunks["number"]] // OPEN_FILES
    _, job_exponents = np.frexp(chunks["longest_job"])  # jobs within one power of two keep the order of the file
    order = np.lexsort((-job_exponents, file_groups))
    batch_numbers = (np.cumsum(sizes[order]) - sizes[order]) // limit
    starts = np.flatnonzero(np.diff(batch_numbers) | np.diff(file_groups[order])) + 1
    return [pick(chunks, numbers) for numbers in np.split(order, starts) if len(numbers)]

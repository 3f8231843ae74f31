"""Divides a read's chunks into batches, in the order in which they are to load."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...native import abi
from ...runtime.call import Call
from ..encodings.encoding_table import EncodingTrait, encodings_with
from ..format.descriptors import Physical, copy_of, pick, scratch_bytes
from .page_table import OPEN_FILES, PageTable

# A read's scratch is about one batch for each private stream.
BATCH_BYTES = 192 * 2**20
# A job is long if one warp decompresses more than LONG_JOB_BYTES. Batches of chunks with long jobs are larger by
# the factor, so that few of them have to wait for a stream.
LONG_JOB_BYTES, LONG_BATCH_FACTOR = 2**18, 2
# The most scratch that may stay allocated, until the read ends, for chunks whose dictionary pages load early.
DEFERRED_BYTES = 2**31

_DICTIONARY_PAGE, _ON_DEVICE = int(abi.enum("PageKind").DICTIONARY_PAGE), int(abi.enum("Decompression").ON_DEVICE)
_WAITING_ENCODINGS = encodings_with(EncodingTrait.WAITS_FOR_SIZE)


class Batch(NamedTuple):
    """Chunks that are uploaded, decompressed and decoded together."""

    chunks: NDArray[Any]  # copies, each of which may cover only some of the chunk's pages
    is_deferred: bool  # its pages stay on the device, and are decoded once all batches have loaded
    has_only_dictionaries: bool = False  # these decompress slowly, so no other batch may queue behind this one


def batches_of(call: Call, page_table: PageTable) -> list[Batch]:
    chunks, limit = page_table.chunks, call.memory.fit_to_limit(BATCH_BYTES)
    # Chunks whose decoding makes the host wait are decoded together at the end, so that a read waits only once.
    deferred = (chunks["encodings"] & _WAITING_ENCODINGS) != 0
    if _device_bytes(chunks).sum() <= limit and len(page_table.files) <= OPEN_FILES:
        return [Batch(chunks, is_deferred=bool(deferred.any()))] if len(chunks) else []
    early = _chunks_with_slow_dictionaries(call, page_table)
    dictionaries, rest = _split_off_dictionaries(page_table, early)
    deferred[early] = True
    batches = [Batch(dictionaries, is_deferred=True, has_only_dictionaries=True)] if len(early) else []
    for is_deferred in (False, True):
        chosen = pick(rest, np.flatnonzero(deferred == is_deferred))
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


def _chunks_with_slow_dictionaries(call: Call, page_table: PageTable) -> NDArray[Any]:
    """The numbers of the chunks whose dictionary pages are to load first, in a batch of their own.

    nvCOMP needs 60 ms for a dictionary of 1 MiB of distinct numbers, and 5 ms for the other pages of such a chunk.
    If the dictionaries start first, the rest of the read runs while they decompress.
    """
    chunks = page_table.chunks
    has_long_numbers = (chunks["longest_job"] > LONG_JOB_BYTES) & (chunks["physical"] != int(Physical.BYTE_ARRAY))
    in_last_files = page_table.file_numbers >= len(page_table.files) - OPEN_FILES
    numbers = np.flatnonzero(has_long_numbers & in_last_files & (call.device.lanes > 1))
    first_pages = pick(page_table.pages, chunks["first_page"][numbers])
    is_long = (first_pages["decompression"] == _ON_DEVICE) & (first_pages["size"] > LONG_JOB_BYTES)
    numbers = numbers[is_long & (first_pages["kind"] == _DICTIONARY_PAGE)]
    return numbers[np.cumsum(scratch_bytes(chunks)[numbers]) <= call.memory.fit_to_limit(DEFERRED_BYTES)]


def _split_off_dictionaries(page_table: PageTable, numbers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns the numbered chunks cut down to their dictionary page, and all chunks with those pages taken out."""
    dictionaries, rest = pick(page_table.chunks, numbers), copy_of(page_table.chunks)
    pages = pick(page_table.pages, dictionaries["first_page"])
    for name, share in (("pages", 1), ("uploaded_bytes", pages["stored_size"]), ("decompressed_bytes", pages["size"])):
        dictionaries[name] = share
        rest[name][numbers] -= share
    dictionaries["host_bytes"] = rest["longest_job"][numbers] = 0
    rest["first_page"][numbers] += 1
    return dictionaries, rest

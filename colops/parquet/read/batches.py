"""Divides a read's chunks into batches, in the order in which they are to load."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...native import abi
from ...runtime.call import Call
from ..format.descriptors import Encoding, copy_of, pick, scratch_bytes
from ..format.schema import Physical
from .page_table import OPEN_FILES, PageTable

# All streams' batches make up the scratch. Those with long jobs are larger, so that few wait for a stream.
BATCH_BYTES = 192 * 2**20
LONG_JOB_BYTES, LONG_BATCH_FACTOR = 2**18, 2
# The most scratch that is held for chunks whose dictionaries go ahead.
HELD_BYTES = 2**31

_DICTIONARY_PAGE, _ON_DEVICE = int(abi.enum("PageKind").DICTIONARY_PAGE), int(abi.enum("Route").ON_DEVICE)
_DELTA_BYTE_ARRAY = int(Encoding.DELTA_BYTE_ARRAY)


class Batch(NamedTuple):
    chunks: NDArray[Any]  # each may have only some of its pages
    is_held: bool  # it stays on the device, and is decoded when all batches have loaded
    is_slow: bool = False  # no other may queue behind it


def batches_of(call: Call, page_table: PageTable) -> list[Batch]:
    chunks, limit = page_table.chunks, call.memory.fit_to_limit(BATCH_BYTES)
    waits = chunks["encodings"] >> _DELTA_BYTE_ARRAY & 1  # its decoding waits, which a read does once
    if _sizes(chunks).sum() <= limit and len(page_table.files) <= OPEN_FILES:
        return [Batch(chunks, bool(waits.any()))] if len(chunks) else []
    ahead = _with_slow_dictionaries(call, page_table)
    dictionaries, rest = _without_dictionaries(page_table, ahead)
    waits[ahead] = True
    batches = [Batch(dictionaries, True, is_slow=True)] if len(ahead) else []
    for is_held in (False, True):
        batches += [
            Batch(own, is_held) for own in _split(call, page_table, pick(rest, np.flatnonzero(waits == is_held)))
        ]
    return batches


def _sizes(chunks: NDArray[Any]) -> NDArray[Any]:
    return np.add(scratch_bytes(chunks) + chunks["kept_bytes"], chunks["dictionary_size"] * chunks["width"])


def _split(call: Call, page_table: PageTable, chunks: NDArray[Any]) -> list[NDArray[Any]]:
    """Long jobs go first, so that the end of a read does not wait for one."""
    sizes, limit = _sizes(chunks), call.memory.fit_to_limit(BATCH_BYTES)
    sizes[chunks["longest_job"] > LONG_JOB_BYTES] //= call.memory.fit_to_limit(LONG_BATCH_FACTOR * limit) // limit
    file_groups = page_table.file_numbers[chunks["number"]] // OPEN_FILES
    order = np.lexsort((-np.frexp(chunks["longest_job"])[1], file_groups))
    batch_numbers = (np.cumsum(sizes[order]) - sizes[order]) // limit
    starts = np.flatnonzero(np.diff(batch_numbers) | np.diff(file_groups[order])) + 1
    return [pick(chunks, numbers) for numbers in np.split(order, starts) if len(numbers)]


def _with_slow_dictionaries(call: Call, page_table: PageTable) -> NDArray[Any]:
    """The chunks whose dictionary pages are to start first, in a batch of their own.

    nvCOMP needs 60 ms for 1 MiB of distinct numbers, and 5 ms for the other pages of such a chunk. So the rest of
    the read can pass meanwhile.
    """
    chunks = page_table.chunks
    may = (chunks["longest_job"] > LONG_JOB_BYTES) & (chunks["physical"] != int(Physical.BYTE_ARRAY))
    numbers = np.flatnonzero(
        may & (page_table.file_numbers >= len(page_table.files) - OPEN_FILES) & (call.device.lanes > 1)
    )
    first = pick(page_table.pages, chunks["first_page"][numbers])
    is_long = (first["route"] == _ON_DEVICE) & (first["size"] > LONG_JOB_BYTES)
    numbers = numbers[is_long & (first["kind"] == _DICTIONARY_PAGE)]
    return numbers[np.cumsum(scratch_bytes(chunks)[numbers]) <= call.memory.fit_to_limit(HELD_BYTES)]


def _without_dictionaries(page_table: PageTable, numbers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Those chunks with only their first page, and all chunks without these pages."""
    heads, rest = pick(page_table.chunks, numbers), copy_of(page_table.chunks)
    pages = pick(page_table.pages, heads["first_page"])
    for name, own in (("pages", 1), ("arriving_bytes", pages["stored_size"]), ("inflated_bytes", pages["size"])):
        heads[name] = own
        rest[name][numbers] -= own
    heads["host_bytes"] = rest["longest_job"][numbers] = 0
    rest["first_page"][numbers] += 1
    return heads, rest

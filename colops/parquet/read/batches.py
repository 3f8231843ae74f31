"""Divides a read's chunks into batches, in the order in which they are to load."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...runtime.call import Call
from ..encodings.encoding_table import WAITING_ENCODINGS
from ..format.descriptors import pick, scratch_bytes
from .page_table import OPEN_FILES, PageTable

# A read's scratch is about one batch for each private stream.
BATCH_BYTES = 192 * 2**20
# The device works on one batch while the next is uploaded. So on a GPU a smaller read has this many batches all the
# same, unless that makes them smaller than the least size, which would not repay the Python that each one costs.
FEWEST_BATCHES, LEAST_BATCH_BYTES = 8, 48 * 2**20
# A job is long if one warp decompresses more than LONG_JOB_BYTES. Batches of chunks with long jobs are larger by
# the factor, so that few of them have to wait for a stream.
LONG_JOB_BYTES, LONG_BATCH_FACTOR = 2**18, 2


def batches_of(call: Call, page_table: PageTable) -> list[NDArray[Any]]:
    """A batch is copies of chunks that are uploaded, decompressed and decoded together."""
    chunks = page_table.chunks
    sizes = np.add(scratch_bytes(chunks) + chunks["heap_bytes"], chunks["dictionary_size"] * chunks["width"])
    total, limit = int(sizes.sum()), call.memory.fit_to_limit(BATCH_BYTES)
    if total <= min(limit, LEAST_BATCH_BYTES) and len(page_table.files) <= OPEN_FILES:
        return [chunks] if len(chunks) else []
    has_long_jobs = chunks["longest_job"] > LONG_JOB_BYTES
    sizes[has_long_jobs] //= call.memory.fit_to_limit(LONG_BATCH_FACTOR * limit) // limit
    if call.device.lanes > 1 and not has_long_jobs.any():
        limit = min(limit, max(total // FEWEST_BATCHES + 1, LEAST_BATCH_BYTES))
    # What takes longest after its upload goes first, so that the end of the read does not wait for it. Otherwise
    # chunks keep the order of the file.
    _, job_exponents = np.frexp(chunks["longest_job"] * has_long_jobs)
    file_groups = page_table.file_numbers // OPEN_FILES
    order = np.lexsort((chunks["encodings"] & WAITING_ENCODINGS == 0, -job_exponents, file_groups))
    batch_numbers = (np.cumsum(sizes[order]) - sizes[order]) // limit
    starts = np.flatnonzero(np.diff(batch_numbers) | np.diff(file_groups[order])) + 1
    return [pick(chunks, numbers) for numbers in np.split(order, starts)]

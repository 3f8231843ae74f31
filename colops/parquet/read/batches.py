"""Divides a read's chunks into batches, in the order in which they are to load."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...native import library
from ...runtime.call import Call
from ..codecs.codec_table import CODECS
from ..encodings.encoding_table import WAITING_ENCODINGS
from ..format.descriptors import scratch_bytes
from .page_table import PageTable

# A read's scratch is about one batch for each private stream. Decompression needs large batches to fill the device.
BATCH_BYTES = 320 * 2**20
# On `cpu`, a batch has this much for each thread. Scratch that is not reused costs a page fault wherever it is touched.
HOST_THREAD_BYTES = 12 * 2**20
# The device has nothing to do while the first batch is uploaded, and the bus nothing while the last is decoded.
UPLOAD_BYTES = 96 * 2**20
# So on a GPU a smaller read has this many batches all the same, unless that makes them smaller than the least size,
# which would not repay the Python that each one costs. More would slow threads that read at once, which share the GIL.
# Reads from `read_ahead` are not split for this, since they overlap each other.
FEWEST_BATCHES, LEAST_BATCH_BYTES = 2, 40 * 2**20
# A job is long if one warp decompresses more than LONG_JOB_BYTES. Batches of chunks with long jobs are larger by
# the factor, so that few of them have to wait for a stream.
LONG_JOB_BYTES, LONG_BATCH_FACTOR = 2**18, 2
# The least number of streams for a read whose batches wait for the size of their strings, and so keep a stream longer.
WAITING_STREAMS = 5

ChunkNumbers = slice | NDArray[Any]  # a slice spares copies of the chunks


def stream_count(page_table: PageTable) -> int:
    """Returns the number of streams that the slowest of the codecs and encodings needs."""
    chunks = page_table.chunks
    codecs = np.flatnonzero(np.bincount(chunks["codec"][chunks["pages"] > 0])).tolist()
    least = WAITING_STREAMS if (chunks["encodings"] & WAITING_ENCODINGS).any() else 1
    return max([least, *(CODECS[codec].streams for codec in codecs)])


def batches_of(call: Call, page_table: PageTable) -> list[ChunkNumbers]:
    """Divides the chunks into batches, each of which is uploaded, decompressed and decoded together."""
    chunks = page_table.chunks
    sizes = np.add(scratch_bytes(chunks) + chunks["heap_bytes"], chunks["dictionary_size"] * chunks["width"])
    waits = chunks["encodings"] & WAITING_ENCODINGS != 0
    sizes += sizes // 2 * waits  # their strings' size is not known yet, so this adds half as an estimate
    largest = BATCH_BYTES if call.device.lanes > 1 else min(BATCH_BYTES, library.THREADS * HOST_THREAD_BYTES)
    total, limit = int(sizes.sum()), call.memory.fit_to_limit(largest)
    if total <= min(limit, LEAST_BATCH_BYTES):
        return [slice(None)] if len(chunks) else []
    longest_jobs = chunks["longest_job"].copy()
    has_long_jobs = longest_jobs > LONG_JOB_BYTES
    shares = sizes / limit  # of a batch
    splits_to_overlap = call.device.lanes > 1 and not call.context._reads_ahead
    if splits_to_overlap:
        shares = np.maximum(shares, (chunks["limit"] - chunks["start"]) / UPLOAD_BYTES)
    shares[has_long_jobs] /= call.memory.fit_to_limit(LONG_BATCH_FACTOR * limit) // limit
    count = int(np.ceil(shares.sum()))
    if splits_to_overlap and not has_long_jobs.any():
        count = max(count, min(FEWEST_BATCHES, total // LEAST_BATCH_BYTES + 1))
    # What takes longest after its upload goes first, so that the end of the read does not wait for it. Otherwise
    # chunks keep the order of the file.
    _, job_exponents = np.frexp(longest_jobs * has_long_jobs)
    order = np.argsort(-2 * job_exponents - waits, kind="stable")
    ends = np.cumsum(shares := shares[order])
    batch_numbers = ((ends - shares / 2) * (count / ends[-1])).astype(np.int64)
    bounds = [0, *(np.flatnonzero(np.diff(batch_numbers)) + 1).tolist(), len(order)]
    if len(bounds) > 3 and not has_long_jobs.any() and 0 < (waiting := int(waits.sum())) < len(order):
        # The other chunks' kernels would delay a batch's wait, so the nearest bound moves to where those begin.
        bounds[min(range(1, len(bounds) - 1), key=lambda number: abs(bounds[number] - waiting))] = waiting
    ranges = [slice(*pair) for pair in itertools.pairwise(bounds)]
    is_in_order = (np.diff(order) == 1).all()
    return [numbers if is_in_order else order[numbers] for numbers in ranges]

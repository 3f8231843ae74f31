"""Cuts a table into row groups, and those into batches, by the estimated size of its rows as PLAIN."""

from __future__ import annotations

import bisect
import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...layout.storage import ColumnView, Storage
from ...layout.table_data import TableData, validity_address, values_address
from ...layout.types import Kind
from ...native import abi
from ...runtime.call import Call
from ...runtime.launch import launcher
from ...runtime.memory.allocation import Buffer
from ...runtime.transfers import download, upload
from ..format.descriptors import runs_within
from .file_schema import FileSchema, WrittenNode
from .options import WriteOptions

# By default a row group ends at whichever of these it reaches first.
ROW_GROUP_ROWS, ROW_GROUP_BYTES, COLUMN_BYTES = 2**20, 2**29, 2**27
# A batch needs about three times its size as scratch. On `cpu`, scratch that is not reused costs page faults.
BATCH_BYTES, HOST_BATCH_BYTES = 160 * 2**20, 2**24
STREAMS = 3  # one for each step in which a batch has work on the device
_LEVEL_BYTES, _CHUNK_BYTES = 4, 2**12  # for the scratch that a level or a chunk needs, however small it is
_NULL_BYTES = 2  # a null in a column of numbers needs only some of that
# Sizes are summed between up to this many sampled rows. With many columns there are fewer samples, so that the sums are
# no more than the usual number, but still a sample for each _SAMPLE_ROWS.
_MOST_SAMPLES, _USUAL_SUMS, _SAMPLE_ROWS = 2**12, 2**15, 2**14
_PAGE_OVERHEAD = 220  # the most bytes that a page's header, its checksum and its entries in the page index take
_TINY_SHARE, _TINY_FACTOR = 1 / 16, 3  # after pages of under this share of their estimate, batches grow by the factor
_ENTRY_SCRATCH, _FEW_PRESETS = 16, 256  # the bytes of a dictionary entry's slots; and as in page_plan.h
_REFINED_SHARE = 0.85  # of a file, for each part of a row group that was too large for one
_FIRST_BATCH_SHARE = 0.4  # of the usual size, if a row group is divided: the file is idle until that batch is done

_launch_sum_row_sizes = launcher("sum_row_sizes")
_VARYING_COLUMN = abi.dtype("VaryingColumn")
_Varying = tuple[int, int, int, int]  # its fields


class Batch(NamedTuple):
    """Some row groups, or some columns of one."""

    bounds: NDArray[np.int64]  # the first row of each row group, and the end of the last
    partitions: list[int]  # the number of each row group's partition
    columns: slice
    column_bytes: list[float]  # the estimated size of each of `columns`


class RowSizes:
    """Estimates the size of any range of rows. Making it waits, to sum strings and lists between sampled rows.

    `order` has the rows as 32-bit numbers, if they are to be written in another order.
    """

    def __init__(
        self, call: Call, nodes: Sequence[WrittenNode], data: TableData, order: Buffer | None, options: WriteOptions
    ) -> None:
        rows, fixed, firsts = data.length, [], {}  # firsts has each column's first place in `varying`
        # Nulls are counted only where that may save batches. It would make the bound on a small file's size unsure.
        counts_nulls = rows * data.acquire(call).layout.row_bytes > BATCH_BYTES and not options.max_file_bytes
        varying: list[_Varying] = []
        for number, (node, view) in enumerate(zip(nodes, data.columns, strict=True)):
            first = len(varying)
            if counts_nulls and view.storage.validity and node.kind is Kind.FIXED:
                varying.append(
                    (0, validity_address(call, view), 1, max(view.storage.width, _LEVEL_BYTES) - _NULL_BYTES)
                )
                fixed.append(float(_NULL_BYTES))
            else:
                fixed.append(_fixed_bytes(call, node, view, 1, varying))
            if len(varying) > first:
                firsts[number] = first
        step = -(-rows // min(_MOST_SAMPLES, max(_USUAL_SUMS // (len(varying) + 1), rows // _SAMPLE_ROWS, 1))) or 1
        self._fixed, self._varying = np.array(fixed, np.float64), list(firsts)
        presets = [own for pair in zip(nodes, data.columns, strict=True) for own in _presets(*pair)]
        self.preset_entries, self.preset_bytes = np.reshape(presets, (-1, 2)).sum(axis=0).tolist()
        self._step, self._samples = step, np.append(np.arange(0, rows, step), rows)
        sums = _sum_row_sizes(call, varying, order, rows, step)
        self._between = sums if len(firsts) == len(varying) else np.add.reduceat(sums, list(firsts.values()))
        self._before = np.cumsum(self._between, axis=1) - self._between
        self._all_before = np.append(0, np.cumsum(self._between.sum(axis=0))) + self._fixed.sum() * self._samples

    def before(self, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        """Returns the size of all the rows before each of `rows`."""
        return np.interp(rows, self._samples, self._all_before)

    def by_column(self, start: int, stop: int) -> list[float]:
        sizes = self._fixed * (stop - start)
        if self._varying:
            sizes[self._varying] += self._varying_before(stop) - self._varying_before(start)
        return list(sizes.tolist())

    def _varying_before(self, row: int) -> NDArray[np.float64]:
        sample = min(row // self._step, len(self._samples) - 2)
        first, end = self._samples[sample : sample + 2].tolist()
        return self._before[:, sample] + (row - first) / (end - first) * self._between[:, sample]

    def cuts(self, start: int, stop: int, most_rows: int, cumulative: NDArray[np.float64] | None) -> Iterator[int]:
        """Yields the first row of each row group. `cumulative` is the result of `cumulative_sizes`."""
        while start < stop:
            yield start
            end = start + most_rows
            if cumulative is not None and (full := np.interp(start, self._samples, cumulative) + 1) < cumulative[-1]:
                end = min(end, max(int(np.interp(full, cumulative, self._samples)), start + 1))
            start = end

    def cumulative_sizes(self, group_bytes: float, column_bytes: float) -> NDArray[np.float64] | None:
        """Returns the size before each sampled row, counted in full row groups, or None if one row group holds all."""
        rows = np.diff(self._samples)
        largest = np.maximum(
            (self._between + np.outer(self._fixed[self._varying], rows)).max(0, initial=0), self._fixed.max() * rows
        )
        shares = np.maximum(np.diff(self._all_before) / group_bytes, largest / column_bytes)
        return np.append(0, np.cumsum(shares)) if shares.sum() > 1 else None


def _sum_row_sizes(
    call: Call, varying: list[_Varying], order: Buffer | None, rows: int, step: int
) -> NDArray[np.int64]:
    """Returns a row for each item of `varying`, with the size of each `step` rows. Waits."""
    count, use = -(-rows // step), call.memory.use
    sums = call.memory.allocate(8 * count * len(varying))
    if varying:
        columns = upload(call, np.array(varying, _VARYING_COLUMN))
        fields = {"columns": use(columns), "order": use(order), "sums": use(sums)}
        _launch_sum_row_sizes(call, count * len(varying), rows=rows, rows_per_sum=step, **fields)
    return download(call, [sums])[0].view(np.int64).reshape(len(varying), count)


def _fixed_bytes(call: Call, node: WrittenNode, view: ColumnView, repeat: int, varying: list[_Varying]) -> float:
    """Returns the bytes that every row has. Adds strings and lists to `varying`."""
    storage = view.storage
    if storage.children:
        pairs = zip(node.children, view.children(), strict=True)
        more = _LEVEL_BYTES * repeat * storage.repeat * (node.kind is Kind.FIXED_LIST)
        return more + sum(_fixed_bytes(call, child, own, repeat * storage.repeat, varying) for child, own in pairs) or 1
    if node.kind is Kind.LIST:
        varying.append(
            (
                values_address(call, view),
                validity_address(call, view),
                repeat,
                int(_mean_bytes(storage.heap.first_content())) + _LEVEL_BYTES,
            )
        )
    elif node.kind is Kind.BYTES:
        varying.append((values_address(call, view), validity_address(call, view), repeat, 0))
    elif node.kind is Kind.DICTIONARY:
        return repeat * _mean_bytes(storage)
    return repeat * max(node.leaf.stored.width if node.leaf else 0, _LEVEL_BYTES)


def _presets(node: WrittenNode, view: ColumnView) -> Iterator[tuple[int, float]]:
    """Yields the entries and the bytes of each dictionary that every row group stores whole, however few its rows."""
    storage = view.storage
    if storage.children:
        for pair in zip(node.children, view.children(), strict=True):
            yield from _presets(*pair)
    elif node.kind is Kind.LIST and isinstance(items := storage.heap.first_content(), Storage):
        yield from _presets(node.children[0], ColumnView(items))
    elif node.kind is Kind.DICTIONARY and node.leaf and node.leaf.tries_dictionary:
        entries = sum(segment.length for _, segment in storage.heap.segments())
        if node.is_ordered or entries <= _FEW_PRESETS:
            yield entries, entries * _mean_bytes(storage)


def _mean_bytes(storage: Storage) -> float:
    """Returns a guess at the size of one row, from the sizes of heaps."""
    if storage.children:
        return storage.repeat * sum(map(_mean_bytes, storage.children))
    content, own = storage.heap.first_content(), max(storage.width, _LEVEL_BYTES)
    if isinstance(content, Storage) and storage.width == 8:  # a dictionary
        return _mean_bytes(content)
    per_row = sum(segment.length for _, segment in storage.heap.segments()) / max(storage.length, 1)
    return own + per_row * (_mean_bytes(content) + _LEVEL_BYTES if isinstance(content, Storage) else 1)


class BatchPlan:
    """Yields the batches of a write. No row group has rows of two partitions.

    While `has_tiny_pages`, a batch needs little scratch but for its dictionaries' slots, so the next ones are larger.
    """

    def __init__(
        self,
        call: Call,
        data: TableData,
        row_sizes: RowSizes,
        partition_bounds: Sequence[int],
        schema: FileSchema,
        options: WriteOptions,
        is_file_idle: bool,
    ) -> None:
        self._row_sizes, self._options, self.is_file_idle, self.has_tiny_pages = row_sizes, options, is_file_idle, False
        # Each batch costs the same Python. So a `memory_limit` lets fewer go at once before it makes them smaller.
        room = _room_for_batches(call, data)
        self._batch_bytes = min(BATCH_BYTES if call.device.lanes > 1 else HOST_BATCH_BYTES, room)
        self.most_at_once = room // self._batch_bytes
        self._tiny_batch_bytes = min(_TINY_FACTOR * self._batch_bytes, room // min(self.most_at_once, STREAMS))
        cumulative = row_sizes.cumulative_sizes(*_size_limits(room, schema, options))
        most_rows = options.row_group_rows or ROW_GROUP_ROWS
        cuts = [list(row_sizes.cuts(*ends, most_rows, cumulative)) for ends in itertools.pairwise(partition_bounds)]
        presets = row_sizes.preset_bytes + _ENTRY_SCRATCH * row_sizes.preset_entries
        self._group_bytes = _CHUNK_BYTES * schema.leaf_count + presets
        # What a file takes however few its rows. Compression may lessen it, so `refined` lowers it.
        self._least_file_bytes = _empty_file_bytes(schema) + row_sizes.preset_bytes
        self._set_row_groups(cuts, range(len(cuts)), partition_bounds[-1])

    def _set_row_groups(self, cuts: list[list[int]], partitions: Sequence[int], end: int) -> None:
        """Takes the first rows of row groups, in a list for each of `partitions`."""
        self._partitions = [number for number, own in zip(partitions, cuts, strict=True) for _ in own]
        self._bounds = np.array([*itertools.chain(*cuts), end], np.int64)
        before = self._row_sizes.before(self._bounds) + self._group_bytes * np.arange(len(self._bounds))
        self._bytes_before = before.tolist()

    def refined(self, batch: Batch, file_sizes: NDArray[np.int64]) -> BatchPlan | None:
        """Returns a plan for the batch's rows in smaller row groups, or None if it keeps to `max_file_bytes`.

        `file_sizes` has the size of a file with just one of its row groups, for each. If even a file of no rows would
        be too large, the limit counts only for the rows.
        """
        if not (limit := self._options.max_file_bytes):
            return None
        least = self._least_file_bytes = min(self._least_file_bytes, int(file_sizes.min()))
        room = limit - least if least < _REFINED_SHARE * limit else max(limit, least)
        rows = np.diff(batch.bounds)
        is_too_large = (file_sizes > least + room) & (rows > 1)
        if not is_too_large.any():
            return None
        counts = np.where(is_too_large, np.minimum((file_sizes - least) // (_REFINED_SHARE * room) + 1, rows), 1)
        groups = zip(batch.bounds.tolist(), rows.tolist(), counts.astype(np.int64).tolist(), strict=False)
        cuts = [[start + size * n // count for n in range(count)] for start, size, count in groups]
        (finer := copy.copy(self))._set_row_groups(cuts, batch.partitions, int(batch.bounds[-1]))
        return finer

    def note_pages(self, batch: Batch, page_bytes: int) -> None:
        self.has_tiny_pages = page_bytes < _TINY_SHARE * sum(batch.column_bytes)

    def __iter__(self) -> Iterator[Batch]:
        stop, before, limit = 0, self._bytes_before, self._batch_bytes
        while (start := stop) < len(self._partitions):
            most = self._tiny_batch_bytes if self.has_tiny_pages else limit
            stop = max(bisect.bisect_right(before, before[start] + most) - 1, start + 1)
            bounds = self._bounds[start : stop + 1]
            sizes = self._row_sizes.by_column(int(bounds[0]), int(bounds[-1]))
            # With `max_file_bytes`, the size of a whole row group decides which file it goes to.
            is_whole = stop - start > 1 or self._options.max_file_bytes
            head_start = limit * (1 - _FIRST_BATCH_SHARE) * (start == 0 and self.is_file_idle and sum(sizes) > limit)
            for columns in [slice(None)] if is_whole else runs_within([head_start + sizes[0], *sizes[1:]], limit):
                yield Batch(bounds, self._partitions[start:stop], columns, sizes[columns])


def _room_for_batches(call: Call, data: TableData) -> int:
    """Returns the most bytes that the batches under way may have together."""
    if (limit := call.memory.budget.limit) is None:
        return 2**62
    beside_table = (limit - data.nbytes()) // 8  # the rest of what the table leaves is for their scratch
    return min(max(beside_table, limit // 32), limit // 12) + 1


def _empty_file_bytes(schema: FileSchema) -> int:
    """Returns about the size of a file with one row group, apart from its values."""
    # A chunk has a dictionary page, statistics and a last page that may be short.
    return schema.footer_bytes + schema.row_group_footer_bytes + 420 * schema.leaf_count


def _size_limits(batch_room: int, schema: FileSchema, options: WriteOptions) -> tuple[float, float]:
    """Returns the most bytes of a row group, and of one column in it."""
    column = np.inf if options.row_group_rows else min(COLUMN_BYTES, batch_room)
    if not (size := options.max_file_bytes):
        return np.inf if options.row_group_rows else ROW_GROUP_BYTES, column
    room = (size - _empty_file_bytes(schema)) / (1 + 2 * _PAGE_OVERHEAD / options.page_bytes)  # pages are half full
    return min(max(0.9 * room, size / 8), BATCH_BYTES, batch_room), column

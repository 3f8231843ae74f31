"""Tables in partitions, on Dask's workers: one for each GPU, on one machine or many.

Each task runs on its worker's current GPU, or on `cpu`, and raises its own kernels' errors.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import dask
import numpy as np
from dask.delayed import Delayed

from ..copying.compact import compact
from ..copying.concat import concat
from ..copying.gather import gather as gather_here
from ..copying.gather import policy_of
from ..copying.inputs import index_column
from ..errors import OutOfBoundsError
from ..frame.column import Column
from ..frame.frame import Frame
from ..frame.to_column import column
from ..parquet.read.page_table import RowGroup
from ..parquet.reader import Decompress, Reader
from ..parquet.scan.dataset import Dataset
from ..parquet.scan.files import find_files
from ..runtime.call import Call
from ..runtime.current import current_context
from . import serializers

__all__ = ["Partitions", "gather", "read_parquet"]

serializers.register_sending()


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    with current_context():
        return function(*arguments)


def _later(function: Callable[..., Any], *arguments: Any, outputs: int | None = None) -> Any:
    name = getattr(function, "__name__", "map").strip("_<>")
    return dask.delayed(_task, name=f"colops-{name}", nout=outputs, pure=False)(function, *arguments)


class Partitions:
    """Tables, columns or arrays that lie end to end. `parts` has a `Delayed` or a future for each.

    `lengths` are their numbers of rows, if known. Without them, a `gather` from these holds all at once.

    >>> parts = colops.dask.Partitions([dask.delayed(colops.column)([n]) for n in (1, 2)])
    >>> parts.compute(scheduler="sync").to_numpy()
    array([1, 2])
    """

    def __init__(self, parts: Iterable[Any], lengths: Sequence[int] | None = None) -> None:
        self.parts: list[Delayed] = [dask.delayed(part) for part in parts]
        self.lengths = None if lengths is None else list(lengths)
        if not self.parts or (lengths is not None and len(lengths) != len(self.parts)):
            raise ValueError("there must be at least one part, and a length for each or for none")

    def __repr__(self) -> str:
        return f"<colops.dask.Partitions of {len(self.parts):,} parts>"

    def map(self, function: Callable[..., Any], *others: Partitions) -> Partitions:
        """`function` of each part, and of the same part of any others. Nothing runs yet, and no length is known.

        >>> trees = colops.dask.read_parquet("trees.parquet", max_bytes=1)
        >>> trees.map(lambda part: part["height"][:1]).compute(scheduler="sync").to_numpy()
        array([35, 40])
        """
        if any(len(other.parts) != len(self.parts) for other in others):
            raise ValueError(f"each must have {len(self.parts)} parts, not {[len(other.parts) for other in others]}")
        together = zip(self.parts, *(other.parts for other in others), strict=True)
        return Partitions(_later(function, *parts) for parts in together)

    def persist(self, **options: Any) -> Partitions:
        """Starts to compute the parts, and keeps them on the workers. `options` go to `dask.persist`.

        >>> colops.dask.read_parquet("trees.parquet").persist(scheduler="sync").lengths
        [3]
        """
        return Partitions(dask.persist(*self.parts, **options), self.lengths)

    def compute(self, **options: Any) -> Any:
        """All parts joined, on this process's current device, once their tasks have ended. `options` go to Dask.

        >>> colops.dask.read_parquet("trees.parquet", max_bytes=1).compute(scheduler="sync").num_rows
        3
        """
        device, parts = current_context().device, dask.compute(*self.parts, **options)
        return concat(part.to(device) if isinstance(part, Frame) else part for part in parts)


def read_parquet(
    source: Any,
    *,
    max_bytes: int = 2**30,
    columns: Sequence[str] | None = None,
    filters: Any = None,
    decompress: Decompress = "auto",
    verify_checksums: bool = False,
) -> Partitions:
    """A part for each batch that `ParquetFile.iter_batches` would give. Only footers are read now.

    `source` is paths or URLs that every worker shares. Damage in a page, or a change to a local file, is a
    `ParquetError` from the task that reads it.

    >>> colops.dask.read_parquet("trees.parquet", max_bytes=1).lengths
    [2, 1]
    """
    if any(
        not isinstance(one, (str, os.PathLike)) for one in (source if isinstance(source, (list, tuple)) else [source])
    ):
        raise TypeError("workers read paths and URLs, not bytes or file objects")
    dataset = Dataset(find_files(source))
    options = (columns if isinstance(columns, str | None) else list(columns), filters, decompress, verify_checksums)
    batches = Reader(dataset, *options).batches(None, max_bytes) or [[]]
    parts = [_later(_Batch(dataset, groups, options).read) for groups in batches]
    return Partitions(parts, [sum(group.rows for group in groups) for groups in batches] if filters is None else None)


class _Batch:
    """It names its own files and the first, which gives the schema, so that no task lists the data set again."""

    def __init__(self, dataset: Dataset, groups: list[RowGroup], options: tuple[Any, ...]) -> None:
        numbers = sorted({0, *(group.file_number for group in groups)})
        self._files = [dataset.files[number] for number in numbers]
        self._partitions = {name: values.take(numbers) for name, values in dataset.partitions.items()}
        self._places = [(numbers.index(group.file_number), group.number) for group in groups]
        self._options = options

    def read(self) -> Any:
        with Call("read_parquet") as call:
            dataset = Dataset(self._files, self._partitions)
            groups = [RowGroup(dataset.footer(file), number, file) for file, number in self._places]
            return Reader(dataset, *self._options).read(call, groups)


def gather(source: Partitions, indices: Any, *, out_of_bounds: Literal["raise", "null"] = "raise") -> Partitions:
    """`colops.gather` by row numbers that count across all parts of `source`. Nothing runs yet.

    `indices` are `Partitions` of integer columns or arrays, and the result has a part for each. Any other indices
    make one part. Workers send each other only the rows that are asked for, and none passes through the client.

    A bad index is an `OutOfBoundsError` when the result is computed. It names the row within its part.

    >>> heights = colops.dask.read_parquet("trees.parquet", max_bytes=1).map(lambda part: part["height"])
    >>> colops.dask.gather(heights, [-1, 0]).compute(scheduler="sync").to_numpy()
    array([40, 35])
    """
    outside_fails = bool(policy_of(out_of_bounds))
    if not isinstance(source, Partitions):
        raise TypeError(f"the source must be Partitions, not a {type(source).__name__}")
    if not isinstance(indices, Partitions):
        indices = Partitions([dask.delayed(indices, traverse=False)])
    lengths = source.lengths or dask.delayed(list)([dask.delayed(len)(part) for part in source.parts])
    known: Any = source.lengths or [None] * len(source.parts)
    results = []
    for own in indices.parts:
        order, *requests = _later(_route, own, lengths, outside_fails, outputs=len(source.parts) + 1)
        pieces = [_later(_piece, *arguments) for arguments in zip(source.parts, known, requests, strict=True)]
        results.append(_later(_assemble, pieces, order))
    return Partitions(results, indices.lengths)


def _route(indices: Any, lengths: list[int], outside_fails: bool) -> list[Column]:
    """Where each row will be among the pieces, and then the rows that each part is to give."""
    xp, (*starts, total) = current_context().array_module, itertools.accumulate(lengths, initial=0)
    with Call("gather") as call:
        given = index_column(call, indices, total, outside_fails)
    numbers, present = given.to_array(fill_null=0), given.is_valid()
    rows = numbers.astype(np.int64)
    found = present & (rows < total) & (rows >= (-total if numbers.dtype.kind == "i" else 0))
    if outside_fails and (outside := present & ~found).any():
        row = int(outside.argmax())
        raise OutOfBoundsError(f"index {numbers[row]} in row {row} of a part is outside [-{total}, {total})")
    rows = xp.where(rows < 0, rows + total, rows)
    owners = xp.where(found, xp.searchsorted(xp.asarray(starts), rows, "right") - 1, len(starts))
    by_owner = xp.argsort(owners)
    bounds = xp.searchsorted(owners[by_owner], xp.arange(len(starts) + 1)).tolist()
    places = xp.empty_like(by_owner)
    places[by_owner] = xp.arange(len(rows))
    order = column(places) if bounds[-1] == len(rows) else column(places, valid=found)
    ranges = zip(starts, itertools.pairwise(bounds), strict=True)
    return [order, *(column(rows[by_owner[first:last]] - start) for start, (first, last) in ranges)]


def _piece(part: Any, length: int | None, rows: Column) -> Any:
    if length not in (None, len(part)):
        raise ValueError(f"a part has {len(part)} rows, but its length was given as {length}")
    return compact(gather_here(part, rows))  # so that it does not hold the whole part's strings


def _assemble(pieces: list[Any], order: Column) -> Any:
    return gather_here(concat(pieces), order)

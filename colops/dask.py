"""Tables in partitions, on Dask's workers: one for each GPU, on one machine or many.

Each task runs on its worker's current GPU, or on `cpu`, and raises its own kernels' errors.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import dask
import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from . import serializers
from .copying.concat import concat
from .copying.gather import gather as gather_here
from .errors import OutOfBoundsError
from .frame.column import Column
from .frame.to_column import column
from .parquet.dataset import Dataset
from .parquet.reader import Decompress, Reader
from .runtime.call import Call
from .runtime.context import current_context

__all__ = ["Partitions", "gather", "read_parquet"]

serializers.register_sending()


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    with current_context():
        return function(*arguments)


def _later(function: Callable[..., Any], *arguments: Any, outputs: int | None = None) -> Any:
    name = getattr(function, "__name__", "map").strip("_<>")
    return dask.delayed(_task, name=f"colops-{name}", nout=outputs, pure=False)(function, *arguments)


class Partitions:
    """Tables or columns that lie end to end. `parts` has a `Delayed` or a future for each.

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
        """`function` of each part, and of the same part of any others. Nothing runs yet.

        >>> trees = colops.dask.read_parquet("trees.parquet", max_bytes=1)
        >>> trees.map(lambda part: part["height"][:1]).compute(scheduler="sync").to_numpy()
        array([35, 40])
        """
        together = zip(self.parts, *(other.parts for other in others), strict=True)
        return Partitions(_later(function, *parts) for parts in together)

    def persist(self, **options: Any) -> Partitions:
        """Starts to compute the parts, and keeps them on the workers. `options` go to `dask.persist`.

        >>> colops.dask.read_parquet("trees.parquet").persist(scheduler="sync").lengths
        [3]
        """
        return Partitions(dask.persist(*self.parts, **options), self.lengths)

    def compute(self, **options: Any) -> Any:
        """All parts joined, on this process's current device. Waits. `options` go to `dask.compute`.

        >>> colops.dask.read_parquet("trees.parquet", max_bytes=1).compute(scheduler="sync").num_rows
        3
        """
        return concat(part.to(current_context().device) for part in dask.compute(*self.parts, **options))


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

    `source` must name the same files on every worker. Damage in a page is raised by the task that reads it.

    >>> colops.dask.read_parquet("trees.parquet", max_bytes=1).lengths
    [2, 1]
    """
    dataset, options = Dataset(source), (columns, filters, decompress, verify_checksums)
    batches = Reader(dataset, *options).batches(None, max_bytes) or [[]]
    shared = dask.delayed((source, [file.name for file in dataset.files], *options), traverse=False)
    parts = [_later(_read, shared, [(group.file_number, group.number) for group in batch]) for batch in batches]
    return Partitions(parts, [sum(group.rows for group in batch) for batch in batches] if filters is None else None)


def _read(shared: tuple[Any, ...], places: list[tuple[int, int]]) -> Any:
    source, names, *options = shared
    dataset = Dataset(source)
    if [file.name for file in dataset.files] != names:
        raise dataset.files[0].changed()
    with Call("read_parquet") as call:
        return Reader(dataset, *options).read(call, dataset.row_groups_at(places))


def gather(source: Partitions, indices: Any, *, out_of_bounds: Literal["raise", "null"] = "raise") -> Partitions:
    """`colops.gather` by row numbers that count across all parts of `source`. Nothing runs yet.

    `indices` are `Partitions` of integer columns or arrays, and the result has a part for each. Any other indices
    make one part. Workers send each other only the rows that are asked for, and none passes through the client.

    >>> heights = colops.dask.read_parquet("trees.parquet", max_bytes=1).map(lambda part: part["height"])
    >>> colops.dask.gather(heights, [-1, 0]).compute(scheduler="sync").to_numpy()
    array([40, 35])
    """
    if out_of_bounds not in ("raise", "null"):
        raise ValueError(f'out_of_bounds is "raise" or "null", not {out_of_bounds!r}')
    if not isinstance(indices, Partitions):
        indices = Partitions([dask.delayed(indices, traverse=False)])
    lengths = source.lengths or dask.delayed(list)([dask.delayed(len)(part) for part in source.parts])
    results = []
    for own in indices.parts:
        order, *requests = _later(_route, own, lengths, out_of_bounds, outputs=len(source.parts) + 1)
        pieces = [_later(gather_here, *pair) for pair in zip(source.parts, requests, strict=True)]
        results.append(_later(_assemble, pieces, order))
    return Partitions(results, indices.lengths)


def _route(indices: Any, lengths: list[int], out_of_bounds: str) -> list[Column]:
    """Where each row will be among the pieces, and then the rows that each part is to give."""
    xp, (*starts, total) = current_context().array_module, itertools.accumulate(lengths, initial=0)
    given = column(indices)
    given = column([None] * len(given), pa.int64()) if pa.types.is_null(given.type) else given
    if not pa.types.is_integer(given.type):
        raise TypeError(f"indices must be integers along one axis, not {given.type}")
    numbers, present = given.to_array(fill_null=0), given.is_valid()
    rows = numbers.astype(np.int64)
    found = present & (rows < total) & (rows >= (-total if numbers.dtype.kind == "i" else 0))
    if out_of_bounds == "raise" and (outside := present & ~found).any():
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


def _assemble(pieces: list[Any], order: Column) -> Any:
    return gather_here(concat(pieces), order)

"""`Partitions`, and the tasks that work on them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import dask
from dask.delayed import Delayed

from ..copying.concat import concat
from ..frame.frame import Frame
from ..runtime.current import current_context


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Leaving the context waits, so each task raises its own kernels' errors."""
    with current_context():
        return function(*arguments)


def delayed_task(function: Callable[..., Any], *arguments: Any, outputs: int | None = None) -> Any:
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
        self.lengths = None if lengths is None else [operator.index(length) for length in lengths]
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
        return Partitions(delayed_task(function, *parts) for parts in together)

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

"""Resumes the states that a `Loader` saved before they had a `version`.

Such a state counts refills and rows in that loader's own order, so the rest of its epoch is planned as it was then:
from its estimates of sizes, which must not be mended here. The loader had the first file's columns, and took only null
types and named columns from later files. Its fingerprint covered the sizes of its pieces and the filter's text.
"""

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from ..dataset.scan.plan import ScanPlan
from ..dataset.scan.projection import SchemaMapping
from ..dataset.scan.tasks import Task, row_groups_of
from ..dataset.schema.dataset import Dataset
from ..dataset.source.source_file import open_files
from ..layout.cast_rules import FieldNames, has_null_type
from ..layout.types import fields_of, with_fields
from ..parquet.format.descriptors import Codec, Conversion, pick, runs_within, stored_bytes
from ..parquet.format.row_selection import RowSelection
from ..parquet.indexes.page_maps import PageMapCache, PageMaps
from .epoch_plans import EpochPlanner, hash_of
from .pieces import Piece, Pieces
from .progress import Progress, Stage


def old_progress(state: Mapping[str, Any], planner_for: Callable[[int, bool], EpochPlanner]) -> Progress | None:
    """Returns the place that a state tells of, or None if it is of other data."""
    planner = planner_for(state["shard"][1], state["drop_last"])
    assert isinstance(planner, OldPlanner)
    if state["source"] != planner.fingerprint():
        return None
    planner.pieces.passing_rows = planner.pieces.passing_rows or copy.copy(state["passing_rows"])
    return Progress((planner.stage_of(state),), state["drop_last"])


class OldPlanner(EpochPlanner):
    """Shuffles whole pieces, which are row groups unless those are larger than a refill."""

    def __init__(self, plan: ScanPlan, buffer_bytes: int, ranks: int, seed: int | None, drop_last: bool) -> None:
        refill_bytes, self._drop_last = max(buffer_bytes // 5, 1), drop_last
        super().__init__(Pieces(plan, _cut(plan, refill_bytes), refill_bytes), ranks, seed)

    def fingerprint(self) -> str:
        tasks, sizes = self.pieces.tasks(range(len(self.pieces.sizes))), map(int, self.pieces.sizes)
        pieces = [(task.file.number, task.number, task.rows, size) for task, size in zip(tasks, sizes, strict=True)]
        filter = self.pieces.plan.options.filter
        return f"{hash_of(pieces, _as_text(filter and filter.given)):016x}"

    def stage_of(self, state: Mapping[str, Any]) -> Stage:
        """Returns how far all ranks had come, if they were in step with the one that saved this state."""
        if self._ranks == 1:
            return Stage(1, state["refill"], state["row"])
        finished = self.shards(state["epoch"], counts_rows=True)[state["shard"][0]][: state["refill"]]
        rows = sum(refill.rows for refill in finished) + state["row"]
        return Stage(self._ranks, 0, rows + -rows % state["batch_size"])

    def _shard_bounds(self, total: int) -> list[tuple[int, int]]:
        bounds = super()._shard_bounds(total)
        return [(start, start + total // self._ranks) for start, _ in bounds] if self._drop_last else bounds

    def _shuffled_order(self, epoch: int) -> NDArray[np.int64]:
        return np.array(sorted(range(len(self.pieces.sizes)), key=lambda number: hash_of(self._seed, epoch, number)))

    def _in_read_order(self, numbers: NDArray[Any], trimmed: tuple[int, int]) -> NDArray[Any]:
        return numbers

    def _runs(self, numbers: NDArray[Any], trimmed: tuple[int, int]) -> Iterable[slice]:
        sizes = list(map(int, self.pieces.sizes[numbers]))
        if sizes and any(trimmed) and not self.pieces.plan.evaluator:
            rows, last = self.pieces.rows()[numbers].tolist(), len(sizes) - 1
            for at in {0, last}:
                sizes[at] = sizes[at] * (rows[at] - trimmed[0] * (at == 0) - trimmed[1] * (at == last)) // rows[at]
        return runs_within(sizes, self.pieces.refill_bytes)


def _cut(plan: ScanPlan, refill_bytes: int) -> Iterator[Piece]:
    leaf_sizes = cache(_leaf_sizes)
    for number, task in enumerate(plan.tasks):
        mapping = plan.projection.mapping_of[task.file.number]
        leaves, level_bytes, keeps_pages = leaf_sizes(mapping)
        chunks = pick(task.file.footer.chunks[task.number], leaves)
        by_leaf = chunks["levels"] * level_bytes + chunks["declared_bytes"] * keeps_pages
        unstored = 8 * task.rows * (len(mapping.nodes) - len(mapping.stored_nodes))
        decoded, compressed = int(by_leaf.sum()) + unstored, stored_bytes(chunks[chunks["codec"] != Codec.UNCOMPRESSED])
        size = max(decoded, (4 * decoded + 2 * (compressed + int(chunks["declared_bytes"][~keeps_pages].sum()))) // 5)
        bounds, max_bytes = [0, task.rows], int(0.75 * refill_bytes) + 1
        if size > refill_bytes and by_leaf.sum() + unstored > max_bytes and len(by_leaf):
            bounds = _split(task, mapping, by_leaf, unstored, max_bytes)
        for start, stop in itertools.pairwise(bounds):
            if rows := task.select(RowSelection.between(start, stop)).rows:
                yield Piece(number, start, stop, size * rows // task.rows)


def _leaf_sizes(mapping: SchemaMapping) -> tuple[NDArray[Any], ...]:
    """Returns each leaf's number, its bytes for each level, and whether its values point into its pages."""
    pairs = zip(mapping.leaves, (width for node in mapping.stored_nodes for width in node.widths()), strict=True)
    level_bytes = np.array([width + 16 * leaf.max_repetition + leaf.max_definition / 8 for leaf, width in pairs])
    keeps_pages = np.array([leaf.conversion == Conversion.AS_VIEW for leaf in mapping.leaves], bool)
    return np.array(mapping.leaf_numbers, np.int64), level_bytes, keeps_pages


def _split(task: Task, mapping: SchemaMapping, by_leaf: NDArray[Any], unstored: int, max_bytes: int) -> list[int]:
    """Returns the rows at which the pieces of a row group began and ended."""
    (group,) = row_groups_of([task])
    if (maps := PageMaps(PageMapCache(), mapping.leaves, [group]).of(group)) is None:
        return [0, group.rows]
    is_end = maps["first_row"] == group.rows
    leaf = (np.cumsum(is_end) - is_end)[~is_end]
    starts, stops = maps["first_row"][~is_end], maps["first_row"][1:][~is_end[:-1]]
    stored = np.diff(maps["offset"])[~is_end[:-1]] / np.maximum(maps["offset"][is_end], 1)[leaf]
    sizes = np.maximum(by_leaf[leaf], 0) * np.maximum(stored, (stops - starts) / group.rows)
    largest_pages = np.maximum.reduceat(sizes, np.flatnonzero(starts == 0)).sum()
    rows, at = np.unique(np.concatenate([starts, stops]), return_inverse=True)
    per_row = sizes / (stops - starts)
    bytes_per_row = np.cumsum(np.bincount(at, np.concatenate([per_row, -per_row])))[:-1] + unstored / group.rows
    before = np.append(0, np.cumsum(np.maximum(bytes_per_row, 0) * np.diff(rows)))
    count = int(min(np.ceil(before[-1] / max(max_bytes - 2 * largest_pages, largest_pages, 1)), len(rows)))
    cuts = np.interp(np.linspace(0, before[-1], count + 1)[1:-1], before, rows).astype(np.int64)
    return sorted({0, *cuts.tolist(), group.rows})


def _as_text(filters: object) -> object:
    if isinstance(filters, (set, frozenset)):
        return sorted(map(str, filters))
    return list(map(_as_text, filters)) if isinstance(filters, (list, tuple)) else str(filters)


def with_first_file_columns(dataset: Dataset) -> Dataset:
    """Returns the data set with the schema that such a loader had, which is `dataset` itself if all files agree."""
    if not dataset.follows_first_file:
        return dataset
    open_files(dataset.files)
    if len(schemas := [tree.schema for tree in dataset.file_schemas.by_tree(dataset.files)]) == 1:
        return dataset
    first, *others = (_with_real_types(schema, schemas) for schema in (dataset.unmerged_schema, *schemas))
    return dataset.with_schema(first, others)


def _with_real_types(schema: pa.Schema, others: Sequence[pa.Schema]) -> pa.Schema:
    """Replaces each null type, at any depth, by the first real type that the other schemas have for that field."""
    type = pa.struct(schema)
    for other in others if has_null_type(type) else ():
        type = _filled(type, pa.struct(other))
    return pa.schema(type.fields, schema.metadata)


def _filled(type: pa.DataType, other: pa.DataType) -> pa.DataType:
    if types.is_null(type):
        return other
    if not type.num_fields or not other.num_fields or types.is_struct(type) != types.is_struct(other):
        return type
    ours, theirs = fields_of(type), fields_of(other)
    if types.is_struct(type):
        names, taken = FieldNames(other.names), set(type.names)
        theirs = [next((theirs[n] for n in names.matching(inner.name, taken)), inner) for inner in ours]
    fields = [own.with_type(_filled(own.type, twin.type)) for own, twin in zip(ours, theirs, strict=True)]
    return type if fields == ours else with_fields(type, fields)

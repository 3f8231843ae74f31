"""`plan_scan`: works out from a data set's log, folders and footers what a read must decode. execute.py runs it."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from ...errors import ParquetError
from ...expressions.evaluator import Evaluator
from ...expressions.predicate import Predicate
from ...layout.cast_rules import has_null_type
from ...native.threads import REQUEST_THREADS
from ...parquet.format.descriptors import stored_bytes
from ...parquet.indexes.page_maps import PageMapCache
from ..schema.dataset import Dataset
from ..schema.result_schema import Name
from ..source.source_file import open_files
from .options import ScanOptions
from .partition_terms import condition_for
from .projection import Columns, Projection, SchemaMapping, project
from .pruning import Pruner
from .row_labels import RowLabels
from .row_numbers import tasks_of_slice
from .tasks import Task, files_of, list_tasks


class ScanPlan(NamedTuple):
    """All that `execute` needs. It pickles. To read in parts, run it `with_tasks` for each part."""

    tasks: list[Task]  # in the order of the result's rows
    projection: Projection  # the result's columns, and then those that only the predicate needs
    schema: pa.Schema  # the result's
    evaluator: Evaluator | None  # has the predicate
    options: ScanOptions
    labels: RowLabels | None  # for a pandas `RangeIndex`
    page_maps: PageMapCache
    spare_bytes: int | None = None  # about the most to decode at a time for rows that are not selected
    room_bytes: int = 0  # a read whose whole memory fits in this may decode more than `spare_bytes`

    def with_tasks(self, tasks: list[Task]) -> ScanPlan:
        """Returns the plan for some of its tasks, or for tasks that were selected from them."""
        return ScanPlan(tasks, *self[1:])

    def with_columns(self, columns: Sequence[int]) -> ScanPlan:
        """Returns a plan that decodes only these columns of the projection, and whose result has none."""
        if len((projection := self.projection).mappings) > 1:
            projection = projection.of_files(file.number for file in files_of(self.tasks))
        return self._replace(projection=projection.of_columns(columns), schema=pa.schema([]), labels=None)

    def detached(self) -> ScanPlan:
        """Returns a copy for another worker, which has no footers, no caches and nothing of other tasks' files."""
        files, options = {file: copy.copy(file) for file in files_of(self.tasks)}, copy.copy(self.options)
        options.filter = None  # the evaluator has it
        return self._replace(
            tasks=[task._replace(file=files[task.file]) for task in self.tasks],
            projection=self.projection.of_files(file.number for file in files),
            evaluator=copy.copy(self.evaluator),
            options=options,
            page_maps=PageMapCache(),
        )

    def tested_columns(self) -> list[int]:
        """Returns the place in the projection of each of the predicate's columns."""
        if not self.evaluator:
            return []
        names = self.projection.names
        places = dict(zip(reversed(names), reversed(range(len(names))), strict=True))  # the first of a repeated name
        return list(map(places.__getitem__, self.evaluator.predicate.names))

    def tasks_by_mapping(self) -> dict[SchemaMapping, list[Task]]:
        """Groups the tasks whose files store the projection alike, neighbours or not. There is always one group."""
        if len(self.projection.mappings) == 1 or not self.tasks:
            return {self.projection.mappings[0]: self.tasks}
        groups: dict[SchemaMapping, list[Task]] = {}
        for task in self.tasks:
            groups.setdefault(self.projection.mapping_of[task.file.number], []).append(task)
        return groups

    def stored_bytes(self) -> int:
        """Returns the bytes of its chunks in their files, whether or not all their rows are selected."""
        return sum(
            stored_bytes(task.file.footer.chunks[task.number][mapping.leaf_numbers])
            for mapping, tasks in self.tasks_by_mapping().items()
            for task in tasks
        )


class _Resolved(NamedTuple):
    """The names in a read's options, found in the schema that a data set has so far."""

    dataset: Dataset
    columns: Columns  # the result's, and then those that only the predicate needs
    result_columns: int
    pruner: Pruner | None  # has the predicate


def plan_scan(
    dataset: Dataset, options: ScanOptions, tasks: list[Task] | None = None, *, skips_empty: bool = False
) -> ScanPlan:
    """Reads the footers of the files that may have wanted rows, and returns the plan. It reads no index and no page.

    `tasks` may be given in place of all the row groups of the data set. With `skips_empty`, files with no rows need
    not fit the schema.
    """
    dataset, columns, count, pruner = _resolve_in_enough_files(dataset, options)
    tasks = _choose_tasks(dataset, options, pruner) if tasks is None else tasks
    if (merged := dataset.with_open_files()).schema is not dataset.schema:  # the files just opened have added to it
        dataset, columns, count, pruner = _resolve(merged, options)
    tasks = pruner.prune_row_groups(tasks) if pruner else tasks
    tasks = [task for task in tasks if task.rows] if skips_empty else tasks
    projection = project(dataset, columns, files_of(tasks))
    if count < len(schema := projection.schema):
        schema = pa.schema(list(schema)[:count], schema.metadata)
    evaluator = Evaluator(pruner.predicate) if pruner else None
    return ScanPlan(tasks, projection, schema, evaluator, options, RowLabels.of(dataset), dataset.page_maps)


def _resolve_in_enough_files(dataset: Dataset, options: ScanOptions) -> _Resolved:
    """Resolves the names. Later files are merged in if all are read, or while a name or its real type is unknown."""
    for known in _with_more_schemas(dataset) if options.may_skip_files and not dataset.is_merged else ():
        with suppress(ParquetError, TypeError):  # a filter may not suit a column only because it has no values so far
            resolved = _resolve(known, options)
            if not known.first_tree().null_columns or not any(map(has_null_type, resolved.columns.schema.types)):
                return resolved
    return _resolve(dataset.merged(), options)


def _with_more_schemas(dataset: Dataset) -> Iterator[Dataset]:
    """Yields the data set. Then opens its files some at a time, and yields it again whenever they have a new schema."""
    yield dataset
    seen, stop = {dataset.first_tree()}, 0
    while (start := stop) < len(dataset.files):
        stop += max(REQUEST_THREADS, start // 2)  # each yield merges all the schemas so far, so yields must thin out
        open_files(files := dataset.files[start:stop])
        if new := dataset.file_schemas.by_tree(files).keys() - seen:
            seen |= new
            yield dataset.with_open_files()


def _resolve(dataset: Dataset, options: ScanOptions) -> _Resolved:
    schema = dataset.schema
    if options.columns is None:
        columns = Columns(schema.names, range(len(schema)), schema)
    else:
        columns = _add_columns(dataset, Columns([], [], pa.schema([], schema.metadata)), dataset.names(options.columns))
    if not options.filter:
        return _Resolved(dataset, columns, len(columns.names), None)
    condition_of = partial(condition_for, dataset.file_values.partitions)
    predicate = Predicate(options.filter, schema, lambda name: dataset.result.field(name).type, condition_of)
    chosen = set(columns.names)
    more, count = [name for name in predicate.names if name not in chosen], len(columns.names)
    columns = _add_columns(dataset, columns, more) if more else columns
    return _Resolved(dataset, columns, count, Pruner(dataset, predicate))


def _add_columns(dataset: Dataset, columns: Columns, names: Sequence[Name]) -> Columns:
    fields = [*columns.schema, *map(dataset.result.field, names)]
    numbers = [*columns.numbers, *map(dataset.result.number_of, names)]
    return Columns([*columns.names, *names], numbers, pa.schema(fields, columns.schema.metadata))


def _choose_tasks(dataset: Dataset, options: ScanOptions, pruner: Pruner | None) -> list[Task]:
    """Returns the tasks for the arguments `row_groups` and `rows`, or else for the files that pruning leaves."""
    sliced = None if options.rows is None else tasks_of_slice(dataset, options.rows)
    if options.row_groups is None:
        return list_tasks(pruner.prune_files() if pruner else dataset.files, dataset.log) if sliced is None else sliced
    every = list_tasks(dataset.files, dataset.log)
    for number in options.row_groups:
        if not 0 <= number < len(every):
            raise IndexError(f"{dataset.name}: there is no row group {number} among {len(every)}")
    chosen = [every[number] for number in options.row_groups]
    if sliced is None:
        return chosen
    by_place = {(task.file, task.number): task for task in sliced}
    return [by_place[task.file, task.number] for task in chosen if (task.file, task.number) in by_place]

"""`Reader`: the options of a read, checked once and applied to any row groups."""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

from ..frame.table import Table
from ..runtime.call import Call
from .format.descriptors import Conversion, stored_bytes
from .format.file import FetchedRanges
from .read import pipeline
from .read.page_table import PageTable, RowGroup
from .read.pipeline import Progress
from .scan.dataset import Dataset, Name
from .scan.fetching import Fetcher
from .scan.filters import Filter
from .scan.selection import Selection

Decompress = Literal["auto", "host", "device"]
Result = TypeVar("Result")


class Reader:
    def __init__(self, dataset: Dataset, columns: Any, filters: Any, decompress: str, verify_checksums: bool) -> None:
        if decompress not in ("auto", "host", "device"):
            raise ValueError(f'decompress is "auto", "host" or "device", not {decompress!r}')
        if isinstance(columns, str):
            raise TypeError(f"columns must be a list of names, such as [{columns!r}]")
        self._dataset, self._decompress, self._verify = dataset, decompress, verify_checksums
        self._has_fetched_files = any(file.is_fetched for file in dataset.files)
        drops_rows = filters is not None or (dataset.log and dataset.log.deleted)
        self.filter = Filter(dataset, filters) if drops_rows else None
        self._names: list[Name] | None = None if columns is None else dataset.names(columns)
        # Columns that only the filter needs are read after these, and dropped from the result.
        self._result_columns = len(dataset.schema if self._names is None else self._names)
        if self.filter:
            asked = dataset.schema.names if self._names is None else self._names
            if more := [name for name in self.filter.names if name not in asked]:
                self._names = [*asked, *more]

    def row_groups(self, chosen: Iterable[int] | None) -> list[RowGroup]:
        if not isinstance(chosen, Iterable | None):
            raise TypeError(f"row_groups must be a list of numbers, such as [{chosen!r}]")
        return self.filter.row_groups(chosen) if self.filter else self._dataset.row_groups(chosen)

    def select(self, groups: list[RowGroup]) -> Selection:
        return Selection(self._dataset, self._names, groups)

    def with_page_tables(
        self, call: Call, selection: Selection, use: Callable[[PageTable], Result], is_fresh: bool = False
    ) -> list[list[Result]]:
        """Gives the results of `use` for each item of `selection.by_schema`: one, or one for each window of it.

        `is_fresh` is as in `Fetcher`.
        """

        def run(part: int, groups: list[RowGroup], fetched: FetchedRanges) -> Result:
            columns = [node for node in selection.by_schema[part].nodes if node]
            page_table = PageTable(call.device, columns, groups, self._decompress, fetched)
            if self._verify:
                page_table.verify_checksums()
            return use(page_table)

        if not self._has_fetched_files:
            return [[run(part, alike.groups, {})] for part, alike in enumerate(selection.by_schema)]
        results: list[list[Result]] = [[] for _ in selection.by_schema]
        with Fetcher([(alike.groups, alike.leaf_numbers()) for alike in selection.by_schema], is_fresh) as fetcher:
            for window in fetcher.windows:
                results[window.part].append(run(window.part, window.groups, fetcher.fetch(window)))
        return results

    def batches(self, chosen: Iterable[int] | None, max_bytes: int) -> list[list[RowGroup]]:
        """Divides the row groups that have rows into lists that decode to at most `max_bytes`, or have just one."""
        if operator.index(max_bytes) <= 0:
            raise ValueError(f"max_bytes must be above 0, not {max_bytes}")
        batches: list[list[RowGroup]] = []
        used = 0
        groups = [group for group in self.row_groups(chosen) if group.rows]
        sizes = dict(_decoded_bytes(self.select(groups)))
        for group in groups:
            used += (size := sizes[group])
            if used > max_bytes or not batches:
                batches.append([])
                used = size
            batches[-1].append(group)
        return batches

    def read(self, call: Call, groups: list[RowGroup], progress: Progress = None, is_fresh: bool = False) -> Table:
        selection = self.select(groups)
        decoded = self.with_page_tables(call, selection, lambda pages: pipeline.read(call, pages, progress), is_fresh)
        return self.kept_rows(call, selection.assemble(call, decoded), groups)

    def kept_rows(self, call: Call, table: Table, groups: list[RowGroup]) -> Table:
        """The table has all the rows of `groups`. This leaves out those that are deleted, or fail the filter."""
        if self.filter is None:
            return table
        return self.filter.apply(call, table, groups, self._names or self._dataset.schema.names, self._result_columns)

    @contextmanager
    def progress_bar(self, groups: list[RowGroup], is_wanted: bool) -> Iterator[Progress]:
        if not is_wanted:
            yield None
            return
        from tqdm.auto import tqdm

        total = 0
        for alike in self.select(groups).by_schema:
            numbers = alike.leaf_numbers()
            total += sum(stored_bytes(group.footer.chunks[group.number][numbers]) for group in alike.groups)
        with tqdm(total=total, desc="read_parquet", unit="B", unit_scale=True) as bar:
            yield bar.update


def _decoded_bytes(selection: Selection) -> Iterator[tuple[RowGroup, int]]:
    """Yields each row group with a bound on its decoded size, as far as the footer tells."""
    for groups, nodes in selection.by_schema:
        leaves = [leaf for node in nodes if node for leaf in node.leaves()]
        numbers = [leaf.number for leaf in leaves]
        # For each level: its value, 16 bytes for each list above it, and at most a validity bit for each node.
        pairs = zip(leaves, (width for node in nodes if node for width in node.widths()), strict=True)
        bits = [8 * (width + 16 * leaf.max_repetition) + leaf.max_definition for leaf, width in pairs]
        keeps_pages = [leaf.conversion == Conversion.AS_VIEW for leaf in leaves]
        for group in groups:
            chunks = group.footer.chunks[group.number]
            pages = int(chunks["declared_bytes"][numbers] @ keeps_pages)
            yield group, int(chunks["levels"][numbers] @ bits) // 8 + pages + 8 * group.rows * nodes.count(None)

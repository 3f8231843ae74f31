"""`filters=` and deleted rows: skips files and row groups that cannot match, and keeps exactly the rows that do."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...frame.pandas_metadata import without_range_index
from ...frame.predicates import Predicate
from ...frame.table import Table
from ...frame.terms import Condition, Summary, Term
from ...kernels.heaps.compact import trim_heaps
from ...kernels.moves.gather import gather_rows
from ...kernels.primitives.indices import Indices
from ...kernels.primitives.masks import true_positions
from ...layout.storage import ColumnView, Storage
from ...layout.types import Kind, is_text
from ...runtime.call import Call
from ..format.footer import Footer
from ..format.schema import Node
from ..read.page_table import RowGroup
from .dataset import Dataset, Name
from .deletes import count_rows, kept_bitmap, without_deleted_runs
from .narrowing import Narrowing
from .statistics import FooterStatistics, log_summaries

_ALL_NULL = Summary(may_have_values=False)
_SAMPLED_GROUPS, _LEAST_TO_SAMPLE = 4, 16


def _sample(groups: list[RowGroup]) -> list[RowGroup]:
    return groups[:: len(groups) // _SAMPLED_GROUPS + 1]


def _holds_text(type: pa.DataType) -> bool:
    return is_text(type.value_type if pa.types.is_dictionary(type) else type)


class _Share(float):
    """A share of the rows. `&` and `|` join two as if their conditions had nothing to do with each other."""

    def __and__(self, other: float) -> "_Share":
        return _Share(self * other)

    def __or__(self, other: float) -> "_Share":
        return _Share(self + other - self * other)

    __rand__, __ror__ = __and__, __or__


class Filter:
    """If `filters` is None, it drops only the rows that the data set's log deletes."""

    def __init__(self, dataset: Dataset, filters: Any) -> None:
        self._dataset, self._log, partitions = dataset, dataset.log, dataset.partitions
        texts = {name for name, values in partitions.items() if _holds_text(values.type)}
        self._predicate = Predicate(filters, lambda name: dataset.field(name).type, dataset.schema.names, texts)
        self.names: list[Name] = self._predicate.names
        self._statistics: dict[tuple[Term, Footer], FooterStatistics | Summary] = {}
        # For each condition on partition columns alone, whether each file's partition values satisfy it.
        self._by_partition = {
            condition: condition.on_host([partitions[name] for name in condition.names], len(dataset.files))
            for condition in self._predicate.conditions
            if all(name in partitions for name in condition.names)
        }

    def as_tuples(self) -> Any:
        """`filters` again, in a form that can be used many times and sent to other processes."""
        return self._predicate.given

    def row_groups(self, chosen: Iterable[int] | None) -> list[RowGroup]:
        """Returns those of the chosen row groups that their partitions and statistics do not rule out."""
        return self.among(self._dataset.row_groups(chosen, np.flatnonzero(self._is_file_wanted).tolist()))

    @cached_property
    def _is_file_wanted(self) -> NDArray[np.bool_]:
        return np.broadcast_to(self._predicate.combine(self._files_that_may_match), len(self._dataset.files))

    def among(self, groups: list[RowGroup]) -> list[RowGroup]:
        """`row_groups`, for those that have been found already."""
        is_wanted, combine = self._is_file_wanted, self._predicate.combine
        return [group for group in groups if is_wanted[group.file_number] and combine(partial(self._may_match, group))]

    def _files_that_may_match(self, condition: Condition) -> NDArray[np.bool_] | bool:
        """What can be told without opening the files."""
        log, verdicts = self._log, self._by_partition.get(condition)
        if verdicts is not None:
            return verdicts
        if log is None or not isinstance(condition, Term):
            return True
        if (statistics := log.statistics.get(path := self._path(condition.name))) is None:
            return True
        summaries = log_summaries(statistics(), log.row_counts, condition.domain, counts_all_nulls=len(path) == 1)
        return np.fromiter(map(condition.may_hold, summaries), bool)

    def _path(self, name: str | tuple[str, ...]) -> tuple[str, ...]:
        if isinstance(name, tuple):
            return name
        return (name,) if name in self._dataset.schema.names else tuple(name.split("."))

    def _stored(self, footer: Footer, name: Name) -> Node | None:
        return self._dataset.stored_node(name, footer)

    def _partition_verdict(self, condition: Condition, group: RowGroup) -> bool | None:
        """Whether the condition holds for all the group's rows, or None unless its partition values decide that."""
        verdicts = self._by_partition.get(condition)
        if verdicts is None or any(self._stored(group.footer, name) for name in condition.names):
            return None
        return bool(verdicts[group.file_number])

    def _may_match(self, group: RowGroup, condition: Condition) -> bool:
        if (verdict := self._partition_verdict(condition, group)) is not None:
            return verdict
        if not isinstance(condition, Term):
            return True
        found = self._statistics_of(condition, group.footer)
        return condition.may_hold(found if isinstance(found, Summary) else found.summary(group.footer, group.number))

    def narrowed(self, groups: list[RowGroup]) -> list[RowGroup]:
        """Leaves out more rows, by page indexes, bloom filters and long runs of deleted rows."""
        if self._may_narrow(groups):
            groups = Narrowing(self._predicate, self._statistics_of, groups).row_groups(self._log, self._may_match)
        return without_deleted_runs(self._log, groups)

    def _may_narrow(self, groups: list[RowGroup]) -> bool:
        """Of many local row groups, a few are tried first. If their indexes rule out nothing, the rest are not read."""
        if len(groups) < _LEAST_TO_SAMPLE or groups[0].footer.file.is_fetched:
            return True
        return Narrowing(self._predicate, self._statistics_of, _sample(groups)).rules_out_rows

    def expected_share(self, groups: list[RowGroup]) -> float:
        """A guess at the share of the rows that pass, from the footers of a few of the row groups."""
        sample = _sample(groups)
        return sum(self._predicate.combine(partial(self._share_in, group)) for group in sample) / len(sample)

    def _share_in(self, group: RowGroup, condition: Condition) -> "_Share":
        found = self._statistics_of(condition, group.footer) if isinstance(condition, Term) else None
        share = found.expected_share(group.footer, group.number) if isinstance(found, FooterStatistics) else 1
        return _Share(share * self._may_match(group, condition))

    def _statistics_of(self, term: Term, footer: Footer) -> FooterStatistics | Summary:
        if (key := (term, footer)) not in self._statistics:
            self._statistics[key] = self._find_statistics(term, footer)
        return self._statistics[key]

    def _find_statistics(self, term: Term, footer: Footer) -> FooterStatistics | Summary:
        """A summary stands for all the file's row groups."""
        node = self._stored(footer, term.name)
        if node is None or node.kind is Kind.NULL:
            return Summary() if self._dataset.file_values.may_give(self._path(term.name)[0]) else _ALL_NULL
        return FooterStatistics(node.leaf, node.field.type, term) if node.leaf else Summary()

    def _known_verdicts(self, groups: list[RowGroup]) -> dict[Condition, bool]:
        """The conditions that the partition values settle alike for all these row groups."""
        one_of_each_file = {group.file_number: group for group in groups}.values()
        known = {}
        for condition in self._by_partition:
            verdicts = {self._partition_verdict(condition, group) for group in one_of_each_file}
            if len(verdicts) == 1 and (verdict := verdicts.pop()) is not None:
                known[condition] = verdict
        return known

    def passing_rows(self, call: Call, table: Table, groups: list[RowGroup], names: Sequence[Name]) -> Indices | None:
        """None if all are known to pass. Waits if rows have to be tested.

        The table has all the rows of `groups`, and `names` has a name for each of its columns.
        """
        rows, undeleted = len(table), count_rows(self._log, groups)
        columns = {name: table._data.select([names.index(name)]) for name in self.names}
        passed = self._predicate.test(call, columns, rows, self._known_verdicts(groups))
        if not passed and undeleted == rows:
            return None
        bitmap = kept_bitmap(call, self._log, groups) if self._log and undeleted < rows else None
        return true_positions(call, ColumnView(Storage(rows, 1, passed, bitmap)), rows, None if passed else undeleted)

    def apply(
        self, call: Call, table: Table, groups: list[RowGroup], names: Sequence[Name], kept_columns: int
    ) -> Table:
        """Returns the `passing_rows` of the first `kept_columns` columns."""
        kept = table._data.select(range(kept_columns))
        if (passing := self.passing_rows(call, table, groups, names)) is not None:
            kept = gather_rows(call, kept, passing, in_order=True)
            kept = trim_heaps(call, kept) if call.has_waited else kept  # deletes alone must not make a read wait
        schema = pa.schema(list(table.schema)[:kept_columns], table.schema.metadata)
        return Table(schema if kept.length == len(table) else without_range_index(schema), kept)

"""Builds the tasks of `Partitions.unique` and `Partitions.aggregate`, which reduce each part before its rows move."""

from collections.abc import Iterable, Sequence
from typing import Literal

import pyarrow as pa

from .. import external
from ..copying.concat import concat
from ..external.aggregating import combined_states, states_of_pieces
from ..external.inputs import Input, empty_table
from ..external.pieces import Allowance
from ..external.runs import in_spilled_types
from ..external.states import Aggregation
from ..frame.table import Table
from ..keys.partition import partition_hash
from .pieces import flattened, in_one_column_order, regrouped, require_table, sorted_by_added, unused_name
from .shuffling import by_hash, shuffled
from .tasks import Source, Step, step


def unique_parts(parts: Sequence[Source], by: list[str] | None, keep: Literal["first", "last"]) -> list[Step]:
    work, count = _Unique(by, keep), len(parts)
    reduced = [step(work.reduce, part) for part in (in_one_column_order(parts) if by is None else parts)]
    return [step(work.unique, own) for own in shuffled(reduced, by_hash(by, count), range(count))]


def aggregated_parts(parts: Sequence[Source], aggregation: Aggregation) -> list[Step]:
    work, count = _Aggregate(aggregation), len(parts)
    schema = step(work.shared_schema, [step(work.schema, part) for part in parts])
    reduced = [step(work.reduce, part) for part in parts]
    by = aggregation.state_keys if aggregation.has_states else aggregation.by
    targets = shuffled(reduced, by_hash(by, count), range(count)) if by else [reduced]
    return [step(work.aggregate, own, schema) for own in targets]


def distinct_rows(table: Table) -> Table:
    return _in_fixed_order(external.unique(table), None)


def _in_fixed_order(tables: Iterable[Table], by: list[str] | None) -> Table:
    """Joins tables of distinct keys in the order of their hashes, which does not depend on what had to spill."""
    name = unused_name()
    return sorted_by_added((own.with_columns({name: partition_hash(own, by)}) for own in regrouped(tables)), [name])


class _Unique:
    def __init__(self, by: list[str] | None, keep: Literal["first", "last"]) -> None:
        self._by, self._keep = by, keep

    def reduce(self, part: Table) -> list[Table]:
        return list(external.unique(require_table(part), self._by, keep=self._keep))

    def unique(self, lists: list[list[Table]]) -> Table:
        return _in_fixed_order(external.unique(flattened(lists), self._by, keep=self._keep), self._by)


class _Aggregate:
    def __init__(self, aggregation: Aggregation) -> None:
        self._aggregation = aggregation

    def schema(self, part: Table) -> pa.Schema:
        return self._input(part).schema

    def shared_schema(self, schemas: list[pa.Schema]) -> pa.Schema:
        return concat(map(empty_table, schemas)).schema

    def _input(self, part: Table) -> Input:
        source = Input(require_table(part))
        self._aggregation.of_rows(source.empty())  # raises for any bad argument
        source.keep_only(self._aggregation.names_read(source.empty()))
        return source

    def reduce(self, part: Table) -> list[Table]:
        """Returns the states of the part's groups, or where a function has none, the columns that are in use."""
        source, aggregation = self._input(part), self._aggregation
        if not aggregation.has_states:
            return [part.select(source.schema.names)]
        allowance = Allowance(aggregation.row_scratch)
        pieces = in_spilled_types(source.pieces(allowance, read_share=0.5), allowance)
        return list(combined_states(states_of_pieces(pieces, aggregation, allowance), aggregation, allowance))

    def aggregate(self, lists: list[list[Table]], schema: pa.Schema) -> Table:
        aggregation, tables = self._aggregation, list(filter(len, flattened(lists)))
        if not aggregation.has_states or not tables:
            results = list(external.aggregate([empty_table(schema), *tables], aggregation.by, aggregation.columns))
        else:
            allowance, result = Allowance(aggregation.row_scratch), aggregation.of_rows(empty_table(schema)).schema
            combined = combined_states(map(allowance.measure, tables), aggregation, allowance)
            results = [aggregation.finish(states, result) for states in combined]
        return _in_fixed_order(results, aggregation.by) if aggregation.by else results[0]

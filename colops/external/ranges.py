"""Divides sorted runs into ranges of keys, at *splitters* that are chosen from samples of them all.

A row's place in the result is fixed by its key, then its run's number, and then its place in that run. A splitter is a
sampled row with all three. So the rows of one key are divided like any others, and stay in their order.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..copying.concat import concat
from ..copying.gather import gather
from ..frame.column import Column
from ..frame.table import Table
from ..kernels.groups.search import sorted_places
from ..keys.inputs import key_columns, names_in
from ..keys.matching import in_one_order
from ..keys.sort import Descending, Nulls, sort, sort_options
from ..layout.storage import Storage
from ..layout.table_data import TableData
from ..layout.types import is_ordered
from ..runtime.transfers import download


class SortOrder(NamedTuple):
    """The arguments of a sort."""

    by: list[str] | None
    descending: Descending
    nulls: Nulls

    @staticmethod
    def of(by: object, descending: Descending, nulls: Nulls) -> "SortOrder":
        return SortOrder(None if by is None else names_in(by), descending, nulls)

    def sort(self, table: Table) -> Table:
        return sort(table, self.by, descending=self.descending, nulls=self.nulls)

    def key_numbers(self, names: Sequence[str]) -> list[int]:
        return list(range(len(names))) if self.by is None else list(map(names.index, self.by))

    def keys(self, table: Table) -> Table:
        """Returns the key columns, named by their numbers."""
        numbers = self.key_numbers(table.column_names)
        fields = [table.schema.field(own).with_name(str(n)) for n, own in enumerate(numbers)]
        return Table(pa.schema(fields), table._data.select(numbers))

    def sample(self, run: Table, number: int, count: int) -> Table:
        """Returns the keys of some rows of a sorted run, with the run's number and their places in it."""
        rows = np.sort(np.random.default_rng(number).choice(len(run), min(count, len(run)), replace=False))
        return gather(self.keys(run), rows).with_columns({"run": np.full(len(rows), number), "row": rows})

    def splitters(self, samples: Table, parts: int) -> Table:
        """Returns the `parts - 1` samples at which the later parts start. The samples are in their runs' order."""
        ordered = sort(samples, samples.column_names[:-2], descending=self.descending, nulls=self.nulls)
        return gather(ordered, np.arange(1, parts if len(ordered) else 1) * len(ordered) // parts)

    def bounds(self, keys_of_runs: Iterable[Table], splitters: Table) -> NDArray[np.int64]:
        """Returns a row for each run: where each part starts in it, and then its number of rows."""
        runs, rows = splitters["run"].to_numpy(), splitters["row"].to_numpy()
        sought, bounds = splitters.drop(["run", "row"]), []
        order = sort_options(self.descending, self.nulls, len(sought.schema))
        for number, keys in enumerate(keys_of_runs):
            keys = with_ranks_of(splitters, keys, keys.column_names)
            with keys._call("sort") as call:
                sides = in_one_order(call, key_columns(call, keys), key_columns(call, sought))
                places = [sorted_places(call, *sides, passes_equals=passes, order=order) for passes in (False, True)]
                before, after = (own.view(np.int64) for own in download(call, places))
            bounds.append([0, *np.select([number < runs, number > runs], [after, before], rows).tolist(), len(keys)])
        return np.array(bounds, np.int64)

    def ranges_of(self, samples: Table, splitters: Table) -> Column:
        """Returns the number of the part that each row belongs to. The rows have the columns of samples."""
        descending, nulls_first = sort_options(self.descending, self.nulls, len(samples.schema) - 2)
        order = [*descending, False, False], [*nulls_first, False, False]
        with samples._call("sort") as call:
            sides = in_one_order(call, key_columns(call, splitters), key_columns(call, samples))
            places = sorted_places(call, *sides, passes_equals=True, order=order)
            return Column(pa.int64(), TableData.from_storages(call, len(samples), [Storage(len(samples), 8, places)]))

    def sort_part(self, part: Table, splitters: Table) -> Table:
        """Sorts the rows between two splitters."""
        names = part.column_names
        return self.sort(with_ranks_of(splitters, part, [names[n] for n in self.key_numbers(names)]))


def with_ranks_of(splitters: Table, table: Table, keys: list[str]) -> Table:
    """Gives each key that is an ordered dictionary the categories of all runs, so that all parts rank them alike."""
    ordered = {name: splitters[str(n)][:0] for n, name in enumerate(keys) if is_ordered(splitters.schema.field(n).type)}
    return table.with_columns({name: concat([own, table[name]]) for name, own in ordered.items()}) if ordered else table

"""Keeps a pandas `RangeIndex` true of the row groups that a read takes. Each file's metadata has that file's own."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from ...frame.pandas_metadata import with_joined_range_index, with_sliced_range_index, without_range_index
from ..format.footer import Footer
from ..read.page_table import RowGroup
from .dataset import Dataset


def with_row_labels(schema: pa.Schema, dataset: Dataset, groups: Sequence[RowGroup]) -> pa.Schema:
    """`schema` has the first file's metadata. The rows keep their labels only if these form one range."""
    if (unlabelled := without_range_index(schema)) is schema:
        return schema
    if not dataset.files:
        return unlabelled
    ranges, parts = list(_row_ranges(groups)), []
    if ranges == [(dataset.footer(0), 0, dataset.footer(0).first_rows[-1])]:
        return schema
    for footer, start, stop in ranges:
        own = pa.schema([], dataset.metadata(footer))
        parts.append((with_sliced_range_index(own, footer.first_rows[-1], start, stop), stop - start))
    # What pandas says about another file's columns serves only if they are the same columns.
    if not parts or dataset.tree(groups[0].footer) is not dataset.first_tree:
        return unlabelled
    if without_range_index(first := parts[0][0]) is first:
        return unlabelled
    return with_joined_range_index(
        schema.with_metadata(schema.metadata | {b"pandas": first.metadata[b"pandas"]}), parts
    )


def _row_ranges(groups: Sequence[RowGroup]) -> Iterator[tuple[Footer, int, int]]:
    """Yields a file and a range of its rows for each run of row groups that follow one another in it."""
    first = 0
    for end, group in enumerate(groups, 1):
        if end == len(groups) or groups[end] != group._replace(number=group.number + 1):
            starts = group.footer.first_rows
            yield group.footer, starts[groups[first].number], starts[group.number + 1]
            first = end

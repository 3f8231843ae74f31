"""What a footer or a lake table's log says about a column, as a `Summary` for a term of a filter."""

import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ...frame.domains import Domain, domain_of
from ...frame.terms import Summary
from ...kernels.compare import Order
from ..format.descriptors import Conversion, Physical
from ..format.footer import Footer, SortOrder
from ..format.schema import Leaf
from .table_log import ColumnStatistics


class FooterStatistics:
    """Those of one leaf. They are stored in the file's own `type`, and are given in the column's `domain`."""

    def __init__(self, leaf: Leaf, type: pa.DataType, domain: Domain | None) -> None:
        self._leaf, self._domain, self._stored_domain = leaf.number, domain, domain_of(type)
        order = self._stored_domain.order if self._stored_domain else Order.BY_BYTES
        is_signed = order in (Order.BY_SIGNED, Order.BY_FLOAT)
        is_bytes = leaf.physical in (Physical.BYTE_ARRAY, Physical.FIXED_LEN_BYTE_ARRAY)
        self._decode = _decoder(leaf, order)
        self._order = int(SortOrder.SIGNED_ORDER if is_signed else SortOrder.UNSIGNED_ORDER)
        self._trusts_deprecated = is_signed and not is_bytes
        self._is_required = not leaf.max_definition
        # Some writers leave a null struct out of the null counts of its fields.
        self._counts_all_nulls = "." not in leaf.path

    def summary(self, footer: Footer, row_group: int) -> Summary:
        nulls, bounds = footer.null_count(row_group, self._leaf), self._bounds(footer, row_group)
        lacks_nulls = self._is_required or (nulls == 0 and self._counts_all_nulls)
        return Summary(bounds, not lacks_nulls, self._is_required or bool(bounds) or nulls != footer.rows[row_group])

    def _bounds(self, footer: Footer, row_group: int) -> tuple[Any, Any] | None:
        """None if they are absent or cannot be trusted."""
        stored = footer.min_max(row_group, self._leaf)
        if not stored or stored.order != self._order or (stored.is_deprecated and not self._trusts_deprecated):
            return None
        low, high = self._decode(stored.min), self._decode(stored.max)
        if low is None or high is None or not low <= high:  # a NaN is not in order
            return None
        domain, stored_domain = self._domain, self._stored_domain
        return domain.convert_bounds(stored_domain, low, high) if domain and stored_domain else None


def _decoder(leaf: Leaf, order: int) -> Callable[[bytes], Any]:
    """Returns a function that decodes one statistic, or gives None if it is malformed."""
    width, is_signed = leaf.physical_width, order == Order.BY_SIGNED
    if order in (Order.BY_BYTES, Order.BY_VIEW):
        return bytes
    if leaf.conversion == Conversion.FROM_BIG_ENDIAN:
        return lambda data: int.from_bytes(data, "big", signed=True) if data and width in (0, len(data)) else None
    if leaf.conversion != Conversion.AS_NUMBER:
        return lambda data: None
    if order == Order.BY_FLOAT:
        return lambda data: struct.unpack("<f" if width == 4 else "<d", data)[0] if len(data) == width else None
    return lambda data: int.from_bytes(data, "little", signed=is_signed) if len(data) == (width or 1) else None


def log_summaries(
    statistics: ColumnStatistics, row_counts: pa.Array | None, domain: Domain | None, counts_all_nulls: bool
) -> Iterator[Summary]:
    """Yields one for each file. A log has its null counts from the footers, so they may leave out null structs too."""
    least, greatest, null_counts = statistics
    bounds: list[Any] = [None] * len(null_counts)
    if domain:
        known = np.logical_and(least.is_valid(), greatest.is_valid())
        lows, highs = (domain.values_of(values.filter(known)).tolist() for values in (least, greatest))
        for file, low, high in zip(np.flatnonzero(known), lows, highs, strict=True):
            bounds[file] = (low, high) if low <= high else None
    rows = [None] * len(bounds) if row_counts is None else row_counts.to_pylist()
    for found, nulls, count in zip(bounds, null_counts.to_pylist(), rows, strict=True):
        yield Summary(found, nulls != 0 or not counts_all_nulls, bool(found) or nulls is None or nulls != count)

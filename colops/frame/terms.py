"""One term of a filter, such as `("price", "<", 10)`, and its test on the device (see kernels/compare.cu).

Its literals are first restated as values that the column can hold, with the same outcome for every row. So `< 2.5`
on integers becomes `<= 2`. A term whose literals are of another family than the column, such as strings beside
numbers, is left to pyarrow on the host, which converts them or refuses.
"""

import bisect
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..kernels.compare import Order, Outcome, SortedLiterals, compare
from ..kernels.heaps.heap import dictionary_values
from ..layout.table_data import TableData
from ..layout.types import Kind, kind_of
from ..runtime.call import Call
from ..runtime.memory.allocation import Buffer
from .domains import Domain, domain_of
from .interop.arrow_out import export_arrow
from .literals import Family, Literals, read_literals
from .to_column import make_column

BELOW, SAME, ABOVE, UNORDERED, IS_NULL = map(int, Outcome)
# For each operator, the outcomes of comparing a value with the literal for which the term holds.
ACCEPTED = {
    "=": SAME,
    "==": SAME,
    "!=": BELOW | ABOVE | UNORDERED,
    "<": BELOW,
    "<=": BELOW | SAME,
    ">": ABOVE,
    ">=": ABOVE | SAME,
    "in": SAME,
    "not in": BELOW | ABOVE | UNORDERED | IS_NULL,
}


class Term:
    """`type` is the column's. `order` is the `Order` of its values, or None if pyarrow must test the term."""

    def __init__(self, name: Any, operator: str, value: Any, type: pa.DataType) -> None:
        is_set = operator.endswith("in")
        if is_set and (isinstance(value, (str, bytes)) or not isinstance(value, Iterable)):
            raise TypeError(f"the filter {(name, operator, value)!r} needs a collection of values")
        if isinstance(value, np.ndarray) and not value.ndim:
            value = value[()]
        self.name, self.type, self.operator = name, type, operator
        self.value = list(value) if isinstance(value, Iterator) else value
        self._accepted = ACCEPTED[operator]
        self.order: int | None = None
        given = read_literals(self.value if is_set else [self.value])
        present = [literals for literals in given if literals.family is not Family.NULL]
        self._domain = domain = domain_of(type)
        if domain is None or any(literals.family not in domain.families for literals in present):
            self._ask_pyarrow(pa.nulls(0, type))  # refuses a mismatch before any row is read
            return
        self.order = domain.order
        if is_set:
            self._restate_set(domain, present, has_null=len(present) < len(given))
        else:
            self._restate_comparison(domain, present[0] if present else None)

    def _restate_set(self, domain: Domain, given: list[Literals], has_null: bool) -> None:
        members = np.concatenate([np.empty(0, domain.dtype), *map(domain.members, given)])
        self._accepted ^= IS_NULL * has_null
        self._literals = SortedLiterals(members, domain.order)
        self._values = self._literals.values
        if domain.order == Order.BY_FLOAT:
            # To pyarrow a set of floats is a set of bit patterns: it can hold NaN, and -0.0 is not 0.0.
            self._literals = SortedLiterals(members.view(f"u{members.itemsize}").astype(np.uint64), Order.BY_UNSIGNED)
            self._values = self._values[~np.isnan(self._values)].astype(np.float64)
            self._accepted |= UNORDERED * (len(self._values) < len(members))

    def _restate_comparison(self, domain: Domain, literal: Literals | None) -> None:
        value, outcome = domain.neighbour(literal) if literal else (None, 0)  # nothing compares with a null
        holds = bool(self._accepted & outcome)
        if value is None:
            self._accepted = (BELOW | SAME | ABOVE | UNORDERED) * holds
        else:
            self._accepted = self._accepted & ~SAME | SAME * holds
        dtype = np.float64 if domain.order == Order.BY_FLOAT else domain.dtype
        self._values = np.array([] if value is None else [value], dtype)
        self._literals = SortedLiterals(self._values, domain.order)

    def may_hold(self, low: Any, high: Any) -> bool:
        """Whether a row may pass, given stored values from `low` to `high`, and perhaps NaNs and nulls besides."""
        unbounded = IS_NULL | UNORDERED * (self.order == Order.BY_FLOAT)
        return bool(self._accepted & (unbounded | self._outcomes(low, high)))

    def _outcomes(self, low: Any, high: Any) -> int:
        """Those that values from `low` to `high` may have. For a set, BELOW and ABOVE both mean "not a member"."""
        values = self._values
        at = bisect.bisect_left(values, low)
        is_met = at < len(values) and bool(values[at] <= high)
        if len(values) == 1:
            return BELOW * bool(low < values[0]) | SAME * is_met | ABOVE * bool(high > values[0])
        return SAME * is_met | (BELOW | ABOVE) * (not is_met or low != high)

    def on_host(self, array: pa.DictionaryArray) -> NDArray[np.bool_]:
        """Whether it holds for each row. This is for a small dictionary with no null entry, such as a partition's."""
        if self._domain is None or self.order in (None, Order.BY_FLOAT):
            return self._ask_pyarrow(array)
        entries = [value for part in read_literals(array.dictionary) for value in self._domain.members(part).tolist()]
        outcomes = np.array([*(self._outcomes(value, value) for value in entries), IS_NULL])
        return np.not_equal(outcomes[array.indices.fill_null(-1).to_numpy()] & self._accepted, 0)

    def _ask_pyarrow(self, values: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
        import pyarrow.dataset as ds
        import pyarrow.parquet as pq

        try:
            value = list(self.value) if self.operator.endswith("in") else self.value
            expression = pq.filters_to_expression([("x", self.operator, value)])
            passed = ds.dataset(pa.table({"x": values})).to_table(columns={"x": expression})["x"]
            return np.asarray(passed.fill_null(False).to_numpy())
        except (pa.ArrowException, TypeError, OverflowError) as error:
            term = (self.name, self.operator, self.value)
            raise TypeError(f"the filter {term!r:.200} does not suit a column of {self.type}: {error}") from error

    def apply(self, call: Call, column: TableData, state: Buffer, ends_alternative: bool) -> None:
        """Tests each row, and records the result in `state` as compare.cu describes."""
        if self.order is None:
            passed = make_column(call, self._ask_pyarrow(export_arrow(call, [self.type], column)[0]))
            return Term(self.name, "==", True, passed.type).apply(call, passed._data, state, ends_alternative)
        values = dictionary_values(call, column) if kind_of(self.type) is Kind.DICTIONARY else column
        (view,) = values.acquire_columns(call)
        compare(call, view, state, self._literals, accepted=self._accepted, ends_alternative=ends_alternative)

"""One term of a filter, such as `("price", "<", 10)`, and its test on the device (see kernels/compare.cu).

A term means what it means to pyarrow. Where its literals are exactly values of the column's type, a
kernel tests it and statistics can rule row groups out. Any other is left to pyarrow, on the host.
"""

import math
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import types

from ..kernels.compare import Order, Outcome, compare
from ..kernels.heaps.heap import dictionary_values
from ..layout.table_data import TableData
from ..layout.types import Kind, is_ticks, kind_of, storage_type
from ..runtime.call import Call
from ..runtime.memory.allocation import Buffer
from .interop.arrow_out import export_arrow
from .to_column import make_column

BELOW, SAME, ABOVE, UNORDERED, IS_NULL = Outcome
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

_TIME_TESTS = (types.is_date, types.is_time, types.is_timestamp, types.is_duration)


def _order_of(type: pa.DataType) -> int | None:
    if types.is_signed_integer(type) or types.is_decimal(type) or is_ticks(type):
        return int(Order.BY_SIGNED)
    if types.is_unsigned_integer(type) or types.is_boolean(type):
        return int(Order.BY_UNSIGNED)
    if types.is_float32(type) or types.is_float64(type):
        return int(Order.BY_FLOAT)
    if types.is_fixed_size_binary(type):
        return int(Order.BY_BYTES)
    return int(Order.BY_VIEW) if kind_of(type) is Kind.BYTES else None


def _is_comparable(given: pa.DataType, type: pa.DataType) -> bool:
    if types.is_integer(given):
        return bool(types.is_integer(type) or types.is_decimal(type))
    if types.is_timestamp(given) and types.is_timestamp(type):
        return (given.tz is None) == (type.tz is None)
    return any(test(given) and test(type) for test in (*_TIME_TESTS, types.is_decimal, types.is_boolean))


def _as_stored(literal: Any, type: pa.DataType, order: int) -> int | float | bytes | None:
    """The literal as the column stores it, or None if it is not exactly such a value."""
    try:
        scalar = literal if isinstance(literal, pa.Scalar) else pa.scalar(literal)
        if not scalar.is_valid:
            return None
        if order in (Order.BY_BYTES, Order.BY_VIEW):
            return scalar.as_buffer().to_pybytes() if kind_of(scalar.type) is Kind.BYTES else None
        if order == Order.BY_FLOAT:
            is_number = types.is_floating(scalar.type) or (
                types.is_integer(scalar.type) and abs(scalar.as_py()) < 2**24
            )
            return float(scalar.as_py()) if is_number else None
        if not _is_comparable(scalar.type, type):
            return None
        if types.is_boolean(type):
            return int(scalar.as_py())
        if types.is_decimal(type) and types.is_integer(scalar.type):
            scalar = scalar.cast(pa.decimal128(20))
        stored = pa.repeat(scalar, 1).cast(type).buffers()[1].to_pybytes()[: type.byte_width]
        return int.from_bytes(stored, "little", signed=order == Order.BY_SIGNED)
    except (pa.ArrowException, OverflowError):
        return None


class Term(NamedTuple):
    name: Any
    operator: str
    value: Any
    type: pa.DataType  # the column's
    order: int | None
    literals: list[Any] | None  # sorted, as the column stores them; None if pyarrow must test the term

    @staticmethod
    def of(name: Any, operator: str, value: Any, type: pa.DataType) -> "Term":
        is_set = operator.endswith("in")
        if is_set:
            if isinstance(value, (str, bytes)) or not hasattr(value, "__iter__"):
                raise TypeError(f"the filter {(name, operator, value)!r} needs a collection of values")
            value = list(value)
        stored = storage_type(type.value_type if types.is_dictionary(type) else type)
        order = _order_of(stored)
        # To pyarrow a set of floats is a set of bit patterns, of the column's width.
        if order is None or (is_set and order == Order.BY_FLOAT):
            return Term(name, operator, value, type, order, None)
        literals: list[Any] = [_as_stored(one, stored, order) for one in (value if is_set else [value])]
        return Term(name, operator, value, type, order, None if None in literals else sorted(set(literals)))

    def on_host(self, values: pa.Array | pa.ChunkedArray) -> Any:
        """Has pyarrow test the values, and returns a NumPy bool for each."""
        import pyarrow.dataset as ds
        import pyarrow.parquet as pq

        try:
            expression = pq.filters_to_expression([("x", self.operator, self.value)])
            passed = ds.dataset(pa.table({"x": values})).to_table(columns={"x": expression})["x"]
            return passed.fill_null(False).to_numpy()
        except (pa.ArrowException, TypeError, OverflowError) as error:
            term = (self.name, self.operator, self.value)
            raise TypeError(f"the filter {term!r:.200} does not suit a column of {self.type}: {error}") from error

    def may_hold(self, low: Any, high: Any) -> bool:
        """Whether a row may pass, given statistics from `low` to `high`. Those leave out NaNs and nulls."""
        assert self.literals is not None
        accepted = ACCEPTED[self.operator]
        if accepted & IS_NULL or (self.order == Order.BY_FLOAT and (accepted & UNORDERED or math.isnan(low + high))):
            return True
        return any(
            accepted & (BELOW * (low < literal) | SAME * (low <= literal <= high) | ABOVE * (high > literal))
            for literal in self.literals
        )

    def apply(self, call: Call, column: TableData, state: Buffer, ends_alternative: bool) -> None:
        """Tests each row, and records the result in `state` as compare.cu describes."""
        if self.literals is None:
            passed = make_column(call, self.on_host(export_arrow(call, [self.type], column)[0]))
            return Term.of(self.name, "==", True, passed.type).apply(call, passed._data, state, ends_alternative)
        values = dictionary_values(call, column) if kind_of(self.type) is Kind.DICTIONARY else column
        (view,), accepted = values.acquire_columns(call), ACCEPTED[self.operator]
        assert self.order is not None
        compare(
            call, view, state, self.literals, order=self.order, accepted=accepted, ends_alternative=ends_alternative
        )

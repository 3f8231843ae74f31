"""Formulas, a search of strings and a filter on TPC-H's lineitem, which has doubles for its decimals."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

import colops

from .groups import in_duckdb
from .harness import CASES, Case, on_gpu, pylibcudf
from .keys import Peers, lineitem, peers_for

_PRICES = ["l_extendedprice", "l_discount", "l_tax"]
_ONE = pc.scalar(1)
CHARGE = pc.field(_PRICES[0]) * (_ONE - pc.field(_PRICES[1])) * (_ONE + pc.field(_PRICES[2]))


def _charge(price: Any, discount: Any, tax: Any) -> Any:
    return pc.multiply(pc.multiply(price, pc.subtract(1, discount)), pc.add(1, tax))


def _charge_peers(arrow: pa.Table, for_pyarrow: list[pa.ChunkedArray]) -> Peers:
    """The formula's peers on `cpu`."""
    charge = "l_extendedprice * (1 - l_discount) * (1 + l_tax)"

    def for_polars(polars: Any) -> Any:
        return partial(polars.from_arrow(arrow).select, polars.sql_expr(charge))

    peers = peers_for(None, lambda: partial(_charge, *for_pyarrow), for_polars)
    return peers | in_duckdb(f"select {charge} from items", items=arrow)


def _charge_in_cudf(arrow: pa.Table, function: str) -> Callable[[], Any]:
    plc = pylibcudf()
    operation, operators = plc.expressions.Operation, plc.expressions.ASTOperator
    price, discount, tax = map(plc.expressions.ColumnReference, range(3))
    one = plc.expressions.Literal(plc.Scalar.from_py(1.0))
    discounted = operation(operators.MUL, price, operation(operators.SUB, one, discount))
    charge = operation(operators.MUL, discounted, operation(operators.ADD, one, tax))
    return partial(getattr(plc.transform, function), plc.Table.from_arrow(arrow), charge)


def formula(rows: int | None = None) -> Case:
    arrow = lineitem().select(_PRICES)[:rows]
    peers = _charge_peers(arrow, arrow.columns)
    if on_gpu():
        peers = {
            "pylibcudf": partial(_charge_in_cudf, arrow, "compute_column"),
            "pylibcudf compiled": partial(_charge_in_cudf, arrow, "compute_column_jit"),
        }
    run = partial(colops.evaluate, colops.table(arrow), CHARGE)
    return Case(run, lambda result: result.to_arrow().equals(_charge(*arrow.columns)), peers)


def decimal_formula() -> Case:
    """pyarrow has room for the result only in 256 bits."""
    arrow = lineitem().select(_PRICES).cast(pa.schema(dict.fromkeys(_PRICES, pa.decimal128(15, 2))))
    wide = [column.cast(pa.decimal256(15, 2)) for column in arrow.columns]

    def is_right(result: colops.Column) -> bool:
        return bool(result.to_arrow().equals(_charge(*wide).cast(result.type)))

    peers = {} if on_gpu() else _charge_peers(arrow, wide)
    return Case(partial(colops.evaluate, colops.table(arrow), CHARGE), is_right, peers)


def substring(pattern: str = "special") -> Case:
    arrow = lineitem().select(["l_comment"])
    in_pyarrow = partial(pc.match_substring, arrow[0], pattern)

    def for_cudf() -> Any:
        plc = pylibcudf()
        return partial(plc.strings.find.contains, plc.Table.from_arrow(arrow).columns()[0], plc.Scalar.from_py(pattern))

    def for_polars(polars: Any) -> Any:
        return partial(polars.from_arrow(arrow[0]).str.contains, pattern, literal=True)

    run = partial(colops.evaluate, colops.table(arrow), pc.match_substring(pc.field("l_comment"), pattern))
    peers = peers_for(for_cudf, lambda: in_pyarrow, for_polars)
    peers |= in_duckdb(f"select contains(l_comment, '{pattern}') from items", items=arrow)
    return Case(run, lambda result: result.to_arrow().equals(in_pyarrow()), peers)


def filter_by_two_columns() -> Case:
    arrow, names = lineitem(), ["l_commitdate", "l_shipdate"]
    is_late = pc.field(names[0]) < pc.field(names[1])

    def for_cudf() -> Any:
        plc = pylibcudf()
        table = plc.Table.from_arrow(arrow)
        dates = [table.columns()[arrow.column_names.index(name)] for name in names]
        less = (plc.binaryop.BinaryOperator.LESS, plc.DataType(plc.TypeId.BOOL8))
        return lambda: plc.stream_compaction.apply_retention_mask(table, plc.binaryop.binary_operation(*dates, *less))

    def for_polars(polars: Any) -> Any:
        return partial(polars.from_arrow(arrow).filter, polars.col(names[0]) < polars.col(names[1]))

    peers = peers_for(for_cudf, lambda: partial(arrow.filter, is_late), for_polars)
    peers |= in_duckdb(f"from items where {names[0]} < {names[1]}", items=arrow)
    run = partial(colops.filter, colops.table(arrow), is_late)
    return Case(run, lambda result: result.to_arrow().equals(arrow.filter(is_late)), peers)


CASES["evaluate a formula of three columns"] = formula
CASES["evaluate the formula on 1,000 rows"] = partial(formula, 1000)
CASES["evaluate the formula on decimals"] = decimal_formula
CASES["evaluate a substring"] = substring
CASES["filter by comparing two columns"] = filter_by_two_columns

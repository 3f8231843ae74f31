"""Reads of some rows of lineitem, and of embeddings: by number and by filter."""

import datetime
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import colops

from . import files
from .harness import CASES, Case, array_module, pylibcudf

# TPC-H's query 6, which keeps a fiftieth of the rows.
QUERY_6 = [
    ("l_shipdate", ">=", datetime.date(1994, 1, 1)),
    ("l_shipdate", "<", datetime.date(1995, 1, 1)),
    ("l_discount", ">=", 0.05),
    ("l_discount", "<=", 0.07),
    ("l_quantity", "<", 24.0),
]
_CUDF_OPERATORS = {"==": "EQUAL", "<": "LESS", "<=": "LESS_EQUAL", ">=": "GREATER_EQUAL"}


def _cudf_options(*paths: Path | str) -> Any:
    plc = pylibcudf()
    return plc.io.parquet.ParquetReaderOptions.builder(plc.io.SourceInfo(list(map(str, paths)))).build()


def _row_groups_of(path: Path, rows: Any) -> tuple[list[int], Any]:
    """The row groups that have these rows, and the rows' numbers among all of theirs."""
    metadata = pq.read_metadata(path)
    sizes = np.array([metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)])
    group_of_row = np.searchsorted(np.cumsum(sizes), rows, "right")
    skipped = np.cumsum(sizes * ~np.isin(np.arange(len(sizes)), group_of_row))
    return np.unique(group_of_row).tolist(), rows - skipped[group_of_row]


def _pyarrow_take(path: Path, rows: Any) -> Callable[[], pa.Table]:
    groups, places = _row_groups_of(path, rows)
    return lambda: pq.ParquetFile(path).read_row_groups(groups).take(places)


def _equals(expected: Callable[[], pa.Table]) -> Callable[[colops.Table], bool]:
    return lambda table: bool(table.to_arrow().equals(expected()))


def rows_in_range(name: str, count: int = 1000) -> Case:
    path = files.file(name)
    start = pq.read_metadata(path).num_rows // 2

    def by_cudf() -> Any:
        options = _cudf_options(path)
        options.set_skip_rows(start)
        options.set_num_rows(count)
        return pylibcudf().io.parquet.read_parquet(options)

    by_pyarrow = _pyarrow_take(path, np.arange(start, start + count))
    peers = {"pylibcudf": lambda: by_cudf, "pyarrow": lambda: by_pyarrow}
    return Case(partial(colops.read_parquet, path, rows=slice(start, start + count)), _equals(by_pyarrow), peers)


def take(name: str, count: int) -> Case:
    """Both libraries have read the footer before. `first_take` opens the file too, and knows nothing of its pages."""
    path = files.file(name)
    rows = np.random.default_rng(0).integers(0, pq.read_metadata(path).num_rows, count)

    def for_cudf() -> Callable[[], Any]:
        plc, (groups, places) = pylibcudf(), _row_groups_of(path, rows)
        footers = plc.io.parquet_metadata.read_parquet_footers(plc.io.SourceInfo([str(path)]))
        indices = plc.Column.from_array(array_module().asarray(places, np.int32))

        def run() -> Any:
            (options := _cudf_options(path)).set_row_groups([groups])
            table = plc.io.parquet.read_parquet(options, parquet_metadatas=footers).tbl
            return plc.copying.gather(table, indices, plc.copying.OutOfBoundsPolicy.DONT_CHECK)

        return run

    by_pyarrow = _pyarrow_take(path, rows)
    peers = {
        "pylibcudf": for_cudf,
        "pyarrow": lambda: by_pyarrow,
        "first_take": lambda: lambda: colops.ParquetFile(path).take(rows),
    }
    return Case(partial(colops.ParquetFile(path).take, rows), _equals(by_pyarrow), peers)


def filtered(name: str, filters: list[Any]) -> Case:
    path = files.file(name)

    def for_cudf() -> Callable[[], Any]:
        plc, paths = pylibcudf(), files.paths_in(path)
        ast, kept = plc.expressions, []  # an operation does not keep its operands alive

        def operation(operator: str, left: Any, right: Any) -> Any:
            kept.extend([left, right])
            return ast.Operation(getattr(ast.ASTOperator, operator), left, right)

        def term(column: str, sign: str, value: Any) -> Any:
            literal = ast.Literal(plc.Scalar.from_arrow(pa.scalar(value)))
            return operation(_CUDF_OPERATORS[sign], ast.ColumnNameReference(column), literal)

        kept.append(reduce(partial(operation, "LOGICAL_AND"), [term(*given) for given in filters]))

        def run() -> Any:
            (options := _cudf_options(*paths)).set_filter(kept[-1])
            return plc.io.parquet.read_parquet(options)

        return run

    by_pyarrow = partial(pq.read_table, path, filters=filters)
    peers = {"pylibcudf": for_cudf, "pyarrow": lambda: by_pyarrow}
    return Case(partial(colops.read_parquet, path, filters=filters), _equals(by_pyarrow), peers)


def one_value(name: str, column: str) -> Case:
    """The rows are sorted by `l_orderkey`, and those of one `l_partkey` are scattered."""
    values = pq.read_table(files.file(name), columns=[column])[column]
    return filtered(name, [(column, "==", values[len(values) // 2].as_py())])


for _name, _suffix in (("page_index", ""), ("snappy", "_no_index")):
    CASES[f"select_range{_suffix}"] = partial(rows_in_range, _name)
    CASES[f"select_16_rows{_suffix}"] = partial(take, _name, 16)
    CASES[f"select_1024_rows{_suffix}"] = partial(take, _name, 1024)
    CASES[f"select_orderkey{_suffix}"] = partial(one_value, _name, "l_orderkey")
    CASES[f"select_query_6{_suffix}"] = partial(filtered, _name, QUERY_6)
CASES["select_query_6_of_2000_files"] = partial(filtered, "2000_files", QUERY_6)
CASES["select_partkey"] = partial(one_value, "page_index", "l_partkey")
CASES["select_embeddings"] = partial(take, "embeddings", 1000)

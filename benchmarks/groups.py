"""Aggregates, windows and joins of TPC-H's lineitem, with doubles for its decimals."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import colops

from . import files
from .harness import CASES, Case, on_gpu, pylibcudf, scaled
from .keys import Peers, has_rows, in_cudf, lineitem, peers_for

DOUBLES = ["l_quantity", "l_extendedprice", "l_discount", "l_tax"]
SUMS = [(name, "sum") for name in DOUBLES]
SUMS_AND_MAXIMA = [(name, function) for name in DOUBLES for function in ("sum", "max")]
FLAGS = ["l_returnflag", "l_linestatus"]


@cache
def orders() -> pa.Table:
    """With lineitem's name for their key."""
    return files.as_pandas_has_it("orders").combine_chunks().rename_columns({"o_orderkey": "l_orderkey"})


def in_duckdb(query: str, **tables: pa.Table) -> Peers:
    """On `cpu`, a query of tables that DuckDB has loaded. It keeps no order of rows that the query does not ask for."""

    def set_up() -> Callable[[], Any]:
        connection = import_module("duckdb").connect()
        for name, arrow in tables.items():
            connection.from_arrow(arrow).create(name)
        return lambda: connection.sql(query).to_arrow_table()

    return {"duckdb": set_up} if not on_gpu() and find_spec("duckdb") else {}


def _are_close(ours: pa.ChunkedArray, theirs: pa.ChunkedArray) -> bool:
    if pa.types.is_floating(ours.type):
        return bool(np.allclose(ours, theirs, rtol=1e-9))
    return bool(ours.equals(theirs.cast(ours.type)))


def aggregate(by: list[str], measures: list[tuple[str, str]], rows: int | None = None) -> Case:
    arrow = lineitem()[:rows].select([*by, *dict(measures)])
    columns = {f"{name}_{function}": (name, function) for name, function in measures}

    def is_right(result: colops.Table) -> bool:
        numbered = arrow.append_column("row", pa.array(np.arange(len(arrow))))
        expected = numbered.group_by(by, use_threads=False).aggregate([*measures, ("row", "min")]).sort_by("row_min")
        ours, theirs = result.to_arrow(), expected.select(result.column_names)
        return len(ours) == len(theirs) and all(map(_are_close, ours.columns, theirs.columns))

    def for_cudf() -> Any:
        plc, (table, keys, _), wanted = pylibcudf(), in_cudf(arrow, by), {}
        for name, function in measures:
            spelt = {"count_distinct": "nunique", "list": "collect_list"}.get(function, function)
            wanted.setdefault(arrow.column_names.index(name), []).append(getattr(plc.aggregation, spelt)())
        requests = [plc.groupby.GroupByRequest(table.columns()[number], own) for number, own in wanted.items()]
        return lambda: plc.groupby.GroupBy(keys).aggregate(requests)

    def for_polars(polars: Any) -> Any:
        frame, spelt = polars.from_arrow(arrow), {"count_distinct": "n_unique", "list": "implode"}
        terms = {name: getattr(polars.col(own), spelt.get(f, f))() for name, (own, f) in columns.items()}
        return lambda: frame.group_by(by).agg(**terms)

    terms = [f"count(distinct {name})" if f == "count_distinct" else f"{f}({name})" for name, f in measures]
    query = f"select {', '.join(by + terms)} from items group by all"
    peers = peers_for(for_cudf, None, for_polars) | in_duckdb(query, items=arrow)
    return Case(partial(colops.aggregate, colops.table(arrow), by, columns), is_right, peers)


def running_sum() -> Case:
    by, order_by, summed = "l_partkey", "l_shipdate", "l_quantity"
    arrow = lineitem().select([by, order_by, summed])

    def is_right(result: colops.Table) -> bool:
        order = pc.sort_indices(arrow, [(by, "ascending"), (order_by, "ascending")]).to_numpy()
        keys, values = arrow[by].to_numpy()[order], arrow[summed].to_numpy()[order]
        before = (totals := values.cumsum()) - values  # exact, since quantities are whole
        return np.array_equal(result["sum"].to_numpy()[order], totals - before[np.searchsorted(keys, keys)])

    def for_cudf() -> Any:
        plc, (table, keys, _) = pylibcudf(), in_cudf(arrow, [by, order_by])
        orders = [plc.types.Order.ASCENDING] * 2, [plc.types.NullOrder.AFTER] * 2
        needed = plc.Table([table.columns()[0], table.columns()[2]])

        def run() -> Any:
            order = plc.sorting.stable_sorted_order(keys, *orders)
            key, values = plc.copying.gather(needed, order, plc.copying.OutOfBoundsPolicy.DONT_CHECK).columns()
            groups = plc.groupby.GroupBy(plc.Table([key]), keys_are_sorted=plc.types.Sorted.YES)
            _, (sums,) = groups.scan([plc.groupby.GroupByRequest(values, [plc.aggregation.sum()])])
            return plc.copying.scatter(sums, order, sums)

        return run

    def for_polars(polars: Any) -> Any:
        return partial(polars.from_arrow(arrow).select, polars.col(summed).cum_sum().over(by, order_by=order_by))

    query = f"select sum({summed}) over (partition by {by} order by {order_by} rows unbounded preceding) from items"
    peers = peers_for(for_cudf, None, for_polars) | in_duckdb(query, items=arrow)
    run = partial(colops.window, colops.table(arrow), {"sum": (summed, "sum")}, by=by, order_by=order_by)
    return Case(run, is_right, peers)


def join(on: str, make: Callable[[], tuple[pa.Table, pa.Table]]) -> Case:
    left, right = make()
    others = right.drop_columns(on)

    def is_right(result: colops.Table) -> bool:
        numbered = [pa.table({on: side[on], name: np.arange(len(side))}) for side, name in ((left, "a"), (right, "b"))]
        pairs = numbered[0].join(numbered[1], on, join_type="inner").sort_by([("a", "ascending"), ("b", "ascending")])
        added = result.drop(left.column_names)
        return has_rows(result.select(left.column_names), left, pairs["a"].to_numpy()) and has_rows(
            added, others.rename_columns(added.column_names), pairs["b"].to_numpy()
        )

    def for_cudf() -> Any:
        plc, (ours, our_keys, _), (_, their_keys, _) = (
            pylibcudf(),
            in_cudf(left, [on]),
            in_cudf(right.select([on]), [on]),
        )
        tables, unchecked = (ours, plc.Table.from_arrow(others)), plc.copying.OutOfBoundsPolicy.DONT_CHECK

        def run() -> Any:
            rows = plc.join.inner_join(our_keys, their_keys, plc.types.NullEquality.UNEQUAL)
            return [plc.copying.gather(table, own, unchecked) for table, own in zip(tables, rows, strict=True)]

        return run

    peers = peers_for(
        for_cudf, None, lambda polars: partial(polars.from_arrow(left).join, polars.from_arrow(right), on)
    )
    peers |= in_duckdb(f"select * from a join b using ({on})", a=left, b=right)
    return Case(partial(colops.join, colops.table(left), colops.table(right), on), is_right, peers)


def _with_first_rows(on: str, left_rows: int | None, right_rows: int) -> tuple[pa.Table, pa.Table]:
    arrow = lineitem().select([on, *DOUBLES[:3]])
    return arrow[: left_rows and scaled(left_rows)], arrow[: scaled(right_rows)]


def join_asof(by: list[str]) -> Case:
    """Finds the last line item that was received when each was shipped. The peer is our own sort and gather."""
    left, right = (
        lineitem().select([*by, day, "l_tax"]).rename_columns({day: "at"}) for day in ("l_shipdate", "l_receiptdate")
    )
    tables, keys = (colops.table(left), colops.table(right)), [*by, "at"]

    def is_right(result: colops.Table) -> bool:
        ours, theirs = (
            sum((side[name].to_numpy().astype(np.int64) for name in by), 0) * 2**20
            + side["at"].cast(pa.int32()).to_numpy()
            for side in (left, right)
        )
        order = np.argsort(theirs, kind="stable")
        places = np.searchsorted(theirs[order], ours, "right") - 1
        rows = pa.array(order[places], mask=(places < 0) | (theirs[order[places]] >> 20 != ours >> 20))
        return bool(result["l_tax_right"].to_arrow().equals(right["l_tax"].take(rows)))

    def sort_and_gather() -> Any:
        both = colops.concat([table.select(keys) for table in tables])
        rows = colops.column(np.random.default_rng(0).permutation(len(right)))
        return lambda: (colops.argsort(both), colops.gather(tables[1].drop(by), rows))

    return Case(partial(colops.join_asof, *tables, "at", by=by), is_right, {"sort and gather": sort_and_gather})


_GROUPINGS = {"4": FLAGS, "dates": ["l_shipdate"], "parts": ["l_partkey"], "orders": ["l_orderkey"]}
for _name, _by in _GROUPINGS.items():
    CASES[f"aggregate_{_name}"] = partial(aggregate, _by, SUMS_AND_MAXIMA)
    CASES[f"aggregate_{_name}_sums"] = partial(aggregate, _by, SUMS)
CASES.update(
    aggregate_comments=partial(aggregate, ["l_comment"], SUMS[:1]),
    aggregate_count_distinct=partial(aggregate, ["l_suppkey"], [("l_partkey", "count_distinct")]),
    aggregate_lists=partial(aggregate, ["l_partkey"], [("l_orderkey", "list")]),
    aggregate_1k_rows=partial(aggregate, FLAGS, SUMS_AND_MAXIMA, 1000),
    window_running_sum=running_sum,
    join_items_to_orders=partial(join, "l_orderkey", lambda: (lineitem(), orders())),
    join_orders_to_items=partial(join, "l_orderkey", lambda: (orders(), lineitem())),
    join_many_to_many=partial(join, "l_partkey", partial(_with_first_rows, "l_partkey", None, 10**6)),
    join_by_text=partial(join, "l_comment", partial(_with_first_rows, "l_comment", 10**6, 10**6)),
    join_1k_rows=partial(join, "l_orderkey", partial(_with_first_rows, "l_orderkey", 1000, 1000)),
    join_1k_rows_all_columns=partial(join, "l_orderkey", lambda: (lineitem()[:1000], lineitem()[:1000])),
    join_asof=partial(join_asof, []),
    join_asof_by_part=partial(join_asof, ["l_partkey"]),
)

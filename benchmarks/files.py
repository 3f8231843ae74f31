"""The Parquet files that benchmarks read. They are made on first use, under data/ or $COLOPS_DATA."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from . import tpch as generated
from .harness import on_gpu, scaled


def scale() -> float:
    return 5 if on_gpu() else 0.2


def tpch(name: str) -> Path:
    return generated.tpch(name, scale())


@cache
def _lineitem() -> pa.Table:
    """As pandas would have it: doubles for decimals, and every column nullable."""
    table = pq.read_table(tpch("lineitem"))
    plain = {pa.decimal128(15, 2): pa.float64(), pa.string_view(): pa.string()}
    return table.cast(pa.schema([(field.name, plain.get(field.type, field.type)) for field in table.schema]))


def _zstd_large_pages(path: Path) -> None:
    """Zstd pages of 1 MiB and no large dictionaries, as Polars writes them."""
    few_values = ["l_returnflag", "l_linestatus", "l_shipinstruct", "l_shipmode", "l_quantity", "l_discount", "l_tax"]
    options = {"use_dictionary": few_values, "row_group_size": 125_000, "max_rows_per_page": 125_000}
    pq.write_table(_lineitem(), path, compression="zstd", **options)


def _nulls(path: Path) -> None:
    table, random = _lineitem()[: scaled(10_000_000)], np.random.default_rng(0)
    columns = [pc.if_else(random.random(len(table)) < 0.2, None, column) for column in table.columns]
    pq.write_table(pa.table(columns, table.column_names), path)


def _embeddings(path: Path) -> None:
    rows = scaled(1_000_000)
    values = np.random.default_rng(0).random(rows * 256, np.float32)
    lists = pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * 256, values)
    pq.write_table(pa.table({"embedding": lists}), path, row_group_size=125_000)


def _giant_pages(path: Path) -> None:
    comments = _lineitem()["l_comment"][:10_000_000].combine_chunks()
    texts = pc.binary_join(pa.ListArray.from_arrays(np.arange(0, len(comments) + 1, 40, np.int32), comments), " ")
    options = {"use_dictionary": False, "data_page_size": 100 * 2**20, "max_rows_per_page": len(texts)}
    pq.write_table(pa.table({"text": texts}), path, **options)


def _wide(path: Path) -> None:
    random = np.random.default_rng(0)
    table = pa.table({f"c{number}": random.integers(0, 1000, scaled(200_000)) for number in range(1000)})
    pq.write_table(table, path, row_group_size=50_000)


def _grid(path: Path, rows: int = 500, groups: int = 100, columns: int = 100) -> None:
    """Many small chunks, in which any cost that grows faster than their number would show."""
    values = np.random.default_rng(0).integers(0, 100, rows * groups)
    pq.write_table(pa.table({f"c{number}": values for number in range(columns)}), path, row_group_size=rows)


MAKERS: dict[str, Callable[[Path], None]] = {
    "snappy": lambda path: pq.write_table(_lineitem(), path),
    "uncompressed": lambda path: pq.write_table(_lineitem(), path, compression="none"),
    "zstd": lambda path: pq.write_table(_lineitem(), path, compression="zstd"),
    "zstd_large_pages": _zstd_large_pages,
    "10k_rows": lambda path: pq.write_table(_lineitem()[:10_000], path),
    "nulls": _nulls,
    "embeddings": _embeddings,
    "giant_pages": _giant_pages,
    "wide": _wide,
    "grid": _grid,
    "grid_rows_x10": partial(_grid, rows=5000),
    "grid_groups_x10": partial(_grid, groups=1000),
    "grid_columns_x10": partial(_grid, columns=1000),
}


def file(name: str) -> Path:
    if name == "tpchgen":
        return tpch("lineitem")
    path = tpch("lineitem").with_name(f"{name}.parquet")
    if not path.exists():
        MAKERS[name](path.with_suffix(".partial"))
        path.with_suffix(".partial").rename(path)
    return path


if __name__ == "__main__":
    _lineitem()
    with ThreadPoolExecutor() as pool:
        print(*pool.map(file, sys.argv[1:] or MAKERS), sep="\n")

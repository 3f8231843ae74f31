"""lineitem in 30 files whose schemas drift, beside the same files with one schema."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import colops

from . import files
from .harness import CASES, Case

FILES = 30
# The files take these in turn. The first leaves the schema as it is, and None drops a column.
DRIFTS: list[dict[str, pa.DataType | None]] = [
    {},
    {"l_partkey": pa.int32(), "l_linenumber": pa.int64(), "l_comment": pa.large_string()},
    {"l_quantity": pa.int32(), "l_shipmode": pa.dictionary(pa.int32(), pa.string())},
    {"l_quantity": pa.float32(), "l_shipdate": pa.timestamp("ms"), "l_tax": None},
]


def _drifted(table: pa.Table, drift: dict[str, pa.DataType | None]) -> pa.Table:
    types = {field.name: field.type for field in table.schema} | drift
    names = [name for name in (reversed(types) if drift else types) if types[name] is not None]
    return pa.table({name: table[name].cast(types[name]) for name in names})


@cache
def lineitem_folder(is_drifted: bool) -> Path:
    folder = files.tpch("lineitem").with_name("drifted" if is_drifted else "undrifted")
    if not folder.exists():
        table, unfinished = files._lineitem(), folder.with_suffix(".partial")
        unfinished.mkdir(exist_ok=True)
        rows = -(-len(table) // FILES)

        def write(number: int) -> None:
            part = _drifted(table.slice(number * rows, rows), DRIFTS[number % len(DRIFTS) * is_drifted])
            pq.write_table(part, unfinished / f"{number:02}.parquet")

        with ThreadPoolExecutor() as pool:
            list(pool.map(write, range(FILES)))
        unfinished.rename(folder)
    return folder


def read_drifted() -> Case:
    folder = lineitem_folder(is_drifted=True)

    def matches(table: colops.Table) -> bool:
        """Only the columns that drift are compared, since the rest would take most of the time."""
        names = list({name for drift in DRIFTS for name in drift})
        return bool(table.select(names).to_arrow().equals(pq.read_table(folder, columns=names)))

    peers = {
        "colops_one_schema": lambda: partial(colops.read_parquet, lineitem_folder(is_drifted=False)),
        "pyarrow": lambda: partial(pq.read_table, folder),
    }
    return Case(partial(colops.read_parquet, folder), matches, peers)


CASES["read_drifted"] = read_drifted

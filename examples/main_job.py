"""Reads TPC-H, finds each line item's part, marks two, and waits once. `python -m examples.main_job [SCALE]`"""

import sys
import time

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import colops
from benchmarks.tpch import tpch

PART_COLUMNS = ["p_name", "p_retailprice"]


def job(lineitem, part):
    items = colops.read_parquet(lineitem)
    parts = colops.read_parquet(part, columns=PART_COLUMNS)
    rows = items["l_partkey"].to_array() - 1  # a CuPy array on the same stream, or NumPy's on the cpu
    bought = colops.gather(parts, rows)
    return items, colops.scatter(bought, [0, -1], {"p_name": "checked"})


def by_pyarrow(lineitem, part):
    items, parts = pq.read_table(lineitem), pq.read_table(part, columns=PART_COLUMNS)
    plain = parts.set_column(0, "p_name", parts["p_name"].cast(pa.large_string()))
    bought = plain.take(pc.subtract(items["l_partkey"], 1))
    checked = pa.array(["checked"], pa.large_string())
    names = pa.chunked_array([checked, *bought["p_name"][1:-1].chunks, checked])
    return items, bought.set_column(0, "p_name", names).cast(parts.schema)


def main(scale):
    files = tpch("lineitem", scale), tpch("part", scale)
    with colops.Context():
        job(*files)  # compiles the kernels, the first time
    with colops.Context() as context:
        start = time.perf_counter()
        items, bought = job(*files)
        waits = context.stats.waits
        colops.synchronize()
        print(f"On {context.device}: {len(items):,} line items in {(time.perf_counter() - start) * 1e3:.0f} ms.")
        print(f"Waits: {waits} before synchronize(), and {context.stats.waits} after.")
        print(*bought[:3].to_arrow().to_pylist(), sep="\n")
        if (items.to_arrow(), bought.to_arrow()) != by_pyarrow(*files):
            sys.exit("The result differs from pyarrow's.")
        print("The result equals pyarrow's.")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 0.5)

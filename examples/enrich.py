"""Revenue of recent air freight in two brands, by order priority, exactly. `python -m examples.enrich [SCALE]`"""

import datetime
import sys
from decimal import Decimal

import colops
from benchmarks.tpch import tpch

SINCE, BRANDS = datetime.date(1995, 1, 1), ["Brand#12", "Brand#34"]
PRIORITIES = ["1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED", "5-LOW"]
ITEM_COLUMNS = ["l_orderkey", "l_partkey", "l_extendedprice", "l_discount"]
ITEM_FILTERS = [("l_shipmode", "=", "AIR"), ("l_shipdate", ">=", SINCE)]


def job(lineitem, orders, part):
    items = colops.read_parquet(lineitem, columns=ITEM_COLUMNS, filters=ITEM_FILTERS)
    orders = colops.read_parquet(orders, columns=["o_orderkey", "o_orderpriority"])
    parts = colops.read_parquet(part, columns=["p_partkey", "p_brand"])

    brand = colops.gather(parts["p_brand"], colops.KeyIndex(parts["p_partkey"]).find(items["l_partkey"]))
    priority = colops.gather(orders["o_orderpriority"], colops.KeyIndex(orders["o_orderkey"]).find(items["l_orderkey"]))
    is_wanted = colops.KeyIndex(BRANDS).find(brand).is_valid()
    group = colops.KeyIndex(PRIORITIES).find(priority).to_array(fill_null=-1)

    # Both columns have two decimal places, so their product counts ten-thousandths.
    revenue = items["l_extendedprice"].to_storage() * (100 - items["l_discount"].to_storage()) * is_wanted
    sums = [(revenue * (group == number)).sum() for number in range(len(PRIORITIES))]
    colops.synchronize()  # arrays are sure only after a wait
    return {name: Decimal(int(total)).scaleb(-4) for name, total in zip(PRIORITIES, sums, strict=True)}


def files(scale):
    return [tpch(name, scale) for name in ("lineitem", "orders", "part")]


if __name__ == "__main__":
    print(f"On {colops.current_context().device}:")
    for priority, revenue in job(*files(float(sys.argv[1]) if sys.argv[1:] else 0.5)).items():
        print(f"{priority:<16}{revenue:>20,}")

"""Cases shaped like faults that other libraries have had."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import colops

CASES = json.loads((Path(__file__).parents[1] / "data" / "copying-cases.json").read_text(encoding="utf-8"))
TYPES = {
    "struct<a:int32,b:string>": pa.struct([("a", pa.int32()), ("b", pa.string())]),
    "list<int32>": pa.list_(pa.int32()),
}


@pytest.mark.parametrize("sliced_by", ["pyarrow", "colops"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, sliced_by):
    type = TYPES.get(case["type"]) or pa.type_for_alias(case["type"])
    start, size = case["slice"] or (0, len(case["values"]))
    values = pa.array(case["values"], type)
    column = (
        colops.column(values[start : start + size])
        if sliced_by == "pyarrow"
        else colops.column(values)[start : start + size]
    )
    stored = [case.get("under_null", 0) if index is None else index for index in case["indices"]]
    nulls = np.array([index is None for index in case["indices"]], bool)
    indices = pa.array(np.array(stored, case["index_type"]), mask=nulls)

    def results():
        if case["op"] == "gather":
            return [colops.gather(column, indices)]
        new = pa.array(case["source"], type)
        return [colops.scatter(column, indices, new), colops.scatter(column, indices, new, inplace=True)]

    if case["expect"] == "IndexError":
        with pytest.raises(IndexError):
            results()[0].to_arrow()
    else:
        for result in results():
            assert result.to_arrow().to_pylist() == case["expect"]

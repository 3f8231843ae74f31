"""Any ranges of any runs load as the rows that were spilled."""

from random import Random

import pyarrow as pa
import pytest
from helpers import ALL_TYPES, random_array, rows_of

import colops
from colops.external.parts import Part, Range
from colops.external.pieces import Piece
from colops.external.runs import DensePiece, Run
from colops.external.spilled_types import spilled_schema
from colops.frame.interop import arrow_out


def run_of(arrow):
    return Run(DensePiece.of(Piece(colops.table(arrow).cast(spilled_schema(arrow.schema)), arrow.nbytes)))


@pytest.mark.parametrize("type", ALL_TYPES, ids=str)
def test_ranges_of_any_type(limited, monkeypatch, type):
    monkeypatch.setattr(arrow_out, "_NARROWED_ROWS", 50)  # so that offsets of both widths meet
    random = Random(str(type))
    arrays = [random_array(random, type, rows) for rows in (1, 33, 70, 600)]
    arrays.append(
        pa.concat_arrays([arrays[1][:0], *(arrays[1][n : n + 1] for n in range(33) if arrays[1][n].is_valid)])
    )
    with limited(None, host_limit=random.choice([None, 0])):
        runs = [run_of(pa.table({"v": array})) for array in arrays]
        whole = [rows_of(Part([Range.all_of(run)]).load().table["v"]) if run.rows else [] for run in runs]
        assert whole == [rows_of(colops.column(array).cast(runs[0].schema.types[0])) for array in arrays]
        chosen = [(n := random.randrange(5), *sorted(random.choices(range(runs[n].rows + 1), k=2))) for _ in range(150)]
        found = Part(Range(runs[n], start, stop, 0) for n, start, stop in chosen).load().table
    assert rows_of(found["v"]) == [row for n, start, stop in chosen for row in whole[n][start:stop]]


def test_equal_categories_are_loaded_once_and_others_keep_their_order():
    lists = [["low", "mid"], ["mid", "high"], ["low", "mid"]]
    arrays = [pa.DictionaryArray.from_arrays(pa.array([1, None, 0], pa.int32()), own, ordered=True) for own in lists]
    found = Part(Range.all_of(run_of(pa.table({"v": array}))) for array in arrays).load().table
    assert sum(segment.length for _, segment in found._data.columns[0].storage.heap.segments()) == 4
    assert rows_of(colops.sort(found)["v"]) == ["low"] * 2 + ["mid"] * 3 + ["high"] + [None] * 3

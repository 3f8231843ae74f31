"""Data that crosses to or from another library is ordered with that library's stream, and outlasts its readers."""

import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pyarrow as pa
import pytest
from helpers import overwrite_free_blocks, rows_of, using

import colops
from colops.frame.interop import arrow_structs

pytestmark = [pytest.mark.gpu, pytest.mark.ordering]

NUMBERS = list(range(1000))
BOOLS = [number % 3 == 0 for number in NUMBERS]


def through_dlpack(array):
    """To colops this is another library's array."""
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)


def through_arrow(capsules):
    return SimpleNamespace(__arrow_c_device_array__=lambda requested_schema=None: capsules)


@pytest.mark.parametrize("step", [1, 2], ids=["shared", "copied"])
def test_a_dlpack_producer_gets_its_memory_back_only_after_our_reads(first, second, rows, xp, step):
    with first:
        lent = xp.arange(1000 * step) // step
    with using(second):
        result = colops.gather(colops.column(through_dlpack(lent[::step])), rows)
    del lent
    overwrite_free_blocks(first, 8000 * step)
    with second:
        assert rows_of(result) == NUMBERS


def test_a_dlpack_consumer_reads_after_our_work_and_before_the_memory_is_reused(first, second, rows, xp):
    def export(**options):
        with using(first):
            return colops.gather(colops.column(rows), rows).__dlpack__(**options)

    with using(second):
        copy = xp.from_dlpack(SimpleNamespace(__dlpack__=export, __dlpack_device__=rows.__dlpack_device__)) + 0
    overwrite_free_blocks(first, 8000)
    with second:
        assert copy.tolist() == NUMBERS


def test_an_arrow_import_follows_the_event_of_an_export(first, second):
    with using(first):
        capsules = colops.column(BOOLS).__arrow_c_device_array__()  # it packs the bits after its wait
    with second:
        assert rows_of(colops.column(through_arrow(capsules))) == BOOLS


def test_an_arrow_producer_gets_its_memory_back_only_after_our_reads(first, second):
    with first:
        capsules = colops.column(BOOLS).__arrow_c_device_array__()
    arrow_structs.struct_in(capsules[1]).sync_event = None  # the bits are ready, and `second` stays idle
    with using(second):
        column = colops.column(through_arrow(capsules))
    del capsules
    overwrite_free_blocks(first, 128)
    with second:
        assert rows_of(column) == BOOLS


class StandInSeries:
    """As much of a cuDF series of int64 as an import reads, so that this runs where cuDF is not installed."""

    dtype = None

    def __init__(self, array):
        self._column = column = MagicMock(array=array)
        column.type().to_arrow.return_value = pa.int64()
        column.data.return_value = SimpleNamespace(ptr=array.data.ptr, size=array.nbytes)
        column.size.return_value, column.children.return_value = len(array), []
        column.offset.return_value = column.null_count.return_value = 0

    def to_pylibcudf(self):
        return self._column, {}


def test_an_import_from_cudf_follows_the_default_stream(first, rows):
    series = StandInSeries(rows + 0)
    with first:
        assert rows_of(colops.column(series)) == NUMBERS


def test_the_default_stream_follows_an_export_to_cudf(first, monkeypatch):
    pylibcudf = MagicMock()
    monkeypatch.setitem(sys.modules, "cudf", MagicMock())
    monkeypatch.setitem(sys.modules, "pylibcudf", pylibcudf)
    with using(first):
        colops.table({"s": ["ash", "elm"]}).to_cudf()  # it copies the characters after its last wait
    offsets, characters = (call.args[0] for call in pylibcudf.gpumemoryview.call_args_list)
    assert offsets.view("int32").tolist() == [0, 3, 6] and bytes(characters.tolist()) == b"ashelm"

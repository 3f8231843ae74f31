"""Some tables are uploaded at their first use, and kept. Two threads may each think that it is the first."""

import weakref

import numpy as np
import pytest

import colops
from colops.kernels import compare
from colops.kernels.heaps import segments
from colops.runtime.call import Call

pytestmark = pytest.mark.host


def overtaken(monkeypatch, module, use):
    """Runs `use`, and once more in the middle of its upload. Returns the table that the second uploaded, if alive."""
    upload, tables, results = module.upload, [], []

    def recording(*arguments):
        buffer = upload(*arguments)
        tables.append(weakref.ref(buffer.allocation.owner))
        return buffer

    def late(*arguments):
        monkeypatch.setattr(module, "upload", recording)
        results.append(use())  # its kernel would be launched after the other has finished
        return upload(*arguments)

    monkeypatch.setattr(module, "upload", late)
    use()
    return tables[0]()


def test_the_literals_of_a_filter(monkeypatch):
    literals = compare.SortedLiterals(np.arange(5), compare.Order.BY_SIGNED)
    with Call("filter") as call:
        assert overtaken(monkeypatch, compare, lambda: literals.address(call, 8)) is not None


def test_the_segments_of_a_heap(monkeypatch):
    column = colops.concat(colops.column([letter * 20]) for letter in "ab")
    with Call("gather") as call:
        heap = column._data.columns[0].storage.heap
        assert overtaken(monkeypatch, segments, lambda: segments.byte_segments(call, heap)) is not None

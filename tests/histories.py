"""Ways for a column or a table to have come by its rows. Every call must give the same result after each."""

import pyarrow as pa
import pytest
from helpers import spill_all

import colops


def _upload(arrow):
    return colops.table(arrow) if isinstance(arrow, pa.Table) else colops.column(arrow)


def _sliced(arrow):
    made = _upload(arrow)
    before = made[-3:]
    return colops.concat([before, made, made[:2]])[len(before) : len(before) + len(arrow)]


def _gathered(arrow):
    backwards = range(len(arrow) - 1, -1, -1)
    return colops.gather(colops.gather(_upload(arrow), backwards), backwards)


def _joined(arrow):
    """Its heaps have several segments."""
    return colops.concat([_upload(arrow[: len(arrow) // 3]), _upload(arrow[len(arrow) // 3 :])])


def _spilled(arrow):
    with colops.Context(colops.current_context().device, memory_limit=2**21) as limited:
        made = _joined(arrow)
    spill_all(limited)
    return made


HISTORIES = {"new": _upload, "sliced": _sliced, "gathered": _gathered, "joined": _joined, "spilled": _spilled}
# Gives a test the argument `make`, which takes Arrow data and returns a column or a table of it.
after_any_history = pytest.mark.parametrize("make", HISTORIES.values(), ids=HISTORIES)

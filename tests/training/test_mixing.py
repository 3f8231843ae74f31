"""A shuffled batch has rows from all over the data, within the buffer, however the files were written."""

import io
import itertools

import numpy as np
import pyarrow as pa
import pytest
from helpers import to_parquet

import colops
from colops.dataset.scan import decoding

pytestmark = pytest.mark.large
ROWS, BUFFER = 300_000, 2**22
VALUES = np.random.default_rng(0).integers(0, 200, ROWS)
TABLE = pa.table({"n": np.arange(ROWS, dtype="i4"), "x": VALUES, "text": pa.array(VALUES).cast("string")})
ENCODED = {"use_dictionary": ["x", "text"], "max_rows_per_page": 400}


def written_by_colops(table, **options):
    colops.write_parquet(table, file := io.BytesIO(), **options)
    return file.getvalue()


SOURCES = {
    "one row group": lambda: to_parquet(TABLE, **ENCODED),
    "row groups larger than a refill": lambda: to_parquet(TABLE, row_group_size=40_000, **ENCODED),
    "a page to a row group": lambda: to_parquet(TABLE, row_group_size=5000, use_dictionary=["x", "text"]),
    "small files": lambda: [to_parquet(TABLE[start : start + 1500], **ENCODED) for start in range(0, ROWS, 1500)],
    "a file object with no index": lambda: io.BytesIO(to_parquet(TABLE, row_group_size=10_000, **ENCODED)),
    "colops": lambda: written_by_colops(TABLE, data_page_size=1024, compression="zstd"),
}


def places(batch):
    """Counts the hundredths of the data that the batch has rows of."""
    return len(set(batch["n"].to_numpy() * 100 // ROWS))


@pytest.mark.parametrize("name", SOURCES)
def test_every_batch_has_rows_from_32_places(name, context):
    loader, counts, rows = colops.Loader(SOURCES[name](), 500, shuffle=True, buffer_bytes=BUFFER), [], []
    with colops.Context(context.device, memory_limit=2**32) as limited:
        for batch in loader:
            counts.append(places(batch))
            rows.append(batch["n"].to_numpy().copy())
        assert min(counts) >= 32 and limited.stats.peak_bytes <= BUFFER
    assert np.array_equal(np.sort(np.concatenate(rows)), np.arange(ROWS))


@pytest.mark.parametrize("shard", [(0, 2), (17, 40), (39, 40)])
def test_so_has_every_shard_even_if_the_buffer_could_hold_all_the_data(shard):
    assert min(map(places, colops.Loader(SOURCES["one row group"](), 500, shuffle=True, shard=shard))) >= 32


def test_rows_have_other_neighbours_in_each_epoch():
    loader, refills = colops.Loader(SOURCES["one row group"](), 10_000, shuffle=True, buffer_bytes=BUFFER), []
    for epoch in range(2):
        loader.set_epoch(epoch)
        refills.append([set(batch["n"].to_numpy().tolist()) for batch in loader])
    assert max(len(one & other) for one, other in itertools.product(*refills)) < 3000


@pytest.mark.parametrize("entries, is_one_step", [(1500, True), (8000, False)])
def test_a_refill_is_read_in_one_step_if_its_dictionaries_fit(entries, is_one_step, context, monkeypatch):
    numbers = np.random.default_rng(0).integers(0, entries, ROWS) * 2**20
    file = to_parquet(pa.table({"n": TABLE["n"], "x": numbers}), row_group_size=9000, **ENCODED)
    steps, copy = [], decoding.trimmed_copy
    monkeypatch.setattr(decoding, "trimmed_copy", lambda call, step: steps.append(step.length) or copy(call, step))
    with colops.Context(context.device, memory_limit=2**32) as limited:
        total = sum(
            batch["x"].to_numpy().sum() for batch in colops.Loader(file, 500, shuffle=True, buffer_bytes=BUFFER)
        )
    assert total == numbers.sum() and limited.stats.peak_bytes <= BUFFER and bool(steps) != is_one_step


def test_pieces_of_one_row_group_are_read_together(monkeypatch):
    groups, read = [], decoding.Decoder.read_headers
    monkeypatch.setattr(
        decoding.Decoder, "read_headers", lambda *given: groups.append(len(given[-1].groups)) or read(*given)
    )
    file = to_parquet(TABLE.select(["x"]), row_group_size=100_000, **ENCODED | {"use_dictionary": True})
    assert sum(map(len, colops.Loader(file, 500, shuffle=True, buffer_bytes=BUFFER))) == ROWS
    assert len(groups) > 1 and max(groups) == 3

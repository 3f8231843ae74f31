"""A pandas RangeIndex labels only the rows that it was made for."""

import pickle

import pyarrow as pa
import pytest

import colops

pd = pytest.importorskip("pandas")


def plots(index=None):
    """Each row's value is its label."""
    index = pd.RangeIndex(70, 78, 2, name="plot") if index is None else index
    return colops.table(pd.DataFrame({"x": list(index)}, index))


def labels(table):
    return table.to_pandas().index.tolist()


@pytest.mark.parametrize(
    "move",
    [
        lambda t: colops.gather(t, [3, 0, 1, 2]),
        lambda t: colops.gather(t, [3, None, 1, 2]),
        lambda t: colops.gather(t[1:], [0, 0, 1, 2]),
        lambda t: colops.concat([t[2:], t[:2]]),
        lambda t: colops.concat([t, t])[1:5],
        lambda t: colops.concat([colops.filter(t, [False, True, False, True])] * 2),
        lambda t: colops.concat(colops.split(t, [1])[::-1]),
        lambda t: pickle.loads(pickle.dumps(colops.gather(t, [3, 2, 1, 0]))),
    ],
)
@pytest.mark.parametrize("bounds", [(70, 78, 2, None), (0, 4, 1, "plot"), (3, -1, -1, None)])
def test_moved_rows_lose_their_labels(move, bounds):
    frame = move(plots(pd.RangeIndex(*bounds[:3], name=bounds[3]))).to_pandas()
    assert (frame.index.tolist(), frame.index.name) == ([0, 1, 2, 3], None)


@pytest.mark.parametrize(
    "keep",
    [
        colops.compact,
        lambda t: t[1:3],
        lambda t: t[1:][1:],
        lambda t: colops.split(t, [3])[1],
        lambda t: colops.concat([t[:0], *colops.split(t, [1, 3])]),
        lambda t: colops.filter(t, [True] * 4),
        lambda t: colops.scatter(t, [1], {"x": 72}),
        lambda t: colops.unpack(colops.pack(t[2:])),
        lambda t: t.with_columns({"y": t["x"]}).select(["x"]),
    ],
)
def test_rows_that_stay_in_order_keep_their_labels(keep):
    kept = keep(plots())
    assert labels(kept) == kept["x"].to_numpy().tolist()


def test_a_range_that_came_in_stale_is_not_sliced():
    arrow = plots().to_arrow()
    assert labels(colops.table(pa.concat_tables([arrow, arrow]))[1:5]) == [0, 1, 2, 3]


def test_the_default_index_and_foreign_metadata_are_left_alone():
    for table in plots(pd.RangeIndex(4)), colops.table(pa.table({"x": [1, 2]}, metadata={"pandas": "no JSON"})):
        for moved in colops.gather(table, [1]), table[1:], colops.concat([table, table]):
            assert moved.schema.metadata == table.schema.metadata


def test_an_index_in_a_column_moves_with_its_rows():
    assert labels(colops.gather(plots(pd.Index([5, 3, 9])), [2, 0])) == [9, 5]

"""Steps that make, view, move and export rows."""

import itertools
import pickle
from contextlib import suppress
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pytest
from helpers import rows_of

import colops

from .model import Cells, Twin, column_of, step

_MOST_ROWS = 300


# Making and viewing


@step("table", weight=2)
def new_table(chain):
    length = chain.size()
    arrays = {f"c{number}": chain.arrow(type, length) for number, type in enumerate(chain.some(chain.types))}
    cut, arrow = chain.random.randint(0, length), pa.table(arrays)
    given = chain.random.choice([arrays, arrow, pa.concat_tables([arrow[:cut], arrow[cut:]])])
    yield Twin(colops.table(given), {name: Cells(a.type, rows_of(a)) for name, a in arrays.items()}, length)


@step(weight=3)
def slice_rows(chain):
    source = chain.pick()
    start, stop = chain.random.randint(0, source.length // 2), chain.random.randint(-3, source.length + 2)
    chain.note(start=start, stop=stop)
    yield source.slice(start, stop)


@step("Table.select", weight=2)
def select(chain):
    source = chain.pick().as_table()
    yield source.select(chain.some(source.cells)) if chain.flip() else chain.pick_column()


@step("Table.with_columns")
def with_columns(chain):
    source, name = chain.pick().as_table(), f"c{chain.random.randrange(4)}"
    added = chain.column_like(chain.random.choice(chain.types), source.length)
    yield Twin(source.real.with_columns({name: added.real}), source.cells | {name: added.cells[""]}, source.length)


@step("column", weight=2)
def mask_column(chain):
    source = chain.pick_column()
    bools, valid = chain.mask(source.length, nulls=0)
    yield source.copied(colops.column(source.real, valid=valid), [n if b else None for n, b in enumerate(bools)])


@step("Table.to", "Column.to")
def to_host_and_back(chain):
    source = chain.pick()
    moved = source.real.to("cpu").to(source.real.device)
    yield source.shared(moved) if source.real.device == "cpu" else source.copied(moved)


# Moving rows


@step("gather", weight=4)
def gather(chain):
    source, policy = chain.pick(), chain.random.choice(["raise", "null"])
    rows = chain.rows(source.length + 3 * (policy == "null"), chain.size(), nulls=chain.random.choice([0, 0.2]))
    real = colops.gather(source.real, chain.indices(rows), out_of_bounds=policy)
    yield source.copied(real, [row if row in range(-source.length, source.length) else None for row in rows])


@step("filter", weight=2)
def filter_rows(chain):
    source = chain.pick()
    bools, mask = chain.mask(source.length)
    yield source.copied(colops.filter(source.real, mask), [row for row, kept in enumerate(bools) if kept])


def _joined(parts):
    cells = {
        name: Cells(first.type, [value for part in parts for value in part.values(name)])
        for name, first in parts[0].cells.items()
    }
    return Twin(colops.concat([part.real for part in parts]), cells, sum(part.length for part in parts))


@step("concat", weight=3)
def concat(chain):
    first = chain.pick().slice(0, _MOST_ROWS)
    parts = [first, *(chain.like(first, chain.size()) for _ in range(chain.random.randrange(3)))]
    yield _joined(chain.random.sample(parts, len(parts)))


@step(weight=0.4)
def concat_many(chain):
    first, count = chain.pick_column().slice(0, 9), chain.random.choice([20, 35, 70])
    chain.note(count=count)
    yield _joined([first, *(chain.new_column(first.cells[""].type, 1) for _ in range(count))])


@step("compact", weight=2)
def compact(chain):
    source = chain.pick()
    yield source.copied(colops.compact(source.real))


@step("split")
def split(chain):
    source = chain.pick()
    points = sorted(chain.random.randint(0, source.length) for _ in range(chain.random.randrange(3)))
    chain.note(points=points)
    bounds = itertools.pairwise([0, *points, source.length])
    for part, (start, stop) in zip(colops.split(source.real, points), bounds, strict=True):
        yield source.copied(part, range(start, stop))


def write_to_model(target, rows, values):
    """What a scatter does to the model. `values` has a list for each name that is written."""
    for name, new in values.items():
        _, store, offset = target.cells[name]
        for row, value in zip(rows, new, strict=True):
            if row is not None:
                store[offset + row % target.length] = value


def _values_for(chain, target, count):
    """Values for some of the target's columns: as `scatter` takes them, and as `write_to_model` does."""
    # Two columns of one table may share a storage, and then it is not defined which write wins.
    names = list({id(target.cells[name].store): name for name in chain.some(target.cells)}.values())
    chain.note(names=names)
    if chain.flip(0.2):
        arrays = {name: chain.arrow(target.cells[name].type, 1) for name in names}
        scalars = {name: array[0] for name, array in arrays.items()}
        chain.note(scalars=scalars)
        return scalars if target.is_table else scalars[""], {name: rows_of(a) * count for name, a in arrays.items()}
    values = chain.like(target.select(names) if target.is_table else target, count)
    given = {name: values.real[name] for name in names} if target.is_table and chain.flip() else values.real
    return given, {name: values.values(name) for name in names}


def scatter_into(chain, target, inplace):
    rows = chain.rows(target.length, chain.random.choice([0, 1, 2, 3, 40]), nulls=chain.random.choice([0, 0.2]))
    given, values = _values_for(chain, target, len(rows))
    written = [row % target.length for row in rows if row is not None]
    unique = len(set(written)) == len(written) and chain.flip()
    return colops.scatter(target.real, chain.indices(rows), given, inplace=inplace, unique_indices=unique), rows, values


@step("scatter", weight=3)
def scatter(chain):
    target = chain.pick()
    real, rows, values = scatter_into(chain, target, inplace=False)
    result = target.copied(real)
    result.cells |= {name: part for name, part in target.cells.items() if name not in values}
    write_to_model(result, rows, values)
    yield result


@step(weight=6)
def scatter_in_place(chain):
    target = chain.pick()
    real, rows, values = scatter_into(chain, target, inplace=True)
    assert real is target.real
    write_to_model(target, rows, values)


@step(weight=0.7)
def write_many_times(chain):
    """Each write adds a segment, so these counts make groups of segments merge."""
    target, count = chain.pick_column(), chain.random.choice([20, 40, 70, 140, 200])
    chain.note(count=count)
    if not target.length:
        return
    for number in range(count):
        rows, values = chain.rows(target.length, 2), chain.new_column(target.cells[""].type, 2)
        colops.scatter(target.real, rows, values.real, inplace=True)
        write_to_model(target, rows, {"": values.values()})
        if chain.flip(2 / count):  # this copy keeps the heap as it is now, and later meets its descendants
            chain.note(copy_after=number)
            yield _joined([target])


@step(weight=0.5)
def mix_histories(chain):
    """Large groups of segments that overlap in part, with a row that needs each segment."""
    rows = [chain.new_column(chain.types[0], 1) for _ in range(120)]
    runs = [_joined(chain.random.sample(rows, chain.random.choice([10, 45, 70, 110]))) for _ in range(3)]
    for _ in range(4):
        target, source = chain.random.sample(runs, 2)
        written = chain.rows(target.length, source.length)
        colops.scatter(target.real, written, source.real, inplace=True)
        write_to_model(target, written, {"": source.values()})
        runs.append(_joined([target, chain.random.choice(runs)]))
    yield from chain.random.sample(runs, 3)


@step("synchronize")
def index_out_of_bounds(chain):
    """The model stays as it is, since a refused write must change nothing."""
    target = chain.pick()
    rows = [*chain.rows(target.length, 2), chain.random.choice([target.length, -target.length - 1])]
    given, _ = _values_for(chain, target, len(rows))
    colops.synchronize()  # or the error would spoil the results of earlier steps
    with pytest.raises(colops.OutOfBoundsError):
        colops.scatter(target.real, rows, given, inplace=True) if chain.flip() else colops.gather(target.real, rows)
        colops.synchronize()


@step("capture")
def captured_gather(chain):
    first = chain.pick()
    second, rows = chain.like(first, first.length), chain.rows(first.length, 9)
    indices = colops.column(rows, pa.int32())
    replay = colops.capture(lambda source: colops.gather(source, indices), first.real)
    for source in (first, second):
        yield source.copied(colops.concat([replay(source.real)]), rows)


@step()
def bare_arrays(chain):
    xp, length = colops.current_context().array_module, chain.size() + 1
    values = [chain.random.randrange(999) for _ in range(length)]
    array, rows = xp.array(values, np.int32), chain.rows(length, 5)
    column = column_of(colops.column(array), pa.int32(), values)
    colops.scatter(array, rows, [1, 2, 3, 4, 5], inplace=True)
    write_to_model(column, rows, {"": [1, 2, 3, 4, 5]})
    assert colops.gather(array, rows).tolist() == [column.values()[row] for row in rows]
    assert colops.concat(colops.split(array, [length // 2])).tolist() == column.values()
    yield column


# Round trips


@step("pack", "unpack", "Packed")
def pack_and_unpack(chain):
    source = chain.pick().as_table()
    packed = colops.pack(source.real)
    for again in (packed, colops.Packed(packed.metadata, packed.data)):
        yield source.copied(colops.unpack(again))


@step()
def pickle_and_load(chain):
    source = chain.pick()
    yield source.copied(pickle.loads(pickle.dumps(source.real, chain.random.choice([4, 5]))))


# Exports


@step("Table.to_arrow", "Column.to_arrow", weight=2)
def to_arrow(chain):
    source = chain.pick()
    source.check()
    source.check(pa.table(source.real) if source.is_table else pa.chunked_array(source.real))


@step("Column.is_valid", "Column.null_count")
def count_nulls(chain):
    column = chain.pick_column()
    assert column.real.is_valid().tolist() == [value is not None for value in column.values()]
    assert column.real.null_count() == column.values().count(None)


@step("Column.lengths")
def lengths(chain):
    column = chain.pick_column(lambda type: str(type).startswith(("list", "large", "string", "map")), pa.string())
    sizes = [len(value.encode() if isinstance(value, str) else value or ()) for value in column.values()]
    assert column.real.lengths().tolist() == sizes


@step("Column.to_array")
def pad_lists(chain):
    column = chain.pick_column(lambda type: type in (pa.list_(pa.int32()), pa.list_(pa.int64())), pa.list_(pa.int32()))
    padded = [
        [*(7 if item is None else item for item in row), 9, 9][:2] if row is not None else [7, 7]
        for row in column.values()
    ]
    assert column.real.to_array(7, width=2, pad=9).tolist() == padded


@step("Column.to_numpy", "Column.to_storage", "from_storage", "Table.to_pandas")
def integers_as_arrays(chain):
    column = chain.pick_column(pa.types.is_integer, pa.int64())
    type, filled = column.cells[""].type, [7 if value is None else value for value in column.values()]
    dense = colops.from_storage(column.real.to_storage(7).copy(), type)
    assert dense.to_numpy().tolist() == filled
    if find_spec("pandas"):
        assert colops.table({"a": dense}).to_pandas()["a"].tolist() == filled
    yield column.copied(colops.from_storage(dense.to_array().copy(), type, valid=column.real.is_valid()))


# Memory


@step("Context", weight=4)
def spill(chain):
    """One large result pushes out all blocks, or the older ones."""
    if not chain.memory_limit:
        return
    room, xp = chain.random.choice([8, 256, 4096, 32768]), colops.current_context().array_module
    chain.note(room=room)
    while True:
        with suppress(MemoryError):  # an unpacked table shares its strings with an array, so they cannot move
            colops.concat([xp.zeros((chain.memory_limit - room) // 8, np.int64)])
            return
        room *= 2
        assert room < chain.memory_limit // 2, "too much cannot be spilled"

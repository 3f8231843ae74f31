"""Steps that take columns apart, convert them, or choose between them."""

from itertools import accumulate

import pyarrow as pa
from helpers import rows_of

import colops

from .model import Cells, Twin, column_of, step

_WIDER = {pa.int8(): pa.int64(), pa.int32(): pa.int64(), pa.uint16(): pa.int32(), pa.string(): pa.string_view()}
_WIDER |= {pa.list_(pa.int32()): pa.large_list(pa.int64()), pa.dictionary(pa.int32(), pa.string()): pa.string()}


def _is_list(type):
    return str(type).startswith(("list", "large_list", "fixed_size_list"))


def _own(real, type, values):
    """Whether a part shares its source's rows depends on whether that has a validity, so the twin is of a copy."""
    return column_of(colops.concat([real]), type, values)


@step("Table.drop", "Table.rename", "Table.head")
def drop_rename_and_head(chain):
    source, count = chain.pick().as_table(), chain.size()
    kept, *others = chain.some(source.cells)
    new_name = max(source.cells, key=len) + "_"
    cells = {new_name if name == kept else name: part for name, part in source.cells.items() if name not in others}
    yield Twin(source.real.drop(others).rename({kept: new_name}).head(count), cells, min(count, source.length))


@step()
def index_by_rows_or_mask(chain):
    source = chain.pick()
    rows, (bools, mask) = chain.rows(source.length, 9), chain.mask(source.length, nulls=0)
    yield source.copied(source.real[chain.indices(rows)], rows)
    yield source.copied(source.real[mask], [row for row, kept in enumerate(bools) if kept])


@step("where", weight=2)
def where(chain):
    first = chain.pick()
    second, (bools, mask) = chain.like(first, first.length), chain.mask(first.length)
    cells = {}
    for name, part in first.cells.items():
        triples = zip(bools, first.values(name), second.values(name), strict=True)
        cells[name] = Cells(part.type, [one if chosen else other for chosen, one, other in triples])
    yield Twin(colops.where(mask, first.real, second.real), cells, first.length)


@step("Column.fill_null")
def fill_null(chain):
    source = chain.pick_column()
    fill = chain.like(source, source.length)
    values = [other if own is None else own for own, other in zip(source.values(), fill.values(), strict=True)]
    yield column_of(source.real.fill_null(fill.real), source.cells[""].type, values)


@step("Column.cast", "Table.cast")
def cast(chain):
    source = chain.pick_column(_WIDER.__contains__, chain.random.choice(list(_WIDER)))
    type = _WIDER[source.cells[""].type]
    real = source.real.cast(type) if chain.flip() else source.as_table().real.cast(pa.schema({"only": type}))["only"]
    yield _own(real, type, source.values())


@step("Column.field")
def field(chain):
    source = chain.pick_column(lambda type: pa.types.is_struct(type) and len(type), pa.struct({"a": pa.string()}))
    one = chain.random.choice(list(source.cells[""].type))
    real = source.real.field(one.name) if chain.flip() else colops.table(source.real)[one.name]
    yield _own(real, one.type, [row and row[one.name] for row in source.values()])


@step("Column.flatten", "Column.offsets", "explode")
def take_lists_apart(chain):
    source = chain.pick_column(_is_list, pa.list_(pa.string())).slice(0, 100)
    type, lists = source.cells[""].type.value_type, [row or [] for row in source.values()]
    assert source.real.offsets().tolist() == [0, *accumulate(map(len, lists))]
    yield _own(source.real.flatten(), type, [item for row in lists for item in row])
    exploded = colops.explode(colops.table({"row": range(source.length), "items": source.real}), "items")
    assert rows_of(exploded["row"]) == [number for number, row in enumerate(lists) for _ in row or [None]]
    yield column_of(exploded["items"], type, [item for row in lists for item in row or [None]])


@step("Column.codes", "Column.categories")
def take_a_dictionary_apart(chain):
    source = chain.pick_column(pa.types.is_dictionary, pa.dictionary(pa.int32(), pa.string()))
    categories = source.real.categories()
    assert len(set(rows_of(categories))) == len(categories)
    yield column_of(colops.gather(categories, source.real.codes()), source.cells[""].type.value_type, source.values())

"""A plain Python model of tables, and the chain of random steps that keeps real ones beside it."""

from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from helpers import ALL_TYPES, NESTED_TYPES, random_array, random_type, rows_of

import colops

MOST_LIVE = 8
SIZES = [0, 1, 2, 5, 9, 17, 31, 32, 33, 65, 129]
_HEAP_TYPES = [
    *NESTED_TYPES,
    *(pa.string(), pa.binary_view(), pa.dictionary(pa.int32(), pa.string()), pa.list_(pa.int64())),
    pa.list_(pa.struct([("a", pa.string()), ("b", pa.dictionary(pa.int32(), pa.string()))])),
]
STEPS = {}  # each with its weight
COVERED = set()


def step(*names, weight=1):
    def register(function):
        STEPS[function] = weight
        COVERED.update(names)
        return function

    return register


class Cells(NamedTuple):
    """A column's values, as `rows_of` gives them. Columns that share a storage share one `store`."""

    type: pa.DataType
    store: list
    offset: int = 0


@dataclass
class Twin:
    """A real table or column, and what it must hold. A column is modelled as a table with the one name ""."""

    real: Any
    cells: dict[str, Cells]
    length: int
    label: str = "temporary"

    @property
    def is_table(self):
        return "" not in self.cells

    def values(self, name=""):
        _, store, offset = self.cells[name]
        return store[offset : offset + self.length]

    def column(self, name):
        return Twin(self.real[name], {"": self.cells[name]}, self.length) if self.is_table else self

    def as_table(self):
        return self if self.is_table else table_of({"only": self}, self.length)

    def select(self, names):
        return Twin(self.real.select(names), {name: self.cells[name] for name in names}, self.length)

    def slice(self, start, stop):
        rows = range(self.length)[start:stop]
        cells = {name: part._replace(offset=part.offset + rows.start) for name, part in self.cells.items()}
        return Twin(self.real[start:stop], cells, len(rows))

    def shared(self, real):
        """`real` must share all of this one's storages."""
        return Twin(real, self.cells, self.length)

    def copied(self, real, rows=None):
        """`real` must be a copy of these rows, or of all. None stands for a null row."""
        rows = range(self.length) if rows is None else rows
        cells = {}
        for name, part in self.cells.items():
            values = self.values(name)
            cells[name] = Cells(part.type, [None if row is None else values[row] for row in rows])
        return Twin(real, cells, len(rows))

    def check(self, arrow=None):
        """Compares an export with the model. The default is that of `to_arrow`."""
        arrow = self.real.to_arrow() if arrow is None else arrow
        arrow.validate(full=True)
        assert len(self.real) == len(arrow) == self.length
        columns = dict(zip(arrow.column_names, arrow.columns, strict=True)) if self.is_table else {"": arrow}
        assert list(columns) == list(self.cells)
        for name, found in columns.items():
            assert found.type == self.cells[name].type
            assert rows_of(found) == self.values(name), f"column {name!r} of {self.label}"


def column_of(real, type, values):
    return Twin(real, {"": Cells(type, list(values))}, len(values))


def table_of(columns, length):
    real = colops.table({name: column.real for name, column in columns.items()})
    return Twin(real, {name: column.cells[""] for name, column in columns.items()}, length)


class Chain:
    """The live twins of one seed, and the random arguments that steps ask for."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        # Few types, so that the rows of different tables often meet.
        self.types = [random.choice(_HEAP_TYPES), random.choice(ALL_TYPES), random_type(random)]
        self.memory_limit = random.choice([None, 2**23])
        self.live: list[Twin] = []
        self.log = [f"types: {', '.join(map(str, self.types))}; memory_limit: {self.memory_limit}"]
        self._made = 0

    def note(self, **arguments):
        """Adds to the current step's line in the log."""
        self.log[-1] += "".join(f" {name}={value}" for name, value in arguments.items())

    def keep(self, twin):
        """Makes a step's result live. Only some are checked at once, since an export fills caches and ends a spill."""
        twin.label, self._made = f"t{self._made}", self._made + 1
        self.log[-1] += f" -> {twin.label}{list(twin.cells) if twin.is_table else ''} of {twin.length}"
        if len(self.live) >= MOST_LIVE:
            self.live.pop(self.random.randrange(MOST_LIVE)).check()
        self.live.append(twin)
        if self.flip(0.3):
            twin.check()

    def flip(self, chance=0.5):
        return self.random.random() < chance

    def size(self):
        return self.random.choice(SIZES)

    def some(self, names):
        return self.random.sample(list(names), self.random.randint(1, len(names)))

    def pick(self):
        """A live table or column."""
        twin = self.random.choice(self.live)
        self.note(source=twin.label)
        return twin

    def pick_column(self, suits=lambda type: True, otherwise=None):
        """A live column whose type suits, or else a new one of the type `otherwise`."""
        found = [(twin, name) for twin in self.live for name, part in twin.cells.items() if suits(part.type)]
        if not found:
            return self.new_column(otherwise, self.size())
        twin, name = self.random.choice(found)
        self.note(column=f"{twin.label}[{name!r}]")
        return twin.column(name)

    def arrow(self, type, length):
        array = random_array(self.random, type, length, nulls=self.random.choice([0, 0.2]))
        try:
            array.validate(full=True)
        except pa.ArrowInvalid:  # under a null struct pyarrow puts code 0, even if the dictionary is empty
            return self.arrow(type, length)
        return array

    def new_column(self, type, length):
        arrow = self.arrow(type, length)
        return column_of(colops.column(arrow), type, rows_of(arrow))

    def column_like(self, type, length):
        """A new column, or a slice or a gather of a live one."""
        source = self.pick_column(type.equals, type) if self.flip(0.6) else None
        if source is None or not source.length:
            return self.new_column(type, length)
        if source.length >= length and self.flip():
            start = self.random.randint(0, source.length - length)
            self.note(start=start)
            return source.slice(start, start + length)
        rows = self.random.choices(range(source.length), k=length)
        return source.copied(colops.gather(source.real, rows), rows)

    def like(self, twin, length):
        """Other rows with the same names and types."""
        columns = {name: self.column_like(part.type, length) for name, part in twin.cells.items()}
        return table_of(columns, length) if twin.is_table else columns[""]

    def rows(self, limit, count, nulls=0.0):
        """Row numbers in [-limit, limit). All are None if there is no row."""
        return [None if not limit or self.flip(nulls) else self.random.randrange(-limit, limit) for _ in range(count)]

    def in_any_form(self, values, type):
        """Indices or a mask as a list, an Arrow array, a column, or an array on the host or the device."""
        forms = ["list", "arrow", "column"] + ["numpy", "device"] * (None not in values)
        form, arrow = self.random.choice(forms), pa.array(values, type)
        self.note(**{form: values})
        if form in ("numpy", "device"):
            module = np if form == "numpy" else colops.current_context().array_module
            return module.asarray(np.array(arrow.to_numpy(zero_copy_only=False)))
        return values if form == "list" else arrow if form == "arrow" else colops.column(arrow)

    def indices(self, rows):
        return self.in_any_form(rows, self.random.choice([pa.int16(), pa.int32(), pa.int64()]))

    def mask(self, length, nulls=0.1):
        """Bools, and the same in a form for colops."""
        chance, nulls = self.random.choice([0.1, 0.5, 1]), self.random.choice([0, nulls])
        bools = [None if self.flip(nulls) else self.flip(chance) for _ in range(length)]
        return bools, self.in_any_form(bools, pa.bool_())

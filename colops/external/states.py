"""Splits an aggregate in steps: rows to *states*, states of any batches to states of them all, and those to results.

A table of states has the keys, named "k0" and so on, and for measure n some columns whose names end in n.
"""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from pyarrow.compute import field

from ..expressions.evaluate import evaluate, path_of
from ..expressions.from_pyarrow import formula_of, is_expression
from ..frame.column import Column
from ..frame.table import Table
from ..frame.to_table import table as make_table
from ..keys.aggregate import FUNCTIONS, aggregate
from ..keys.inputs import Names, names_in
from ..keys.measures import check_forms
from ..keys.window import window
from ..layout.cast_rules import integer_range, plain_type, scale_of

# These need all the values of a group at once.
WHOLE_GROUP_FUNCTIONS = ("count_distinct", "median", "list")
_SPREADS = ("var", "std")
_MOST_DIGITS = 76


class Aggregation:
    """The arguments of `aggregate`, which have passed its checks by the time that any step runs."""

    def __init__(self, by: Names, columns: Mapping[str, Any]) -> None:
        check_forms(columns, FUNCTIONS)
        self.by, self.columns = names_in(by), dict(columns)
        self.state_keys = [f"k{number}" for number in range(len(self.by))]
        if not all(isinstance(source, str) or is_expression(source) for source in self.sources()):
            raise TypeError("a column that goes with many tables is a name or an expression, not values")

    def sources(self) -> list[Any]:
        return [given[0] for given in self.columns.values() if not isinstance(given, str)]

    def functions(self) -> list[str]:
        return [given if isinstance(given, str) else given[1] for given in self.columns.values()]

    @property
    def has_states(self) -> bool:
        return not any(function in WHOLE_GROUP_FUNCTIONS for function in self.functions())

    @property
    def row_scratch(self) -> int:
        functions = self.functions()
        return 32 + 16 * len(functions) + 56 * sum(map(functions.count, _SPREADS))

    def names_read(self, table: Table) -> list[str]:
        """Returns the names of the table's columns that the keys and the measures use."""
        names = list(self.by)
        for source in self.sources():
            named = [(source,)] if isinstance(source, str) else formula_of(source, table.schema).names()
            names += [path_of(table, name)[0] for name in named]
        return list(dict.fromkeys(names))

    def of_rows(self, rows: Table) -> Table:
        return aggregate(rows, self.by, self.columns)

    def states(self, rows: Table) -> Table:
        """Returns the state of each group of the rows."""
        inputs: dict[str, Any] = {key: rows[name] for key, name in zip(self.state_keys, self.by, strict=True)}
        measures: dict[str, Any] = {}
        for n, given in enumerate(self.columns.values()):
            if isinstance(given, str):
                measures[f"count{n}"] = "count"
                continue
            values, function = source_column(rows, given[0]), given[1]
            if function in _SPREADS:
                inputs |= {f"origin{n}": _subtractable(_widened(values)), f"mean{n}": 0.0, f"squares{n}": 0.0}
                inputs[f"count{n}"] = _count_of_each(values)
            elif function in ("sum", "mean"):
                inputs[f"sum{n}"] = _widened(values)
                measures |= {f"{own}{n}": (f"sum{n}", own) for own in _state_names(function)}
            else:
                inputs[f"{function}{n}"] = values
                measures[f"{function}{n}"] = (f"{function}{n}", function)
        return self._reduce(rows.select([]).with_columns(inputs), measures)

    def combine(self, states: Table) -> Table:
        """Returns one state for each key."""
        measures: dict[str, Any] = {}
        for n, function in enumerate(self.functions()):
            if function not in _SPREADS:
                names = _state_names(function)
                measures |= {f"{own}{n}": (f"{own}{n}", "sum" if own == "count" else own) for own in names}
        return self._reduce(states, measures)

    def _reduce(self, table: Table, measures: dict[str, Any]) -> Table:
        """Computes the measures, and joins the states of each spread, whose mean is measured from its origin."""
        for n in [n for n, function in enumerate(self.functions()) if function in _SPREADS]:
            count, origin, mean, squares = (f"{own}{n}" for own in ("count", "origin", "mean", "squares"))
            own = window(table, {"least": (origin, "min"), "total": (count, "sum")}, by=self.state_keys)
            own = own.with_columns(
                {mean: _float(field(origin) - field("least")) + field(mean), "n": _float(field(count))}
            )
            own = window(
                own, {"common": (field(mean) * field("n") / _float(field("total")), "sum")}, by=self.state_keys
            )
            distance = field(mean) - field("common")
            added = field(squares) + distance * distance * field("n")
            table = own.with_columns({squares: added, mean: field("common")}).select(table.column_names)
            measures |= {
                count: (count, "sum"),
                origin: (origin, "min"),
                mean: (mean, "first"),
                squares: (squares, "sum"),
            }
        return aggregate(table, self.state_keys, measures)

    def finish(self, states: Table, schema: pa.Schema) -> Table:
        """Returns the result, which has `schema`, from one state for each key."""
        columns: dict[str, Any] = {name: states[key] for name, key in zip(self.by, self.state_keys, strict=True)}
        for n, (name, function) in enumerate(zip(self.columns, self.functions(), strict=True)):
            count = field(f"count{n}")
            if function == "mean":
                columns[name] = _float(field(f"sum{n}")) / _float(count)
            elif function in _SPREADS:
                variance = pc.if_else(
                    count > 1,
                    field(f"squares{n}") / _float(pc.max_element_wise(count - 1, 1)),
                    pa.scalar(None, pa.float64()),
                )
                columns[name] = variance if function == "var" else pc.sqrt(variance)
            elif function == "sum" and types.is_duration(type := schema.field(name).type):
                columns[name] = Column(type, states[f"sum{n}"].cast(pa.int64())._data)
            else:
                columns[name] = states[f"{function}{n}"]
        return states.with_columns(columns).select(columns).cast(schema)


def _state_names(function: str) -> list[str]:
    return ["sum", "count"] if function == "mean" else [function]


def source_column(rows: Table, source: Any) -> Column:
    return rows[source] if isinstance(source, str) else evaluate(rows, source)


def _float(expression: Any) -> Any:
    return expression.cast(pa.float64(), safe=False)


def _count_of_each(values: Column) -> Column:
    return evaluate(make_table({"values": values}), field("values").is_valid().cast(pa.int64()))


def _subtractable(values: Column) -> Column:
    """Returns the numbers as they are, or as floats if they are decimals whose difference has no type."""
    if types.is_decimal(type := values.type) and (type.precision == _MOST_DIGITS or type.scale < 0):
        return evaluate(make_table({"values": values}), _float(field("values")))
    return values


def _widened(values: Column) -> Column:
    """Returns numbers in a type in which no sum of some of them overflows, since only a whole group's has to fit."""
    type = plain_type(values.type)
    if types.is_floating(type):
        return values.cast(pa.float64())
    if types.is_null(type) or types.is_boolean(type):
        return evaluate(make_table({"values": values.cast(pa.bool_())}), field("values").cast(pa.int64()))
    if types.is_duration(type):
        values, type = Column(pa.int64(), values.cast(type)._data), pa.int64()
    digits = len(str(integer_range(type)[1]))
    if types.is_integer(type) and digits <= 5:
        return values.cast(pa.int64())
    return values.cast(
        pa.decimal128(digits, scale_of(type)) if digits <= 24 else pa.decimal256(max(digits, 39), scale_of(type))
    )

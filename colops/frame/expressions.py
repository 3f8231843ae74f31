"""Takes a `pyarrow.compute` expression apart, into comparisons that colops can test and parts that pyarrow must.

An expression shows its structure only when it is pickled, as an Arrow file. The schema's metadata lists its nodes,
parents first: ("call", name), the arguments, perhaps ("options", column), and ("end", name); or ("literal", column);
or ("field_ref", name); or ("nested_field_ref", n) and then n names. The file's one row has the values.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..errors import DataError
from .interop.capsules import pointer_in
from .terms import Comparison, Condition, passing_rows

# For each function, its operator with the column first, and with the literal first.
_OPERATORS = {
    "equal": ("==", "=="),
    "not_equal": ("!=", "!="),
    "less": ("<", ">"),
    "less_equal": ("<=", ">="),
    "greater": (">", "<"),
    "greater_equal": (">=", "<="),
}
_JUNCTIONS = {"and_kleene": True, "or_kleene": False}
_MATCH_NULLS, _SKIP_NULLS = 0, 1  # the two values of is_in's `null_matching_behavior` for which it never gives null
_MOST_LEVELS = 100  # of and, or and not. Deeper parts go to pyarrow, which keeps Python's recursion in bounds

TypeOf = Callable[[Any], pa.DataType]


class Junction(NamedTuple):
    """Holds if all its parts do, or else if any does. Each is a `Junction`, a `Comparison` or a `HostExpression`."""

    needs_all: bool
    parts: list[Any]


class HostExpression(Condition):
    """An expression that pyarrow works out on the host. It knows the columns as `labels`."""

    def __init__(self, expression: Any, names: list[Any], type_of: TypeOf, labels: Sequence[str]) -> None:
        self._expression, self._labels = expression, labels
        self.names, self.types = names, [type_of(name) for name in names]
        try:
            self._test([pa.nulls(0, type) for type in self.types], 0)
            # pyarrow refuses a function that is not row-wise only when it has a row.
            self._test([pa.nulls(1, type) for type in self.types], 1)
        except (pa.ArrowException, TypeError) as error:
            raise TypeError(f"the filter {expression!s:.200} cannot be applied: {error}") from error

    def _test(self, arrays: Sequence[Any], rows: int) -> NDArray[np.bool_]:
        table = pa.table(list(arrays), list(self._labels)) if arrays else pa.table({"": pa.nulls(rows)})
        return passing_rows(table, self._expression)

    def on_host(self, arrays: Sequence[pa.Array | pa.ChunkedArray], rows: int) -> NDArray[np.bool_]:
        try:
            return self._test(arrays, rows)
        except pa.ArrowInvalid as error:
            raise DataError(f"the filter {self._expression!s:.200} failed: {error}") from error


class _Node(NamedTuple):
    kind: str  # "field", "literal", or a function's name
    value: Any  # a column's name or path, a scalar, or a function's options
    arguments: list[_Node]
    start: int  # the range of its entries in the metadata
    stop: int


def _ordered_metadata(schema: pa.Schema) -> Iterator[str]:
    """Yields keys and values in turn. `Schema.metadata` would drop repeated keys, so this reads the C interface."""
    capsule = schema.__arrow_c_schema__()
    at = (ctypes.c_uint64 * 3).from_address(pointer_in(capsule, b"arrow_schema"))[2]
    count, at = ctypes.c_int32.from_address(at).value, at + 4
    for _ in range(2 * count):
        size = ctypes.c_int32.from_address(at).value
        yield ctypes.string_at(at + 4, size).decode()
        at += 4 + size


class _Translator:
    def __init__(self, deserialize: Callable[[pa.Buffer], Any], serialized: pa.Buffer, type_of: TypeOf) -> None:
        self._deserialize, self._type_of = deserialize, type_of
        self._values = pa.ipc.open_file(serialized).get_batch(0)
        texts = list(_ordered_metadata(self._values.schema))
        self._entries = list(zip(texts[::2], texts[1::2], strict=True))

    def _field_at(self, at: int) -> _Node:
        key, text = self._entries[at]
        if key == "field_ref":
            return _Node("field", text, [], at, at + 1)
        stop = at + 1 + int(text)
        return _Node("field", tuple(name for _, name in self._entries[at + 1 : stop]), [], at, stop)

    def parse(self) -> _Node:
        """A chain such as `a | b | c` becomes one node, however long it is."""
        calls, at = [_Node("", None, [], 0, 0)], 0
        while at < len(self._entries):
            key, text = self._entries[at]
            if key == "call":
                calls.append(_Node(text, None, [], at, at))
            elif key == "options":
                calls[-1] = calls[-1]._replace(value=self._values[int(text)][0])
            elif key == "literal":
                calls[-1].arguments.append(_Node(key, self._values[int(text)][0], [], at, at + 1))
            elif key in ("field_ref", "nested_field_ref"):
                calls[-1].arguments.append(field := self._field_at(at))
                at = field.stop - 1
            elif key == "end":
                ended = calls.pop()._replace(stop=at + 1)
                is_chained = ended.kind in _JUNCTIONS and ended.kind == calls[-1].kind
                calls[-1].arguments.extend(ended.arguments if is_chained else [ended])
            else:
                raise pa.ArrowNotImplementedError(f"an expression has a node of the kind {key!r}")
            at += 1
        return calls[0].arguments[0]

    def translate(self, node: _Node, is_negated: bool = False, depth: int = 0) -> Any:
        """The result holds where the node is true, or else where it is false. Where the node is null, neither does."""
        if node.kind == "invert" and depth < _MOST_LEVELS:
            return self.translate(node.arguments[0], not is_negated, depth + 1)
        if node.kind in _JUNCTIONS and depth < _MOST_LEVELS:
            parts = [self.translate(argument, is_negated, depth + 1) for argument in node.arguments]
            return Junction(_JUNCTIONS[node.kind] != is_negated, parts)
        return self._comparison(node, is_negated) or self._for_host(node, is_negated)

    def _comparison(self, node: _Node, is_negated: bool) -> Comparison | Junction | None:
        kinds, values = [part.kind for part in node.arguments], [part.value for part in node.arguments]
        if node.kind == "field" and pa.types.is_boolean(self._type_of(node.value)):
            return Comparison(node.value, "==", not is_negated)
        if node.kind in _OPERATORS and sorted(kinds) == ["field", "literal"]:
            at = kinds.index("field")
            return Comparison(values[at], _OPERATORS[node.kind][at], values[1 - at], is_negated)
        if kinds != ["field"]:
            return None
        name, options = values[0], node.value or {}
        if node.kind == "is_in" and options:
            members, nulls = options["value_set"].values, options["null_matching_behavior"].as_py()
            if nulls == _MATCH_NULLS or (nulls == _SKIP_NULLS and not members.null_count):
                return Comparison(name, "not in" if is_negated else "in", members)
        is_null = Comparison(name, "is" if is_negated == (node.kind == "is_valid") else "is not", None)
        if node.kind == "is_valid" or (node.kind == "is_null" and not (options and options["nan_is_null"].as_py())):
            return is_null
        if node.kind in ("is_nan", "is_null") and pa.types.is_floating(self._type_of(name)):
            is_nan = Comparison(name, "<=", math.inf, not is_negated)  # of all floats, only NaN fails this
            return is_nan if node.kind == "is_nan" or is_negated else Junction(False, [is_null, is_nan])
        return None

    def _for_host(self, node: _Node, is_negated: bool) -> HostExpression:
        """Makes the node an expression again. A field of a struct becomes a column, so that it alone is read."""
        labels: dict[Any, str] = {}
        entries, values, at = [], [], node.start
        while at < node.stop:
            key, text = self._entries[at]
            if key.endswith("field_ref"):
                _, name, _, _, stop = self._field_at(at)
                label = labels.setdefault(name, name if isinstance(name, str) else repr(name))
                key, text, at = "field_ref", label, stop - 1
            elif key in ("literal", "options"):
                values.append(self._values[int(text)])
                text = str(len(values) - 1)
            entries.append((key, text))
            at += 1
        values = values or [pa.nulls(1)]  # the file must have one row
        batch = pa.record_batch(values, [""] * len(values), metadata=pa.KeyValueMetadata(entries))
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, batch.schema) as writer:
            writer.write(batch)
        expression = self._deserialize(sink.getvalue())
        return HostExpression(
            ~expression if is_negated else expression, list(labels), self._type_of, [*labels.values()]
        )


def translate(expression: Any, type_of: TypeOf, all_names: Sequence[str]) -> Any:
    """Gives a `Junction`, a `Comparison` or a `HostExpression` that holds just where the expression is true."""
    try:
        deserialize, (serialized,) = expression.__reduce__()
        translator = _Translator(deserialize, serialized, type_of)
        root = translator.parse()
    except pa.ArrowNotImplementedError:  # such as for a column given by its position, which could be any
        return HostExpression(expression, list(all_names), type_of, all_names)
    return translator.translate(root)

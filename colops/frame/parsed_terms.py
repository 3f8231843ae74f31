"""Compares strings with a number, date or time by parsing them, as the names of partition folders need."""

import datetime
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .literals import Family
from .terms import Comparison, Condition, Term, distinct_entries

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_WIDEST_DECIMAL = pa.decimal256(76, 36)


def _number(text: str) -> pa.Scalar:
    if not _NUMBER.fullmatch(text):
        raise ValueError(text)
    return pa.scalar(Decimal(text), _WIDEST_DECIMAL)


def _instant(text: str) -> pa.Scalar:
    try:
        return pa.scalar(datetime.date.fromisoformat(text))
    except ValueError:
        value = datetime.datetime.fromisoformat(text)
        return pa.scalar(value, pa.timestamp("us", value.tzinfo and "UTC"))


# A parser raises ValueError for a text that is not of its kind.
_PARSERS: dict[Family, Callable[[str], pa.Scalar]] = {
    **dict.fromkeys((Family.RATIONAL, Family.FLOAT, Family.DECIMAL), _number),
    **dict.fromkeys((Family.DATE, Family.NAIVE_TIMESTAMP, Family.ZONED_TIMESTAMP), _instant),
    Family.TIME: lambda text: pa.scalar(datetime.time.fromisoformat(text)),
    Family.BOOL: lambda text: pa.scalar(bool(("false", "true").index(text.lower()))),
}


def parser_for(comparison: Comparison) -> Callable[[str], pa.Scalar] | None:
    """None unless all its literals are numbers, or all are dates and timestamps, or times, or bools."""
    parsers = {_PARSERS.get(part.family) for part in comparison.literals() if part.family is not Family.NULL}
    return parsers.pop() if len(parsers) == 1 else None


class ParsedTerm(Condition):
    """A text that does not parse equals no literal. To ask whether it is less or greater is an error."""

    def __init__(self, comparison: Comparison, type: pa.DataType, parse: Callable[[str], pa.Scalar]) -> None:
        self.names, self.types = [comparison.name], [type]
        self._comparison, self._parse = comparison, parse

    def on_host(self, arrays: Sequence[pa.Array | pa.ChunkedArray], rows: int) -> NDArray[np.bool_]:
        texts, codes = distinct_entries(arrays[0])
        name, operator, value, is_negated = self._comparison
        passes = np.full(len(texts) + 1, (operator in ("!=", "not in")) != is_negated)
        by_type: dict[pa.DataType, dict[int, Any]] = {pa.null(): {len(texts): None}}
        for number, text in enumerate(texts.to_pylist()):
            try:
                parsed = self._parse(text)
                by_type.setdefault(parsed.type, {})[number] = parsed
            except ValueError:
                if operator[0] in "<>":
                    raise TypeError(f"column {name!r} has {text!r}, which cannot be compared with {value!r}") from None
        for type, values in by_type.items():
            array = pa.array(list(values.values()), type)
            passes[list(values)] = Term(self._comparison, type).on_host([array], len(array))
        return passes[codes]

"""Spells a data file's partition values and statistics as a Delta log has them."""

import json
import math
from collections.abc import Container, Mapping
from datetime import datetime, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

import pyarrow as pa
from pyarrow import types

from ...dataset.source.partition_names import texts_of
from ...dataset.write.naming import WrittenFile
from ...errors import DataError
from ...layout.types import Kind, is_text, kind_of, tick_nanoseconds
from ..delta import DIGITS_OF_A_DOUBLE, ESCAPED_BYTES
from ..snapshot import fields_in_structs
from .layout import FileLayout

_INDEXED_COLUMNS = 32
_LAST_MILLISECOND = datetime.max.replace(microsecond=999_000)


def partition_value(type: pa.DataType, text: str | None) -> str | None:
    """Takes a value's canonical text. Only a timestamp with a zone is spelt otherwise, in ISO 8601."""
    if text is None or not types.is_timestamp(type) or not type.tz:
        return text
    seconds, _, fraction = text.removesuffix("Z").partition(".")
    return f"{seconds.replace(' ', 'T')}.{fraction:0<6}Z"


def check_partition_value(field: pa.Field, text: str | None) -> None:
    """Refuses a value that would not be read back from the log."""
    if text is None:
        problem = "" if field.nullable else "a null, but is NOT NULL"
    elif not text:
        problem = "an empty value, which Delta's log cannot tell from a null"
    elif types.is_temporal(field.type) and (text[0] in "+-" or text.startswith("0000")):
        problem = f"the value {text}, which is outside the years 1 to 9999"
    else:
        stored = text.encode(errors="replace")
        is_lost = stored.decode() != text or (types.is_binary(field.type) and ESCAPED_BYTES.fullmatch(stored))
        problem = f"the bytes {text!a:.80}, which Delta's log cannot hold as text" if is_lost else ""
    if problem:
        raise DataError(f"the partition column {field.name!r} has {problem}")


def indexed_columns(layout: FileLayout, configuration: Mapping[str, str]) -> set[tuple[str, ...]]:
    """Returns the stored paths of the fields for which the table wants statistics."""
    shown = fields_in_structs(layout.schema.field(name) for name in layout.stored_columns)
    stored = [tuple(field.name for field in path) for path in fields_in_structs(layout.stored_schema)]
    if (listed := configuration.get("delta.dataSkippingStatsColumns")) is None:
        count = int(configuration.get("delta.dataSkippingNumIndexedCols", _INDEXED_COLUMNS))
        return set(stored if count < 0 else stored[:count])
    starts = tuple(f"{name.strip().replace('`', '').lower()}." for name in listed.split(","))
    names = ("".join(f"{field.name.lower()}." for field in path) for path in shown)
    return {path for path, name in zip(stored, names, strict=True) if name.startswith(starts)}


def statistics_json(record: WrittenFile, indexed: Container[tuple[str, ...]]) -> str:
    """Returns the file's statistics. It has no bounds unless every reader takes them for no tighter than true."""
    found: dict[str, Any] = {"numRecords": str(record.rows), "minValues": {}, "maxValues": {}, "nullCount": {}}
    for column in record.statistics:
        if column.path not in indexed:
            continue
        texts = {"nullCount": str(column.null_count)}
        if column.null_count < column.value_count and not _is_binary(column.type):
            low = high = None
            if column.min is not None and not column.nan_count:
                low, high = _bound_json(column.min, rounds_up=False), _bound_json(column.max, rounds_up=True)
            if not (low and high):
                # With pyarrow 25, deltalake hides the rows of a file that has bounds for only some of its columns.
                return _joined({"numRecords": found["numRecords"]})
            texts |= {"minValues": low, "maxValues": high}
        for kind, text in texts.items():
            place = found[kind]
            for name in column.path[:-1]:
                place = place.setdefault(name, {})
            place[column.path[-1]] = text
    return _joined(found)


def _is_binary(type: pa.DataType) -> bool:
    return kind_of(type) is Kind.BYTES and not is_text(type)


def _joined(tree: Any) -> str:
    """Makes JSON of dicts whose leaves are JSON already. The `json` module would write a decimal as a float."""
    if isinstance(tree, str):
        return tree
    return "{" + ",".join(f"{json.dumps(name)}:{_joined(inner)}" for name, inner in tree.items()) + "}"


def _bound_json(bound: pa.Scalar, rounds_up: bool) -> str | None:
    """Spells a bound, rounded outward, or returns None if the log cannot hold it."""
    type = bound.type
    if types.is_timestamp(type):
        try:
            moment = datetime(1970, 1, 1) + timedelta(microseconds=bound.value * tick_nanoseconds(type) // 1000)
        except OverflowError:
            return None
        if rounds_up and moment > _LAST_MILLISECOND:  # the log has milliseconds, but no year 10000
            return json.dumps(moment.isoformat() + "Z" * bool(type.tz))
        moment += timedelta(microseconds=999 * rounds_up)
        return json.dumps(moment.isoformat(timespec="milliseconds") + "Z" * bool(type.tz))
    if types.is_date(type):
        (text,) = texts_of(pa.array([bound]))
        return json.dumps(text) if text and text[0] not in "+-" and text >= "0001" else None
    if types.is_decimal(type):  # some readers take it through a double
        value = Context(DIGITS_OF_A_DOUBLE, ROUND_CEILING if rounds_up else ROUND_FLOOR).plus(bound.as_py())
        return f"{value:f}" if not value or value.adjusted() < type.precision - type.scale else None
    if types.is_floating(type) and not math.isfinite(bound.as_py()):
        return None
    return json.dumps(bound.as_py())

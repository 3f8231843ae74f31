"""What `join` and `join_asof` share: checks of their keys, and their results' columns."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from ..frame.pandas_metadata import metadata_without
from ..frame.schema_cache import SchemaCache
from ..frame.table import Table, require_table
from ..layout.table_data import TableData
from ..runtime.phases import merge_producers
from .inputs import KeyNumbers
from .matching import are_comparable


def check_tables(operation: str, left: object, right: object) -> None:
    require_table(left, f"the left side of {operation}")
    require_table(right, f"the right side of {operation}")


def checked_suffix(suffix: object) -> str:
    if not isinstance(suffix, str):
        raise TypeError(f"suffix is a string, not {suffix!r:.80}")
    return suffix


def key_pair(
    left: pa.Schema, right: pa.Schema, names: Sequence[str], right_names: Sequence[str], *, for_order: bool = False
) -> tuple[KeyNumbers, KeyNumbers]:
    """Finds both tables' key columns, and checks that their types can match."""
    if not names:
        raise ValueError("a key needs at least one column")
    if len(names) != len(right_names):
        raise ValueError(f"on names {len(names)} columns, but right_on names {len(right_names)}")
    ours, theirs = _find_keys("left", left, names, for_order), _find_keys("right", right, right_names, for_order)
    for name, type, right_name, right_type in zip(names, ours.types, right_names, theirs.types, strict=True):
        if not are_comparable(type, right_type):
            raise TypeError(
                f"left's key {name!r} is {type}, which cannot match right's {right_name!r} of {right_type}; cast one"
            )
    return ours, theirs


def _find_keys(side: str, schema: pa.Schema, names: Sequence[str], for_order: bool) -> KeyNumbers:
    try:
        return KeyNumbers.named(schema, names, for_order)
    except KeyError as error:
        raise KeyError(f"in the {side} table, {error.args[0]}") from None


def added_columns(
    left: pa.Schema, right: pa.Schema, keys: Sequence[str], suffix: str
) -> tuple[list[int], list[pa.Field]]:
    """Returns the numbers of right's columns but `keys`, and their fields, with `suffix` on the names that left has."""
    taken, dropped = set(left.names), set(keys)
    kept = {number: field for number, field in enumerate(right) if field.name not in dropped}
    names = Counter([field.name for field in kept.values()])
    for number, field in kept.items():
        if field.name in taken:
            if (name := field.name + suffix) in taken or name in names:
                raise ValueError(
                    f"both tables have a column {field.name!r}, and {name!r} is taken; pass another suffix"
                )
            kept[number] = field.with_name(name)
    return list(kept), list(kept.values())


def joined_schema(left: pa.Schema, added: Sequence[pa.Field], *, may_be_null: bool = False) -> pa.Schema:
    """Returns left's schema with fields added."""
    fields = [field.with_nullable(True) for field in added] if may_be_null else added
    return pa.schema([*left, *fields], metadata_without(left, {field.name for field in added}))


def with_added_columns(left: Table, schema: pa.Schema, added: TableData, cache: SchemaCache | None = None) -> Table:
    """Returns a table that shares left's columns, and then has those of `added`."""
    producers = merge_producers(left._data.producers, added.producers)
    return Table(schema, TableData(added.device, added.length, producers, [*left._data.columns, *added.columns]), cache)

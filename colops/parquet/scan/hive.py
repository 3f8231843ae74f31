"""Hive partitions: columns whose values are in the names of a file's folders, as in `year=2024/part-0.parquet`."""

import contextlib
from collections.abc import Sequence
from urllib.parse import unquote

import pyarrow as pa

from ..format.file import File

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def partition_columns(files: Sequence[File], stored_names: Sequence[str]) -> dict[str, pa.Array]:
    """Makes a dictionary array, with a row for each file, for each key that is not the name of a stored column.

    As in pyarrow, its values are int32 if they all can be, and otherwise strings.
    """
    pairs_of = [[folder.split("=", 1) for folder in file.folders if "=" in folder] for file in files]
    found = [{unquote(key): unquote(value) for key, value in pairs} for pairs in pairs_of]
    columns = {}
    for key in dict.fromkeys(key for pairs in found for key in pairs if key not in stored_names):
        texts = [pairs.get(key, _NULL_PARTITION) for pairs in found]
        values = pa.array([None if text == _NULL_PARTITION else text for text in texts], pa.string())
        with contextlib.suppress(pa.ArrowInvalid):
            values = values.cast(pa.int32())
        columns[key] = values.dictionary_encode()
    return columns

"""Writes a lake table's data files. They go straight to their names, since no reader takes them until the log does."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from ...dataset.source.partition_names import NULL_NAME
from ...dataset.write.destination import Destination
from ...dataset.write.discard import discard_files
from ...dataset.write.naming import FileNamer, NewFile, WrittenFile
from ...dataset.write.partitions import Partition
from ...dataset.write.table_writer import TableWriter
from ...frame.table import Table
from ...frame.to_table import each_table, is_many_tables
from ...frame.to_table import table as make_table
from ...io.sinks import Sink
from ...parquet.write.options import WriteOptions
from ..snapshot import fields_in_structs
from .layout import FileLayout

FILE_BYTES = 2**28
# It tells the files of a write that is under way, or was killed, from data that a new table must not be put on top of.
FILE_ENDING = ".lake.parquet"
_LONGEST_SPELLING = 120  # of a key or a value in a folder's name, which only people read
# It is told of partitions before they have a file, and may refuse them.
PartitionCheck = Callable[[Sequence[Partition]], Any]


def checked_options(options: dict[str, Any]) -> WriteOptions:
    if "partition_by" in options:
        raise TypeError("partition_by cannot be given here, since the table has its own partitions")
    checked = WriteOptions.checked(**options)
    return checked._replace(max_file_bytes=checked.max_file_bytes or FILE_BYTES)


def tables_in(data: Any, may_be_empty: bool = False) -> Iterator[Table]:
    """Yields the one table that `data` is, or each table of an iterable. Nothing is read before the first is taken."""
    tables = data if is_many_tables(data) else [data]
    yield from map(make_table, tables) if may_be_empty else each_table(tables, "the iterable")


class LakeNamer(FileNamer):
    """Names the files of one commit. A `Partition` has a text for each of the layout's `folder_fields`."""

    ending = FILE_ENDING
    can_move, may_remove = False, True  # no need to ask, since a file that stays behind shows to no reader

    def __init__(self, layout: FileLayout) -> None:
        super().__init__(layout.folder)
        self._keys = [field.name for field in layout.folder_fields]
        self._most_deferred, self.will_sync = 0, True

    def prepare(self, keys: Sequence[pa.Field], partitions: Sequence[Partition]) -> None:
        """Does nothing, since the log says which partition a file has, whatever its folder is called."""

    def _folder_of(self, partition: Partition) -> str:
        pairs = zip(self._keys, partition, strict=True)
        return "/".join(f"{_spelt(key)}={NULL_NAME if text is None else _spelt(text)}" for key, text in pairs)

    def sync(self) -> None:
        """Makes the files, and the names that lead to them, survive a power cut."""
        paths = {posixpath.dirname(folder): None for folder in self.new_folders}
        for file in self.files:
            path = file.path
            while path not in paths and path.startswith(self.target.path):
                paths[path], path = None, posixpath.dirname(path)
        self.target.store.sync(list(paths))


def _spelt(text: str) -> str:
    return re.sub("%.?$", "", quote(text, safe="", errors="surrogateescape")[:_LONGEST_SPELLING])


class _LakeDestination(Destination):
    is_folder = True

    def __init__(self, namer: FileNamer, check: PartitionCheck, key_count: int) -> None:
        self._namer, self._check, self._key_count = namer, check, key_count
        self.most_open_files = namer.target.store.most_open_files

    def prepare(self, keys: Sequence[pa.Field], partitions: Sequence[Partition]) -> None:
        self._check(partitions)

    def new_file(self, partition: Partition) -> tuple[NewFile, Sink]:
        return self._namer.new_file(partition[: self._key_count])

    def commit(self, written: Sequence[WrittenFile]) -> list[str]:
        """Leaves the commit to the table's log."""
        return []

    def discard(self, empty_file: bytes | None) -> None:
        discard_files(self._namer, None)


def write_data_files(
    operation: str,
    layout: FileLayout,
    options: WriteOptions,
    tables: Iterable[Table],
    namer: FileNamer,
    check: PartitionCheck = list,
    apart_by: Sequence[pa.Field] = (),
) -> list[WrittenFile]:
    """Fits the tables to the layout, writes them, and returns the files' records. If it fails, it leaves no file.

    The columns `apart_by` are not stored, but rows that differ in them go to different files.
    """
    keys = [pa.field(f"colops:key {number}", field.type) for number, field in enumerate(layout.folder_fields)]
    schema, has_rows = pa.schema([*layout.stored_schema, *keys, *apart_by]), False
    assert options.max_file_bytes
    own = options._replace(
        partition_columns=[key.name for key in (*keys, *apart_by)],
        dictionary_columns=options.dictionary_columns and _stored_names(layout, options.dictionary_columns),
        bloom_columns=_stored_names(layout, options.bloom_columns),
        # With row groups of half a file at most, only a partition's last file is small enough to be joined again.
        max_file_bytes=max(options.max_file_bytes // 2, 1),
    )
    writer = TableWriter(schema, own, _LakeDestination(namer, check, len(keys)), options.max_file_bytes)
    with writer.abandoning_on_error():
        for rows in tables:
            apart = {field.name: rows[field.name] for field in apart_by}
            rows = layout.fitted(rows.drop(apart))
            values = {key.name: field.values(rows) for key, field in zip(keys, layout.folder_fields, strict=True)}
            rows = rows.select(layout.stored_columns).with_columns(values | apart)
            with rows._call(operation) as call:
                writer.write(call, Table(schema, rows._data), shows_progress=False, more_follow=True)
            has_rows |= bool(len(rows))
            del rows, values, apart  # the next may need their memory
        written = writer.finish() if has_rows else []
    return [record._replace(keys=pa.schema(keys), partition=record.partition[: len(keys)]) for record in written]


def _stored_names(layout: FileLayout, names: list[str]) -> list[str]:
    """Turns the dotted names in an option into those that files have. Delta's partition columns have none."""
    shown = [layout.schema.field(name) for name in layout.stored_columns]
    stored = dict(zip(layout.stored_columns, layout.stored_schema.names, strict=True))
    for path, stored_path in zip(fields_in_structs(shown), fields_in_structs(layout.stored_schema), strict=True):
        for end in range(1, len(path) + 1):
            stored[".".join(field.name for field in path[:end])] = ".".join(field.name for field in stored_path[:end])
    return [stored.get(name, name) for name in names if name in stored or name not in layout.schema.names]

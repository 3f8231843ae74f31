"""`write_parquet` and `ParquetWriter`."""

from __future__ import annotations

import os
import warnings
import weakref
from collections.abc import Iterable, Iterator, Mapping
from types import TracebackType
from typing import Any, Literal, NoReturn

import pyarrow as pa

from ..frame.pandas_metadata import without_range_index
from ..frame.table import Table
from ..frame.to_table import each_table, is_many_tables
from ..frame.to_table import table as make_table
from ..native.locks import Lock
from ..parquet.write.options import WriteOptions
from ..runtime.call import Call
from ..runtime.progress import row_bar
from .parquet_file import ParquetFile
from .write.destination import Destination, find_destination
from .write.existing import Existing
from .write.table_writer import TableWriter, true_schema


def write_parquet(
    table: Table | Iterable[Table],
    where: Any,
    *,
    compression: str | None = "snappy",
    compression_level: int | None = None,
    row_group_size: int | None = None,
    data_page_size: int | None = None,
    use_dictionary: bool | Iterable[str] = True,
    partition_by: str | Iterable[str] | None = None,
    max_file_bytes: int | None = None,
    existing: Literal["add", "error", "replace"] | ParquetFile = "add",
    bloom_filters: str | Iterable[str] = (),
    filesystem: Any = None,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> list[str]:
    """Writes a table as Parquet, and returns the paths of the files. Waits until they are written.

    `table` may also be an iterable of tables, which are written one at a time, with the schema of the first.

    `where` is a path, a URL or a binary file object. With `partition_by` or `max_file_bytes` it is a folder, and so is
    a path that is one already or ends in a slash. `filesystem` and `storage_options` are as in `read_parquet`.

    `compression` is "snappy", "lz4", "zstd", "gzip", "brotli", or "none" or None. `row_group_size` counts rows, and
    `data_page_size` bytes. `use_dictionary` may name columns, and `bloom_filters` does. `progress=True` shows a bar.

    `partition_by` names columns whose values become folders such as `day=2026-01-01`. A file is ended before it would
    pass `max_file_bytes`. Files in a folder get new names. `existing="add"` removes nothing there, `"error"` refuses a
    folder that holds data, and `"replace"` removes the older data files of the partitions written. Those two raise
    `FileExistsError` if another writer's file arrives meanwhile. A `ParquetFile` as `existing` has exactly its own
    files removed, which is how to compact a folder beside a live writer. A folder of a lake table is refused.

    A file appears under its name only when all are whole, and a write that fails leaves what was there before. A type
    or an option that cannot be written is refused before any byte is. docs/writing.md says what differs in a store that
    cannot move files.

    >>> colops.write_parquet(colops.table({"name": ["ash", "elm"]}), "names.parquet")
    ['names.parquet']
    >>> len(colops.write_parquet(colops.read_parquet("trees.parquet"), "by_name", partition_by="name"))
    3
    """
    options = WriteOptions.checked(
        compression=compression,
        compression_level=compression_level,
        row_group_size=row_group_size,
        data_page_size=data_page_size,
        use_dictionary=use_dictionary,
        partition_by=partition_by,
        max_file_bytes=max_file_bytes,
        bloom_filters=bloom_filters,
    )
    destination = find_destination(where, options, read_existing(existing), filesystem, storage_options)
    if is_many_tables(table):
        return _write_each(each_table(table, "the iterable"), options, destination, progress)
    given = make_table(table)
    with given._call("write_parquet") as call:
        writer = TableWriter(true_schema(call, given), options, destination)
        with writer.abandoning_on_error():
            writer.write(call, writer.fitted(given), progress)
            return writer.commit()


def _write_each(tables: Iterator[Table], options: WriteOptions, destination: Destination, progress: bool) -> list[str]:
    """Writes tables with the schema of the first. Each has a call of its own, so that it can be freed or spilled."""
    table: Any = next(tables)
    with Call("write_parquet") as call:
        writer = TableWriter(without_range_index(true_schema(call, table)), options, destination)
    with writer.abandoning_on_error(), row_bar("write_parquet", None, progress) as advance:
        while table is not None:
            with table._call("write_parquet") as call:
                writer.write(call, writer.fitted(table), shows_progress=False, more_follow=True)
            advance(len(table))
            del table
            table = next(tables, None)
        return writer.commit()


def read_existing(existing: Any) -> Existing:
    """Checks the argument `existing`. For a `ParquetFile` it returns the files that are to be replaced."""
    if isinstance(existing, ParquetFile):
        if left_out := existing._dataset.left_out_by_schema():
            raise ValueError(f"existing= would remove files whose columns {left_out!r:.500} its schema= leaves out")
        return [source.file for source in existing._dataset.files]
    if not isinstance(existing, str) or existing not in ("add", "error", "replace"):
        raise ValueError(f'existing is "add", "error", "replace" or a ParquetFile, not {existing!r}')
    return existing


class ParquetWriter:
    """Writes many tables of one pyarrow `schema`, so that a job can write more than fits in memory.

    `where` and the options are those of `write_parquet`. The files appear when it is closed. If a write fails, or its
    `with` block does, or it is dropped without being closed, they are removed.

    >>> with colops.ParquetWriter("copy.parquet", (file := colops.ParquetFile("trees.parquet")).schema) as writer:
    ...     for batch in file.iter_batches(max_bytes=1):
    ...         writer.write(batch)
    >>> colops.ParquetFile("copy.parquet").num_rows
    3
    """

    def __init__(
        self,
        where: Any,
        schema: pa.Schema,
        *,
        existing: Literal["add", "error", "replace"] | ParquetFile = "add",
        filesystem: Any = None,
        storage_options: Mapping[str, Any] | None = None,
        progress: bool = False,
        **options: Any,
    ) -> None:
        if not isinstance(schema, pa.Schema):
            raise TypeError(
                f"ParquetWriter needs a pyarrow schema, such as table.schema, not a {type(schema).__name__}"
            )
        checked = WriteOptions.checked(**options)
        destination = find_destination(where, checked, read_existing(existing), filesystem, storage_options)
        self._writer, self._progress = TableWriter(schema, checked, destination), progress
        self._lock, self._is_writing = Lock(), False
        self._paths: list[str] | None = None
        with self._writer.abandoning_on_error():
            self._writer.start()
        self._while_open = weakref.finalize(self, _warn_and_abandon, self._writer, os.getpid())

    def write(self, table: Table) -> None:
        """Adds the table's rows, as row groups of their own. Waits until they are written.

        Columns match by name, and layouts of one kind mix as in `concat`. A table that does not fit the schema is
        refused, and the writer stays open.

        >>> trees = colops.read_parquet("trees.parquet")
        >>> with colops.ParquetWriter("twice.parquet", trees.schema) as writer:
        ...     writer.write(trees)
        ...     writer.write(trees)
        """
        table = self._writer.fitted(make_table(table))
        with self._lock, table._call("ParquetWriter.write") as call:
            self._require_open()
            try:
                self._is_writing = True
                self._writer.write(call, table, self._progress)
            except BaseException:
                self._abandon()
                raise
            finally:
                self._is_writing = False

    def close(self) -> list[str]:
        """Ends the files, gives them their names, and returns those. It may be called again.

        >>> colops.ParquetWriter("empty.parquet", pa.schema({"name": pa.string()})).close()
        ['empty.parquet']
        """
        with self._lock:
            if self._paths is None:
                self._require_open()
                try:
                    self._while_open.detach()
                    self._paths = self._writer.commit()
                except BaseException:
                    self._abandon()
                    raise
            return list(self._paths)

    def _abandon(self) -> None:
        self._while_open.detach()
        self._writer.abandon()

    def _require_open(self) -> None:
        if self._is_writing:  # other threads wait for the lock, but a signal's handler runs on the thread that has it
            raise RuntimeError("this ParquetWriter is in the middle of a write")
        if not self._while_open.alive:
            raise ValueError(
                "this ParquetWriter " + ("has failed, and wrote nothing" if self._paths is None else "is closed")
            )

    def __reduce__(self) -> NoReturn:
        raise TypeError("a ParquetWriter has open files, so it can be neither copied nor pickled")

    def __enter__(self) -> ParquetWriter:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: TracebackType | None) -> None:
        if kind is None:
            self.close()
            return
        with self._lock:
            if self._while_open.alive:
                self._abandon()


def _warn_and_abandon(writer: TableWriter, process: int) -> None:
    if os.getpid() == process:  # a forked child must leave its parent's files alone
        writer.abandon()
        warnings.warn("a ParquetWriter was dropped without close(), so it wrote nothing", RuntimeWarning, stacklevel=1)

"""`TableWriter`: writes any number of tables to one destination, with one schema and one set of options."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager

import pyarrow as pa

from ...frame.pandas_metadata import without_range_index
from ...frame.table import Table, no_such_column
from ...kernels.primitives.masks import count_valid
from ...layout.table_data import TableData
from ...layout.types import Kind, is_ordered, merge_types, with_replaced_fields
from ...parquet.write.encode import EncodedBatch
from ...parquet.write.file_schema import FileSchema
from ...parquet.write.options import WriteOptions
from ...parquet.write.pipeline import encoded_batches
from ...parquet.write.row_groups import Batch, BatchPlan, RowSizes
from ...runtime.call import Call
from ...runtime.memory.allocation import Buffer
from ...runtime.progress import row_bar
from ..source.partition_names import can_name_folders
from ..source.partition_types import covering_order, with_declared_keys, with_ranks
from .destination import Destination
from .dictionary_fields import corrected_field, may_need_correction
from .naming import WrittenFile
from .open_files import PENDING_BYTES, OpenFiles
from .partitions import group_rows, ranked_texts


class TableWriter:
    """One write in progress. Making it writes nothing, and `abandon` removes all that it has written.

    With `file_bytes`, files end at that size, and the options' `max_file_bytes` bounds only the row groups.
    """

    def __init__(self, schema: pa.Schema, options: WriteOptions, destination: Destination, file_bytes: int = 0) -> None:
        self._schema, self._options, self._destination = schema, options, destination
        for name in options.partition_columns:
            if len(schema.get_all_field_indices(name)) != 1:
                several = f"several columns are called {name!r}"
                raise KeyError(several if name in schema.names else no_such_column(name, schema.names))
            if not can_name_folders(type := schema.field(name).type):
                raise TypeError(f"column {name!r} is {type}, whose values cannot name folders")
        self._keys = [schema.field(name) for name in options.partition_columns]
        self._ranks: dict[str, list[str | None] | None] = {}
        keys = set(options.partition_columns)
        self._stored = [number for number, name in enumerate(schema.names) if name not in keys]
        if options.partition_columns and not self._stored:
            raise ValueError("partition_by must leave at least one column for the files")
        stored = (
            pa.schema([schema.field(n) for n in self._stored], schema.metadata) if options.partition_columns else schema
        )
        stored = with_declared_keys(stored, self._keys)
        # A pandas RangeIndex is stored as its bounds, which no one of several files has.
        self._file_schema = FileSchema(without_range_index(stored) if destination.is_folder else stored, options)
        max_bytes = file_bytes or options.max_file_bytes
        self._files = OpenFiles(destination, self._file_schema, pa.schema(self._keys), max_bytes)
        nested = [
            n for n, node in enumerate(self._file_schema.columns) if node.children or node.kind is Kind.DICTIONARY
        ]
        self._may_need_correction = [number for number in nested if may_need_correction(stored.field(number).type)]

    def fitted(self, table: Table) -> Table:
        """Returns the table with its columns in the schema's order, or raises an error that says how it differs."""
        schema = self._schema
        if not schema.names and len(table):
            raise ValueError("Parquet cannot store rows that have no columns")
        if table.schema.equals(schema):
            return table
        if sorted(table.column_names) != sorted(schema.names):
            raise ValueError(
                f"the table has the columns {table.column_names!r:.500}, but the schema {schema.names!r:.500}"
            )
        table = table if table.column_names == schema.names else table.select(schema.names)
        for field, own in zip(schema, table.schema, strict=True):
            if merge_types(field.type, own.type) is None:
                raise TypeError(f"column {field.name!r} is {own.type}, but {field.type} in the schema; cast it first")
        return table

    def start(self) -> None:
        """Creates the file, unless the values of partitions must name it. So a bad path is refused at once."""
        if not self._options.partition_columns:
            self._files.open(())

    def write(self, call: Call, table: Table, shows_progress: bool, *, more_follow: bool = False) -> None:
        """Writes a table that `fitted` has returned. Returns once its rows are in the files.

        If `more_follow`, its last bytes may still be on their way while the caller makes the next table.
        """
        with row_bar("write_parquet", len(table), shows_progress) as advance:
            table._data.acquire(call)
            if not len(table):
                call.wait()
                return
            grouped = group_rows(call, table, self._keys)
            self._destination.prepare(self._keys, grouped.partitions)
            data, schema = table._data.select(self._stored) if self._keys else table._data, self._file_schema
            self._correct_dictionaries(call, data)
            self._declare_ranks(call, table)
            sizes = RowSizes(call, schema.columns, data, grouped.order, self._options)
            batches = BatchPlan(call, data, sizes, grouped.bounds, schema, self._options, self._files.is_idle)
            with closing(self._encoded(call, data, grouped.order, batches)) as encoded:
                for batch, result in encoded:
                    self._files.add(call, result, [grouped.partitions[number] for number in batch.partitions])
                    advance(int(batch.bounds[-1] - batch.bounds[0]) * (batch.columns.stop in (None, len(self._stored))))
            self._files.drain(call.memory.fit_to_limit(PENDING_BYTES) // 3 if more_follow else 0)

    def _encoded(
        self, call: Call, data: TableData, order: Buffer | None, batches: BatchPlan
    ) -> Generator[tuple[Batch, EncodedBatch]]:
        """Yields each batch with its bytes. One with a row group too large for a file is encoded again, in parts."""
        encoded = encoded_batches(call, data, order, batches, self._file_schema, self._options)
        with closing(encoded):
            for batch, result in encoded:
                if finer := batches.refined(batch, self._files.sizes_alone(result)):
                    del result
                    yield from self._encoded(call, data, order, finer)
                else:
                    yield batch, result

    def _correct_dictionaries(self, call: Call, data: TableData) -> None:
        schema, changed = self._file_schema.arrow, {}
        for number in self._may_need_correction:
            corrected = corrected_field(call, field := schema.field(number), data.select([number]))
            if not corrected.equals(field, check_metadata=True):
                changed[number] = corrected
        if changed:
            self._file_schema.declare(with_replaced_fields(schema, changed))

    def _declare_ranks(self, call: Call, table: Table) -> None:
        """Puts the order of each partition key that is an ordered dictionary in the footers. Folders have none."""
        if not (ordered := [key for key in self._keys if is_ordered(key.type)]):
            return
        for key in ordered:
            texts = ranked_texts(call, table, key)
            self._ranks[key.name] = covering_order([self._ranks.get(key.name, []), texts])
        keys = [with_ranks(key, self._ranks.get(key.name)) for key in self._keys]
        self._file_schema.declare(with_declared_keys(self._file_schema.arrow, keys))

    def finish(self) -> list[WrittenFile]:
        """Writes the footers, and returns the files' records. Readers do not see the files yet."""
        self.start()
        return self._files.finish()

    def commit(self) -> list[str]:
        """Finishes the files, makes them visible to readers, and returns their names."""
        return self._destination.commit(self.finish())

    def abandon(self) -> None:
        """Removes the files. The caller must do this if any step fails, or if Ctrl-C comes between two."""
        self._files.abandon()

    @contextmanager
    def abandoning_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.abandon()
            raise


def true_schema(call: Call, table: Table) -> pa.Schema:
    """Returns the table's schema, with each column that holds a null made nullable. May wait."""
    schema, views, changed = table.schema, table._data.acquire_columns(call), {}
    for number in table._schema_cache.columns_with_required_fields:
        field, view = schema.field(number), views[number]
        if not field.nullable and view.storage.validity and count_valid(call, view, len(table)) < len(table):
            changed[number] = field.with_nullable(True)
    return with_replaced_fields(schema, changed)

"""What all calls of this package do around their work: they check arguments, show progress and free memory."""

from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext, suppress
from itertools import islice

import pyarrow as pa

from ..frame.table import Table
from ..native.sources import PACKAGE
from ..runtime.context import Context
from ..runtime.current import current_context
from ..runtime.memory.spilling import unlimited_budget
from ..runtime.progress import row_bar
from ..runtime.scopes import entered_context
from .inputs import Input
from .pieces import Allowance, Piece
from .spilled_types import has_dictionary, spilled_schema

Tables = Generator[Table]

_REMEDY = "Each row and each dictionary has to fit several times; to go on, raise memory_limit"


class Job:
    """One call of this package. A subclass has its arguments, and says how to do it in memory and beyond."""

    name: str
    row_scratch: int  # the bytes that the call in memory needs for each row beside two copies of it, halved
    runs_in_limit = 4.5  # each run costs the same Python, so they are as large as they can be
    read_share = 0.9  # the size of a batch read from a file, in runs. With its scratch, it then fills about one

    def __init__(self, *inputs: Input) -> None:
        self.inputs = inputs
        self._known_schemas: list[pa.Schema] = []

    def in_memory(self, *tables: Table) -> Table:
        raise NotImplementedError

    def prepare(self) -> None:
        """Tells the inputs which columns are needed. The arguments have been checked by then."""

    def run(self, allowance: Allowance, *pieces: Iterator[Piece]) -> Tables:
        """Yields the result. Tables that were spilled may keep the types that they had there."""
        raise NotImplementedError

    def empty_result(self) -> Table:
        """Returns the result for no rows, and so raises for any bad argument."""
        return self.in_memory(*[own.empty() for own in self.inputs])

    def result_schema(self) -> pa.Schema:
        """Returns the schema of `empty_result`, which follows from the schemas that the inputs have so far."""
        schemas = [own.schema for own in self.inputs]
        if schemas != self._known_schemas:
            self._result_schema, self._known_schemas = self.empty_result().schema, schemas
        return self._result_schema

    def results(self, progress: bool) -> Iterator[Table]:
        if all(own.is_at_hand for own in self.inputs):
            self.result_schema()
        return _within_limit(self._guarded(progress), entered_context())

    def _guarded(self, progress: bool) -> Tables:
        try:
            yield from self._results(progress)
        except BaseException as error:
            _forget_locals(error)
            if isinstance(error, MemoryError) and not str(error).endswith(_REMEDY):  # else it is from an earlier call
                raise MemoryError(f"external.{self.name} ran out of memory: {error}. {_REMEDY}") from None
            raise
        finally:
            self.inputs = ()

    def _results(self, progress: bool) -> Tables:
        self.result_schema()
        self.prepare()
        allowance, has_given = Allowance(self.row_scratch, self.runs_in_limit), False
        counts = [own.rows for own in self.inputs]
        total = None if None in counts else sum(filter(None, counts))
        with (
            current_context()._budget.for_similar_steps(),
            row_bar(f"{self.name}: read", total, progress) as read,
            row_bar(f"{self.name}: given", None, progress) as given,
        ):
            tables = self.run(allowance, *[own.pieces(allowance, self.read_share, read) for own in self.inputs])
            with closing(tables):
                for table in filter(len, map(self._in_result_types, tables)):
                    given(len(table))
                    has_given = True
                    yield table
                    del table
        if not has_given:
            yield self.empty_result()

    def _in_result_types(self, table: Table) -> Table:
        """Undoes `spilled_schema`, which changes only the rows of dictionaries."""
        if table.schema.equals(schema := self.result_schema(), check_metadata=True):
            return table
        if any(map(has_dictionary, schema.types)) or table.schema.types != spilled_schema(schema).types:
            return table.cast(schema)
        return Table(schema, table._data)


def _within_limit(tables: Tables, made_in: Context | None) -> Tables:
    """Makes each table on one device and within one limit, even after the `with` block or on another thread.

    Those are of the context that takes the first table if that has limits, or else of the one that made the call.
    """
    home = current_context()
    if made_in and home._budget is unlimited_budget(home._stream.device):
        home = made_in
    with closing(tables):
        while True:
            with nullcontext() if current_context()._budget is home._budget else home._sibling():
                made = list(islice(tables, 1))  # in a list, so that this frame does not keep it
            if not made:
                return
            yield made.pop()


def _forget_locals(error: BaseException) -> None:
    """Frees the tables, threads and files of our own frames, which the error's traceback would keep alive."""
    kept = entry = error.__traceback__
    while kept and entry and (entry := entry.tb_next):
        frame = entry.tb_frame
        if is_ours := frame.f_code.co_filename.startswith(str(PACKAGE)):
            with suppress(RuntimeError):  # the frame is still running
                frame.clear()
        if is_ours and frame.f_code.co_freevars:  # a frame keeps its closure even when it is cleared
            # The frames that it called keep it alive too, but only Ctrl-C has no use for them.
            kept.tb_next = None if isinstance(error, KeyboardInterrupt) else entry.tb_next
        else:
            kept = entry

"""`execute`: runs a `ScanPlan`. Every read goes through it, be it whole, a batch, a `take` or a Dask task."""

from collections.abc import Iterator
from contextlib import contextmanager

from ...frame.table import Table
from ...layout.table_data import TableData
from ...parquet.read.pipeline import Progress
from ...runtime.call import Call
from ...runtime.memory.spilling import Budget
from ..source.source_file import open_files
from .decoding import Decoder
from .page_pruning import prune_pages
from .passing_rows import keep_passing
from .plan import ScanPlan
from .tasks import files_of
from .two_steps import pays_to_test_first, read_in_two_steps


def execute(call: Call, plan: ScanPlan, progress: Progress = None) -> Table:
    """Reads the plan's rows. Waits if it has a predicate that partition values do not decide."""
    return PreparedScan(plan, call.memory.budget).execute(call, progress)


class PreparedScan:
    """`execute` in two halves. Making it does work that needs no device memory, and so may run far ahead."""

    def __init__(self, plan: ScanPlan, budget: Budget) -> None:
        open_files(files_of(plan.tasks))  # they are closed if the plan was sent here
        self._plan, self._pruned = plan, prune_pages(plan)
        self._decoder = None if pays_to_test_first(self._pruned) else Decoder(self._pruned, budget)

    def read_first_headers(self) -> None:
        """Reads the first page headers of local files now, so that `execute` can upload at once."""
        if self._decoder:
            self._decoder.read_first_headers()

    def has_room(self) -> bool:
        """Tells whether the read is known to keep to the plan's `spare_bytes` or `room_bytes`."""
        return bool(self._decoder and self._decoder.has_room())

    def execute(self, call: Call, progress: Progress = None) -> Table:
        if not self._decoder:
            return table_of(self._plan, read_in_two_steps(call, self._pruned, progress))
        return table_of(self._plan, keep_passing(call, self._pruned, self._decoder.read_columns(call, progress)))


def table_of(plan: ScanPlan, rows: TableData) -> Table:
    """Gives the rows that a plan has kept their schema."""
    return Table(plan.labels.label(plan.schema, plan.tasks, rows.length) if plan.labels else plan.schema, rows)


@contextmanager
def progress_bar(plan: ScanPlan, is_wanted: bool) -> Iterator[Progress]:
    """Shows a bar for all of the plan while the block runs, and yields the function that advances it."""
    if not is_wanted:
        yield None
        return
    from tqdm.auto import tqdm

    total = plan.stored_bytes()
    with tqdm(total=total, desc="read_parquet", unit="B", unit_scale=True) as bar:
        # The total is that of whole chunks. Pages may be left out, or read for two batches.
        yield lambda size: bar.update(min(size, total - bar.n))
        bar.update(total - bar.n)

"""Fetches and decodes the projection of a plan: whole chunks, or just the pages of its selected rows.

The tasks are divided by schema mapping into *steps*, and a step's remote row groups into windows. parquet/read decodes
each window, and assembly.py puts the results together.
"""

from collections import defaultdict
from contextlib import suppress
from operator import attrgetter

from ...io.file import FetchedRanges
from ...kernels.heaps.compact import trimmed_copy
from ...kernels.moves.concat import concat_rows
from ...layout.table_data import TableData
from ...parquet.read import pipeline
from ...parquet.read.header_faults import CannotCutPage, MissingDictionary
from ...parquet.read.page_choice import PageChoice, PageChooser
from ...parquet.read.page_table import PageTable
from ...parquet.read.picking import RowPicker
from ...parquet.read.pipeline import PageRead, Progress, ResidentPages
from ...parquet.read.plain_columns import JoinedColumns
from ...runtime.call import Call
from ...runtime.memory.spilling import Budget
from .assembly import assemble
from .fetching import Fetcher, Step
from .plan import ScanPlan
from .projection import SchemaMapping
from .tasks import decoded_rows, row_groups_of

# Pages hold rows that are not selected too. A read whose pages have more than this of them goes in several steps.
SPARE_BYTES = 2**32


def read_columns(call: Call, plan: ScanPlan, progress: Progress) -> TableData:
    """Returns the projection's columns for all the rows that the tasks decode, whether or not those pass."""
    return Decoder(plan, call.memory.budget).read_columns(call, progress)


def load_pages(call: Call, plan: ScanPlan) -> dict[SchemaMapping, list[ResidentPages]]:
    """Puts the pages of a plan without row selections on the device, for `decode_loaded`."""
    decoder, loaded = Decoder(plan, call.memory.budget), defaultdict(list)
    with Fetcher(decoder.steps, plan.options.just_listed) as fetcher:
        for window in fetcher.windows:
            pages = ResidentPages(call, decoder.read_headers(fetcher.fetch(window), window).page_table)
            loaded[window.mapping].append(pages)
    return loaded


def decode_loaded(call: Call, plan: ScanPlan, loaded: dict[SchemaMapping, list[ResidentPages]]) -> TableData:
    """Does `read_columns` from the pages that `load_pages` gave."""
    decoded = {mapping: [pages.decode(call) for pages in windows] for mapping, windows in loaded.items()}
    return assemble(call, plan, {mapping: _end_to_end(call, windows) for mapping, windows in decoded.items()})


def _end_to_end(call: Call, windows: list[TableData]) -> TableData:
    return windows[0] if len(windows) == 1 else concat_rows(call, windows)


class Decoder:
    """Reads one plan, once. Making it chooses the pages, which uses only the host."""

    def __init__(self, plan: ScanPlan, budget: Budget) -> None:
        self._plan, self._device = plan, budget.device
        self._spare_bytes = budget.fit_to_limit(min(plan.spare_bytes or SPARE_BYTES, SPARE_BYTES))
        self._room_bytes = budget.fit_to_limit(plan.room_bytes)
        self._by_mapping = plan.tasks_by_mapping()
        self.steps = [Step(mapping, row_groups_of(tasks)) for mapping, tasks in self._by_mapping.items()]
        self._has_selections = any(map(attrgetter("selection"), plan.tasks))
        if self._has_selections:
            self.steps = [own for step in self.steps for own in self._choose_pages(step, keeps_dictionaries=False)]
        self._decoded: dict[SchemaMapping, list[TableData]] = defaultdict(list)
        self._joined: dict[SchemaMapping, JoinedColumns] = {}
        self._read_early: list[PageRead] = []

    def _choose_pages(self, step: Step, keeps_dictionaries: bool, may_cut: bool = True) -> list[Step]:
        nodes, spare_bytes = step.mapping.stored_nodes, self._spare_bytes
        cuts_pages = may_cut and spare_bytes < SPARE_BYTES
        chooser = PageChooser(self._plan.page_maps, nodes, step.groups, keeps_dictionaries, spare_bytes * cuts_pages)
        choices = PageChoice(chooser, step.groups).divided(spare_bytes, self._room_bytes)
        return [Step(step.mapping, choice.groups, choice) for choice in choices]

    def has_room(self) -> bool:
        """Tells whether each step keeps to the plan's bounds on memory. One row group is never divided."""
        return all(step.choice.fits(self._spare_bytes, self._room_bytes) for step in self.steps if step.choice)

    def read_first_headers(self) -> None:
        """Reads the first step's page headers now, if its files are local. That too uses only the host."""
        if not any(task.file.file.is_fetched for task in self._plan.tasks):
            with suppress(MissingDictionary, CannotCutPage):  # `read_columns` meets these again, and mends them
                self._read_early = [self.read_headers({}, step) for step in self.steps[:1]]

    def read_columns(self, call: Call, progress: Progress) -> TableData:
        self._run(call, self.steps, progress)
        stored = {
            mapping: self._joined[mapping].join(call, windows)
            if mapping in self._joined
            else _end_to_end(call, windows)
            for mapping, windows in self._decoded.items()
        }
        self._decoded.clear()
        return assemble(call, self._plan, stored)

    def _run(self, call: Call, steps: list[Step], progress: Progress) -> None:
        with Fetcher(steps, self._plan.options.just_listed) as fetcher:
            # A window may begin while the one before is decoded, unless it would hold fetched bytes or spare pages.
            overlaps = fetcher.is_local and not self._has_selections
            for windows in [fetcher.windows] if overlaps else [[window] for window in fetcher.windows]:
                try:
                    self._decode_windows(call, fetcher, windows, progress)
                except MissingDictionary:  # the footer does not say which pages use one, so that was a guess
                    if not (choice := windows[0].choice) or choice.chooser.keeps_dictionaries:
                        raise
                    self._run(call, self._choose_pages(windows[0], keeps_dictionaries=True), progress)
                except CannotCutPage:
                    self._run(call, self._choose_pages(windows[0], keeps_dictionaries=True, may_cut=False), progress)

    def _decode_windows(self, call: Call, fetcher: Fetcher, windows: list[Step], progress: Progress) -> None:
        early = self._read_early
        reads = (early.pop() if early else self.read_headers(fetcher.fetch(window), window) for window in windows)
        for window, decoded in zip(windows, pipeline.read(call, reads, progress), strict=True):
            if len(self.steps) > len(self._by_mapping):  # strings and lists would keep the pages of every step alive
                decoded = trimmed_copy(call, decoded)
            self._decoded[window.mapping].append(decoded)

    def read_headers(self, fetched: FetchedRanges, window: Step) -> PageRead:
        """Reads the headers of a window's pages. `fetched` has the bytes of those in remote files."""
        mapping, groups, choice = window
        nodes, options, picker = mapping.stored_nodes, self._plan.options, None
        if choice:
            picker = RowPicker(choice := choice.once_fetched(groups, fetched), self._plan.evaluator is not None)
            nodes = picker.columns
        elif len(groups) < len(tasks := self._by_mapping[mapping]) and mapping not in self._joined:
            self._joined[mapping] = JoinedColumns(nodes, decoded_rows(tasks))
        spans, verifies = choice.spans if choice else None, options.verify_checksums
        pages = PageTable(self._device, nodes, groups, options.decompress, fetched, spans, verify_checksums=verifies)
        return PageRead(pages, self._joined.get(mapping), picker)

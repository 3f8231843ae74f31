"""`encode_batch`: encodes some columns and row groups as their bytes in the file (see descriptors.cuh)."""

import ctypes
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...errors import DataError
from ...native import abi, library
from ...native.threads import for_each, in_background
from ...runtime.call import Call
from ...runtime.devices.cpu import CPU
from ...runtime.devices.device import Stream
from ...runtime.launch import launcher
from ...runtime.transfers import download_unchecked, upload_on_own_stream
from ..codecs.codec_table import CODECS
from ..codecs.page_checksums import CHECKSUM_JOB, write_checksums
from ..format.descriptors import Codec, copy_of
from .flattening import FlatLeaf
from .options import WriteOptions

# Pages this short let readers skip much, and decode side by side. A call of a host codec costs too much for that.
PAGE_ROWS, HOST_CODEC_PAGE_ROWS = 20_480, abi.constant("MOST_PAGE_ROWS")
# A slice is the range of a page that one warp compresses. A warp is slow on its own, so a GPU gets short slices.
# Zstd's stay long, since each needs entropy tables of its own.
SLICE_BYTES, SHORT_SLICE_BYTES = 2**16, 2**14

_MEASURING = [launcher(name) for name in ("measure_fragments", "bound_fragments")]
_COUNTING_ENTRIES = [launcher(name) for name in ("fill_dictionaries", "measure_dictionaries")]
_launch_write_levels, _launch_write_plain_values = launcher("write_levels"), launcher("write_plain_values")
_WRITING_DICTIONARIES = [launcher(name) for name in ("write_dictionaries", "write_indices")]
_launch_bound_pages, _launch_fill_bloom_filters = launcher("bound_pages"), launcher("fill_bloom_filters")
_launch_assemble = launcher("assemble_chunks")
_COMPRESSING = {n: launcher(c.compression_kernel, is_heavy=True) for n, c in CODECS.items() if c.compression_kernel}

_CHUNK, _FRAGMENT, _SIZES = abi.dtype("SourceChunk"), abi.dtype("Fragment"), abi.dtype("BatchSizes")
_BOUNDS, _STATISTICS = abi.dtype("FragmentBounds"), abi.dtype("PageStatistics")
_COMPRESSED = abi.dtype("CompressedSlice")
_PLAN_TABLES = (abi.dtype("FragmentPlace"), abi.dtype("PlannedPage"), abi.dtype("Slice"))
_LAYOUT_TABLES = (abi.dtype("AssemblyCopy"), CHECKSUM_JOB, np.uint8, abi.dtype("WrittenChunk"), np.uint8)
_FragmentFault = abi.enum("FragmentFault")
_build_limits, _build_layout_args = abi.builder("PageLimits"), abi.builder("LayoutArgs")
_bytes, _pointer, _integer = ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int64
_plan_fragments = library.function(
    "plan_fragments", _pointer, _integer, _pointer, _pointer, _pointer, _integer, _bytes, _pointer, _pointer
)
_plan_pages = library.function("plan_pages", _pointer, _pointer, _integer, _pointer, _bytes, _pointer)
_lay_out_batch = library.function("lay_out_batch", _bytes)


class EncodedBatch(NamedTuple):
    """A batch's bytes, which lie at `address` once the work on `stream` has ended, for as long as `owner` lives."""

    stream: Stream
    address: int
    owner: Any
    chunks: NDArray[Any]  # `WrittenChunk`s, with a row for each row group
    metadata: NDArray[np.uint8]  # the statistics and page locations that the chunks point to


def encode_batch(
    call: Call,
    leaves: Iterable[FlatLeaf],
    row_bounds: NDArray[np.int64],
    options: WriteOptions,
    on_planned: Callable[[int], None],
) -> Generator[EncodedBatch | None]:
    """Encodes a batch. Yields None before each wait, so that the caller can start other work, and then the result.

    `on_planned` is told the size of the pages, before they are compressed.
    """
    batch = _Encoder(call, list(leaves), row_bounds, options)
    yield None
    on_planned(batch.write_pages())
    yield None
    if options.host_codec:
        with batch.compressing_on_host():
            yield None
    yield batch.assemble()


class _Encoder:
    """The steps that encode one batch. Making it launches the kernels that measure the fragments."""

    def __init__(
        self, call: Call, leaves: Sequence[FlatLeaf], row_bounds: NDArray[np.int64], options: WriteOptions
    ) -> None:
        self._call, self._leaves, self._options, self._groups = call, leaves, options, len(row_bounds) - 1
        self._leaf_table = np.frombuffer(b"".join([leaf.struct for leaf in leaves]), np.uint8)
        slice_bytes = SHORT_SLICE_BYTES if call.device.lanes > 1 and options.codec != Codec.ZSTD else SLICE_BYTES
        self._launch_compress = None if options.host_codec else _COMPRESSING.get(options.codec)
        self._limits = _build_limits(
            page_bytes=options.page_bytes,
            page_rows=HOST_CODEC_PAGE_ROWS if options.host_codec else PAGE_ROWS,
            slice_bytes=slice_bytes if self._launch_compress else 0,
            codec=options.codec,
        )
        self._chunks, self._sizes = np.empty(self._groups * len(leaves), _CHUNK), np.zeros(1, _SIZES)
        level_bounds = np.array([leaf.bounds for leaf in leaves], np.int64)
        column_bytes = np.array([leaf.column_bytes for leaf in leaves], np.float64)
        given = (self._leaf_table.ctypes.data, len(leaves), row_bounds.ctypes.data, level_bounds.ctypes.data)
        results = (self._chunks.ctypes.data, self._sizes.ctypes.data)
        _plan_fragments(*given, column_bytes.ctypes.data, self._groups, self._limits, *results)
        sizes, memory = self._checked_sizes(), call.memory
        self._warps = sizes["fragments"]
        self._scratch = {
            "leaves": upload_on_own_stream(call, self._leaf_table, self._chunks),
            "fragments": memory.allocate(self._warps * _FRAGMENT.itemsize),
            "bounds": memory.allocate(self._warps * _BOUNDS.itemsize),
            "tables": memory.allocate_rounded(4 * sizes["table_words"], fill=0),
            "slots": memory.allocate_rounded(4 * sizes["slots"]),
        }
        self._fields = {name: memory.use(buffer) for name, buffer in self._scratch.items()}
        self._fields |= {"chunks": self._fields["leaves"] + self._leaf_table.size, "chunk_count": len(self._chunks)}
        launches = _MEASURING + _COUNTING_ENTRIES * bool(sizes["slots"])
        call.device.prepare(launch.kernel for launch in launches)
        for launch in launches:
            launch(call, self._warps, **self._fields)

    def _checked_sizes(self) -> dict[str, int]:
        sizes = dict(zip(_SIZES.names or (), self._sizes.item(), strict=True))
        if sizes["oversized_leaf"]:
            path = self._leaves[sizes["oversized_leaf"] - 1].written.path
            raise DataError(
                f"column {path!r} has over 2**30 values in a row group, or about 2 GiB in a page, which is too much; "
                "a smaller row_group_size or data_page_size may help"
            )
        return sizes

    def _refuse_faults(self, fragments: NDArray[Any]) -> None:
        if len(faulty := np.flatnonzero(fragments["fault"])):
            chunk = np.searchsorted(self._chunks["first_fragment"], faulty[0], "right") - 1
            leaf = self._leaves[self._chunks["leaf"][chunk]].written
            if fragments["fault"][faulty[0]] == _FragmentFault.HAS_FORBIDDEN_NULL:
                raise DataError(f"column {leaf.path!r} has a null, in a field that the schema says is not nullable")
            unit = "days" if leaf.stored.divisor else "milliseconds"
            raise DataError(
                f"column {leaf.path!r} has a {leaf.type} that would change when Parquet stores it in {unit}"
            )

    def write_pages(self) -> int:
        """Waits for the fragments' sizes, plans pages, and starts to write and compress them. Returns their size."""
        call, memory, chunks = self._call, self._call.memory, self._chunks
        fragments = download_unchecked(call, self._scratch["fragments"]).view(_FRAGMENT)
        self._refuse_faults(fragments)
        given = (self._leaf_table.ctypes.data, chunks.ctypes.data, len(chunks), fragments.ctypes.data, self._limits)
        places, self._pages, self._slices = library.tables(
            _plan_pages, (*given, self._sizes.ctypes.data), *_PLAN_TABLES
        )
        sizes, tables = self._checked_sizes(), (chunks, places, self._pages, self._slices)
        plan = upload_on_own_stream(call, *tables)
        starts = np.cumsum([memory.use(plan), *(t.nbytes for t in tables[:-1])])
        chunks_at, places_at, pages_at, slices_at = starts.tolist()
        needs_zeros = sizes["needs_zeros"] or self._options.host_codec  # the gaps between pages go to the host too
        self._encoded = memory.allocate_rounded(sizes["page_bytes"], fill=0 if needs_zeros else None)
        self._statistics_bytes = len(self._pages) * _STATISTICS.itemsize
        self._results = memory.allocate(self._statistics_bytes + len(self._slices) * _COMPRESSED.itemsize, fill=0)
        fields = self._fields | {"chunks": chunks_at, "places": places_at, "planned_pages": pages_at}
        fields |= {"statistics": memory.use(self._results), "pages": memory.use(self._encoded)}
        launches = [_launch_write_levels, _launch_write_plain_values]
        launches += _WRITING_DICTIONARIES * bool(chunks["index_width"].any())
        for launch in launches + [_launch_fill_bloom_filters] * bool(chunks["bloom_bytes"].any()):
            launch(call, self._warps, **fields)
        _launch_bound_pages(call, len(self._pages), **fields)
        self._scratch, self._leaves = {}, ()  # the compressed bytes can have their memory
        self._compressed = memory.allocate_rounded(sizes["compressed_bytes"])
        if self._launch_compress:
            outputs = {"output": memory.use(self._compressed), "results": fields["statistics"] + self._statistics_bytes}
            self._launch_compress(call, len(self._slices), slices=slices_at, pages=fields["pages"], **outputs)
        return sizes["page_bytes"]

    def compressing_on_host(self) -> Any:
        """Downloads the pages, which waits. Other threads then compress them while the `with` block runs."""
        self._on_host = download_unchecked(self._call, self._encoded)
        self._found = download_unchecked(self._call, self._results)
        del self._encoded
        pages, new_codec = pa.py_buffer(self._on_host), self._options.host_codec
        places = self._pages[["at", "size"]].tolist()
        self._bodies: list[Any] = [None] * len(places)

        def compress_page(number: int) -> None:
            self._bodies[number] = new_codec().compress(pages.slice(*places[number]))

        threads = min(library.THREADS, pages.size // 2**17 + 1)
        return in_background(lambda: for_each(compress_page, np.argsort(-self._pages["size"]).tolist(), threads))

    def assemble(self) -> EncodedBatch:
        """Waits for the sizes of the compressed pages, and starts to put the bytes in order and to checksum them."""
        call, use = self._call, self._call.memory.use
        if self._options.host_codec:
            found, bodies = self._found, np.array([(body.address, body.size) for body in self._bodies], np.uint64)
            sources = {"pages_address": self._on_host.ctypes.data, "bodies": bodies.ctypes.data}
        else:
            found = download_unchecked(call, self._results)
            sources = {"pages_address": use(self._encoded), "compressed_address": use(self._compressed)}
        arguments = _build_layout_args(
            leaves=self._leaf_table.ctypes.data,
            chunks=self._chunks.ctypes.data,
            chunk_count=len(self._chunks),
            pages=self._pages.ctypes.data,
            statistics=found.ctypes.data,
            codec=self._options.codec,
            slices=self._slices.ctypes.data,
            compressed=found.ctypes.data + self._statistics_bytes,
            **sources,
        )
        copies, checksums, headers, chunks, metadata = library.tables(_lay_out_batch, (arguments,), *_LAYOUT_TABLES)
        # Footers need these two until the file ends, and the tables share one allocation.
        chunks, metadata = copy_of(chunks), metadata.copy()
        chunks["metadata"] += metadata.ctypes.data
        size = int(chunks["start"][-1] + chunks["size"][-1] + chunks["bloom_bytes"][-1])
        owner: Any
        if self._options.host_codec:
            call, owner = call.on(CPU.stream(), call.phase.status), np.empty(size, np.uint8)
            address, copies_at, checksums_at, headers_at = (t.ctypes.data for t in (owner, copies, checksums, headers))
        else:
            # These bytes outlast the batch, and in its own stream's pool they would split up the next batch's memory.
            buffer = call.memory.for_uploads().allocate_rounded(size)
            call.stream.follow(buffer.allocation.stream)
            tables = upload_on_own_stream(call, copies, checksums, headers)
            address, copies_at, owner = use(buffer), use(tables), call.memory.pin(buffer)
            checksums_at = copies_at + copies.nbytes
            headers_at = checksums_at + checksums.nbytes
        _launch_assemble(call, len(copies), copies=copies_at, headers=headers_at, target=address)
        write_checksums(call, checksums, checksums_at, address)
        return EncodedBatch(call.stream, address, owner, chunks.reshape(self._groups, -1), metadata)

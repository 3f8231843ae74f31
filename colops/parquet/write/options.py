"""`WriteOptions`: the arguments of a write that decide what its files hold, checked before any byte is written."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from ..codecs.codec_table import CODECS
from ..format.descriptors import Codec

_CODECS = {
    codec.name.lower(): codec for codec in Codec if CODECS[codec].compression_kernel or CODECS[codec].pyarrow_name
}
_CODECS |= {"none": Codec.UNCOMPRESSED, "uncompressed": Codec.UNCOMPRESSED, "lz4": Codec.LZ4_RAW}
_MOST_ROWS_IN_GROUP = 2**26


class WriteOptions(NamedTuple):
    codec: int
    host_codec: Any  # makes a `pa.Codec`, which threads cannot share; None if our kernels compress
    row_group_rows: int | None
    page_bytes: int
    dictionary_columns: list[str] | None  # None for all
    bloom_columns: list[str]
    partition_columns: list[str]
    max_file_bytes: int | None

    @staticmethod
    def checked(
        *,
        compression: str | None = "snappy",
        compression_level: int | None = None,
        row_group_size: int | None = None,
        data_page_size: int | None = None,
        use_dictionary: bool | Iterable[str] = True,
        partition_by: str | Iterable[str] | None = None,
        max_file_bytes: int | None = None,
        bloom_filters: str | Iterable[str] = (),
    ) -> WriteOptions:
        name = "none" if compression is None else compression
        if not isinstance(name, str) or (codec := _CODECS.get(name.lower())) is None:
            raise ValueError(f"compression is one of {', '.join(sorted(_CODECS))}, not {compression!r}")
        rows = _positive("row_group_size", row_group_size)
        is_for_all = not isinstance(use_dictionary, Iterable) and use_dictionary
        return WriteOptions(
            int(codec),
            _host_codec(codec, compression_level),
            rows and min(rows, _MOST_ROWS_IN_GROUP),
            min(_positive("data_page_size", data_page_size) or 2**20, 2**30),
            None if is_for_all else _names("use_dictionary", use_dictionary or ()),
            _names("bloom_filters", bloom_filters or ()),
            _names("partition_by", () if partition_by is None else partition_by),
            _positive("max_file_bytes", max_file_bytes),
        )

    @property
    def needs_folder(self) -> bool:
        return bool(self.partition_columns or self.max_file_bytes)


def _positive(name: str, value: Any) -> int | None:
    if value is not None and operator.index(value) <= 0:
        raise ValueError(f"{name} must be above 0, not {value}")
    return None if value is None else operator.index(value)


def _names(argument: str, given: Any) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument} takes the names of columns, not {given!r}")
    return list(dict.fromkeys(names))


def _host_codec(codec: Any, level: int | None) -> Any:
    name = "" if CODECS[codec].compression_kernel and level is None else CODECS[codec].pyarrow_name
    if level is not None:
        if not name:
            raise ValueError(f"{codec.name.lower()} takes no compression_level")
        least, most = pa.Codec.minimum_compression_level(name), pa.Codec.maximum_compression_level(name)
        if not least <= operator.index(level) <= most:
            raise ValueError(f"compression_level for {name} is from {least} to {most}, not {level}")
    return partial(pa.Codec, name, level) if name else None

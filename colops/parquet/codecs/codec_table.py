"""Python's view of the table of codecs in codec_table.h, which says what each field and trait means."""

from typing import NamedTuple

from ...native import abi, library
from ..format.descriptors import text_at

_Trait = abi.enum("CodecTrait")


class CodecInfo(NamedTuple):
    """A name is empty where the table has none."""

    kernel: str
    nvcomp_name: str
    pyarrow_name: str
    splits_into_blocks: bool
    pyarrow_checks_size: bool


(_rows,) = library.tables(library.function("codec_table"), (), abi.dtype("CodecInfo"))
CODECS = {
    int(row["codec"]): CodecInfo(
        kernel=text_at(row["kernel"]),
        nvcomp_name=text_at(row["nvcomp_name"]),
        pyarrow_name=text_at(row["pyarrow_name"]),
        splits_into_blocks=bool(int(row["traits"]) & _Trait.SPLITS_INTO_BLOCKS),
        pyarrow_checks_size=bool(int(row["traits"]) & _Trait.PYARROW_CHECKS_SIZE),
    )
    for row in _rows
}

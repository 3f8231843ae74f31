"""Atheris's target for `unpack`; run.py starts it. An input is the size of the metadata, that, and the data."""

import sys

import atheris

with atheris.instrument_imports(include=["colops"]):
    import colops


def unpack(data):
    end = 2 + int.from_bytes(data[:2], "little")
    try:
        with colops.Context("cpu"):
            table = colops.unpack(colops.Packed(data[2:end], data[end:]))
            # A column of the null type has no bytes, so it may claim any number of rows.
            arrow = table[:1000].to_arrow()
    except (colops.DataError, MemoryError):
        return
    arrow.validate()


atheris.Setup(sys.argv, unpack)
atheris.Fuzz()

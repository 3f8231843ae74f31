"""`Form`: the shape of a table's buffers, apart from any data.

To the copying kernels a table is a list of *strips*: each storage's values and validity, with
structs and fixed-size lists flattened. All that depends on the form alone is worked out once and
cached, which is what keeps Python out of the time of a small call.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from ..native import abi
from ..runtime.memory.allocation import Buffer
from .storage import NO_HEAP, Heap, Storage, bitmap_bytes

STRIPS_PER_LAUNCH = abi.constant("STRIPS_PER_LAUNCH")
# Strips share a block up to this size. Past it an allocation is cheap beside the copy, and a column
# that outlives its table should not hold the others.
BLOCK_BYTES = 2**27
NO_VALIDITY = -1

_pack_output = abi.packer("Output").pack


class Strip(NamedTuple):
    width: int
    nullable: bool
    repeat: int  # its rows for one row of the table
    children: int
    child_repeat: int
    is_column: bool


class Launch(NamedTuple):
    """Strips that one launch can move."""

    repeat: int
    members: tuple[int, ...]


class Form:
    """Get one from `form_of`, so that equal forms are one object."""

    def __init__(self, strips: tuple[Strip, ...]) -> None:
        self.strips = strips
        self.row_bytes = sum(strip.width * strip.repeat for strip in strips)
        by_repeat: dict[int, list[int]] = {}
        for number, strip in enumerate(strips):
            if strip.repeat:
                by_repeat.setdefault(strip.repeat, []).append(number)
        # Even with nothing to move there is one launch, to check the indices.
        self.launches = [
            Launch(repeat, tuple(members[first : first + STRIPS_PER_LAUNCH]))
            for repeat, members in by_repeat.items()
            for first in range(0, len(members), STRIPS_PER_LAUNCH)
        ] or [Launch(1, ())]

    def by_launch(self, packed: Sequence[bytes]) -> list[bytes]:
        return [b"".join([packed[number] for number in launch.members]) for launch in self.launches]

    @cached_property
    def mostly_nullable(self) -> list[bool]:
        """For each launch, whether it has enough validity to repay packing it (see take.cu)."""
        counts = (sum(self.strips[number].nullable for number in members) for _, members in self.launches)
        return [
            repeat == 1 and count > len(members) // 2 > 1
            for count, (repeat, members) in zip(counts, self.launches, strict=True)
        ]

    @cached_property
    def with_null_rows(self) -> Form:
        return form_of(tuple(s._replace(nullable=s.nullable or s.is_column) for s in self.strips))


@lru_cache(maxsize=256)
def form_of(strips: tuple[Strip, ...]) -> Form:
    return Form(strips)


@lru_cache(maxsize=256)
def join_forms(first: Form, other: Form) -> Form:
    """The form that can hold rows of both. They differ at most in which strips have a validity."""
    pairs = zip(first.strips, other.strips, strict=True)
    return form_of(tuple(a._replace(nullable=a.nullable or b.nullable) for a, b in pairs))


class Placement:
    """Where the strips of a new table lie in its blocks."""

    def __init__(self, form: Form, capacity: int) -> None:
        self.form = form
        self.sizes = [0]
        self.spots: list[tuple[int, int, int]] = []  # block, offset of values, offset of validity
        alignment = 256 if capacity > 1024 else 16
        for strip in form.strips:
            rows = capacity * strip.repeat
            values = rows * strip.width + -(rows * strip.width) % alignment
            validity = bitmap_bytes(rows) + -bitmap_bytes(rows) % alignment if strip.nullable else 0
            if self.sizes[-1] and self.sizes[-1] + values + validity > BLOCK_BYTES:
                self.sizes.append(0)
            start = self.sizes[-1]
            self.spots.append((len(self.sizes) - 1, start, start + values if strip.nullable else NO_VALIDITY))
            self.sizes[-1] += values + validity
        self.relative = form.by_launch(self.outputs([0] * len(self.sizes)))

    def addresses(self, blocks: Sequence[int]) -> list[tuple[int, int]]:
        return [
            (blocks[block] + values, validity if validity == NO_VALIDITY else blocks[block] + validity)
            for block, values, validity in self.spots
        ]

    def outputs(self, blocks: Sequence[int]) -> list[bytes]:
        """An `Output` struct for each strip, given the blocks' addresses."""
        pairs = zip(self.addresses(blocks), self.form.strips, strict=True)
        return [_pack_output(values, validity, strip.width) for (values, validity), strip in pairs]

    def storages(self, blocks: Sequence[Buffer], length: int, heaps: Sequence[Heap] | None) -> list[Storage]:
        """Built last strip first, so that each finds its children on the stack."""
        stack: list[Storage] = []
        for number, strip in reversed(list(enumerate(self.form.strips))):
            block, values, validity = self.spots[number]
            rows = length * strip.repeat
            storage = Storage(
                rows,
                strip.width,
                blocks[block].part(values, rows * strip.width) if strip.width else None,
                blocks[block].part(validity, bitmap_bytes(rows)) if strip.nullable else None,
                heaps[number] if heaps else NO_HEAP,
                tuple(stack.pop() for _ in range(strip.children)),
                strip.child_repeat,
            )
            stack.append(storage)
        return stack[::-1]


_placement = lru_cache(maxsize=256)(Placement)


def placement(form: Form, length: int) -> Placement:
    # Rounded up where that costs little, so that calls of similar lengths share one.
    return _placement(form, length + -length % 32 if form.row_bytes < 4096 else length)

"""A heap has exactly its segments, in order, in few groups, however it was put together."""

from random import Random

import pytest

from colops.layout.heap import NO_HEAP, Heap, merge_heaps, reserve_addresses
from colops.native import abi

pytestmark = pytest.mark.host


def new_heap():
    return Heap.of(reserve_addresses(1), object(), 1)


def addresses(heap):
    return [first for first, _ in heap.segments()]


@pytest.mark.parametrize("seed", range(5))
def test_random_merges_keep_each_segment_once_and_in_order(seed):
    random, heaps = Random(seed), [(NO_HEAP, [])]
    for _ in range(400):
        parts = random.choices(heaps[-20:], k=random.randint(1, 3))
        parts += [(heap, addresses(heap)) for heap in (new_heap() for _ in range(random.choice([0, 1, 1, 40])))]
        random.shuffle(parts)
        expected = list(dict.fromkeys(first for _, firsts in parts for first in firsts))
        heaps.append((merge_heaps(heap for heap, _ in parts), expected))
    for heap, expected in heaps:
        assert addresses(heap) == expected
        assert len(heap.groups) <= abi.constant("MOST_SEGMENT_GROUPS")


def test_a_long_history_takes_few_groups():
    heap = NO_HEAP
    for _ in range(5000):
        heap = merge_heaps([heap, new_heap()])
    assert len(addresses(heap)) == 5000 and len(heap.groups) <= 10


def test_a_merge_that_adds_nothing_gives_the_same_heap():
    part = merge_heaps(new_heap() for _ in range(100))
    whole = merge_heaps([new_heap(), part, new_heap()])
    assert merge_heaps([whole, part, NO_HEAP]) is whole
    assert whole.has_all_of(part) and not part.has_all_of(whole)

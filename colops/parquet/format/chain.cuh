// A chain is a run of items in which each says where the next begins: Snappy's elements, or PLAIN byte
// arrays. Each item has a weight. This finds the item at any sum of weights, so that warps can share a page.
//
// `survey` gives each stretch of bytes to a lane, which guesses where its first item begins and walks from
// there. `link` then checks each guess against the end of the walk before it, and walks again where it was
// wrong. So a bad guess costs time only. A format has `read`, for one item, and `guess`.
#pragma once
#include "descriptors.cuh"

struct Item {
  u32 size;  // 0 if the item does not lie whole within the bytes given
  u32 weight;
};

struct LinkScratch {
  Stretch stretches[32];
  u32 entries[32];
};

template <class Format> struct Chain {
  const u8* data;
  u32 size;
  Stretch* stretches;

  INLINE int count() const { return divide_up(size, u32(STRETCH_BYTES)); }

  // Takes the items that begin before `end`, until they weigh `most`. A damaged one ends the chain.
  INLINE Stretch walk(u32 entry, u32 end, u32 most = ~0u) const {
    Stretch walked = {entry, entry, 0};
    for (end = lesser(end, size); walked.exit < end && walked.weight < most;) {
      Item item = Format::read(data + walked.exit, size - walked.exit);
      walked.exit = item.size ? walked.exit + item.size : size;
      walked.weight += item.weight;
    }
    return walked;
  }

  // A warp owns 32 stretches.
  INLINE void survey(int group) const {
    each(lesser(count() - 32 * group, 32), [&](int k) {
      u32 number = 32 * group + k, start = number * STRETCH_BYTES;
      stretches[number] = walk(number ? Format::guess(data, size, start) : 0, start + STRETCH_BYTES);
    });
  }

  // A warp owns the chain. Afterwards a stretch's weight is that of all before it.
  INLINE void link(LinkScratch& scratch) const {
    u32 entry = 0, weight = 0;
    for (int first = 0; first < count(); first += 32) {
      int n = lesser(count() - first, 32);
      each(n, [&](int k) { scratch.stretches[k] = stretches[first + k]; });
      while (mend(scratch, first, n, entry)) {}
      entry = scratch.stretches[n - 1].exit;
      weight = scan(
          n, weight, [&](int k) { return scratch.stretches[k].weight; },
          [&](int k, u32 before, u32) { stretches[first + k] = {scratch.stretches[k].entry, 0, before}; });
      sync();
    }
  }

  // Puts at least the first wrong stretch right. False if there is none.
  INLINE bool mend(LinkScratch& scratch, int first, int n, u32 entry) const {
    sync();
    each(n, [&](int k) { scratch.entries[k] = k ? scratch.stretches[k - 1].exit : entry; });
    sync();
    u32 wrong = vote(n, [&](int k) { return scratch.entries[k] != scratch.stretches[k].entry; });
    if (!wrong) return false;
    int from = lowest_one(wrong);
    u32 sure = scratch.entries[from];
    each(n, [&](int k) {
      // A long item passes over whole stretches. Beyond it, the walk before is more likely right than the guess.
      u32 start = u32(first + k) * STRETCH_BYTES, end = start + STRETCH_BYTES;
      bool is_sure = k == from || start <= sure;
      u32 at = is_sure ? sure : scratch.entries[k];
      if (k >= from && at != scratch.stretches[k].entry && (is_sure || (start <= at && at < end)))
        scratch.stretches[k] = walk(at, end);
    });
    return true;
  }

  // The fewest items that weigh `weight` or more, taken as one. They weigh less if the chain ends first.
  INLINE Item find(u32 weight) const {
    int low = 0;
    for (int high = count(); high - low > 1;) {
      int middle = (low + high) / 2;
      (stretches[middle].weight < weight ? low : high) = middle;
    }
    if (!size) return {};
    u32 before = stretches[low].weight;
    Stretch rest = walk(stretches[low].entry, u32(low + 1) * STRETCH_BYTES, weight - before);
    return {rest.exit, before + rest.weight};
  }
};

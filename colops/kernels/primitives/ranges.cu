// Copies ranges of bytes or bits, many in one launch. A warp owns RANGE_BYTES_PER_WARP bytes of one range.
// The words at the ends of a bit range may be shared with another, so they are changed by atomics.
#pragma once
#include "range_of_warp.cuh"

ABI constexpr int RANGES_PER_LAUNCH = 96;
ABI constexpr int RANGE_BYTES_PER_WARP = 4096;

ABI struct Range {
  u64 source;  // for bits, 0 stands for all ones
  u64 target;
  i64 size;
  i64 first_warp;  // the warps of all earlier ranges
  i32 is_bits;
};

ABI struct RangeArgs {
  i32 count;
  Range ranges[RANGES_PER_LAUNCH];
};

INLINE void copy_bit_range(u64 to, u64 from, i64 size) {
  i64 lead = to % 32;
  each(divide_up(lead + size, i64(32)), [&](i64 w) {
    i64 first = greater(w * 32 - lead, i64(0));
    int n = lesser((w + 1) * 32 - lead, size) - first, shift = (to + first) % 32;
    u32 bits = from ? read_bits(from + first, n) : low_bits(n), *word = word_of(to + first);
    if (n == 32) return void(*word = bits);
    atomic_and(word, ~(low_bits(n) << shift));
    atomic_or(word, bits << shift);
  });
}

KERNEL(copy_ranges, RangeArgs) {
  const Range& range = range_of_warp(args.ranges, args.count, warp);
  i64 per_warp = range.is_bits ? 8 * RANGE_BYTES_PER_WARP : RANGE_BYTES_PER_WARP,
      done = (warp - range.first_warp) * per_warp;
  i64 size = lesser(range.size - done, per_warp);
  if (range.is_bits) return copy_bit_range(range.target + done, range.source ? range.source + done : 0, size);
  if (LANES == 1 || size < per_warp || (range.source | range.target) % 16)
    return copy_bytes((u8*)range.target + done, (const u8*)range.source + done, size);
  for (i64 at = done; at < done + per_warp; at += TILE * 16) {
    Tile<u128> units;
    each_slot([&](Slot slot) { units[slot] = load((const u128*)(range.source + at) + slot.k); });
    each_slot([&](Slot slot) { store((u128*)(range.target + at) + slot.k, units[slot]); });
  }
}

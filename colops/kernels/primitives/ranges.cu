// Copies ranges of bytes or bits, many in one launch. A warp owns RANGE_SPAN bytes of one range.
// The words at the ends of a bit range may be shared with another, so they are changed by atomics.
#include "../../native/memory.cuh"

ABI constexpr int RANGES_PER_LAUNCH = 96;
ABI constexpr int RANGE_SPAN = 4096;

ABI struct Range {
  u64 from;  // for bits, 0 stands for all ones
  u64 to;
  i64 size;
  i64 first_warp;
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
  int low = 0;
  for (int step = 64; step; step /= 2)
    if (low + step < args.count && args.ranges[low + step].first_warp <= warp) low += step;
  const Range& range = args.ranges[low];
  i64 span = range.is_bits ? 8 * RANGE_SPAN : RANGE_SPAN, done = (warp - range.first_warp) * span;
  i64 size = lesser(range.size - done, span);
  if (range.is_bits) return copy_bit_range(range.to + done, range.from ? range.from + done : 0, size);
  if (LANES == 1 || size < span || (range.from | range.to) % 16)
    return copy_bytes((u8*)range.to + done, (const u8*)range.from + done, size);
  for (i64 at = done; at < done + span; at += TILE * 16) {
    Tile<u128> units;
    each_slot([&](Slot slot) { units[slot] = load((const u128*)(range.from + at) + slot.k); });
    each_slot([&](Slot slot) { store((u128*)(range.to + at) + slot.k, units[slot]); });
  }
}

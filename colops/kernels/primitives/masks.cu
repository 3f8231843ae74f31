// Converts between bools and bitmaps, lists the positions of a bitmap's ones, and fills nulls.
// A warp owns MASK_ROWS_PER_WARP rows: 32 whole words of any bitmap that it writes.
#include "../../native/status.cuh"

ABI constexpr int MASK_ROWS_PER_WARP = 1024;

ABI struct PackBitsArgs {
  const u8* bools;  // null for all true
  u64 validity;     // a null is false
  i64 rows;
  u32* words;  // may be null
  i64* ones;   // gets each warp's number of ones; may be null
  i32 is_inverted;
};

KERNEL(pack_bits, PackBitsArgs) {
  i64 ones = 0, end = warp * MASK_ROWS_PER_WARP + share_of(args.rows, warp, MASK_ROWS_PER_WARP);
  for (i64 first = warp * MASK_ROWS_PER_WARP; first < end; first += TILE) {
    vote_slots(
        [&](Slot slot) {
          i64 row = first + slot.k;
          if (row >= end) return false;
          return ((!args.bools || load(args.bools + row)) && is_valid(args.validity, row)) != bool(args.is_inverted);
        },
        [&](int w, u32 word) {
          ones += count_ones(word);
          if (args.words && first + w * 32 < end) once([&] { args.words[first / 32 + w] = word; });
        });
  }
  if (args.ones) once([&] { args.ones[warp] = ones; });
}

ABI struct UnpackBitsArgs {
  u64 validity;
  i64 rows;
  u8* bools;
};

KERNEL(unpack_bits, UnpackBitsArgs) {
  i64 first = warp * MASK_ROWS_PER_WARP;
  each(share_of(args.rows, warp, MASK_ROWS_PER_WARP),
       [&](int k) { args.bools[first + k] = is_valid(args.validity, first + k); });
}

ABI struct PositionsArgs {
  const u32* words;
  i64 rows;
  const i64* starts;  // the number of ones before each warp's rows
  u8* positions;
  i32 width;
};

KERNEL(positions_of_ones, PositionsArgs) {
  i64 next = args.starts[warp], end = warp * MASK_ROWS_PER_WARP + share_of(args.rows, warp, MASK_ROWS_PER_WARP);
  for (i64 first = warp * MASK_ROWS_PER_WARP; first < end; first += 32) {
    u32 word = load(args.words + first / 32);
    each(32, [&](int k) {
      if (!(word >> k & 1)) return;
      i64 at = next + count_ones(word & low_bits(k));
      if (args.width == 4) ((u32*)args.positions)[at] = first + k;
      else ((u64*)args.positions)[at] = first + k;
    });
    next += count_ones(word);
  }
}

ABI struct FillArgs {
  Report report;
  u64 validity;
  i64 per_bit;  // values for each bit of the validity: more than one under a fixed-size list
  i64 per_row;  // values for each row that an error names
  i64 count;
  const u8* source;
  u8* target;  // may be `source`; if both are null, the kernel only checks for nulls
  u64 fill;
  i32 width;
  i32 fault;  // the `Fault` to report for a null, or NO_FAULT
};

KERNEL(fill_nulls, FillArgs) {
  i64 first = warp * MASK_ROWS_PER_WARP, first_bit = first / args.per_bit;
  int n = share_of(args.count, warp, MASK_ROWS_PER_WARP), bits = (first + n - 1) / args.per_bit + 1 - first_bit;
  bool has_nulls = vote(divide_up(bits, 32), [&](int w) {
    int size = lesser(bits - w * 32, 32);
    return read_bits(args.validity + first_bit + w * 32, size) != low_bits(size);
  });
  if (!has_nulls && args.target == args.source) return;
  auto fill = [&](auto zero) {
    using T = decltype(zero);
    each(n, [&](int k) {
      i64 at = first + k;
      bool valid = !has_nulls || test_bit(args.validity + (args.per_bit == 1 ? at : at / args.per_bit));
      if (!valid && args.fault) fail(args.report, Fault(args.fault), at / args.per_row);
      if (!args.target) return;
      if (!valid) ((T*)args.target)[at] = T(args.fill);
      else if (args.target != args.source) ((T*)args.target)[at] = ((const T*)args.source)[at];
    });
  };
  if (args.width == 8) fill(u64());
  else if (args.width == 4) fill(u32());
  else if (args.width == 2) fill(u16());
  else fill(u8());
}

// Gather: output row k is row indices[k] of the source. Where an index names no row it is row k of
// `fallback` (which is how a scatter merges) or, without one, a null of zeros.
//
// A warp owns one tile of output rows, and so whole words of validity, in `strips_per_warp` strips.
#include "flat_table.cuh"

ABI struct TakeArgs {
  Report report;
  Indices indices;
  u64 base;
  i64 repeat;
  i32 strips;
  i32 strips_per_warp;
  i32 has_fallback;
  const u32* scattered;  // if set and true, take_packed.cu moves the strips in `packed`
  u64 packed;
  u8* masks;  // if set, validity is read from here (see `pack_masks`)
  Source from[COLUMNS_PER_LAUNCH];
  Source fallback[COLUMNS_PER_LAUNCH];
  Output to[COLUMNS_PER_LAUNCH];
};

template <class T> INLINE void take_values(const Tile<i64>& rows, int n, const T* from, const T* fallback, T* to) {
  Tile<T> values;
  each_slot([&](Slot slot) {
    const T* at = rows[slot] != NO_ROW ? from + rows[slot] : fallback && slot.k < n ? fallback + slot.k : nullptr;
    values[slot] = at ? load(at) : T();
  });
  each_slot([&](Slot slot) {
    if (slot.k < n) store(to + slot.k, values[slot]);
  });
}

template <class F> INLINE void write_validity(const TakeArgs& args, int strip, const Tile<i64>& rows, i64 first, int n, F valid) {
  u32* words = (u32*)(args.base + args.to[strip].validity) + first / 32;
  vote_slots(
      [&](Slot slot) {
        if (rows[slot] != NO_ROW) return valid(slot);
        return args.has_fallback && slot.k < n && is_valid(args.fallback[strip].validity, first + slot.k);
      },
      [&](int w, u32 word) {
        if (w * 32 < n) once([&] { words[w] = word; });
      });
}

INLINE void take_strip(const TakeArgs& args, int strip, const Tile<i64>& rows, i64 first, int n) {
  const Source &from = args.from[strip], &fallback = args.fallback[strip];
  int width = args.to[strip].width;
  u8* to = (u8*)(args.base + args.to[strip].values) + first * width;
  const u8* kept = args.has_fallback && width ? fallback.values + first * width : nullptr;
  if (width == unit_of(width)) {
    with_unit(width, [&](auto zero) {
      using T = decltype(zero);
      take_values(rows, n, (const T*)from.values, (const T*)kept, (T*)to);
    });
  } else if (width) {
    each_slot([&](Slot slot) {
      i64 at = i64(slot.k) * width;
      if (slot.k < n)
        copy_value(to + at, rows[slot] != NO_ROW ? from.values + rows[slot] * width : kept ? kept + at : nullptr, width);
    });
  }
  if (args.masks) return;
  if (args.to[strip].validity >= 0) write_validity(args, strip, rows, first, n, [&](Slot slot) { return is_valid(from.validity, rows[slot]); });
}

// A random read costs the same for a bit as for a byte. So for many strips and many indices, this first
// turns the validity of each eight strips into one byte a row. A lane owns 32 rows of eight strips.
ABI constexpr int MASKED_SPAN = 1024;

INLINE u8* masks_of(const TakeArgs& args, int strip) {
  return args.masks + strip / 8 * divide_up(args.indices.limit, i64(MASKED_SPAN)) * MASKED_SPAN;
}

KERNEL(pack_masks, TakeArgs) {
  i64 spans = divide_up(args.indices.limit, i64(MASKED_SPAN));
  int strip = warp / spans * 8;
  each(MASKED_SPAN / 32, [&](int k) {
    i64 first = warp % spans * MASKED_SPAN + 32 * k;
    if (first >= args.indices.limit) return;
    u32 words[8];
#pragma unroll
    for (int bit = 0; bit < 8; bit++) {
      u64 validity = args.from[strip + bit].validity;
      words[bit] = validity ? read_bits(validity + first, lesser(args.indices.limit - first, i64(32))) : ~0u;
    }
#pragma unroll
    for (int row = 0; row < 32; row += 4) {
      u32 four = 0;
#pragma unroll
      for (int bit = 0; bit < 8; bit++) four |= ((words[bit] >> row & 15) * 0x00204081 & 0x01010101) << bit;
      *(u32*)(masks_of(args, strip) + first + row) = four;
    }
  });
}

INLINE void take_masks(const TakeArgs& args, int strip, const Tile<i64>& rows, i64 first, int n) {
  Tile<u32> masks;
  each_slot([&](Slot slot) { masks[slot] = rows[slot] != NO_ROW ? load(masks_of(args, strip) + rows[slot]) : 0; });
  for (int bit = 0; bit < lesser(8, args.strips - strip); bit++)
    if (args.to[strip + bit].validity >= 0)
      write_validity(args, strip + bit, rows, first, n, [&](Slot slot) { return bool(masks[slot] >> bit & 1); });
}

KERNEL(take, TakeArgs) {
  u64 skipped = args.scattered && load(args.scattered) ? args.packed : 0;
  if (skipped && count_ones(skipped) + count_ones(skipped >> 32) == args.strips) return;
  i64 count = args.indices.count * args.repeat, tiles = divide_up(count, i64(TILE));
  int group = warp < tiles ? 0 : warp / tiles;
  i64 first = (warp - group * tiles) * TILE;
  int n = lesser(count - first, i64(TILE));
  Tile<i64> rows;
  read_rows(args.report, args.indices, first, n, args.repeat, rows);
  int last = lesser(args.strips, (group + 1) * args.strips_per_warp);
  for (int strip = group * args.strips_per_warp; strip < last; strip++) {
    if (!(skipped >> strip & 1)) take_strip(args, strip, rows, first, n);
    if (args.masks && strip % 8 == 0) take_masks(args, strip, rows, first, n);
  }
}

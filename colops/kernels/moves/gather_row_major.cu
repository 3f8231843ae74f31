// Gather for large tables and scattered indices, where time goes by the number of random reads and
// hardly by their size. `pack_rows` lays several strips side by side, and `take_packed` then fetches
// each row in one read. `sample_indices` decides on the device whether either runs.
//
// A warp owns `span` rows, and turns them between rows and strips in its scratch, a step at a time.
// Strips come widest first, so each is aligned within a row. Their validity bits form one mask a row.
#include "flat_table.cuh"

ABI constexpr int PACKED_COLUMNS = 32;
ABI constexpr int PACKED_ROW_BYTES = 128;

ABI struct SampleArgs {
  Report report;
  Indices indices;
  i64 cached_rows;
  u32* scattered;
};

// Indices are scattered if neighbours are mostly far apart, over more rows than the cache holds.
KERNEL(sample_indices, SampleArgs) {
  constexpr int NEAR = 32;
  Tile<i64> here, next;
  Indices quiet = args.indices;
  quiet.policy = 0;
  each_slot([&](Slot slot) {
    i64 k = u64(slot.k + 1) * 0x9e3779b97f4a7c15ull % greater(quiet.count - 1, i64(1));
    here[slot] = row_at(args.report, quiet, k);
    next[slot] = row_at(args.report, quiet, lesser(k + 1, quiet.count - 1));
  });
  int far = 0;
  i64 low = quiet.limit, high = 0;
  vote_slots([&](Slot slot) { return here[slot] != NO_ROW && u64(next[slot] - here[slot] + NEAR) > 2 * NEAR; },
             [&](int, u32 word) { far += count_ones(word); });
  each_slot([&](Slot slot) {
    if (here[slot] != NO_ROW) low = lesser(low, here[slot]), high = greater(high, here[slot]);
  });
  low = reduce(LANES, low, [&](int) { return low; }, lesser<i64>);
  high = reduce(LANES, high, [&](int) { return high; }, greater<i64>);
  once([&] { *args.scattered = far > TILE / 4 && high - low > args.cached_rows; });
}

ABI struct PackedArgs {
  Report report;
  Indices indices;
  const u32* scattered;
  u8* rows;
  u8* masks;
  i32 row_bytes;
  i32 mask_bytes;  // 0, 1, 2 or 4
  i32 strips;
  i32 has_fallback;
  i32 span;  // whole tiles
  Source from[PACKED_COLUMNS];
  Source fallback[PACKED_COLUMNS];
  Output to[PACKED_COLUMNS];
};

struct PackedScratch {
  u128 units[320];
  i64 rows[TILE];
};

// How one step's rows lie in scratch. The pitch is an odd number of 16 bytes, which spreads a strip
// over the banks.
struct Step {
  u8* bytes;
  int pitch, rows;

  INLINE Step(PackedScratch& scratch, int row_bytes) : bytes((u8*)scratch.units), pitch(((row_bytes + 15) & ~15) | 16) {
    rows = TILE;
    while (rows * pitch > int(sizeof(scratch.units))) rows /= 2;
  }
  template <class T> INLINE T* at(int row, int offset) const { return (T*)(bytes + row * pitch + offset); }
};

// Calls f(zero, row, offset) for every unit of n rows, so that neighbouring lanes take neighbouring units.
template <class F> INLINE void each_row_unit(int n, int row_bytes, F f) {
  with_unit(unit_of(row_bytes), [&](auto zero) {
    u32 units = row_bytes / sizeof(zero), reciprocal = divide_up(1u << 20, greater(units, 1u));
    each(n * units, [&](u32 k) {
      u32 row = k * reciprocal >> 20;
      f(zero, row, (k - row * units) * sizeof(zero));
    });
  });
}

template <class F> INLINE void each_packed_strip(const PackedArgs& args, F f) {
  for (int strip = 0, offset = 0; strip < args.strips && args.to[strip].width; offset += args.to[strip++].width)
    with_unit(args.to[strip].width, [&](auto zero) { f(zero, strip, offset); });
}

INLINE void pack_row_masks(const PackedArgs& args, i64 first, int n) {
  Tile<u32> masks;
  each_slot([&](Slot slot) { masks[slot] = 0; });
  for (int strip = 0, bit = 0; strip < args.strips; strip++) {
    if (args.to[strip].validity < 0) continue;
    each_slot([&](Slot slot) { masks[slot] |= u32(slot.k < n && is_valid(args.from[strip].validity, first + slot.k)) << bit; });
    bit++;
  }
  each_slot([&](Slot slot) {
    if (slot.k >= n) return;
    if (args.mask_bytes == 1) args.masks[first + slot.k] = masks[slot];
    else if (args.mask_bytes == 2) ((u16*)args.masks)[first + slot.k] = masks[slot];
    else ((u32*)args.masks)[first + slot.k] = masks[slot];
  });
}

KERNEL(pack_rows, PackedArgs) {
  if (!load(args.scattered)) return;
  WARP_SCRATCH(PackedScratch, scratch);
  Step step(scratch, args.row_bytes);
  i64 end = lesser((warp + 1) * args.span, args.indices.limit);
  for (i64 first = warp * args.span; first < end; first += step.rows) {
    int n = lesser(end - first, i64(step.rows));
    each_packed_strip(args, [&](auto zero, int strip, int offset) {
      using T = decltype(zero);
      each(n, [&](int k) { fetch(step.at<T>(k, offset), (const T*)args.from[strip].values + first + k); });
    });
    if (args.mask_bytes && first % TILE == 0) pack_row_masks(args, first, lesser(end - first, i64(TILE)));
    await_fetches();
    each_row_unit(n, args.row_bytes, [&](auto zero, int row, int offset) {
      using T = decltype(zero);
      store((T*)(args.rows + (first + row) * args.row_bytes + offset), *step.at<T>(row, offset));
    });
    sync();
  }
}

INLINE u32 mask_of(const PackedArgs& args, i64 row) {
  if (args.mask_bytes == 1) return load(args.masks + row);
  return args.mask_bytes == 2 ? load((const u16*)args.masks + row) : load((const u32*)args.masks + row);
}

INLINE void unpack_row_masks(const PackedArgs& args, const Tile<i64>& rows, const Tile<u32>& masks, i64 first, int n) {
  for (int strip = 0, bit = 0; strip < args.strips; strip++) {
    if (args.to[strip].validity < 0) continue;
    vote_slots(
        [&](Slot slot) {
          if (rows[slot] != NO_ROW) return bool(masks[slot] >> bit & 1);
          return args.has_fallback && slot.k < n && is_valid(args.fallback[strip].validity, first + slot.k);
        },
        [&](int w, u32 word) {
          if (w * 32 < n) once([&] { ((u32*)args.to[strip].validity)[first / 32 + w] = word; });
        });
    bit++;
  }
}

INLINE void take_step(const PackedArgs& args, const Step& step, const i64* rows, i64 first, int n) {
  each_row_unit(n, args.row_bytes, [&](auto zero, int row, int offset) {
    using T = decltype(zero);
    if (rows[row] != NO_ROW) fetch(step.at<T>(row, offset), (const T*)(args.rows + rows[row] * args.row_bytes + offset));
  });
  await_fetches();
  each_packed_strip(args, [&](auto zero, int strip, int offset) {
    using T = decltype(zero);
    const T* kept = (const T*)args.fallback[strip].values;
    each(n, [&](int k) {
      T value = rows[k] != NO_ROW ? *step.at<T>(k, offset) : args.has_fallback ? load(kept + first + k) : zero;
      store((T*)args.to[strip].values + first + k, value);
    });
  });
  sync();
}

KERNEL(take_packed, PackedArgs) {
  if (!load(args.scattered)) return;
  WARP_SCRATCH(PackedScratch, scratch);
  Step step(scratch, args.row_bytes);
  i64 end = lesser((warp + 1) * args.span, args.indices.count);
  for (i64 first = warp * args.span; first < end; first += TILE) {
    int n = lesser(end - first, i64(TILE));
    Tile<i64> rows;
    Tile<u32> masks;
    read_rows(args.report, args.indices, first, n, 1, rows);
    each_slot([&](Slot slot) {
      scratch.rows[slot.k] = rows[slot];
      masks[slot] = args.mask_bytes && rows[slot] != NO_ROW ? mask_of(args, rows[slot]) : 0;
    });
    sync();
    for (int done = 0; done < n; done += step.rows)
      take_step(args, step, scratch.rows + done, first + done, lesser(n - done, step.rows));
    if (args.mask_bytes) unpack_row_masks(args, rows, masks, first, n);
  }
}

// A hash table from keys to their rows: the slots of hash_slots.cuh, with keys that are read from their columns.
// A warp indexes one tile of keys, or finds 32 and so owns a word of the result's validity.
#include "key_lookup.cuh"

ABI struct HashArgs {
  RowKey indexed;
  RowKey sought;
  HashShape shape;
  u8* slots;
  u8* is_kept;  // if given, nulls are indexed too, and the byte of each row that is not kept is set to 0
  u32* slot_numbers;  // if given, gets the slot of each row's key
  i64* found;
  u32* validity;
};

template <class T> INLINE void index_key(const HashArgs& args, i64 row, u64 hash) {
  auto is_equal = [&](i64 other) { return same_key(args.indexed, row, args.indexed, other); };
  T* slot = claim_slot(args.shape, (T*)args.slots, row, hash, is_equal, [&](i64 dropped) {
    if (args.is_kept) args.is_kept[dropped] = 0;
  });
  if (args.slot_numbers) args.slot_numbers[row] = slot - (T*)args.slots;
}

INLINE void index_directly(const HashArgs& args, const DirectSlots& direct, i64 row) {
  KeyColumn column(args.indexed, 0);
  KeyValue value = column.at(row);
  if (value.is_null && !args.is_kept) return;
  i64 place = direct.slot_of(value), rival = args.shape.keeps_first ? row - 1 : row + 1;
  u32 *slot = (u32*)args.slots + place, mine = claim_of(args.shape, row), seen = cached_read(slot);
  if (seen < mine) {
    // In sorted keys the lanes would queue at one slot's atomic, so a row gives way to an equal neighbour.
    bool gives_way = LANES > 1 && u64(rival) < u64(args.indexed.rows) && direct.slot_of(column.at(rival)) == place;
    seen = gives_way ? mine : atomic_max(slot, mine);
  }
  if (seen && args.is_kept) args.is_kept[row_in_slot(args.shape, lesser(seen, mine))] = 0;
  if (args.slot_numbers) args.slot_numbers[row] = place;
}

KERNEL(index_keys, HashArgs) {
  DirectSlots direct(args.shape, args.slots);
  each(share_of(args.indexed.rows, warp, TILE), [&](int k) {
    // The rows to keep go first, so that the others find nothing to change.
    i64 row = args.shape.keeps_first ? warp * TILE + k : args.indexed.rows - 1 - (warp * TILE + k);
    if (direct.are_used) return index_directly(args, direct, row);
    u64 hash = args.shape.seed;
    if (hash_key(args.indexed, row, hash) && !args.is_kept) return;
    if (args.shape.slot_width == 4) index_key<u32>(args, row, hash);
    else index_key<u64>(args, row, hash);
  });
}

ABI constexpr int RANGE_ROWS_PER_WARP = 1024;

// Finds the `KeyRange` of one column of integers, or enough of it to show that it is too wide for direct slots.
KERNEL(find_key_range, HashArgs) {
  KeyRange& range = *range_after(args.shape, args.slots);
  DirectSlots so_far(args.shape, args.slots, [](const u64* at) { return cached_read(at); });
  // Another warp may have written only one end, and the greatest is then below the least.
  if (ballot(!so_far.are_used && so_far.least + so_far.span > so_far.least)) return;
  KeyColumn column(args.indexed, 0);
  KeyRange own = {};
  i64 first = warp * RANGE_ROWS_PER_WARP;
  int n = share_of(args.indexed.rows, warp, RANGE_ROWS_PER_WARP);
  with_unit(column.width, [&](auto zero) {
    for (int done = 0; done < n; done += TILE)
      each_slot([&](Slot slot) {
        i64 row = first + lesser(done + slot.k, n - 1);
        u64 word = load_integer(column.values + row * sizeof(zero), sizeof(zero), column.kind == SIGNED_KEY) ^ TOP_BIT;
        if (is_valid(column.validity, row)) own = {greater(own.greatest, word), greater(own.inverted_least, ~word)};
      });
  });
  raise_to_greatest(&range.greatest, own.greatest), raise_to_greatest(&range.inverted_least, own.inverted_least);
}

ABI constexpr int FINDS_PER_WARP = 32;

KERNEL(find_keys, HashArgs) {
  i64 first = warp * FINDS_PER_WARP;
  u32 word = vote(share_of(args.sought.rows, warp, FINDS_PER_WARP), [&](int k) {
    auto find = [&](auto* slots) { return find_key(args.shape, slots, args.indexed, args.sought, first + k, false); };
    i64 row = args.shape.slot_width == 4 ? find((const u32*)args.slots) : find((const u64*)args.slots);
    args.found[first + k] = greater(row, i64(0));
    return row >= 0;
  });
  once([&] { args.validity[warp] = word; });
}

// One of `multiplier` and `divisor` is 1.
ABI struct RescaleArgs {
  const u8* source;
  u64 source_validity;
  i64 rows;
  i64 multiplier;
  i64 divisor;
  i64* ticks;
  u32* validity;
  i32 width;
};

// Converts times to another unit. A time that falls between two ticks of it, or beyond 64 bits, becomes null.
KERNEL(rescale_keys, RescaleArgs) {
  i64 first = warp * FINDS_PER_WARP, most = i64(~0ull >> 1) / args.multiplier;
  u32 word = vote(share_of(args.rows, warp, FINDS_PER_WARP), [&](int k) {
    i64 given = load_integer(args.source + (first + k) * args.width, args.width, true);
    bool fits = args.divisor > 1 ? given % args.divisor == 0 : -most <= given && given <= most;
    args.ticks[first + k] = fits ? given / args.divisor * args.multiplier : 0;
    return fits && is_valid(args.source_validity, first + k);
  });
  once([&] { args.validity[warp] = word; });
}

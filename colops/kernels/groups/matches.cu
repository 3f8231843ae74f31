// Pairs sought rows with all the indexed rows that have their key.
//
// `count_matches` says how many pairs each sought row gives, and a scan turns the counts into offsets. An indexed row
// that is to be kept without a match has a count too, after those. In `list_pairs` a warp owns a run of pairs,
// whichever rows they come from, so one key with a million matches is shared among many.
#include "../keys/key_lookup.cuh"

ABI struct MatchArgs {
  RowKey indexed;
  RowKey sought;
  HashShape shape;
  const u32* slots;
  const u32* summary;     // of the indexed rows' grouping; it starts with the number of groups
  const u32* groups;      // of each indexed row
  const i32* later_rows;  // at each group's first row; null if only that row counts
  u32* first_matches;     // for each sought row, as ONE_BASED indices
  u8* is_matched;         // for each group; may be null
  i64* counts;
  i32 nulls_equal;
  i32 keeps_matched;
  i32 keeps_unmatched;
};

// A warp owns one tile of sought rows.
KERNEL(count_matches, MatchArgs) {
  bool has_repeats = args.later_rows && load(args.summary) < args.indexed.rows;
  each(share_of(args.sought.rows, warp, TILE), [&](int k) {
    i64 row = warp * TILE + k, count = args.keeps_unmatched;
    i64 match = find_key(args.shape, args.slots, args.indexed, args.sought, row, args.nulls_equal);
    if (match >= 0) {
      count = args.keeps_matched + (has_repeats ? load(args.later_rows + match) : 0);
      u8* mark = args.is_matched ? args.is_matched + load(args.groups + match) : nullptr;
      if (mark && !atomic_read(mark)) *mark = 1;
    }
    args.first_matches[row] = match + 1, args.counts[row] = count;
  });
}

// A warp owns one tile of indexed rows.
KERNEL(count_unmatched, MatchArgs) {
  each(share_of(args.indexed.rows, warp, TILE), [&](int k) {
    i64 row = warp * TILE + k;
    args.counts[args.sought.rows + row] = !load(args.is_matched + load(args.groups + row));
  });
}

ABI struct PairArgs {
  const i64* offsets;
  i64 counts;  // how many there were: `sought_rows`, and perhaps the indexed rows
  i64 sought_rows;
  i64 first_pair;  // of those to list
  i64 pairs;
  i64 pairs_per_warp;
  const u32* first_matches;
  const u32* groups;
  const u32* rows_in_order;  // null if each group's rows lie together
  const i64* bounds;
  u32* sought;  // these two get ONE_BASED indices
  u32* found;
};

KERNEL(list_pairs, PairArgs) {
  i64 first = warp * args.pairs_per_warp, pair = args.first_pair + first;
  auto reaches_pair = [&](i64 row) { return load(args.offsets + row + 1) > pair; };
  i64 row = first_where(0, args.counts, reaches_pair);
  each(share_of(args.pairs, warp, args.pairs_per_warp), [&](int k) {
    i64 at = first + k;
    pair = args.first_pair + at;
    // The row is usually near this lane's last one, so the search widens from there.
    i64 step = 1;
    for (; row + step < args.counts && !reaches_pair(row + step - 1); step *= 2) row += step;
    row = first_where(row, lesser(row + step, args.counts) - 1, reaches_pair);
    bool is_sought = row < args.sought_rows;
    args.sought[at] = is_sought ? row + 1 : 0;
    i64 match = is_sought ? load(args.first_matches + row) : row - args.sought_rows + 1;
    i64 later = pair - load(args.offsets + row);
    if (!later || !args.rows_in_order) args.found[at] = match + later;
    else args.found[at] = load(args.rows_in_order + load(args.bounds + load(args.groups + match - 1)) + later) + 1;
  });
}

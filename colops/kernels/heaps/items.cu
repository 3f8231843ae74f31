// Gathers the items of lists, or the entries of a dictionary, from a heap of many segments. The indices are heap
// addresses. Where one is in no segment, output row k is row k of `fallback` or, without one, a null of zeros.
//
// A warp owns one tile of output rows, and so whole words of validity, in all the flat columns of a launch.
#include "../moves/flat_table.cuh"
#include "heap.cuh"

ABI struct GatherItemsArgs {
  Report report;
  Indices indices;
  Segments segments;  // a segment's target is the distance from it to its array of `Source`, one for each flat column
  i64 repeat;         // rows of these columns for each index
  i32 columns;
  i32 has_fallback;
  i32 numbers[COLUMNS_PER_LAUNCH];  // of these columns in each array of `Source`
  Source fallback[COLUMNS_PER_LAUNCH];
  Output target[COLUMNS_PER_LAUNCH];
};

KERNEL(gather_items, GatherItemsArgs) {
  i64 first = warp * TILE;
  int n = share_of(args.indices.count * args.repeat, warp, TILE);
  RepeatedTile tile(first, args.repeat);
  Tile<const Source*> sources;
  Tile<i64> rows;
  each_slot([&](Slot slot) {
    i64 address = slot.k < n ? row_at(args.report, args.indices, tile.index(slot.k)) : NO_ROW;
    const Segment* segment = address == NO_ROW ? nullptr : find_segment(args.segments, address);
    sources[slot] = segment ? (const Source*)((const u8*)segment + segment->target) : nullptr;
    rows[slot] = segment ? tile.row(slot.k, address - segment->first) : first + slot.k;
  });
  for (int column = 0; column < args.columns; column++) {
    const Output& target = args.target[column];
    const Source* fallback = args.has_fallback ? &args.fallback[column] : nullptr;
    auto source_of = [&](Slot slot) { return sources[slot] ? sources[slot] + args.numbers[column] : fallback; };
    each_slot([&](Slot slot) {
      if (slot.k >= n || !target.width) return;
      const Source* source = source_of(slot);
      u8* to = (u8*)target.values + (first + slot.k) * target.width;
      copy_value(to, source ? source->values + rows[slot] * target.width : nullptr, target.width);
    });
    if (target.validity < 0) continue;
    vote_slots(
        [&](Slot slot) {
          const Source* source = slot.k < n ? source_of(slot) : nullptr;
          return source && is_valid(source->validity, rows[slot]);
        },
        [&](int w, u32 word) {
          if (w * 32 < n) once([&] { ((u32*)target.validity)[first / 32 + w] = word; });
        });
  }
}

// Reduces rows where they lie, with no sort. A warp owns one range of rows for one reduction, and a table with a state
// for each group. `join_tables` then joins the tables of all ranges. Here `order.groups` need not rise.
#include "reducers.cuh"

ABI constexpr int TABLE_SCRATCH_BYTES = 10240;

struct alignas(16) TableScratch {
  u8 bytes[TABLE_SCRATCH_BYTES];
};

template <class Reducer> INLINE Reducer* table_of(const ReduceArgs& args, int number, i64 range) {
  return (Reducer*)(args.states + number * args.ranges * args.groups * REDUCER_BYTES) + range * args.groups;
}

// Adds the rows from `first` up to `end` to a table that has `copies` states for each group.
template <class Reducer> INLINE void add_rows(const ReduceTask& task, Reducer* table, int copies, i64 first, i64 end) {
  for (; first < end; first += TILE) {
    int n = lesser(end - first, i64(TILE));
    Tile<Element> tile;
    load_tile<Reducer, false>(task, first, n, tile);
    each_held<Reducer::IS_SHORT>(tile, [&](int held, const Element& element) {
      Reducer own = Reducer::of(task, first + held * LANES + lane(), element);
      u32 entry = element.group * copies + (lane() & (copies - 1));
      if (copies == LANES) return void(table[entry] = table[entry].with(task, own));
      // Lanes that want the same state take turns, in their order.
      int turn = count_ones(lanes_with_same(entry) & low_bits(lane()));
#pragma unroll 1
      for (int now = 0; ballot(now <= turn); now++) {
        if (now == turn) table[entry] = table[entry].with(task, own);
        sync();
      }
    });
  }
}

LARGE_KERNEL(fill_tables, ReduceArgs) {
  WARP_SCRATCH(TableScratch, scratch);
  // Neighbouring warps have the same range, so that a column with several reductions comes from memory once.
  int number = warp % args.count;
  i64 range = warp / args.count, first = range * args.places_per_range;
  ReduceTask task(args, number);
  with_reducer(task, [&](auto none) {
    using Reducer = decltype(none);
    int room = TABLE_SCRATCH_BYTES / sizeof(Reducer) / args.groups;
    int copies = lesser(1 << highest_one(greater(room, 1)), LANES);  // with one for each lane, none takes turns
    Reducer *kept = table_of<Reducer>(args, number, range), *table = room ? (Reducer*)scratch.bytes : kept;
    each(args.groups * copies, [&](i64 entry) { table[entry] = none; });
    sync();
    add_rows(task, table, copies, first, lesser(first + args.places_per_range, args.order.places));
    sync();
    each(args.groups, [&](i64 group) {
      Reducer all = table[group * copies];
#pragma unroll 1
      for (int copy = 1; copy < copies; copy++) all = all.with(task, table[group * copies + copy]);
      if (args.ranges == 1) all.finish(task, group);
      else kept[group] = all;
    });
  });
}

// Writes the results. A warp owns one group of one reduction.
LARGE_KERNEL(join_tables, ReduceArgs) {
  int number = warp / args.groups;
  i64 group = warp % args.groups;
  ReduceTask task(args, number);
  with_reducer(task, [&](auto none) {
    using Reducer = decltype(none);
    Reducer own = none;
    each(args.ranges, [&](i64 range) { own = own.with(task, table_of<Reducer>(args, number, range)[group]); });
    own = scan_lanes(task, none, own, false);
    if (lane() == LANES - 1) own.finish(task, group);
  });
}

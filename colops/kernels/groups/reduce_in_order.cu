// Reduces groups whose values lie together, by a scan that starts anew at each group. So no size of group is slow.
// A warp owns one range of places for one reduction.
//
// A group may span many ranges. So a first step reduces the last group of each range, `join_range_tails` scans those
// states, and the last step starts from them. It writes each group's result, or each row's result so far.
#include "reducers.cuh"

ABI enum ScanStep { REDUCE_TAILS, FINISH_GROUPS, FINISH_ROWS };

template <class Reducer> INLINE Reducer* tails_of(const ReduceArgs& args, int number) {
  return (Reducer*)(args.states + number * args.ranges * REDUCER_BYTES);
}

// Notes in each of n elements whether it starts a group, and whether the step writes a result there. The two flags say
// whether a group starts with the tile, and after it.
INLINE void mark_elements(int step, int n, bool starts_before, bool starts_after, Tile<Element>& tile) {
  u32 before = shuffle(tile.held[STRIP - 1].group, (lane() - 1) & 31);
  u32 after = shuffle(tile.held[0].group, (lane() + 1) & 31);
  each_in_strip([&](Slot slot) {
    Element& own = tile[slot];
    u32 previous = slot.held ? tile.held[greater(slot.held - 1, 0)].group : before;
    u32 next = slot.held + 1 < STRIP ? tile.held[(slot.held + 1) % STRIP].group : after;
    bool ends_group = slot.k + 1 == n ? starts_after : next != own.group;
    own.starts_group = slot.k ? previous != own.group : starts_before;
    own.has_result = own.is_row & ((step == FINISH_ROWS) | ((step == FINISH_GROUPS) & ends_group));
  });
}

// Scans the places from `first` up to `end`, writes the results that the step asks for, and returns the last state.
// Each lane first reduces its strip alone, so that the lanes need only one scan for a whole tile.
template <class Reducer> INLINE Reducer scan_places(const ReduceTask& task, Reducer before, i64 first, i64 end) {
  for (bool starts_before = starts_group(task.args.order, first); first < end; first += TILE) {
    int n = lesser(end - first, i64(TILE));
    Tile<Element> tile;
    load_tile<Reducer, true>(task, first, n, tile);
    bool starts_after = starts_group(task.args.order, first + n);
    mark_elements(task.args.step, n, starts_before, starts_after, tile);
    starts_before = starts_after;
    auto add_strip = [&](Reducer state, auto visit) {
      each_held<Reducer::IS_SHORT>(tile, [&](int held, const Element& element) {
        i64 place = first + lane() * STRIP + held;
        state = (element.starts_group ? Reducer{} : state).with(task, Reducer::of(task, place, element));
        visit(state, place, element);
      });
      return state;
    };
    auto finish = [&](const Reducer& state, i64 place, const Element& element) {
      if (!element.has_result) return;
      state.finish(task, task.args.step == FINISH_ROWS ? row_at_place(task.args.order, place) : element.group);
    };
    if constexpr (LANES == 1) {
      before = add_strip(before, finish);
    } else {
      bool starts = false, has_result = false;
      Reducer tail = add_strip(Reducer{}, [&](const Reducer&, i64, const Element& element) {
        starts |= element.starts_group, has_result |= element.has_result;
      });
      // Lane 0 gets the last lane's state, from which the next tile goes on.
      Reducer earlier = reducer_of_lane(scan_lanes(task, before, tail, starts), (lane() - 1) & 31);
      if (has_result) add_strip(lane() ? earlier : before, finish);
      before = reducer_of_lane(earlier, 0);
    }
  }
  return before;
}

LARGE_KERNEL(reduce_ranges, ReduceArgs) {
  // Neighbouring warps have the same range, so that a column with several reductions comes from memory once.
  int number = warp % args.count;
  i64 range = warp / args.count, first = range * args.places_per_range;
  i64 end = lesser(first + args.places_per_range, args.order.places);
  u32 last_group = group_at(args.order, end - 1);
  i64 tail = first_where(first, end, [&](i64 place) { return group_at(args.order, place) == last_group; });
  bool goes_on = !starts_group(args.order, end);
  if (args.step == REDUCE_TAILS) first = goes_on ? tail : end;
  else if (args.step == FINISH_GROUPS && goes_on) end = tail;
  ReduceTask task(args, number);
  with_reducer(task, [&](auto none) {
    auto* tails = tails_of<decltype(none)>(args, number);
    auto last = scan_places(task, range && args.step != REDUCE_TAILS ? tails[range - 1] : none, first, end);
    if (args.step == REDUCE_TAILS) once([&] { tails[range] = last; });
  });
}

// Makes the state of each range's last group cover all that group's rows so far. A warp owns one reduction.
LARGE_KERNEL(join_range_tails, ReduceArgs) {
  ReduceTask task(args, warp);
  with_reducer(task, [&](auto none) {
    auto* tails = tails_of<decltype(none)>(args, warp);
    auto before = none;
    for (i64 first = 0; first < args.ranges; first += LANES) {
      i64 range = first + lane(), start = range * args.places_per_range;
      bool is_needed = range + 1 < args.ranges;  // no range starts from the last one's tail
      bool starts = !is_needed || !range ||
                    group_at(args.order, start - 1) != group_at(args.order, start + args.places_per_range - 1);
      auto own = scan_lanes(task, before, is_needed ? tails[range] : none, starts);
      before = reducer_of_lane(own, LANES - 1);
      if (is_needed) tails[range] = own;
    }
  });
}

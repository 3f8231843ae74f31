// Definition and repetition levels: they say which slots are null, and where lists begin.
//
// A version 1 page opens with its repetition levels, then its definition levels, each after a 4-byte
// size. Version 2 has the sizes in its header. A level opens an entry at list depth d if its repetition
// is at most d and its definition shows that the lists above have an item. It is null at each node
// that its definition does not reach.
//
// A warp owns one page. Under lists it cannot know where its entries go, so `count_levels` counts
// them, `scan_pages` sums the counts of a chunk, and `place_levels` decodes again. Validity starts as
// all ones and is shared between pages, so nulls are cleared by atomics.
#include "../format/descriptors.cuh"
#include "rle_hybrid.cuh"

struct LevelScratch {
  u32 definition[TILE], repetition[TILE];
  i64 next[MAX_LIST_DEPTH + 1];  // the next entry at each depth
};

// Decodes a page's levels of one kind: definition or repetition.
struct LevelDecoder {
  RleHybridDecoder runs;
  bool old_packing = false;  // the deprecated BIT_PACKED encoding, which has no runs and puts the highest bit first
  bool ok = true;

  // The levels begin at `at`, which this moves past them. `most` is the schema's highest level, and `declared` is the
  // page's `definition` or `repetition`.
  INLINE LevelDecoder(const Page& page, const u8*& at, int most, int declared) : runs(at, at, 0) {
    while (most >> runs.width) runs.width++;
    i64 room = page.data + page.size - at, size = 0;
    if (page.kind == DATA_V2) {
      size = declared;
    } else if (most && declared == BIT_PACKED) {
      old_packing = true;
      size = divide_up(i64(page.levels) * runs.width, i64(8));
    } else if (most) {
      size = room < 4 ? 4 : load_unaligned32(at);
      if (room >= 4) at += 4, room -= 4;
    }
    ok = size <= room;
    runs.at = at;
    runs.end = at += ok ? size : 0;
    if (!most) runs.left = page.levels;
  }

  INLINE u32 repeats_of(u32 wanted) { return old_packing ? 0 : runs.repeats_of(wanted); }

  INLINE bool read(int n, u32* to) {
    if (!old_packing) return runs.read(n, to);
    each(n, [&](int k) {
      to[k] = 0;
      for (u64 bit = runs.bit + k * runs.width, last = bit + runs.width; bit < last; bit++)
        to[k] = to[k] << 1 | (runs.at[bit / 8] >> (7 - bit % 8) & 1);
    });
    runs.bit += n * runs.width;
    return true;
  }
};

// How many bits below bit k are set.
INLINE int rank_in(u32 word, int k) { return count_ones(word & low_bits(k)); }

// `entries` and `nulls` have a bit for each of n levels. Clears the validity of the entries that are null. The first
// entry's validity is at the bit address `bit`.
INLINE void mark_nulls(u64 bit, int n, u32 entries, u32 nulls) {
  if (!nulls) return;
  if (entries == low_bits(n)) return once([&] { clear_bits(bit, nulls); });
  each(n, [&](int k) {
    if (nulls >> k & 1) clear_bits(bit + rank_in(entries, k), 1);
  });
}

// Follows up to 32 levels from the root down to the leaf, and adds the entries that they open to `next`. With PLACE it
// also writes lists and validity. Returns how many of the levels are values, or -1 if they contradict the schema.
template <bool PLACE>
INLINE int walk_levels(const Chunk& chunk, int n, const u32* definition, const u32* repetition, i64* next) {
  auto reach = [&](u32 level) { return vote(n, [&](int k) { return definition[k] >= level; }); };
  auto open_by = [&](u32 depth) { return vote(n, [&](int k) { return repetition[k] <= depth; }); };
  u32 entries = chunk.max_repetition ? open_by(0) : low_bits(n), opening = entries;
  int depth = 0;
  auto leave_depth = [&] {
    sync();
    once([&] { next[depth] += count_ones(entries); });
  };
  for (const Ancestor* node = chunk.ancestors; node < chunk.ancestors + chunk.ancestor_count; node++) {
    if (PLACE && node->validity)
      mark_nulls(node->validity + next[depth], n, entries, entries & ~reach(node->definition_level));
    if (!node->is_list) continue;
    u32 deeper = open_by(depth + 1), items = deeper & reach(node->definition_level + 1);
    if (deeper & ~opening & ~items) return -1;  // a level continues a list, but says that the list is empty
    if (PLACE && node->lists) {
      each(n, [&](int k) {
        if (!(entries >> k & 1)) return;
        i64 list = next[depth] + rank_in(entries, k);
        node->lists[2 * list] = node->items_address + next[depth + 1] + rank_in(items, k);
        if (list) node->lists[2 * list - 1] = node->lists[2 * list];
      });
    }
    leave_depth();
    entries = items, opening = deeper, depth++;
  }
  u32 values = entries & reach(chunk.max_definition);
  if (PLACE && chunk.validity) mark_nulls(chunk.validity + next[depth], n, entries, entries & ~values);
  leave_depth();
  sync();
  return count_ones(values);
}

// Reports the first of n levels that is above `most`. Returns true if there is none.
INLINE bool check_levels(const Report& report, const Page& page, int n, const u32* levels, u32 most) {
  u32 high = vote(n, [&](int k) { return levels[k] > most; });
  if (high) fail(report, LEVEL_TOO_HIGH, page.place, levels[lowest_one(high)], most);
  return !high;
}

// Advances `scratch.next` past the page. Returns the number of values, or -1 after a failure.
template <bool PLACE>
INLINE int read_levels(const Report& report, const Chunk& chunk, const Page& page, LevelScratch& scratch,
                       int& values_start) {
  const u8* at = page.data;
  LevelDecoder repetition(page, at, chunk.max_repetition, page.repetition);
  LevelDecoder definition(page, at, chunk.max_definition, page.definition);
  values_start = at - page.data;
  auto failed = [&](Fault fault) { return fail(report, fault, page.place, 0, page.levels), -1; };
  if (!repetition.ok || !definition.ok) return failed(LEVELS_END_EARLY);
  bool opens_chunk = chunk.max_repetition && !PLACE && page.first_slot == 0;
  int present = 0;
  for (int done = 0, n; done < page.levels; done += n, opens_chunk = false) {
    // Most levels only add one more value to the innermost list, and come in long runs.
    n = lesser(definition.repeats_of(chunk.max_definition), repetition.repeats_of(chunk.max_repetition));
    n = lesser(n, page.levels - done);
    if (n >= 32 && !opens_chunk) {
      definition.runs.drop(n), repetition.runs.drop(n);
      once([&] { scratch.next[chunk.max_repetition] += n; });
      sync();
      present += n;
      continue;
    }
    n = lesser(page.levels - done, chunk.max_repetition ? 32 : TILE);
    if (!definition.read(n, scratch.definition)) return failed(LEVELS_END_EARLY);
    if (chunk.max_repetition && !repetition.read(n, scratch.repetition)) return failed(LEVELS_END_EARLY);
    sync();
    if (opens_chunk && scratch.repetition[0]) return failed(LEVELS_CONTRADICT);
    for (int first = 0; first < n; first += 32) {
      int part = lesser(n - first, 32);
      if (!check_levels(report, page, part, scratch.definition + first, chunk.max_definition)) return -1;
      if (chunk.max_repetition && !check_levels(report, page, part, scratch.repetition, chunk.max_repetition))
        return -1;
      int values = walk_levels<PLACE>(chunk, part, scratch.definition + first, scratch.repetition, scratch.next);
      if (values < 0) return failed(LEVELS_CONTRADICT);
      present += values;
    }
  }
  return present;
}

KERNEL(count_levels, DecodeArgs) {
  WARP_SCRATCH(LevelScratch, scratch);
  Page& page = args.pages[args.tasks[warp].page];
  const Chunk& chunk = args.chunks[page.chunk];
  each(chunk.max_repetition + 1, [&](int depth) { scratch.next[depth] = 0; });
  sync();
  int values_start, present = read_levels<false>(args.report, chunk, page, scratch, values_start);
  sync();
  each(chunk.max_repetition + 1, [&](int depth) { page.counts[depth] = scratch.next[depth]; });
  once([&] { page.damaged = present < 0; });
}

// A warp owns one chunk. Its counts must agree with the row group's rows and with other leaves under the same lists,
// and must fit the room for the lists' items. If not, all its pages are marked as damaged, and nothing is placed.
KERNEL(scan_pages, DecodeArgs) {
  WARP_SCRATCH(LevelScratch, scratch);
  const Chunk& chunk = args.chunks[args.pages[args.tasks[warp].page].chunk];
  Page* pages = args.pages + chunk.first_page;
  int count = chunk.pages;
  if (pages->kind == DICTIONARY_PAGE) pages++, count--;
  bool ok = !sum<int>(count, [&](int k) { return pages[k].damaged; });
  i64* totals = scratch.next;
  for (int depth = 0; depth <= chunk.max_repetition; depth++) {
    i64 total = scan(
        count, i64(0), [&](int k) { return pages[k].counts[depth]; },
        [&](int k, i64 before, i64) { pages[k].counts[depth] = before; });
    once([&] { totals[depth] = total; });
  }
  sync();
  auto each_list = [&](auto f) {
    for (int node = 0, depth = 0; node < chunk.ancestor_count; node++)
      if (chunk.ancestors[node].is_list) f(chunk.ancestors[node], totals[depth], totals[depth + 1]), depth++;
  };
  i64 place = pages[count - 1].place;
  // One lane checks the totals and ends the last list at each depth, and the vote tells the other lanes.
  ok = ok && vote(1, [&](int) {
    bool fits = totals[0] == chunk.rows;
    if (!fits) fail(args.report, WRONG_ROW_COUNT, place, totals[0], chunk.rows);
    each_list([&](const Ancestor& list, i64, i64 items) {
      i64 earlier = i64(atomic_swap_if(list.items, u64(0), u64(items + 1))) - 1;
      if (!fits || (items <= list.capacity && (earlier < 0 || earlier == items))) return;
      fail(args.report, LEVELS_DISAGREE, place, items, earlier < 0 ? list.capacity : earlier);
      fits = false;
    });
    each_list([&](const Ancestor& list, i64 lists, i64 items) {
      if (fits && list.lists && lists) list.lists[2 * lists - 1] = list.items_address + items;
    });
    return fits;
  });
  if (!ok) each(count, [&](int k) { pages[k].damaged = true, pages[k].slots = 0; });
}

KERNEL(place_levels, DecodeArgs) {
  WARP_SCRATCH(LevelScratch, scratch);
  Page& page = args.pages[args.tasks[warp].page];
  const Chunk& chunk = args.chunks[page.chunk];
  if (page.damaged) return;
  int depth = chunk.max_repetition;
  i64 first_slot = depth ? page.counts[depth] : page.first_slot;
  each(depth + 1, [&](int k) { scratch.next[k] = depth ? page.counts[k] : first_slot; });
  sync();
  int values_start, present = read_levels<true>(args.report, chunk, page, scratch, values_start);
  sync();
  once([&] {
    page.first_slot = first_slot;
    if (depth) page.slots = scratch.next[depth] - first_slot;
    page.present = present;
    page.values_start = values_start;
    page.damaged = present < 0;
  });
}

// Plans the decoding of one batch of chunks: which kernels run, and what each of their warps does.
#pragma once
#include "load.h"

// A *stage* is one launch of a decode. These come first, in this order, and each is named after its kernel. After
// them comes a stage for each row of ENCODINGS.
ABI enum PreparingStage { COUNT_LEVELS, SCAN_PAGES, PLACE_LEVELS, SPECULATE_BYTE_ARRAYS, LINK_BYTE_ARRAYS, SUM_DELTAS };
constexpr int FIRST_ENCODING_STAGE = SUM_DELTAS + 1, STAGES = FIRST_ENCODING_STAGE + ENCODING_ROWS;
ABI constexpr int MAX_STAGES = 24;
static_assert(STAGES <= MAX_STAGES);

inline int stage_of(int encoding) { return FIRST_ENCODING_STAGE + (find_encoding(encoding) - ENCODINGS); }

ABI struct DecodeSizes {
  i64 workspace_bytes;  // device memory for dictionaries, `Page::counts` and `Page::sections`
  i64 pages;
  i64 levels_per_warp;  // the share that would just keep the device busy
  i64 warps[MAX_STAGES];
};

// Whether each of the page's values says where the next begins (see format/chain.cuh).
inline bool is_chain(const Chunk& chunk, const Page& page) {
  return chunk.physical == BYTE_ARRAY && page.encoding == PLAIN;
}

// How many warps share a page's levels, and how many its values. `levels_per_warp` would just keep the device busy.
class Sharing {
 public:
  // With 32 lanes, a value in a chain takes many times as long as any other, since the lanes cannot share the walk.
  Sharing(i64 levels_per_warp, i64 lanes)
      : usual(levels_per_warp), in_chain(lanes > 1 ? greater(levels_per_warp / 16, i64(256)) : usual) {}

  // Under lists each level is slow, and without them the usual validity is quick.
  int level_sections(const Chunk& chunk, const Page& page) const {
    if (page.kind == DICTIONARY_PAGE || !chunk.max_definition) return 0;
    i64 share = chunk.ancestor_count ? usual : 32 * usual;
    return page.levels < 2 * share ? 1 : parts_with_headers(page.levels / share, page);
  }

  int value_sections(const Chunk& chunk, const Page& page) const {
    if (chunk.conversion == NO_VALUES) return 0;
    if (!has_trait(page.encoding, CAN_SPLIT) || page.levels < 2 * (is_chain(chunk, page) ? in_chain : usual)) return 1;
    // Shared deltas are decoded twice, which pays only in a long page. Their sums would lack those before a cut.
    if (has_trait(page.encoding, OPENS_WITH_DELTAS)) {
      bool is_shared = page.levels >= LEAST_SHARED_DELTAS * usual && !page.skipped_values;
      return is_shared ? parts_with_headers(page.levels / usual, page) : 1;
    }
    if (has_trait(page.encoding, READS_HEADERS_TO_SEEK)) return parts_with_headers(page.levels / usual, page);
    return std::clamp<i64>(page.levels / (is_chain(chunk, page) ? in_chain : usual), 1, MAX_PARTS);
  }

 private:
  static constexpr i64 MAX_PARTS = 64, LEAST_SHARED_DELTAS = 24;
  i64 usual, in_chain;  // the values that are worth a warp

  // Each warp reads the headers before its range, so the work grows with their number. Only vast pages get many.
  static int parts_with_headers(i64 wanted, const Page& page) {
    constexpr i64 FEW_PARTS = 12, VAST_RANGE = 1 << 16;
    return std::clamp<i64>(wanted, 1, std::clamp(page.levels / VAST_RANGE, FEW_PARTS, MAX_PARTS));
  }
};

// Tells whether a loaded page is a dictionary whose entries can be read where they lie.
inline bool is_used_in_place(const Chunk& chunk, const Page& page) {
  return page.kind == DICTIONARY_PAGE && !chunk.dictionary && has_plain_numbers(chunk) && page.encoding == PLAIN &&
         u64(page.data) % chunk.width == 0 && i64(page.levels) * chunk.width <= page.size;
}

// The next three give the sizes of things in the workspace, each rounded up to keep the next one aligned.
inline i64 workspace_aligned(i64 size) { return divide_up(size, i64(16)) * 16; }

// A column of dictionary type keeps its entries, so outputs.py has already set `dictionary` for it.
inline i64 dictionary_bytes(const Chunk& chunk, const Page* pages) {
  if (!chunk.dictionary_size || chunk.dictionary || is_used_in_place(chunk, pages[0])) return 0;
  return workspace_aligned(chunk.dictionary_size * chunk.width);
}

// The table of levels.cu. `pages` are the chunk's own.
inline i64 level_counts_bytes(const Chunk& chunk, const Page* pages, const Sharing& sharing) {
  if (!chunk.max_repetition) return 0;
  i64 rows = 1;
  for (i64 at = 0; at < chunk.pages; at++) rows += sharing.level_sections(chunk, pages[at]);
  return workspace_aligned(rows * (chunk.max_repetition + 1) * sizeof(i64));
}

inline i64 page_sections_bytes(const Chunk& chunk, const Page& page, const Sharing& sharing) {
  if (is_chain(chunk, page)) return workspace_aligned(section_table_bytes(page.size));
  return has_trait(page.encoding, OPENS_WITH_DELTAS) ? sharing.value_sections(chunk, page) * sizeof(DeltaSums) : 0;
}

// Calls add(stage, page, warps) for all the work of a batch. The batch's pages are numbered from 0.
template <class Add>
void each_share(const Chunk* chunks, i64 count, const Page* pages, const Sharing& sharing, Add add) {
  i32 number = 0;
  for (const Chunk* chunk = chunks; chunk < chunks + count; chunk++) {
    if (chunk->max_repetition && chunk->pages) add(SCAN_PAGES, number, 1);
    for (i64 at = 0; at < chunk->pages; at++, number++) {
      const Page& page = pages[chunk->first_page + at];
      if (is_used_in_place(*chunk, page)) continue;
      int level_sections = sharing.level_sections(*chunk, page), sections = sharing.value_sections(*chunk, page);
      if (chunk->max_repetition) add(COUNT_LEVELS, number, level_sections);
      add(PLACE_LEVELS, number, level_sections);
      if ((sections > 1 || (sections && page.skipped_values)) && is_chain(*chunk, page)) {
        add(SPECULATE_BYTE_ARRAYS, number, speculation_warps(page.size));
        add(LINK_BYTE_ARRAYS, number, 1);
      }
      if (sections > 1 && has_trait(page.encoding, OPENS_WITH_DELTAS)) add(SUM_DELTAS, number, sections);
      add(stage_of(page.encoding), number, sections);
    }
  }
}

// Sets `sizes`, so that Python can allocate for `colops_plan_decode`. Pages are split until there is work for about
// `busy_warps`, but not into fewer than `least_levels`.
EXPORT i64 colops_measure_decode(const Chunk* chunks, i64 count, const Page* pages, i64 lanes, i64 busy_warps,
                                 i64 least_levels, DecodeSizes* sizes) {
  *sizes = {};
  i64 levels = 0;
  for (const Chunk* chunk = chunks; chunk < chunks + count; chunk++) levels += chunk->levels;
  Sharing sharing(sizes->levels_per_warp = greater(levels / busy_warps, least_levels), lanes);
  for (const Chunk* chunk = chunks; chunk < chunks + count; chunk++) {
    const Page* own = pages + chunk->first_page;
    sizes->pages += chunk->pages;
    sizes->workspace_bytes += dictionary_bytes(*chunk, own) + level_counts_bytes(*chunk, own, sharing);
    for (i64 at = 0; at < chunk->pages; at++) sizes->workspace_bytes += page_sections_bytes(*chunk, own[at], sharing);
  }
  each_share(chunks, count, pages, sharing, [&](int stage, i32, i32 warps) { sizes->warps[stage] += warps; });
  return 0;
}

// Writes the three tables of `DecodeArgs` end to end in `tables`, which is host memory: the batch's chunks, their
// pages, and the shares of each stage in turn. `workspace` is device memory.
EXPORT i64 colops_plan_decode(const Chunk* batch, i64 count, const Page* all_pages, i64 lanes, const DecodeSizes* sizes,
                              u8* workspace, u8* tables) {
  Chunk* chunks = (Chunk*)tables;
  Page* pages = (Page*)(chunks + count);
  WarpShare* next_share[STAGES] = {(WarpShare*)(pages + sizes->pages)};
  for (int stage = 1; stage < STAGES; stage++) next_share[stage] = next_share[stage - 1] + sizes->warps[stage - 1];
  Sharing sharing(sizes->levels_per_warp, lanes);
  each_share(batch, count, all_pages, sharing, [&](int stage, i32 number, i32 sections) {
    for (i32 section = 0; section < sections; section++) *next_share[stage]++ = {number, section, sections};
  });
  std::copy_n(batch, count, chunks);
  Page* page = pages;
  for (Chunk* chunk = chunks; chunk < chunks + count; chunk++) {
    const Page* originals = all_pages + chunk->first_page;
    if (i64 size = dictionary_bytes(*chunk, originals)) chunk->dictionary = carve(workspace, size);
    else if (chunk->pages && is_used_in_place(*chunk, originals[0])) chunk->dictionary = (u8*)originals[0].data;
    chunk->first_page = page - pages;
    i64* counts = (i64*)carve(workspace, level_counts_bytes(*chunk, originals, sharing));
    for (i64 at = 0; at < chunk->pages; at++, page++) {
      *page = originals[at];
      page->chunk = chunk - chunks;
      page->slots = page->present = page->levels;
      page->values_start = level_bytes(*page);
      page->level_sections = sharing.level_sections(*chunk, *page);
      page->counts = counts;
      if (chunk->max_repetition) counts += page->level_sections * (chunk->max_repetition + 1);
      page->sections = carve(workspace, page_sections_bytes(*chunk, *page, sharing));
    }
  }
  return 0;
}

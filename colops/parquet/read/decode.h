// Plans the decoding of one batch of chunks: which kernels run, and what each of their warps does.
#pragma once
#include "load.h"

// A *stage* is one launch of a decode. These come first, in this order, and each is named after its kernel. After
// them comes a stage for each row of ENCODINGS.
ABI enum PreparingStage { COUNT_LEVELS, SCAN_PAGES, PLACE_LEVELS, SPECULATE_BYTE_ARRAYS, LINK_BYTE_ARRAYS };
constexpr int FIRST_ENCODING_STAGE = LINK_BYTE_ARRAYS + 1, STAGES = FIRST_ENCODING_STAGE + ENCODING_ROWS;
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

// How many values are worth a warp of their own.
struct ValuesPerWarp {
  i64 usual, in_chain;

  // With 32 lanes, a value in a chain takes many times as long as any other, since the lanes cannot share the walk.
  ValuesPerWarp(i64 levels_per_warp, i64 lanes)
      : usual(greater(levels_per_warp, i64(1024))),
        in_chain(lanes > 1 ? greater(levels_per_warp / 16, i64(256)) : usual) {}
};

// How many warps share a page. Each must pass over all values before its own range, so their number is capped.
inline int parts_of(const Chunk& chunk, const Page& page, ValuesPerWarp per_warp) {
  constexpr i64 MAX_PARTS = 64;
  if (!has_trait(page.encoding, CAN_SPLIT)) return 1;
  i64 parts = page.levels / (is_chain(chunk, page) ? per_warp.in_chain : per_warp.usual);
  return lesser(greater(parts, i64(1)), MAX_PARTS);
}

// The next three give the sizes of things in the workspace, each rounded up to keep the next one aligned.
inline i64 workspace_aligned(i64 size) { return divide_up(size, i64(16)) * 16; }

// A column of dictionary type keeps its entries, so outputs.py has already set `dictionary` for it.
inline i64 dictionary_bytes(const Chunk& chunk) {
  return chunk.dictionary ? 0 : workspace_aligned(chunk.dictionary_size * chunk.width);
}

inline i64 page_counts_bytes(const Chunk& chunk) {
  return chunk.max_repetition ? workspace_aligned((chunk.max_repetition + 1) * sizeof(i64)) : 0;
}

inline i64 page_sections_bytes(const Chunk& chunk, const Page& page) {
  return is_chain(chunk, page) ? workspace_aligned(section_table_bytes(page.size)) : 0;
}

// Calls add(stage, page, warps) for all the work of a batch. The batch's pages are numbered from 0.
template <class Add>
void each_task(const Chunk* chunks, i64 count, const Page* pages, ValuesPerWarp per_warp, Add add) {
  i32 number = 0;
  for (const Chunk* chunk = chunks; chunk < chunks + count; chunk++) {
    if (chunk->max_repetition && chunk->pages) add(SCAN_PAGES, number, 1);
    for (i64 at = 0; at < chunk->pages; at++, number++) {
      const Page& page = pages[chunk->first_page + at];
      if (page.kind != DICTIONARY_PAGE && chunk->max_repetition) add(COUNT_LEVELS, number, 1);
      if (page.kind != DICTIONARY_PAGE && chunk->max_definition) add(PLACE_LEVELS, number, 1);
      if (chunk->conversion == NO_VALUES) continue;
      int parts = parts_of(*chunk, page, per_warp);
      if (parts > 1 && is_chain(*chunk, page)) {
        add(SPECULATE_BYTE_ARRAYS, number, speculation_warps(page.size));
        add(LINK_BYTE_ARRAYS, number, 1);
      }
      add(stage_of(page.encoding), number, parts);
    }
  }
}

// Sets `sizes`, so that Python can allocate for `colops_plan_decode`. Pages are split until there is work for about
// `busy_warps`.
EXPORT i64 colops_measure_decode(const Chunk* chunks, i64 count, const Page* pages, i64 lanes, i64 busy_warps,
                                 DecodeSizes* sizes) {
  *sizes = {};
  i64 levels = 0;
  for (const Chunk* chunk = chunks; chunk < chunks + count; chunk++) {
    levels += chunk->levels;
    sizes->pages += chunk->pages;
    sizes->workspace_bytes += dictionary_bytes(*chunk) + chunk->pages * page_counts_bytes(*chunk);
    for (i64 at = 0; at < chunk->pages; at++)
      sizes->workspace_bytes += page_sections_bytes(*chunk, pages[chunk->first_page + at]);
  }
  sizes->levels_per_warp = levels / busy_warps;
  each_task(chunks, count, pages, {sizes->levels_per_warp, lanes},
            [&](int stage, i32, i32 warps) { sizes->warps[stage] += warps; });
  return 0;
}

// Writes the three tables of `DecodeArgs` end to end in `tables`, which is host memory: the batch's chunks, their
// pages, and the tasks of each stage in turn. `workspace` is device memory.
EXPORT i64 colops_plan_decode(const Chunk* batch, i64 count, const Page* all_pages, i64 lanes, const DecodeSizes* sizes,
                              u8* workspace, u8* tables) {
  Chunk* chunks = (Chunk*)tables;
  Page* pages = (Page*)(chunks + count);
  WarpTask* next_task[STAGES] = {(WarpTask*)(pages + sizes->pages)};
  for (int stage = 1; stage < STAGES; stage++) next_task[stage] = next_task[stage - 1] + sizes->warps[stage - 1];
  each_task(batch, count, all_pages, {sizes->levels_per_warp, lanes}, [&](int stage, i32 number, i32 parts) {
    for (i32 part = 0; part < parts; part++) *next_task[stage]++ = {number, part, parts};
  });
  std::copy_n(batch, count, chunks);
  Page* page = pages;
  for (Chunk* chunk = chunks; chunk < chunks + count; chunk++) {
    if (i64 size = dictionary_bytes(*chunk)) chunk->dictionary = carve(workspace, size);
    const Page* originals = all_pages + chunk->first_page;
    chunk->first_page = page - pages;
    for (i64 at = 0; at < chunk->pages; at++, page++) {
      *page = originals[at];
      page->chunk = chunk - chunks;
      page->slots = page->present = page->levels;
      page->values_start = level_bytes(*page);
      page->counts = (i64*)carve(workspace, page_counts_bytes(*chunk));
      page->sections = (ChainSection*)carve(workspace, page_sections_bytes(*chunk, *page));
    }
  }
  return 0;
}

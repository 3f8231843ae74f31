// Plans the decoding of one batch of chunks: what each warp does.
#pragma once
#include "page_table.h"

// The kernels of a decode, in the order in which they run. Dictionary pages are PLAIN.
ABI enum Stage {
  COUNT_LEVELS,
  SCAN_PAGES,
  PLACE_LEVELS,
  SURVEY_BYTE_ARRAYS,
  LINK_BYTE_ARRAYS,
  DECODE_PLAIN,
  DECODE_DICTIONARY,
  DECODE_RLE,
  DECODE_DELTA_BINARY_PACKED,
  DECODE_DELTA_LENGTH_BYTE_ARRAY,
  DECODE_BYTE_STREAM_SPLIT,
  DECODE_DELTA_BYTE_ARRAY,
};

inline Stage stage_of(int encoding) {
  switch (encoding) {
    case PLAIN: return DECODE_PLAIN;
    case RLE: return DECODE_RLE;
    case DELTA_BINARY_PACKED: return DECODE_DELTA_BINARY_PACKED;
    case DELTA_LENGTH_BYTE_ARRAY: return DECODE_DELTA_LENGTH_BYTE_ARRAY;
    case DELTA_BYTE_ARRAY: return DECODE_DELTA_BYTE_ARRAY;
    case BYTE_STREAM_SPLIT: return DECODE_BYTE_STREAM_SPLIT;
    default: return DECODE_DICTIONARY;
  }
}

inline bool is_chain(const Chunk& chunk, const Page& page) { return chunk.physical == BYTE_ARRAY && page.encoding == PLAIN; }

// How many values are worth a warp of their own.
struct RangeSizes {
  i64 values, walked_values;

  // With 32 lanes, a walk takes many times as long for a value as other decoders do.
  RangeSizes(i64 share, i64 lanes) : values(greater(share, i64(1024))), walked_values(lanes > 1 ? greater(share / 16, i64(256)) : values) {}
};

// A page is split where a decoder can pass over values much faster than it decodes them. Each range
// passes over all before it, so their number is capped.
inline int parts_of(const Chunk& chunk, const Page& page, RangeSizes sizes) {
  constexpr i64 MOST_PARTS = 64;
  Stage stage = stage_of(page.encoding);
  bool can_skip = stage == DECODE_PLAIN || stage == DECODE_DICTIONARY || stage == DECODE_BYTE_STREAM_SPLIT;
  return can_skip ? lesser(greater(page.levels / (is_chain(chunk, page) ? sizes.walked_values : sizes.values), i64(1)), MOST_PARTS) : 1;
}

inline i64 dictionary_bytes(const Chunk& chunk) {
  return chunk.dictionary ? 0 : divide_up(chunk.dictionary_size * chunk.width, i64(16)) * 16;
}

inline i64 count_bytes(const Chunk& chunk) { return chunk.max_repetition ? (chunk.max_repetition + 2) / 2 * 16 : 0; }

inline i64 walk_bytes(const Chunk& chunk, const Page& page) {
  return is_chain(chunk, page) ? divide_up(stretch_bytes(page.size), i64(16)) * 16 : 0;
}

// Calls add(stage, page, parts) for all the work of a batch, with its pages numbered from 0.
template <class Add> void each_work(const Chunk* chunks, i64 count, const Page* pages, RangeSizes ranges, Add add) {
  i32 number = 0;
  for (const Chunk* chunk = chunks; chunk < chunks + count; chunk++) {
    if (chunk->max_repetition && chunk->pages) add(SCAN_PAGES, number, 1);
    for (const Page* page = pages + chunk->first_page; page < pages + chunk->first_page + chunk->pages; page++, number++) {
      if (page->kind != DICTIONARY_PAGE && chunk->max_repetition) add(COUNT_LEVELS, number, 1);
      if (page->kind != DICTIONARY_PAGE && chunk->max_definition) add(PLACE_LEVELS, number, 1);
      if (chunk->conversion == NO_VALUES) continue;
      int parts = parts_of(*chunk, *page, ranges);
      if (parts > 1 && is_chain(*chunk, *page))
        add(SURVEY_BYTE_ARRAYS, number, surveys_of(page->size)), add(LINK_BYTE_ARRAYS, number, 1);
      add(stage_of(page->encoding), number, parts);
    }
  }
}

ABI constexpr int STAGES = 12;
static_assert(STAGES == DECODE_DELTA_BYTE_ARRAY + 1);

ABI struct DecodeSizes {
  i64 workspace;  // device memory for dictionaries, counts and stretches
  i64 pages;
  i64 share;  // of the values, for one warp
  i64 warps[STAGES];
};

// Pages are split until there is work for about `busy_warps`.
EXPORT i64 colops_measure_decode(const Chunk* chunks, i64 count, const Page* pages, i64 lanes, i64 busy_warps, DecodeSizes* sizes) {
  *sizes = {};
  for (const Chunk* chunk = chunks; chunk < chunks + count; chunk++) {
    sizes->share += chunk->levels, sizes->pages += chunk->pages;
    sizes->workspace += dictionary_bytes(*chunk) + chunk->pages * count_bytes(*chunk);
    for (i64 at = 0; at < chunk->pages; at++) sizes->workspace += walk_bytes(*chunk, pages[chunk->first_page + at]);
  }
  sizes->share /= busy_warps;
  each_work(chunks, count, pages, {sizes->share, lanes}, [&](Stage stage, i32, i32 parts) { sizes->warps[stage] += parts; });
  return 0;
}

// Writes the batch's own tables of chunks, pages and work, end to end from `chunks`.
EXPORT i64 colops_plan_decode(const Chunk* given, i64 count, const Page* all_pages, i64 lanes, const DecodeSizes* sizes,
                              u8* workspace, Chunk* chunks) {
  Page *pages = (Page*)std::copy_n(given, count, chunks), *page = pages;
  Work* next[STAGES] = {(Work*)(pages + sizes->pages)};
  for (int stage = 1; stage < STAGES; stage++) next[stage] = next[stage - 1] + sizes->warps[stage - 1];
  each_work(given, count, all_pages, {sizes->share, lanes}, [&](Stage stage, i32 number, i32 parts) {
    for (i32 part = 0; part < parts; part++) *next[stage]++ = {number, part, parts};
  });
  auto take = [&](i64 size) { return (workspace += size) - size; };
  for (Chunk* chunk = chunks; chunk < chunks + count; chunk++) {
    if (i64 size = dictionary_bytes(*chunk)) chunk->dictionary = take(size);
    const Page* own = all_pages + chunk->first_page;
    chunk->first_page = page - pages;
    for (i64 at = 0; at < chunk->pages; at++, page++) {
      *page = own[at];
      page->chunk = chunk - chunks;
      page->slots = page->present = page->levels;
      page->values_start = level_bytes(*page);
      page->counts = (i64*)take(count_bytes(*chunk));
      page->stretches = (Stretch*)take(walk_bytes(*chunk, *page));
    }
  }
  return 0;
}

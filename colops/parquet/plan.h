// Lays out one batch of chunks: where each page goes, and what each warp then does with it.
#pragma once
#include "headers.h"

// `scratch` has room for the chunks' arriving and inflated bytes, and `host` for their host bytes.
// Gives the pieces to read into `host`, the jobs to run there, the pieces to upload, and the device's jobs.
EXPORT i64 colops_plan_load(const Chunk* chunks, i64 count, Page* pages, u8* scratch, u8* host, Receiver receive) {
  std::vector<Piece> reads, uploads, kept_uploads;
  std::vector<Inflation> host_jobs, device_jobs;
  auto take = [](u8*& next, i64 size) { return (next += size) - size; };
  u8 *arriving = scratch, *inflated = scratch;  // apart, so that what crosses the bus is one run
  for (i64 at = 0; at < count; at++) inflated += chunks[at].arriving_bytes;
  for (const Chunk* chunk = chunks; chunk < chunks + count; chunk++) {
    u8* kept = chunk->kept;
    for (Page* page = pages + chunk->first_page; page < pages + chunk->first_page + chunk->pages; page++) {
      if (is_kept(*chunk, *page)) page->address = chunk->kept_address + (kept - chunk->kept);
      u8* data = take(is_kept(*chunk, *page) ? kept : page->route == ON_DEVICE ? inflated : arriving, page->size);
      page->data = data;
      Inflation job = {nullptr, data, page->stored_size, page->size, i32(level_bytes(*page)), chunk->codec, page->place};
      std::vector<Piece>& direct = is_kept(*chunk, *page) ? kept_uploads : uploads;
      if (page->route == STORED) {
        direct.push_back({chunk->file, page->source, u64(data), page->size});
      } else if (page->route == ON_DEVICE) {
        job.from = take(arriving, page->stored_size);
        uploads.push_back({chunk->file, page->source, u64(job.from), page->stored_size});
        device_jobs.push_back(job);
      } else {
        job.from = take(host, page->stored_size);
        job.to = take(host, page->size);
        reads.push_back({chunk->file, page->source, u64(job.from), page->stored_size});
        host_jobs.push_back(job);
        direct.push_back({-1, u64(job.to), u64(data), page->size});
      }
    }
  }
  uploads.insert(uploads.end(), kept_uploads.begin(), kept_uploads.end());
  // The longest job bounds a launch, so it starts first.
  for (auto* jobs : {&host_jobs, &device_jobs})
    std::sort(jobs->begin(), jobs->end(), [](const Inflation& a, const Inflation& b) {
      return a.codec != b.codec ? a.codec < b.codec : a.to_size > b.to_size;
    });
  give(receive, reads);
  give(receive, host_jobs);
  give(receive, uploads);
  give(receive, device_jobs);
  return 0;
}

// The kernels of a decode, in the order in which they run. Dictionary pages are PLAIN.
ABI enum Stage {
  COUNT_LEVELS,
  SCAN_PAGES,
  PLACE_LEVELS,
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

// A page is split where a decoder can pass over values much faster than it decodes them. Each range
// passes over all before it, so their number is capped.
inline int parts_of(const Chunk& chunk, const Page& page, i64 range_values) {
  constexpr i64 MOST_PARTS = 64;
  Stage stage = stage_of(page.encoding);
  bool can_skip = stage == DECODE_PLAIN ? chunk.physical != BYTE_ARRAY
                                        : stage == DECODE_DICTIONARY || stage == DECODE_BYTE_STREAM_SPLIT;
  return can_skip ? lesser(greater(page.levels / range_values, i64(1)), MOST_PARTS) : 1;
}

inline i64 dictionary_bytes(const Chunk& chunk) {
  return chunk.dictionary ? 0 : divide_up(chunk.dictionary_size * chunk.width, i64(16)) * 16;
}

inline i64 count_bytes(const Chunk& chunk) { return chunk.max_repetition ? (chunk.max_repetition + 2) / 2 * 16 : 0; }

// The device memory that decoding needs for dictionaries and counts.
EXPORT i64 colops_decode_workspace(const Chunk* chunks, i64 count) {
  i64 size = 0;
  for (i64 at = 0; at < count; at++) size += dictionary_bytes(chunks[at]) + chunks[at].pages * count_bytes(chunks[at]);
  return size;
}

// Gives the batch's own tables of chunks, pages and work, and the number of warps in each stage.
// Pages are split until there is work for about `busy_warps`.
EXPORT i64 colops_plan_decode(const Chunk* given, i64 count, const Page* all_pages, u8* workspace, i64 busy_warps, Receiver receive) {
  std::vector<Chunk> chunks(given, given + count);
  std::vector<Page> pages;
  std::vector<Work> stages[DECODE_DELTA_BYTE_ARRAY + 1], work;
  i64 levels = 0, page_count = 0;
  for (const Chunk& chunk : chunks) levels += chunk.levels, page_count += chunk.pages;
  pages.reserve(page_count);
  i64 range_values = greater(levels / busy_warps, i64(1024));
  for (Chunk& chunk : chunks) {
    if (i64 size = dictionary_bytes(chunk)) chunk.dictionary = workspace, workspace += size;
    const Page* own = all_pages + chunk.first_page;
    chunk.first_page = pages.size();
    if (chunk.max_repetition && chunk.pages) stages[SCAN_PAGES].push_back({i32(pages.size())});
    for (i64 at = 0; at < chunk.pages; at++) {
      Page page = own[at];
      i32 number = pages.size(), parts = parts_of(chunk, page, range_values);
      page.chunk = &chunk - chunks.data();
      page.slots = page.present = page.levels;
      page.values_start = level_bytes(page);
      page.counts = (i64*)workspace, workspace += count_bytes(chunk);
      pages.push_back(page);
      if (page.kind != DICTIONARY_PAGE && chunk.max_repetition) stages[COUNT_LEVELS].push_back({number});
      if (page.kind != DICTIONARY_PAGE && chunk.max_definition) stages[PLACE_LEVELS].push_back({number});
      for (i32 part = 0; part < parts && chunk.conversion != NO_VALUES; part++)
        stages[stage_of(page.encoding)].push_back({number, part, parts});
    }
  }
  // A walk over strings is serial, so those pages start first, and among them the dictionaries.
  auto walks = [&](const Work& item) { return chunks[pages[item.page].chunk].physical == BYTE_ARRAY; };
  auto& plain = stages[DECODE_PLAIN];
  std::stable_partition(plain.begin(), std::stable_partition(plain.begin(), plain.end(), walks),
                        [&](const Work& item) { return pages[item.page].kind == DICTIONARY_PAGE; });
  std::vector<i64> warps;
  for (const std::vector<Work>& stage : stages) {
    work.insert(work.end(), stage.begin(), stage.end());
    warps.push_back(stage.size());
  }
  give(receive, chunks);
  give(receive, pages);
  give(receive, work);
  give(receive, warps);
  return 0;
}

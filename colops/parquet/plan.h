// Lays out one batch of chunks: where each page goes, and what each warp then does with it.
#pragma once
#include "headers.h"

// Sorts by codec, and numbers Snappy's warps. The longest job bounds a launch, so it starts first.
inline void order(std::vector<Inflation>& jobs) {
  std::sort(jobs.begin(), jobs.end(), [](const Inflation& a, const Inflation& b) {
    return a.codec != b.codec ? a.codec < b.codec : a.to_size > b.to_size;
  });
  i32 surveys = 0, blocks = 0;
  for (Inflation& job : jobs) {
    job.surveys_through = surveys += job.stretches ? surveys_of(job.from_size) : 0;
    job.blocks_through = blocks += job.stretches ? divide_up<i64>(job.to_size - job.prefix, SNAPPY_BLOCK_BYTES) : 1;
  }
}

// Where a string column's next page goes, and the heap address that it has there.
ABI struct Kept {
  u8* next;
  u64 address;
};

// `scratch` has room for the chunks' arriving and inflated bytes, and `host` for their host bytes. `all_kept` has
// an entry for each of `leaves`. Gives the pieces to upload and the device's jobs, and then the pieces to read into
// `host`, the jobs to run there, and the pieces to upload from there.
EXPORT i64 colops_plan_load(const Chunk* chunks, i64 count, Page* pages, Kept* all_kept, i64 leaves, u8* scratch, u8* host,
                            Receiver receive) {
  std::vector<Piece> reads, uploads, kept_uploads, host_uploads;
  std::vector<Inflation> host_jobs, device_jobs;
  auto take = [](u8*& next, i64 size) { return (next += size) - size; };
  u8 *arriving = scratch, *inflated = scratch;  // apart, so that what crosses the bus is one run
  for (i64 at = 0; at < count; at++) inflated += chunks[at].arriving_bytes;
  for (const Chunk* chunk = chunks; chunk < chunks + count; chunk++) {
    Kept& kept = all_kept[chunk->number % leaves];
    for (Page* page = pages + chunk->first_page; page < pages + chunk->first_page + chunk->pages; page++) {
      if (is_kept(*chunk, *page)) page->address = (kept.address += page->size) - page->size;
      u8* data = take(is_kept(*chunk, *page) ? kept.next : page->route >= ON_DEVICE ? inflated : arriving, page->size);
      page->data = data;
      Inflation job = {nullptr, data, page->stored_size, page->size, i32(level_bytes(*page)), chunk->codec, page->place};
      if (page->route == STORED) {
        (is_kept(*chunk, *page) ? kept_uploads : uploads).push_back({chunk->file, page->source, u64(data), page->size});
      } else if (page->route >= ON_DEVICE) {
        if (page->route == IN_BLOCKS) {
          u8* room = take(inflated, stretch_bytes(page->stored_size) + alignof(Stretch));
          job.stretches = (Stretch*)(room + -u64(room) % alignof(Stretch));
        }
        job.from = take(arriving, page->stored_size);
        uploads.push_back({chunk->file, page->source, u64(job.from), page->stored_size});
        device_jobs.push_back(job);
      } else {
        job.from = take(host, page->stored_size);
        job.to = take(host, page->size);
        reads.push_back({chunk->file, page->source, u64(job.from), page->stored_size});
        host_jobs.push_back(job);
        host_uploads.push_back({-1, u64(job.to), u64(data), page->size});
      }
    }
  }
  uploads.insert(uploads.end(), kept_uploads.begin(), kept_uploads.end());
  order(host_jobs);
  order(device_jobs);
  give(receive, uploads);
  give(receive, device_jobs);
  if (!host_jobs.empty()) give(receive, reads), give(receive, host_jobs), give(receive, host_uploads);
  return 0;
}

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

// A page is split where a decoder can pass over values much faster than it decodes them. Each range
// passes over all before it, so their number is capped.
inline int parts_of(const Chunk& chunk, const Page& page, i64 range_values) {
  constexpr i64 MOST_PARTS = 64;
  Stage stage = stage_of(page.encoding);
  bool can_skip = stage == DECODE_PLAIN || stage == DECODE_DICTIONARY || stage == DECODE_BYTE_STREAM_SPLIT;
  // With 32 lanes, a walk takes many times as long for a value as other decoders do.
  range_values = is_chain(chunk, page) && LANES > 1 ? greater(range_values / 16, i64(256)) : greater(range_values, i64(1024));
  return can_skip ? lesser(greater(page.levels / range_values, i64(1)), MOST_PARTS) : 1;
}

inline i64 dictionary_bytes(const Chunk& chunk) {
  return chunk.dictionary ? 0 : divide_up(chunk.dictionary_size * chunk.width, i64(16)) * 16;
}

inline i64 count_bytes(const Chunk& chunk) { return chunk.max_repetition ? (chunk.max_repetition + 2) / 2 * 16 : 0; }

inline i64 walk_bytes(const Chunk& chunk, const Page& page) {
  return is_chain(chunk, page) ? divide_up(stretch_bytes(page.size), i64(16)) * 16 : 0;
}

// The device memory that decoding needs for dictionaries, counts and stretches.
EXPORT i64 colops_decode_workspace(const Chunk* chunks, i64 count, const Page* pages) {
  i64 size = 0;
  for (const Chunk* chunk = chunks; chunk < chunks + count; chunk++) {
    size += dictionary_bytes(*chunk) + chunk->pages * count_bytes(*chunk);
    for (i64 at = 0; at < chunk->pages; at++) size += walk_bytes(*chunk, pages[chunk->first_page + at]);
  }
  return size;
}

// Calls add(stage, page, parts) for all the work of a batch, with its pages numbered from 0.
template <class Add> void each_work(const Chunk* chunks, i64 count, const Page* pages, i64 range_values, Add add) {
  i32 number = 0;
  for (const Chunk* chunk = chunks; chunk < chunks + count; chunk++) {
    if (chunk->max_repetition && chunk->pages) add(SCAN_PAGES, number, 1);
    for (const Page* page = pages + chunk->first_page; page < pages + chunk->first_page + chunk->pages; page++, number++) {
      if (page->kind != DICTIONARY_PAGE && chunk->max_repetition) add(COUNT_LEVELS, number, 1);
      if (page->kind != DICTIONARY_PAGE && chunk->max_definition) add(PLACE_LEVELS, number, 1);
      if (chunk->conversion == NO_VALUES) continue;
      int parts = parts_of(*chunk, *page, range_values);
      if (parts > 1 && is_chain(*chunk, *page))
        add(SURVEY_BYTE_ARRAYS, number, surveys_of(page->size)), add(LINK_BYTE_ARRAYS, number, 1);
      add(stage_of(page->encoding), number, parts);
    }
  }
}

// Gives the batch's own tables of chunks, pages and work, end to end. Sets `sizes` to the number of its pages, and
// then of the warps in each stage. Pages are split until there is work for about `busy_warps`.
EXPORT i64 colops_plan_decode(const Chunk* given, i64 count, const Page* all_pages, u8* workspace, i64 busy_warps, i64* sizes,
                              Receiver receive) {
  constexpr int STAGES = DECODE_DELTA_BYTE_ARRAY + 1;
  i64 levels = 0, page_count = 0, *warps = sizes + 1, next[STAGES + 1] = {};
  for (i64 at = 0; at < count; at++) levels += given[at].levels, page_count += given[at].pages;
  sizes[0] = page_count;
  std::fill_n(warps, STAGES, 0);
  each_work(given, count, all_pages, levels / busy_warps, [&](Stage stage, i32, i32 parts) { warps[stage] += parts; });
  for (int stage = 0; stage < STAGES; stage++) next[stage + 1] = next[stage] + warps[stage];

  Chunk* chunks = (Chunk*)receive(count * sizeof(Chunk) + page_count * sizeof(Page) + next[STAGES] * sizeof(Work));
  if (!chunks) return 0;
  Page *pages = (Page*)std::copy_n(given, count, chunks), *page = pages;
  Work* work = (Work*)(pages + page_count);
  each_work(given, count, all_pages, levels / busy_warps, [&](Stage stage, i32 number, i32 parts) {
    for (i32 part = 0; part < parts; part++) work[next[stage]++] = {number, part, parts};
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

// Plans the loading of one batch of chunks: where each page goes, and who decompresses it.
#pragma once
#include "page_table.h"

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
inline void plan_load(const Chunk* chunks, i64 count, Page* pages, Kept* all_kept, i64 leaves, u8* scratch, u8* host) {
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
  results.add(uploads), results.add(device_jobs);
  if (!host_jobs.empty()) results.add(reads), results.add(host_jobs), results.add(host_uploads);
}

EXPORT i64 colops_plan_load(const Chunk* chunks, i64 count, Page* pages, Kept* all_kept, i64 leaves, u8* scratch, u8* host) {
  return giving([&] { plan_load(chunks, count, pages, all_kept, leaves, scratch, host); });
}

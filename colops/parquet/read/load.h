// Plans the loading of one batch of chunks: where in memory each page goes, and which copies and jobs bring it there.
#pragma once
#include "../codecs/page_checksums.cu"
#include "../indexes/page_headers.h"

// Where a string column's next page goes in its heap segment, and the heap address of that place.
ABI struct HeapCursor {
  u8* next;
  u64 address;
};

// Returns `next`, and moves it on by `size` bytes.
inline u8* carve(u8*& next, i64 size) {
  u8* start = next;
  next += size;
  return start;
}

// Sorts jobs by codec, and numbers their blocks. A launch lasts as long as its longest job, so that starts first.
inline void order_jobs(std::vector<DecompressJob>& jobs) {
  constexpr i64 SHORT_JOB = 1 << 14;  // the order of shorter ones is not worth a sort
  auto rank = [](const DecompressJob& job) {
    return std::tuple(job.codec, !job.workspace, -(job.target_size / SHORT_JOB));
  };
  auto is_before = [&](const DecompressJob& a, const DecompressJob& b) { return rank(a) < rank(b); };
  if (!std::is_sorted(jobs.begin(), jobs.end(), is_before)) std::sort(jobs.begin(), jobs.end(), is_before);
  for (size_t at = 0; at < jobs.size(); at++) {
    DecompressJob& job = jobs[at];
    job.blocks_end = job.blocks;
    job.speculation_warps_end = job.workspace ? speculation_warps(job.source_size) : 0;
    if (!at || jobs[at - 1].codec != job.codec) continue;
    job.blocks_end += jobs[at - 1].blocks_end;
    job.speculation_warps_end += jobs[at - 1].speculation_warps_end;
  }
}

class LoadPlan {
 public:
  // The next free byte in each of the three regions that `Chunk` has sizes for.
  LoadPlan(u8* uploaded, u8* decompressed, u8* host) : uploaded(uploaded), decompressed(decompressed), host(host) {}

  void reserve(i64 pages) { device_jobs.reserve(pages); }

  // Sets the page's `data` and `address`.
  void add_page(const Chunk& chunk, Page& page, HeapCursor& heap) {
    bool in_heap = goes_to_heap(chunk, page), on_device = is_decompressed_on_device(page);
    u8 *&next = in_heap ? heap.next : on_device ? decompressed : uploaded, *start = next;
    if (page.decompression == NOT_COMPRESSED) {
      page.data = add_upload(in_heap ? heap_uploads : uploads, chunk, page, uploaded_size(page), next);
      add_check(device_checks, page, page.data);
    } else {
      carve(next, -u64(next) % alignment_of(chunk, page));
      u8* data = carve(next, page.size);
      page.data = data;
      on_device ? add_device_job(chunk, page, data) : add_host_job(chunk, page, data);
    }
    if (!in_heap) return;
    page.address = heap.address + (page.data - start);
    heap.address += next - start;
  }

  // Gives Python the tables (see native/results.h). The last four are left out if the host has no jobs.
  void give_tables() {
    uploads.insert(uploads.end(), heap_uploads.begin(), heap_uploads.end());
    order_jobs(host_jobs);
    order_jobs(device_jobs);
    results.add(std::move(uploads));
    results.add(std::move(device_jobs));
    results.add(std::move(device_checks));
    if (host_jobs.empty()) return;
    results.add(std::move(host_reads));
    results.add(std::move(host_jobs));
    results.add(std::move(host_checks));
    results.add(std::move(host_uploads));
  }

 private:
  u8 *uploaded, *decompressed, *host;
  std::vector<CopyRange> uploads, heap_uploads;  // from the file to the device's scratch, and to its heaps
  std::vector<CopyRange> host_reads;             // from the file to host memory, for the host's jobs
  std::vector<CopyRange> host_uploads;           // from the output of those jobs to the device
  std::vector<DecompressJob> device_jobs, host_jobs;
  std::vector<ChecksumJob> device_checks, host_checks;  // a page is checked wherever its stored bytes go

  static void add_check(std::vector<ChecksumJob>& checks, const Page& page, const u8* stored) {
    if (page.checksum) add_checksum_job(checks, u64(stored), page.stored_size, page.place, page.checksum);
  }

  // A page is uploaded with its header, so that neighbours in the file make one read. Returns where its body will lie.
  static u8* add_upload(std::vector<CopyRange>& ranges, const Chunk& chunk, const Page& page, i64 size, u8*& next) {
    size += page.header_size;
    CopyRange range = {chunk.file, page.source - page.header_size, u64(carve(next, size)), size};
    CopyRange* last = ranges.empty() ? nullptr : &ranges.back();
    bool follows = last && last->file == range.file && last->host + last->size == range.host;
    if (follows && last->device + last->size == range.device) last->size += size;
    else ranges.push_back(range);
    return (u8*)range.device + page.header_size;
  }

  static DecompressJob job_for(const Chunk& chunk, const Page& page) {
    DecompressJob job = {};
    job.source_size = page.stored_size;
    job.target_size = page.size;
    job.prefix = level_bytes(page);
    job.codec = chunk.codec;
    job.place = page.place;
    job.blocks = 1;
    return job;
  }

  void add_device_job(const Chunk& chunk, const Page& page, u8* data) {
    DecompressJob job = job_for(chunk, page);
    job.source = add_upload(uploads, chunk, page, page.stored_size, uploaded);
    job.target = data;
    if (page.decompression == ON_DEVICE_IN_BLOCKS) {
      u8* room = carve(decompressed, page.workspace_bytes + WORKSPACE_ALIGNMENT);
      job.workspace = room + -u64(room) % WORKSPACE_ALIGNMENT;
      job.workspace_bytes = page.workspace_bytes;
      job.blocks = page.blocks;
    }
    device_jobs.push_back(job);
    add_check(device_checks, page, job.source);
  }

  void add_host_job(const Chunk& chunk, const Page& page, u8* data) {
    DecompressJob job = job_for(chunk, page);
    job.source = carve(host, page.stored_size);
    job.target = carve(host, page.size);
    host_reads.push_back({chunk.file, page.source, u64(job.source), page.stored_size});
    host_jobs.push_back(job);
    add_check(host_checks, page, job.source);
    host_uploads.push_back({IN_MEMORY, u64(job.target), u64(data), page.size});
  }
};

// `scratch` has room for the chunks' `uploaded_bytes` and `decompressed_bytes`, and `host` for their `host_bytes`.
// `heaps` has a cursor for each of the read's `leaves`.
EXPORT i64 colops_plan_load(const Chunk* chunks, i64 count, Page* pages, HeapCursor* heaps, i64 leaves, u8* scratch,
                            u8* host) {
  return giving([&] {
    // All uploaded bytes come first in the scratch, so that they cross the bus as one range.
    i64 uploaded_bytes = 0, page_count = 0;
    for (i64 at = 0; at < count; at++) uploaded_bytes += chunks[at].uploaded_bytes, page_count += chunks[at].pages;
    LoadPlan plan(scratch, scratch + uploaded_bytes, host);
    plan.reserve(page_count);
    for (const Chunk* chunk = chunks; chunk < chunks + count; chunk++) {
      HeapCursor& heap = heaps[chunk->number % leaves];
      for (i64 at = 0; at < chunk->pages; at++) plan.add_page(*chunk, pages[chunk->first_page + at], heap);
    }
    plan.give_tables();
  });
}

// Cuts pages down to some of their rows, so that a page that decodes to far more than it stores can be read in parts.
//
// A cut page is still uploaded and decompressed whole. The host reads its levels, to tell the kernels how many levels
// and values come before the wanted rows.
#pragma once
#include "../codecs/zstd/whole_page.h"
#include "list_rows.h"

EXPORT void colops_decompress_gzip(const DecompressArgs*, i64, i64);
EXPORT void colops_decompress_lz4(const DecompressArgs*, i64, i64);
EXPORT void colops_decompress_zstd(const DecompressArgs*, i64, i64);

// The uncompressed body of a version 1 page, or nothing if it is damaged or its codec has no kernel.
inline std::vector<u8> decompressed_body(HeaderWindow& window, const Chunk& chunk, const Page& page) {
  auto kernel = chunk.codec == ZSTD ? colops_decompress_zstd : chunk.codec == GZIP ? colops_decompress_gzip : nullptr;
  if (chunk.codec == LZ4 || chunk.codec == LZ4_RAW) kernel = colops_decompress_lz4;
  const u8* stored = kernel ? window.view(&chunk, page.source, page.stored_size).bytes : nullptr;
  if (!stored) return {};
  std::vector<u8> source(page.stored_size + PAGE_PADDING), body(page.size + PAGE_PADDING);
  std::copy_n(stored, page.stored_size, source.data());
  Status status = {};
  DecompressJob job = {source.data(), body.data(), page.stored_size, page.size, 0, chunk.codec};
  DecompressArgs args = {{&status, 1}, &job, 1};
  kernel(&args, 0, 1);
  body.resize(status.call ? 0 : page.size);
  return body;
}

// At least the first `wanted` bytes of a version 1 page of Zstd, from its first blocks, or else fewer.
inline std::vector<u8> zstd_prefix(HeaderWindow& window, const Chunk& chunk, const Page& page, i64 wanted) {
  constexpr i64 HEADER_BYTES = 256;  // enough for the frame and the blocks of any usual writer
  i64 capacity = lesser<i64>(wanted + ZSTD_BLOCK_BYTES, page.size);
  i64 size = lesser<i64>(capacity + HEADER_BYTES, page.stored_size);
  const u8* stored = window.view(&chunk, page.source, size).bytes;
  if (!stored) return {};
  std::vector<u8> source(size + PAGE_PADDING), body(capacity + PAGE_PADDING);
  std::copy_n(stored, size, source.data());
  body.resize(greater(decompress_zstd_prefix(source.data(), size, body.data(), capacity, wanted), i64(0)));
  return body;
}

// The two kinds of levels of one page, on the host.
class HostLevels {
 public:
  HostBytes repetition = {}, definition = {};
  bool ok = true;

  HostLevels(HeaderWindow& window, const Chunk& chunk, const Page& page) {
    auto reach = [&](u64 size) {
      ok &= size <= u64(page.size);
      if (ok && bytes.size() < size) bytes = page_prefix(window, chunk, page, size);
      auto is_short = [&] { return ok && bytes.size() < size && page.kind == DATA_V1; };
      if (is_short() && chunk.codec == ZSTD) bytes = zstd_prefix(window, chunk, page, size);
      if (is_short()) bytes = decompressed_body(window, chunk, page);
      return ok &= bytes.size() >= size;
    };
    u64 end = 0;
    auto find = [&](int most, int declared) {
      u64 start = end;
      if (page.kind == DATA_V2) end += declared;
      else if (most && (ok &= declared == RLE) && reach(start += 4)) end = start + load_bytes(bytes.data() + end, 4);
      return std::pair(start, end);
    };
    auto repeated = find(chunk.max_repetition, page.repetition), defined = find(chunk.max_definition, page.definition);
    if (!reach(end)) return;
    repetition = {bytes.data() + repeated.first, bytes.data() + repeated.second};
    definition = {bytes.data() + defined.first, bytes.data() + defined.second};
  }

 private:
  std::vector<u8> bytes;
};

// Takes the pages of a span in turn, and keeps the levels of `rows` rows, which come after `skipped_rows`.
struct PageCutter {
  i64 skipped_rows, rows;
  i64 rows_begun = 0;

  bool is_done(const Chunk& chunk) const { return rows_begun >= skipped_rows + rows + (chunk.max_repetition > 0); }

  // Leaves the page with its wanted levels, which may be none. Returns false if the host cannot read them.
  bool cut(HeaderWindow& window, const Chunk& chunk, Page& page) {
    // Kernels find the end of such levels by their number, which a cut changes.
    if (page.kind == DATA_V1 && chunk.max_definition && page.definition == BIT_PACKED) return false;
    std::optional<HostLevels> levels;
    i64 first = 0, last = 0;
    auto pass_rows = [&](i64 count) {  // of one level each
      first += std::clamp<i64>(skipped_rows - rows_begun, 0, count);
      last += std::clamp<i64>(skipped_rows + rows - rows_begun, 0, count);
      rows_begun += count;
    };
    auto pass_levels = [&](u32 repetition, i64 count) {
      if (!repetition) return pass_rows(count);
      first += count * (rows_begun <= skipped_rows), last += count * (rows_begun <= skipped_rows + rows);
    };
    if (!chunk.max_repetition) pass_rows(page.levels);
    else if (!levels.emplace(window, chunk, page).ok) return false;
    else if (!each_run(levels->repetition, chunk.max_repetition, page.levels, pass_levels)) return false;
    i64 values = first;
    if (first && first < last && chunk.max_definition) {
      if (!levels) levels.emplace(window, chunk, page);
      auto drop_nulls = [&](u32 definition, i64 count) { values -= count * (definition != u32(chunk.max_definition)); };
      if (!levels->ok || !each_run(levels->definition, chunk.max_definition, first, drop_nulls)) return false;
    }
    page.is_cut = last - first < page.levels;
    page.skipped_levels = first, page.skipped_values = values, page.levels = last - first;
    return true;
  }
};

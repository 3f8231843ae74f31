// Makes the table of a read's pages. It reads every page header of the chosen chunks, checks all that the header
// declares before anything is allocated for it, and decides where the page is to be decompressed.
#pragma once
#include "../../native/results.h"
#include "../../native/transfer.h"
#include "../codecs/codec_table.h"
#include "../codecs/zstd/workspace.cuh"
#include "../encodings/encoding_table.h"
#include "../format/chain.cuh"
#include "../format/page_header.h"
#include "page_cuts.h"

// header_faults.py has the message for each.
ABI enum HeaderFault {
  NO_HEADER_FAULT,
  UNREADABLE_CHUNK,
  UNKNOWN_CODEC,
  READ_FAILED,
  PAGES_END_EARLY,
  BAD_HEADER,
  HEADER_TOO_LARGE,
  PAGE_PAST_CHUNK,
  IMPOSSIBLE_SIZE,
  LEVELS_PAST_PAGE,
  TOO_MANY_VALUES,
  WRONG_VALUE_COUNT,
  UNKNOWN_ENCODING,
  UNKNOWN_LEVEL_ENCODING,
  LATE_DICTIONARY,
  NO_DICTIONARY,
  DICTIONARY_TOO_SHORT,
  WRONG_PAGE_ROWS,
  CANNOT_CUT,
};

ABI constexpr i64 LARGEST_HEADER = 67108864;

// A `HeaderFault`, the `Page::place` at which it was met, and two numbers for its message.
ABI struct HeaderProblem {
  i64 fault;
  i64 place;
  i64 found;
  i64 limit;
};

// Pages that follow one another in a chunk, of which only such spans are read. It has one for its dictionary page,
// if that is needed, or else just one whose `rows` is WHOLE_CHUNK.
ABI struct PageSpan {
  u64 start;  // these two are as in `Chunk`
  u64 limit;
  i64 rows;
  i64 chunk;
  i64 first_page;  // its number in the chunk
  i64 is_cut;      // its pages have more than those `rows`
  i64 skipped_rows;
};
constexpr i64 WHOLE_CHUNK = -1;

// The spans of a read, in the order of their chunks. With none, all chunks are read whole.
struct PageSpans {
  const PageSpan *first = nullptr, *last = nullptr;

  PageSpans of(i64 chunk) const {
    auto is_before = [](const PageSpan& span, i64 number) { return span.chunk < number; };
    return {std::lower_bound(first, last, chunk, is_before), std::lower_bound(first, last, chunk + 1, is_before)};
  }
};

// Whether string views will point into the page, so that it must become part of the column's heap.
inline bool goes_to_heap(const Chunk& chunk, const Page& page) {
  return chunk.conversion == AS_VIEW && has_trait(page.encoding, VIEWS_INTO_PAGE);
}

inline bool is_decompressed_on_device(const Page& page) {
  return page.decompression == ON_DEVICE || page.decompression == ON_DEVICE_IN_BLOCKS;
}

// The bytes to upload for a page that is not compressed. It may store spare ones, which its checksum covers too.
inline i64 uploaded_size(const Page& page) { return page.checksum ? page.stored_size : page.size; }

// Tells whether a chunk's values are numbers that are stored just as the output has them.
inline bool has_plain_numbers(const Chunk& chunk) {
  return chunk.conversion == AS_NUMBER && chunk.width == chunk.physical_width;
}

// The device decompresses a dictionary of plain numbers to an aligned place, since it then needs no decoding.
inline i64 alignment_of(const Chunk& chunk, const Page& page) {
  return page.kind == DICTIONARY_PAGE && is_decompressed_on_device(page) && has_plain_numbers(chunk) ? chunk.width : 1;
}

// Reads the page headers of one chunk. A method that returns a bool returns false once it has set `problem`.
class ChunkHeaderReader {
 public:
  HeaderProblem problem = {};

  // Appends the chunk's pages to `pages`, and sets the fields of the chunk that come from page headers.
  ChunkHeaderReader(Chunk* chunk, const DecompressLimits& limits, HeaderWindow& window, std::vector<Page>& pages,
                    PageSpans spans = {}, bool verifies = false)
      : chunk(chunk), limits(limits), window(window), pages(pages), verifies(verifies), at(chunk->start) {
    chunk->first_page = pages.size();
    if (chunk->unreadable_reason) fail(UNREADABLE_CHUNK, chunk->unreadable_reason);
    if (chunk->levels && !can_decompress(chunk->codec)) fail(UNKNOWN_CODEC, chunk->codec);
    if (!chunk->max_repetition && chunk->levels != chunk->rows) fail(WRONG_VALUE_COUNT, chunk->levels, chunk->rows);
    if (chunk->levels < chunk->rows) fail(WRONG_VALUE_COUNT, chunk->levels, chunk->rows);
    if (spans.first != spans.last && spans.first->rows != WHOLE_CHUNK) read_spans(spans);
    for (; levels < chunk->levels && !problem.fault; page_number++) {
      if (at >= chunk->limit) fail(PAGES_END_EARLY, levels, chunk->levels);
      else next_page();
    }
    chunk->pages = pages.size() - chunk->first_page;
  }

 private:
  Chunk* chunk;
  const DecompressLimits& limits;
  HeaderWindow& window;
  std::vector<Page>& pages;
  const bool verifies;
  u64 at;          // where the next header begins
  i64 levels = 0;  // in the data pages so far
  i64 page_number = 0;
  bool has_dictionary = false;
  std::optional<PageCutter> cutter;  // for the span at hand

  i64 place() const { return chunk->number << 32 | page_number; }

  bool fail(HeaderFault fault, i64 found = 0, i64 limit = 0) {
    if (!problem.fault) problem = {fault, place(), found, limit};
    return false;
  }

  // Afterwards the chunk counts only the levels and the rows of the spans, and `limit - start` is their size.
  void read_spans(PageSpans spans) {
    i64 rows = 0, size = 0;
    for (const PageSpan* span = spans.first; span < spans.last && !problem.fault; span++) {
      at = chunk->start = span->start, chunk->limit = span->limit;
      i64 before = levels;
      cutter = span->is_cut ? std::optional(PageCutter{span->skipped_rows, span->rows}) : std::nullopt;
      for (page_number = span->first_page; at < span->limit && !problem.fault; page_number++) {
        if (cutter && cutter->is_done(*chunk)) break;
        next_page();
      }
      // Under lists a row may have many levels, and `scan_pages` counts the rows.
      bool is_right =
          chunk->max_repetition && span->rows ? levels - before >= span->rows : levels - before == span->rows;
      page_number = span->first_page;
      if (!is_right) fail(WRONG_PAGE_ROWS, levels - before, span->rows);
      rows += span->rows, size += span->limit - span->start;
    }
    chunk->levels = levels, chunk->rows = rows, chunk->limit = chunk->start + size;
  }

  // A header does not say how long it is, and statistics can make it very long. So this reads more until it parses.
  bool read_header(PageHeader& header) {
    for (i64 least = 1;;) {
      auto [bytes, size] = window.view(chunk, at, least);
      if (!bytes) return fail(READ_FAILED);
      Thrift in(bytes, lesser(size, LARGEST_HEADER));
      header = {};
      header.parse(in);
      if (in.ok()) {
        at += in.at - bytes;
        return true;
      }
      if (in.malformed) return fail(BAD_HEADER);
      if (size >= LARGEST_HEADER) return fail(HEADER_TOO_LARGE, 0, LARGEST_HEADER);
      if (u64(size) == chunk->limit - at) return fail(BAD_HEADER);
      least = lesser(8 * size, LARGEST_HEADER);
    }
  }

  // Whether a field is present, not negative, and fits an i32.
  static bool is_size(i64 value) { return u64(value) <= 0x7fffffff; }

  bool next_page() {
    PageHeader header;
    u64 header_start = at;
    if (!read_header(header)) return false;
    i64 stored = header.compressed_page_size;
    if (header.type < 0 || !is_size(header.uncompressed_page_size) || !is_size(stored)) return fail(BAD_HEADER);
    if (u64(stored) > chunk->limit - at) return fail(PAGE_PAST_CHUNK, stored, chunk->limit - at);
    Page page = {};
    page.source = at;
    page.header_size = at - header_start;
    at += stored;
    window.page_size = header.type == spec::PageType::DICTIONARY_PAGE ? ~0ull : at - header_start;
    switch (header.type) {
      case spec::PageType::DATA_PAGE: page.kind = DATA_V1; break;
      case spec::PageType::DATA_PAGE_V2: page.kind = DATA_V2; break;
      case spec::PageType::DICTIONARY_PAGE: page.kind = DICTIONARY_PAGE; break;
      default: return true;  // the format asks readers to pass over other types of page
    }
    if (!copy_fields(header, page)) return false;
    if (!(page.kind == DICTIONARY_PAGE ? check_dictionary_page(page) : check_data_page(page))) return false;
    if (!page.levels) return true;
    if (!choose_decompression(page, header.is_compressed)) return false;
    if (cutter && page.kind != DICTIONARY_PAGE && !cut(page)) return false;
    if (page.levels) add(page);
    return true;
  }

  bool cut(Page& page) {
    if (!cutter->cut(window, *chunk, page)) return fail(CANNOT_CUT);
    levels = page.first_slot + page.levels;
    return true;
  }

  bool copy_fields(const PageHeader& header, Page& page) {
    bool is_v2 = page.kind == DATA_V2;
    i64 definition = is_v2 ? header.definition_levels_byte_length : header.definition_level_encoding;
    i64 repetition = is_v2 ? header.repetition_levels_byte_length : header.repetition_level_encoding;
    if (header.described_type != header.type) return fail(BAD_HEADER);
    if (!is_size(header.num_values) || !is_size(header.encoding)) return fail(BAD_HEADER);
    if (page.kind != DICTIONARY_PAGE && !(is_size(definition) && is_size(repetition))) return fail(BAD_HEADER);
    page.stored_size = header.compressed_page_size;
    page.size = header.uncompressed_page_size;
    page.levels = header.num_values;
    page.encoding = header.encoding;
    page.definition = definition;
    page.repetition = repetition;
    page.checksum = verifies ? header.crc : 0;
    page.place = place();
    return true;
  }

  bool check_dictionary_page(Page& page) {
    if (has_dictionary || levels) return fail(LATE_DICTIONARY);
    // On a dictionary page, PLAIN_DICTIONARY is an old name for PLAIN.
    if (page.encoding != PLAIN && page.encoding != PLAIN_DICTIONARY) return fail(UNKNOWN_ENCODING, page.encoding);
    i64 least_entry_bytes = chunk->physical == BYTE_ARRAY ? 4 : chunk->physical_width;
    i64 least_entry_bits = chunk->physical == BOOLEAN ? 1 : greater(8 * least_entry_bytes, i64(1));
    if (page.levels > 8 * i64(page.size) / least_entry_bits) return fail(DICTIONARY_TOO_SHORT, page.levels, page.size);
    has_dictionary = true;
    page.encoding = PLAIN;
    chunk->dictionary_size = page.levels;
    return true;
  }

  bool check_data_page(Page& page) {
    if (!page.levels) return true;
    if (page.levels > chunk->levels - levels) return fail(TOO_MANY_VALUES, levels + page.levels, chunk->levels);
    if (!can_decode(page.encoding, chunk->physical)) return fail(UNKNOWN_ENCODING, page.encoding);
    if (has_trait(page.encoding, USES_DICTIONARY) && !has_dictionary) return fail(NO_DICTIONARY);
    i64 room = lesser(page.size, page.stored_size);
    if (level_bytes(page) > room) return fail(LEVELS_PAST_PAGE, level_bytes(page), room);
    if (page.kind == DATA_V1 && chunk->max_definition && !check_level_encoding(page.definition)) return false;
    if (page.kind == DATA_V1 && chunk->max_repetition && !check_level_encoding(page.repetition)) return false;
    page.first_slot = levels;
    levels += page.levels;
    chunk->encodings |= i64(1) << page.encoding;
    return true;
  }

  bool check_level_encoding(int encoding) {
    return encoding == RLE || encoding == BIT_PACKED || fail(UNKNOWN_LEVEL_ENCODING, encoding);
  }

  bool choose_decompression(Page& page, bool is_flagged_compressed) {
    i64 prefix = level_bytes(page), stored = page.stored_size - prefix, size = page.size - prefix;
    // Arrow before 3.0 wrote is_compressed=false on compressed pages. Their two sizes differ, which gives them away.
    bool is_compressed = chunk->codec != UNCOMPRESSED && size && (is_flagged_compressed || stored != size);
    if (!is_compressed) {
      page.decompression = NOT_COMPRESSED;
      return page.size <= page.stored_size || fail(IMPOSSIBLE_SIZE, page.size, page.stored_size);
    }
    // Writers get a chunk's total size wrong, so only a page larger than this is compared with that total.
    constexpr i64 TRUSTED_BYTES = 1 << 26;
    const CodecInfo& codec = CODECS[chunk->codec];
    if (size > stored * codec.greatest_ratio || (size > TRUSTED_BYTES && size > chunk->declared_bytes))
      return fail(IMPOSSIBLE_SIZE, page.size, page.stored_size);
    if (size > limits.largest_on_device[chunk->codec]) page.decompression = ON_HOST;
    else if (size <= limits.largest_for_one_warp[chunk->codec]) page.decompression = ON_DEVICE;
    else split_into_blocks(page, page.source + prefix, stored, size);
    return !problem.fault;
  }

  void split_into_blocks(Page& page, u64 source, i64 stored, i64 size) {
    page.decompression = ON_DEVICE_IN_BLOCKS;
    if (chunk->codec == SNAPPY) {
      page.blocks = divide_up<i64>(size, SNAPPY_BLOCK_BYTES);
      page.workspace_bytes = section_table_bytes(page.stored_size);
      return;
    }
    // Only the headers of Zstd's blocks say how much room they need. If they are damaged, the kernels will report it.
    auto read_number = [&](u32 offset, int bytes) { return number_at(source + offset, bytes); };
    for (ZstdWalk walk(read_number, stored, size); walk.next(); page.blocks++)
      page.workspace_bytes += zstd_workspace_bytes(walk.block);
  }

  // A little-endian number within the chunk.
  u64 number_at(u64 source, int size) {
    const u8* bytes = window.view(chunk, source, size).bytes;
    return bytes ? load_bytes(bytes, size) : fail(READ_FAILED);
  }

  // Also adds to the chunk's sizes all the memory that `plan_load` will take for the page.
  void add(const Page& page) {
    bool on_device = is_decompressed_on_device(page), in_blocks = page.decompression == ON_DEVICE_IN_BLOCKS;
    i64 room = page.decompression == NOT_COMPRESSED ? page.header_size + uploaded_size(page) : page.size;
    if (goes_to_heap(*chunk, page)) chunk->heap_bytes += room;
    else if (on_device) chunk->decompressed_bytes += room + alignment_of(*chunk, page) - 1;
    else chunk->uploaded_bytes += room;
    if (on_device) {
      chunk->uploaded_bytes += page.header_size + page.stored_size;
      chunk->longest_job = greater<i64>(chunk->longest_job, in_blocks ? 0 : page.size);
    }
    if (in_blocks) chunk->decompressed_bytes += page.workspace_bytes + WORKSPACE_ALIGNMENT;
    if (page.decompression == ON_HOST) chunk->host_bytes += i64(page.stored_size) + page.size;
    pages.push_back(page);
  }
};

// Threads claim a few chunks at a time, and collect the pages of each claim in a list. The lists are then joined.
inline void read_page_headers(Chunk* chunks, i64 count, const DecompressLimits* limits, i64 threads,
                              PageSpans spans, bool verifies, HeaderProblem* first_problem) {
  constexpr i64 BYTES_PER_THREAD = 1 << 21, PAGES_PER_THREAD = 512, CLAIMS_PER_THREAD = 16, USUAL_PAGE_LEVELS = 20000;
  auto pages_in = [](const Chunk& chunk) { return 2 + std::clamp<i64>(chunk.levels / USUAL_PAGE_LEVELS, 0, 1 << 10); };
  i64 likely_pages = spans.last - spans.first;
  u64 bytes = 0;
  for (i64 at = 0; at < count && likely_pages < threads * PAGES_PER_THREAD && spans.first == spans.last; at++)
    bytes += chunks[at].limit - chunks[at].start, likely_pages += pages_in(chunks[at]);
  for (const PageSpan* span = spans.first; span < spans.last; span++) bytes += span->limit - span->start;
  threads = lesser<i64>(lesser(threads, count), 1 + likely_pages / PAGES_PER_THREAD + bytes / BYTES_PER_THREAD);
  i64 claim = divide_up(count, threads * CLAIMS_PER_THREAD);
  std::vector<std::vector<Page>> pages_of_claim(divide_up(count, claim));
  std::vector<HeaderProblem> problems(pages_of_claim.size());
  std::atomic<i64> next{0};
  Pool::get().run(threads, [&](i64) {
    HeaderWindow window;
    for (i64 number = next++; number * claim < count; number = next++) {
      Chunk *first = chunks + number * claim, *last = chunks + lesser(count, (number + 1) * claim);
      std::vector<Page> pages;
      pages.reserve(lesser<i64>(claim * pages_in(*first), 1 << 12));
      window.last = last;
      for (Chunk* chunk = first; chunk < last && !problems[number].fault; chunk++)
        problems[number] = ChunkHeaderReader(chunk, *limits, window, pages, spans.of(chunk - chunks), verifies).problem;
      pages_of_claim[number] = std::move(pages);
    }
  });
  for (const HeaderProblem& problem : problems) {
    if (!problem.fault) continue;
    *first_problem = problem;
    return;
  }
  results.add();
  for (i64 first = 0, pages_before = 0; first < count; first += claim) {
    for (i64 at = first; at < lesser(count, first + claim); at++) chunks[at].first_page += pages_before;
    pages_before += pages_of_claim[first / claim].size();
    results.extend(std::move(pages_of_claim[first / claim]));
  }
}

// Gives Python a table of all pages that have values (see native/results.h), and sets each chunk's range in it.
// If a chunk cannot be read, it gives no table and sets `first_problem`.
EXPORT i64 colops_read_page_headers(Chunk* chunks, i64 count, const DecompressLimits* limits, i64 threads,
                                    const PageSpan* spans, i64 span_count, i64 verifies_checksums,
                                    HeaderProblem* first_problem) {
  PageSpans chosen = {spans, spans + span_count};
  return giving([&] { read_page_headers(chunks, count, limits, threads, chosen, verifies_checksums, first_problem); });
}

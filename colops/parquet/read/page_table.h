// Walks the page headers of column chunks, and checks all that they declare before anything is allocated.
#pragma once
#include "../../native/results.h"
#include "../../native/transfer.h"
#include "../format/descriptors.cuh"
#include "../format/thrift.h"

// headers.py has the words for each.
ABI enum HeaderFault {
  NO_HEADER_FAULT,
  OBSTACLE,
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
};

ABI constexpr i64 LARGEST_HEADER = 67108864;

ABI struct HeaderProblem {
  i64 fault;
  i64 place;
  i64 found;
  i64 limit;
};

// Where pages are decompressed, by the bytes that they make.
ABI struct Routing {
  i64 device_limits[8];  // for each codec; larger pages go to the host
  i64 whole_limit;       // larger Snappy pages are shared between warps
};

inline bool is_dictionary_coded(int encoding) { return encoding == PLAIN_DICTIONARY || encoding == RLE_DICTIONARY; }

EXPORT i64 colops_can_decode(i64 encoding, i64 physical) {
  switch (encoding) {
    case PLAIN: case PLAIN_DICTIONARY: case RLE_DICTIONARY: return true;
    case RLE: return physical == BOOLEAN;
    case DELTA_BINARY_PACKED: return physical == INT32 || physical == INT64;
    case DELTA_LENGTH_BYTE_ARRAY: return physical == BYTE_ARRAY;
    case DELTA_BYTE_ARRAY: return physical == BYTE_ARRAY || physical == FIXED_LEN_BYTE_ARRAY;
    case BYTE_STREAM_SPLIT: return physical != BOOLEAN && physical != BYTE_ARRAY && physical != INT96;
    default: return false;
  }
}

inline i64 level_bytes(const Page& page) { return page.kind == DATA_V2 ? i64(page.repetition) + page.definition : 0; }

inline i64 stretch_bytes(i64 size) { return divide_up(size, i64(STRETCH_BYTES)) * sizeof(Stretch); }
inline i64 surveys_of(i64 size) { return divide_up(size, i64(32 * STRETCH_BYTES)); }

// Whether string views will point into the page.
inline bool is_kept(const Chunk& chunk, const Page& page) {
  return chunk.conversion == AS_VIEW && (page.encoding == PLAIN || page.encoding == DELTA_LENGTH_BYTE_ARRAY);
}

class ChunkWalk {
 public:
  HeaderProblem problem = {};

  // Adds the chunk's pages to `pages`.
  ChunkWalk(Chunk* chunk, const Routing& routing, FileReader& reader, std::vector<u8>& buffer, std::vector<Page>& pages)
      : chunk(chunk), routing(routing), reader(reader), buffer(buffer), pages(pages), at(chunk->start) {
    chunk->first_page = pages.size();
    if (chunk->obstacle) fail(OBSTACLE, chunk->obstacle);
    if (chunk->levels && (chunk->codec == LZO || chunk->codec > LZ4_RAW)) fail(UNKNOWN_CODEC, chunk->codec);
    if (!chunk->max_repetition && chunk->levels != chunk->rows) fail(WRONG_VALUE_COUNT, chunk->levels, chunk->rows);
    if (chunk->levels < chunk->rows) fail(WRONG_VALUE_COUNT, chunk->levels, chunk->rows);
    for (; levels < chunk->levels && !problem.fault; ordinal++) {
      if (at >= chunk->limit) fail(PAGES_END_EARLY, levels, chunk->levels);
      else next_page();
    }
    chunk->pages = pages.size() - chunk->first_page;
  }

 private:
  // A header's fields by their ids: the outer struct's, and the one's inside for its kind of page.
  struct Header {
    i64 outer[5] = {0, -1, -1, -1, 0}, inner[8] = {0, -1, -1, -1, -1, -1, -1, 1};
    i64 inner_id = 0;
    bool has_checksum = false;
  };

  Chunk* chunk;
  const Routing& routing;
  FileReader& reader;
  std::vector<u8>& buffer;
  std::vector<Page>& pages;
  u64 at;
  i64 levels = 0, ordinal = 0;
  bool has_dictionary = false;

  bool fail(HeaderFault fault, i64 found = 0, i64 limit = 0) {
    if (!problem.fault) problem = {fault, chunk->number << 32 | ordinal, found, limit};
    return false;
  }

  bool read(u64 from, u8* to, i64 size) {
    i64 error = reader.read(chunk->file, from, to, size);
    return !error || fail(READ_FAILED, error);
  }

  static Header parse(Thrift& in) {
    Header header;
    in.structure(Thrift::STRUCT, [&](i64 id, int type) {
      header.has_checksum |= id == 4;
      if (id >= 1 && id <= 4) return header.outer[id] = in.integer(type), true;
      if (id != 5 && id != 7 && id != 8) return false;
      header.inner_id = id;
      in.structure(type, [&](i64 field, int type) {
        if (id == 8 && field == 7) return header.inner[7] = type != Thrift::FALSE, true;
        bool wanted = field >= 1 && field <= (id == 5 ? 4 : id == 7 ? 2 : 6);
        if (wanted) header.inner[field] = in.integer(type);
        return wanted;
      });
      return true;
    });
    return header;
  }

  // A header does not say how long it is, and statistics can make it very long.
  bool read_header(Header& header) {
    for (i64 guess = 256;; guess *= 8) {
      i64 size = lesser(guess, i64(chunk->limit - at));
      buffer.resize(size);
      if (!read(at, buffer.data(), size)) return false;
      Thrift in(buffer.data(), size);
      header = parse(in);
      if (in.ok()) return at += in.at - buffer.data(), true;
      if (in.malformed || size < guess) return fail(BAD_HEADER);
      if (size >= LARGEST_HEADER) return fail(HEADER_TOO_LARGE, 0, LARGEST_HEADER);
    }
  }

  static bool is_size(i64 value) { return u64(value) <= 0x7fffffff; }

  bool next_page() {
    Header header;
    if (!read_header(header)) return false;
    i64 type = header.outer[1], size = header.outer[2], stored = header.outer[3], *inner = header.inner;
    if (type < 0 || !is_size(size) || !is_size(stored)) return fail(BAD_HEADER);
    if (u64(stored) > chunk->limit - at) return fail(PAGE_PAST_CHUNK, stored, chunk->limit - at);
    Page page = {at, i32(stored), i32(size), i32(inner[1])};
    at += stored;
    if (type == 1 || type > 3) return true;  // the format asks readers to pass over other kinds
    page.kind = type == 0 ? DATA_V1 : type == 2 ? DICTIONARY_PAGE : DATA_V2;
    bool v2 = page.kind == DATA_V2;
    i64 encoding = inner[v2 ? 4 : 2], definition = inner[v2 ? 5 : 3], repetition = inner[v2 ? 6 : 4];
    if (header.inner_id != type + 5 || !is_size(inner[1]) || !is_size(encoding)) return fail(BAD_HEADER);
    if (page.kind != DICTIONARY_PAGE && !(is_size(definition) && is_size(repetition))) return fail(BAD_HEADER);
    page.encoding = encoding, page.definition = definition, page.repetition = repetition;
    page.has_checksum = header.has_checksum, page.checksum = header.outer[4];
    page.place = chunk->number << 32 | ordinal;
    if (!(page.kind == DICTIONARY_PAGE ? check_dictionary(page) : check_data(page))) return false;
    return !page.levels || (choose_route(page, inner[7]) && add(page));
  }

  bool check_dictionary(Page& page) {
    if (has_dictionary || levels) return fail(LATE_DICTIONARY);
    if (page.encoding != PLAIN && page.encoding != PLAIN_DICTIONARY) return fail(UNKNOWN_ENCODING, page.encoding);
    i64 least_bits = chunk->physical == BOOLEAN ? 1 : 8 * i64(chunk->physical == BYTE_ARRAY ? 4 : chunk->physical_width);
    if (page.levels > 8 * i64(page.size) / greater(least_bits, i64(1)))
      return fail(DICTIONARY_TOO_SHORT, page.levels, page.size);
    has_dictionary = true;
    page.encoding = PLAIN;
    chunk->dictionary_size = page.levels;
    return true;
  }

  bool check_data(Page& page) {
    if (!page.levels) return true;
    if (page.levels > chunk->levels - levels) return fail(TOO_MANY_VALUES, levels + page.levels, chunk->levels);
    if (!colops_can_decode(page.encoding, chunk->physical)) return fail(UNKNOWN_ENCODING, page.encoding);
    if (is_dictionary_coded(page.encoding) && !has_dictionary) return fail(NO_DICTIONARY);
    if (level_bytes(page) > lesser(page.size, page.stored_size))
      return fail(LEVELS_PAST_PAGE, level_bytes(page), lesser(page.size, page.stored_size));
    for (auto [most, used] : {std::pair(chunk->max_definition, page.definition), {chunk->max_repetition, page.repetition}})
      if (page.kind == DATA_V1 && most && used != RLE && used != BIT_PACKED) return fail(UNKNOWN_LEVEL_ENCODING, used);
    page.first_slot = levels;
    levels += page.levels;
    chunk->encodings |= 1 << (is_dictionary_coded(page.encoding) ? RLE_DICTIONARY : page.encoding);
    return true;
  }

  // The most that one compressed byte can stand for.
  i64 greatest_ratio() const {
    switch (chunk->codec) {
      case SNAPPY: return 22;
      case LZ4: case LZ4_RAW: return 256;
      case GZIP: return 1040;
      case ZSTD: return 32768;
      default: return 1 << 24;
    }
  }

  bool choose_route(Page& page, bool flagged_compressed) {
    i64 prefix = level_bytes(page), from = page.stored_size - prefix, to = page.size - prefix;
    // Arrow before 3.0 cleared the flag on compressed pages. The sizes give those away.
    bool compressed = chunk->codec != UNCOMPRESSED && to && (flagged_compressed || from != to);
    if (!compressed) {
      if (page.size > page.stored_size) return fail(IMPOSSIBLE_SIZE, page.size, page.stored_size);
      return page.route = STORED, true;
    }
    constexpr i64 TRUSTED_BYTES = 1 << 26;  // writers get a chunk's total wrong, so it is asked only past this
    if (to > from * greatest_ratio() || (to > TRUSTED_BYTES && to > chunk->declared_bytes))
      return fail(IMPOSSIBLE_SIZE, page.size, page.stored_size);
    bool on_device = to <= routing.device_limits[chunk->codec] && suits_device(page.source + prefix, from, to);
    page.route = !on_device ? ON_HOST : chunk->codec == SNAPPY && to > routing.whole_limit ? IN_BLOCKS : ON_DEVICE;
    return true;
  }

  // nvCOMP takes one gzip member only, and may hang on what is not Zstd at all.
  bool suits_device(u64 source, i64 from, i64 to) {
    if (chunk->codec != GZIP && chunk->codec != ZSTD) return true;
    u32 word = 0;
    bool gzip = chunk->codec == GZIP;
    return from >= 4 && read(gzip ? source + from - 4 : source, (u8*)&word, 4) && word == (gzip ? to : 0xfd2fb528);
  }

  bool add(const Page& page) {
    bool on_device = page.route >= ON_DEVICE;
    (is_kept(*chunk, page) ? chunk->kept_bytes : on_device ? chunk->inflated_bytes : chunk->arriving_bytes) += page.size;
    if (on_device) chunk->arriving_bytes += page.stored_size;
    if (page.route == IN_BLOCKS) chunk->inflated_bytes += stretch_bytes(page.stored_size) + alignof(Stretch);
    if (page.route == ON_HOST) chunk->host_bytes += i64(page.stored_size) + page.size;
    if (on_device) chunk->longest_job = greater<i64>(chunk->longest_job, page.route == IN_BLOCKS ? SNAPPY_BLOCK_BYTES : page.size);
    pages.push_back(page);
    return true;
  }
};

inline void walk_pages(Chunk* chunks, i64 count, const Routing* routing, i64 threads, HeaderProblem* first_problem) {
  constexpr i64 BYTES_A_THREAD = 1 << 21;
  i64 bytes = 0;
  for (i64 at = 0; at < count; at++) bytes += chunks[at].limit - chunks[at].start;
  std::vector<std::vector<Page>> found(lesser(lesser(threads, count), bytes / BYTES_A_THREAD + 1));
  std::vector<i64> finders(count);
  std::vector<HeaderProblem> problems(count);
  std::atomic<i64> next{0};
  Pool::get().run(found.size(), [&](i64 thread) {
    FileReader reader;
    std::vector<u8> buffer;
    std::vector<Page> own;
    for (i64 at; (at = next++) < count; finders[at] = thread)
      problems[at] = ChunkWalk(chunks + at, *routing, reader, buffer, own).problem;
    found[thread] = std::move(own);
  });
  for (const HeaderProblem& problem : problems)
    if (problem.fault) return void(*first_problem = problem);
  std::vector<i64> starts = {0};
  for (const std::vector<Page>& own : found) starts.push_back(starts.back() + own.size());
  for (i64 at = 0; at < count; at++) chunks[at].first_page += starts[finders[at]];
  results.add(found[0]);
  for (size_t thread = 1; thread < found.size(); thread++) results.extend(found[thread]);
}

// Gives all pages that hold values, and sets each chunk's range of them. Or gives nothing, and sets the first problem.
EXPORT i64 colops_walk_pages(Chunk* chunks, i64 count, const Routing* routing, i64 threads, HeaderProblem* first_problem) {
  return giving([&] { walk_pages(chunks, count, routing, threads, first_problem); });
}

// The tables that describe a read. The host fills them in stages, and kernels work from a copy.
#pragma once
#include "../../native/status.cuh"

// These three carry the format's own numbers.
ABI enum Physical { BOOLEAN, INT32, INT64, INT96, FLOAT, DOUBLE, BYTE_ARRAY, FIXED_LEN_BYTE_ARRAY };
ABI enum Codec { UNCOMPRESSED, SNAPPY, GZIP, LZO, BROTLI, LZ4, ZSTD, LZ4_RAW };
ABI enum Encoding {
  PLAIN = 0,
  PLAIN_DICTIONARY = 2,
  RLE,
  BIT_PACKED,
  DELTA_BINARY_PACKED,
  DELTA_LENGTH_BYTE_ARRAY,
  DELTA_BYTE_ARRAY,
  RLE_DICTIONARY,
  BYTE_STREAM_SPLIT,
  ALP,
};

// How a stored value becomes one of the column's.
ABI enum Conversion {
  NO_VALUES,     // the null type
  AS_NUMBER,     // little-endian, cut or sign-extended to the column's width
  AS_VIEW,       // a string view
  AS_BYTES,      // unchanged
  FROM_BIG_END,  // a decimal
  FROM_INT96,    // nanoseconds of a day, and a Julian day
};

ABI enum PageKind { DATA_V1, DATA_V2, DICTIONARY_PAGE };
ABI enum Route { STORED, ON_HOST, ON_DEVICE, IN_BLOCKS };  // where a page is decompressed

// Kernels read packed bits a word at a time, so every buffer of pages ends with this many spare bytes.
ABI constexpr int PAGE_PADDING = 16;
ABI constexpr int DEEPEST_LISTS = 63;

// Warps share a Snappy page in blocks of this much output, and follow a chain (see chain.cuh) in stretches.
ABI constexpr int SNAPPY_BLOCK_BYTES = 65536;
constexpr int STRETCH_BYTES = 1024;

struct Stretch {
  u32 entry, exit;  // where its first item begins, and the first one past it
  u32 weight;
};

// A struct or list above a leaf, within one row group. Outputs that a sibling leaf writes are null.
ABI struct Ancestor {
  u64 validity;
  u64* lists;         // start and end of each
  u64 items_address;  // the heap address of the row group's first item
  i64 capacity;       // the room for its items
  u64* items;         // their number plus one, as the first leaf to finish counted them
  i32 defined;        // the definition level from which it is not null
  i32 is_list;
};

// One leaf column in one row group.
ABI struct Chunk {
  // From the footer.
  i64 file;  // as in `Piece`
  u64 start;
  u64 limit;
  i64 levels;
  i64 rows;
  i64 declared_bytes;  // uncompressed; only a hint
  i32 codec;
  i32 obstacle;
  // From the schema and the options.
  i32 physical;
  i32 physical_width;
  i32 max_definition;
  i32 max_repetition;
  i32 conversion;
  i32 width;
  i64 number;  // within the read, for messages
  // From the page headers.
  i64 first_page;
  i64 pages;
  i64 dictionary_size;
  i64 longest_job;     // the most that one warp decompresses
  i64 kept_bytes;      // pages that string views point into
  i64 arriving_bytes;  // what else is copied to the device
  i64 inflated_bytes;  // what else is decompressed there, and the stretches for that
  i64 host_bytes;
  i64 encodings;  // a bit for each that its data pages use
  // Where things go.
  u8* dictionary;
  u64 code_address;  // if set, the column holds heap addresses of dictionary entries, from this one on
  u8* values;
  u64 validity;
  const Ancestor* ancestors;
  i64 ancestor_count;
};

// A *level* is one entry of a page. A *slot* is one row of the leaf's output: a value or a null.
ABI struct Page {
  // From the header.
  u64 source;
  i32 stored_size;
  i32 size;
  i32 levels;
  i32 kind;
  i32 encoding;
  i32 repetition;  // version 1: the levels' encoding; version 2: their size
  i32 definition;
  i32 route;
  i32 has_checksum;
  u32 checksum;
  i64 place;  // the chunk's number and the page's, 32 bits each
  // From the plans.
  const u8* data;
  u64 address;  // of `data` in the heap, if it is kept
  i64* counts;  // under lists: its entries at each depth, which a scan turns into its first at each
  Stretch* stretches;  // if warps share its PLAIN byte arrays
  i64 chunk;
  // Set by the host as if no value were null, and then by the level kernels.
  i64 first_slot;
  i32 slots;
  i32 present;
  i32 values_start;
  i32 damaged;
};

// What one warp decodes: a page, or one of several equal ranges of a large one.
ABI struct Work {
  i32 page;
  i32 part;
  i32 parts;
};

ABI struct DecodeArgs {
  Report report;
  const Chunk* chunks;
  Page* pages;
  const Work* work;
};

// One page to decompress. The first `prefix` bytes, version 2's levels, are only copied.
ABI struct Inflation {
  const u8* from;
  u8* to;
  i32 from_size;
  i32 to_size;
  i32 prefix;
  i32 codec;
  i64 place;
  Stretch* stretches;  // if warps share it
  i32 surveys_through;  // the warps of this job and those before it, in each of two launches
  i32 blocks_through;
  i64 must_retry;
};

ABI struct InflateArgs {
  Report report;
  Inflation* jobs;
  i64 count;
};

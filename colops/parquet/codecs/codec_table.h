// The table of codecs. The planners in read/ use it directly, and Python through codec_table.py.
#pragma once
#include "../../native/results.h"
#include "../format/descriptors.cuh"

ABI enum CodecTrait {
  // Several warps can share a page, a block each. snappy.py launches that. Without it, a warp takes a whole page.
  SPLITS_INTO_BLOCKS = 1,
  // pyarrow's one-shot call, which is faster than its stream, refuses an output of the wrong size for this codec.
  PYARROW_CHECKS_SIZE = 2,
  // nvCOMP takes one gzip member only. So it gets a page only if the last 4 bytes give the whole uncompressed size.
  NVCOMP_NEEDS_SIZE_AT_END = 4,
  // nvCOMP may hang on what is not Zstd at all. So it gets a page only if that begins with Zstd's magic number.
  NVCOMP_NEEDS_ZSTD_MAGIC = 8,
};

// A codec with a `kernel` always uses it, on a GPU or on host threads. Any other uses nvCOMP where it can, and
// otherwise pyarrow on the host. colops does not read a codec that has neither a kernel nor a name in pyarrow.
ABI struct CodecInfo {
  i32 codec;
  const char* kernel;        // the KERNEL that decompresses it, which takes `DecompressArgs`
  const char* nvcomp_name;   // as in nvcompBatched<name>Decompress
  const char* pyarrow_name;
  i64 greatest_ratio;        // the most bytes that one compressed byte can give; a page that claims more is damaged
  u32 traits;
};

constexpr CodecInfo CODECS[] = {
    // codec, kernel, nvcomp_name, pyarrow_name, greatest_ratio, traits
    {UNCOMPRESSED, nullptr, nullptr, nullptr, 1, 0},
    {SNAPPY, "decompress_snappy", nullptr, nullptr, 22, SPLITS_INTO_BLOCKS},
    {GZIP, nullptr, "Gzip", "gzip", 1040, NVCOMP_NEEDS_SIZE_AT_END},
    {LZO, nullptr, nullptr, nullptr, 0, 0},
    {BROTLI, nullptr, nullptr, "brotli", 1 << 24, 0},
    {LZ4, "decompress_lz4", nullptr, nullptr, 256, 0},
    {ZSTD, nullptr, "Zstd", "zstd", 32768, PYARROW_CHECKS_SIZE | NVCOMP_NEEDS_ZSTD_MAGIC},
    {LZ4_RAW, "decompress_lz4", nullptr, nullptr, 256, 0},
};

// The size of arrays that a `Codec` indexes.
ABI constexpr int MAX_CODECS = 16;

constexpr bool is_indexed_by_codec() {
  for (size_t at = 0; at < std::size(CODECS); at++)
    if (CODECS[at].codec != i32(at)) return false;
  return std::size(CODECS) <= MAX_CODECS;
}
static_assert(is_indexed_by_codec(), "row n of CODECS must be for codec number n");

inline bool can_decompress(u32 codec) {
  return codec == UNCOMPRESSED || (codec < std::size(CODECS) && (CODECS[codec].kernel || CODECS[codec].pyarrow_name));
}

// The uncompressed sizes that decide where a page is decompressed. decompress.py chooses them for each read.
ABI struct DecompressLimits {
  i64 largest_on_device[MAX_CODECS];  // for each codec; larger pages go to the host
  i64 largest_for_one_warp;           // larger pages are split, if their codec SPLITS_INTO_BLOCKS
};

EXPORT i64 colops_codec_table() {
  return giving([] { results.add(std::vector(std::begin(CODECS), std::end(CODECS))); });
}

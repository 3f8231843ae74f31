// The table of codecs. The planners in read/ use it directly, and Python through codec_table.py.
#pragma once
#include "../../native/results.h"
#include "../format/descriptors.cuh"

// A codec with a `kernel` uses it on a GPU and on host threads alike. pyarrow decompresses any other, on the host.
// colops does not read a codec that has neither. Snappy and Zstd can also split a page into blocks, for many warps.
ABI struct CodecInfo {
  i32 codec;
  const char* kernel;  // the KERNEL in which a warp decompresses a whole page; it takes `DecompressArgs`
  const char* compression_kernel;  // it takes `CompressArgs`. Without one, or at a given level, pyarrow compresses
  const char* pyarrow_name;
  i64 greatest_ratio;  // the most bytes that one compressed byte can give; a page that claims more is damaged
  // About what one core decompresses while the device does a page of 1 MiB. The host takes reads that are too small
  // to give each of its cores more.
  i64 bytes_per_core;
  // How many batches a read keeps under way, each with its scratch. Three keep up with the bus, but a slow codec needs
  // more to fill the device. CUDA has eight hardware queues, and a ninth stream might queue behind the user's.
  i64 streams;
};

constexpr CodecInfo CODECS[] = {
    // codec, kernel, compression_kernel, pyarrow_name, greatest_ratio, bytes_per_core, streams
    {UNCOMPRESSED, nullptr, nullptr, nullptr, 1, 0, 3},
    {SNAPPY, "decompress_snappy", "compress_snappy", nullptr, 22, 0, 3},
    {GZIP, "decompress_gzip", nullptr, "gzip", 1040, 4 << 20, 4},
    {LZO, nullptr, nullptr, nullptr, 0, 0, 0},
    {BROTLI, nullptr, nullptr, "brotli", 1 << 24, 0, 3},
    {LZ4, "decompress_lz4", nullptr, nullptr, 256, 2 << 20, 4},
    {ZSTD, "decompress_zstd", "compress_zstd", "zstd", 32768, 0, 6},
    {LZ4_RAW, "decompress_lz4", "compress_lz4", nullptr, 256, 2 << 20, 4},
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
  i64 largest_on_device[MAX_CODECS];     // for each codec; larger pages go to the host
  i64 largest_for_one_warp[MAX_CODECS];  // larger pages are split into blocks
};

EXPORT i64 colops_codec_table() {
  return giving([] { results.add(std::vector(std::begin(CODECS), std::end(CODECS))); });
}

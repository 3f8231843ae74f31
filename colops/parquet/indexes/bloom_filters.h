// Asks the bloom filters of chunks for some values. A filter is a Thrift header, and then the blocks of
// format/bloom.cuh.
#pragma once
#include "../format/bloom.cuh"
#include "places.h"

struct BloomFilterHeader {
  i64 own_bytes = 0, filter_bytes = 0;

  // Returns whether it is sound, and names the one algorithm, hash and compression that the format has.
  bool parse(const u8* bytes, i64 size) {
    using Field = spec::BloomFilterHeader;
    Thrift in(bytes, size);
    int known_choices = 0;
    in.structure(Thrift::STRUCT, [&](i64 id, int type) {
      if (id == Field::numBytes) return in.read_into(filter_bytes, type);
      if (id < Field::algorithm || id > Field::compression) return false;
      in.structure(type,
                   [&](i64 choice, int) { return known_choices |= (choice == 1) << (id - Field::algorithm), false; });
      return true;
    });
    own_bytes = in.at - bytes;
    bool has_whole_blocks = filter_bytes > 0 && filter_bytes <= 0x7fffffff && filter_bytes % BLOOM_BLOCK_BYTES == 0;
    return in.ok() && known_choices == 0b111 && has_whole_blocks;
  }
};

// Reads only the header and one block for each hash. A filter that is absent or unsound may hold anything.
inline bool filter_may_hold(FileReader& reader, const IndexPlace& place, const std::vector<u64>& hashes) {
  constexpr u64 LONGEST_HEADER = 64;
  u8 bytes[LONGEST_HEADER];
  u64 room = place.limit - place.start, size = lesser(room, LONGEST_HEADER);
  BloomFilterHeader header;
  if (!room || reader.read(place.file, place.start, bytes, size) || !header.parse(bytes, size)) return true;
  if (u64(header.own_bytes + header.filter_bytes) > room) return true;
  return std::any_of(hashes.begin(), hashes.end(), [&](u64 hash) {
    u64 block = place.start + header.own_bytes + bloom_block_start(hash, header.filter_bytes);
    return reader.read(place.file, block, bytes, BLOOM_BLOCK_BYTES) || bloom_block_may_hold(bytes, hash);
  });
}

// Sets, for each place, whether its filter may hold any of the values, which lie end to end by `offsets`.
EXPORT i64 colops_probe_bloom_filters(const IndexPlace* places, i64 count, const u8* values, const i64* offsets,
                                      i64 value_count, u8* may_hold, i64 threads) {
  return guarded([&] {
    std::vector<u64> hashes;
    for (i64 at = 0; at < value_count; at++)
      hashes.push_back(xxh64(values + offsets[at], offsets[at + 1] - offsets[at]));
    parallel_ranges(count, threads, false, [&](i64 first, i64 last) {
      FileReader reader;
      for (i64 at = first; at < last; at++) may_hold[at] = filter_may_hold(reader, places[at], hashes);
    });
    return 0;
  });
}

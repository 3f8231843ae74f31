// LZ4: each sequence has a token with two 4-bit sizes, the literals, and a 2-byte offset. A size of 15
// goes on in further bytes, up to the first below 255. A block's last sequence has literals only.
//
// A page in the codec LZ4_RAW is one bare block. In the older codec LZ4, some writers store that too, and others
// store Hadoop's frames. A frame is its uncompressed size, and then as many blocks as make that size, each after its
// own compressed size. Those sizes are 4 bytes, big-endian.
//
// A warp owns one page.
#include "lz77.cuh"

struct Lz4 {
  static constexpr bool HAS_LITERALS_AND_MATCH = true;

  static INLINE Sequence parse_common(const u8* bytes, u32 room) {
    return room ? parse(bytes, room, false) : Sequence();
  }

  // Adds the further bytes of a size of 15. Returns false if they run past `room`, or the size past any page's.
  static INLINE bool extend(const u8* bytes, u32& at, u32 room, u32& size) {
    for (bool more = size == 15; more; more = bytes[at++] == 255) {
      if (at >= room || size > 0x7fffffff) return false;
      size += bytes[at];
    }
    return true;
  }

  static INLINE Sequence parse(const u8* bytes, u32 room, bool may_be_last) {
    u32 at = 1, literal = *bytes >> 4, match = *bytes & 15;
    if (!extend(bytes, at, room, literal) || literal > room - at) return {};
    u32 literal_start = at;
    at += literal;
    if (may_be_last && at == room) return {at, literal_start, literal};
    if (room - at < 2) return {};
    u32 offset = bytes[at] | bytes[at + 1] << 8;
    at += 2;
    return extend(bytes, at, room, match) ? Sequence{at, literal_start, literal, match + 4, offset} : Sequence();
  }
};

// Calls block(source, size, bytes made so far, capacity) for each block, which returns the bytes that it made or -1.
// Returns false unless the frames use up the input and fill the output exactly.
template <class F> INLINE bool decompress_hadoop_frames(const u8* from, i64 size, i64 capacity, F block) {
  i64 at = 0, made = 0;
  auto next_size = [&] {
    at += 4;
    return i64(from[at - 4]) << 24 | from[at - 3] << 16 | from[at - 2] << 8 | from[at - 1];
  };
  while (size - at >= 4) {
    i64 end = made + next_size();
    if (end > capacity) return false;
    while (made < end) {
      i64 stored = size - at >= 4 ? next_size() : size;
      i64 own = stored <= size - at ? block(from + at, stored, made, end - made) : -1;
      if (own < 0) return false;
      at += stored, made += own;
    }
  }
  return at == size && made == capacity;
}

KERNEL(decompress_lz4, DecompressArgs) {
  WARP_SCRATCH(Lz77Scratch, scratch);
  decompress_page(args.report, args.jobs[warp], OneWarp(), [&](const u8* from, i64 size, u8* to, i64 capacity) -> i64 {
    auto block = [&](const u8* at, i64 stored, i64 made, i64 room) {
      return Lz77Decoder<Lz4>{{scratch, to + made, u32(room)}, at, at + stored}.run();
    };
    bool is_framed = args.jobs[warp].codec == LZ4 && decompress_hadoop_frames(from, size, capacity, block);
    return is_framed ? capacity : block(from, size, 0, capacity);
  });
}

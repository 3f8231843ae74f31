// LZ4: each sequence has a token with two 4-bit sizes, the literals, and a 2-byte offset. A size of 15
// goes on in further bytes, up to the first below 255. A block's last sequence has literals only.
//
// LZ4_RAW is one bare block. The older codec LZ4 is that too from some writers, and from others Hadoop's
// frames: two big-endian 4-byte sizes, uncompressed and compressed, before each block.
#include "matches.cuh"

struct Lz4 {
  static constexpr bool HAS_BOTH = true;

  static INLINE Sequence parse_common(const u8* bytes, u32 room) { return room ? parse(bytes, room, false) : Sequence(); }

  // False if the size runs past the room, or past what a page can hold.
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

// Calls block(from, size, made before, capacity) for each frame. False unless they fill both sides exactly.
template <class F> INLINE bool each_hadoop_frame(const u8* from, i64 size, i64 capacity, F block) {
  auto big_endian = [](const u8* at) { return i64(at[0]) << 24 | at[1] << 16 | at[2] << 8 | at[3]; };
  i64 at = 0, made = 0;
  while (size - at >= 8) {
    i64 inflated = big_endian(from + at), stored = big_endian(from + at + 4);
    if (stored > size - at - 8 || inflated > capacity - made || !block(from + at + 8, stored, made, inflated)) return false;
    at += 8 + stored, made += inflated;
  }
  return at == size && made == capacity;
}

KERNEL(inflate_lz4, InflateArgs) {
  WARP_SCRATCH(MatchScratch, scratch);
  inflate_page(args.report, args.jobs[warp], [&](const u8* from, i64 size, u8* to, i64 capacity) -> i64 {
    auto block = [&](const u8* at, i64 stored, i64 made, i64 room) {
      return Matcher<Lz4>{scratch, at, at + stored, to + made, u32(room)}.run();
    };
    if (args.jobs[warp].codec == LZ4_RAW || !each_hadoop_frame(from, size, capacity, [](const u8*, i64, i64, i64) { return true; }))
      return block(from, size, 0, capacity);
    auto whole = [&](const u8* at, i64 stored, i64 made, i64 room) { return block(at, stored, made, room) == room; };
    return each_hadoop_frame(from, size, capacity, whole) ? capacity : -1;
  });
}

// LZ4: each sequence has a token with two 4-bit sizes, the literals, and a 2-byte offset. A size of 15
// goes on in further bytes, up to the first below 255. A block's last sequence has literals only.
//
// LZ4_RAW is one bare block. The older codec LZ4 is that too from some writers, and from others Hadoop's
// frames: an uncompressed size, and then blocks until that is made, each after its own size. Sizes are big-endian.
#include "lz77.cuh"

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

// block(from, size, made before, capacity) gives what it made, or -1. False unless the frames fill both sides exactly.
template <class F> INLINE bool inflate_hadoop_frames(const u8* from, i64 size, i64 capacity, F block) {
  i64 at = 0, made = 0;
  auto next_size = [&] { return at += 4, i64(from[at - 4]) << 24 | from[at - 3] << 16 | from[at - 2] << 8 | from[at - 1]; };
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

KERNEL(inflate_lz4, InflateArgs) {
  WARP_SCRATCH(MatchScratch, scratch);
  inflate_page(args.report, args.jobs[warp], [&](const u8* from, i64 size, u8* to, i64 capacity) -> i64 {
    auto block = [&](const u8* at, i64 stored, i64 made, i64 room) {
      return Matcher<Lz4>{scratch, at, at + stored, to + made, u32(room)}.run();
    };
    bool is_framed = args.jobs[warp].codec == LZ4 && inflate_hadoop_frames(from, size, capacity, block);
    return is_framed ? capacity : block(from, size, 0, capacity);
  });
}

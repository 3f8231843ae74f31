// Snappy: a varint with the output's size, then elements. The low two bits of an element's tag say
// whether it is a literal (0), or a copy whose offset takes 11, 16 or 32 bits.
#include "matches.cuh"

// What a tag says by itself. It declines literals above 60 bytes and 32-bit offsets.
struct SnappyTag {
  u8 size, literal_size, match_size;
  u16 offset, offset_mask;  // the bits in the tag, and those to take from the next two bytes

  constexpr SnappyTag(u32 tag = 3) : SnappyTag(tag & 3, tag >> 2) {}
  constexpr SnappyTag(u32 kind, u32 rest)
      : size(kind == 0 ? (rest < 60 ? rest + 2 : 0) : (kind + 1) & 3),
        literal_size(kind == 0 ? rest + 1 : 0),
        match_size(kind == 0 ? 0 : kind == 1 ? 4 + (rest & 7) : rest + 1),
        offset(kind == 0 ? 1 : kind == 1 ? rest >> 3 << 8 : 0),  // a literal's must only be safe
        offset_mask(kind == 0 ? 0 : kind == 1 ? 0xff : 0xffff) {}
};

struct SnappyTags {
  SnappyTag all[256];
  constexpr SnappyTags() {
    for (u32 tag = 0; tag < 256; tag++) all[tag] = SnappyTag(tag);
  }
};

struct Snappy {
  static constexpr bool HAS_BOTH = false;  // literals and a copy in one sequence

  // A core looks tags up, where branches would be mispredicted. Lanes compute them.
  static INLINE Sequence parse_common(const u8* at, u32 room) {
#ifdef __CUDACC__
    const SnappyTag tag(*at);
#else
    static constexpr SnappyTags TAGS;
    const SnappyTag& tag = TAGS.all[*at];
#endif
    u32 offset = tag.offset | ((at[1] | at[2] << 8) & tag.offset_mask);
    return {LANES == 1 || tag.size <= room ? tag.size : 0u, 1, tag.literal_size, tag.match_size, offset};
  }

  static INLINE u32 little_endian(const u8* at, u32 size) {
    u32 value = at[0];
    if (size > 1) value |= at[1] << 8;
    if (size > 2) value |= at[2] << 16;
    if (size > 3) value |= u32(at[3]) << 24;
    return value;
  }

  static INLINE Sequence parse(const u8* at, u32 room, bool) {
    u32 kind = *at & 3, rest = *at >> 2;
    if (kind == 0) {
      // Sizes above 60 follow the tag, in one to four bytes.
      u32 start = rest < 60 ? 1 : rest - 58;
      if (start > room) return {};
      u32 less_one = rest < 60 ? rest : little_endian(at + 1, start - 1);
      return less_one < room - start ? Sequence{start + less_one + 1, start, less_one + 1} : Sequence();
    }
    u32 size = kind == 3 ? 5 : kind + 1;
    if (size > room) return {};
    if (kind == 1) return {size, 0, 0, 4 + (rest & 7), rest >> 3 << 8 | at[1]};
    return {size, 0, 0, rest + 1, little_endian(at + 1, size - 1)};
  }
};

KERNEL(inflate_snappy, InflateArgs) {
  WARP_SCRATCH(MatchScratch, scratch);
  inflate_page(args.report, args.jobs[warp], [&](const u8* from, i64 size, u8* to, i64 capacity) -> i64 {
    const u8* end = from + size;
    u64 declared;
    if (!read_varint(from, end, declared) || declared > 0xffffffff) return -1;
    if (declared != u64(capacity)) return declared;
    return Matcher<Snappy>{scratch, from, end, to, u32(capacity)}.run();
  });
}

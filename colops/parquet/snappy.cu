// Snappy: a varint with the output's size, then elements. The low two bits of an element's tag say
// whether it is a literal (0), or a copy whose offset takes 11, 16 or 32 bits.
#include "matches.cuh"

struct Snappy {
  static constexpr bool HAS_BOTH = false;  // literals and a copy in one sequence

  // Declines literals above 60 bytes and 32-bit offsets. A literal's offset is 1, which is always safe.
  static INLINE Sequence parse_common(const u8* at, u32 room) {
    u32 tag = at[0], next = at[1] | at[2] << 8, kind = tag & 3, rest = tag >> 2;
    u32 is_literal = -u32(kind == 0), is_short = -u32(kind == 1);
    u32 literal = (rest + 1) & is_literal, size = kind + 1 + literal;
    u32 match = ((4 + (rest & 7)) & is_short) | ((rest + 1) & ~is_short & ~is_literal);
    u32 offset = ((rest >> 3 << 8 | (next & 255)) & is_short) | (next & ~is_short & ~is_literal) | (1 & is_literal);
    bool declined = (kind == 3) | (literal > 60) | (size > room);
    if (LANES == 1 && declined) return {};  // a branch, so that the next tag's place does not wait for this test
    return {declined ? 0 : size, 1, literal, match, offset};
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

// Compresses a *slice* of a page into literals and matches, for any codec of those. A warp owns one slice.
//
// Each step, every lane looks up one position in a hash table of earlier ones, and measures its match. The warp takes
// the first match, then the first after that, and so on. With one lane, that is the usual greedy search.
//
// A slice's output leaves out its first literal and its last. The host joins those with their neighbours' (see
// write/layout.h), so bytes that do not compress are never copied here.
#pragma once
#include "../format/bits.cuh"

// LZ4 wants a page to end in literals. They also let the search load a few bytes past any match.
constexpr int LAST_LITERALS = 12;

ABI struct Slice {
  i64 source;  // these two are offsets in the pages and in the output
  i64 target;
  i32 size;
  i32 history;      // how many bytes before it a match may begin in
  i32 match_limit;  // where matches must end
};

// Positions count from the start of the slice. Without a match, all of these are 0.
ABI struct CompressedSlice {
  i32 first_match;
  i32 first_match_size;
  i32 last_match_end;
  i32 size;
};

INLINE i64 compressed_bound(i64 size) { return size + size / 32 + 16; }

struct Lz77EncoderScratch {
  static constexpr int HASH_BITS = LANES == 1 ? 14 : 12, QUEUED = 32;
  struct Match {
    u16 literal_start, start, size, offset;
  };

  alignas(16) u16 positions[1 << HASH_BITS];
  Match queue[QUEUED];
  u32 literal_targets[QUEUED];
};

// `Format::before_literal` and `after_literal` write what the codec has around a literal, for it and the match after
// it.
template <class Format> class Lz77Encoder {
 public:
  INLINE Lz77Encoder(const Slice& slice, const u8* pages, u8* output, Lz77EncoderScratch& scratch)
      : data(pages + slice.source - slice.history),
        out(output + slice.target),
        history(slice.history),
        limit(history + slice.match_limit),
        scratch(scratch) {}

  INLINE CompressedSlice compress() {
    each(int(sizeof(scratch.positions) / 16), [&](int k) { ((u128*)scratch.positions)[k] = {}; });
    sync();
    for (u32 at = 0; at < history && limit >= history + LEAST_MATCH; at += LANES) remember(at + lane(), true);
    for (u32 at = anchor = history; at + LEAST_MATCH <= limit;) {
      // The longer that nothing has matched, the more is skipped.
      at = take_matches(at) ? greater(anchor, at + LANES) : at + LANES * (1 + (at - anchor) / 128);
      if (queued > scratch.QUEUED - divide_up<int>(LANES, LEAST_MATCH)) write_queue();
    }
    write_queue();
    result.last_match_end = anchor - history;
    return result;
  }

 private:
  static constexpr u32 LEAST_MATCH = 4, MEASURED_ALONE = 16, COPIED_ALONE = 24;

  const u8* data;
  u8* out;
  const u32 history, limit;
  Lz77EncoderScratch& scratch;
  CompressedSlice result = {};
  u32 anchor;  // where the last match ended
  int queued = 0;

  // Notes this lane's position, and gives the latest earlier one with the same hash.
  INLINE u32 remember(u32 own, bool has_room) {
    u32 hash = has_room ? load_unaligned32(data + own) * 0x9e3779b1 >> (32 - scratch.HASH_BITS) : ~0u;
    u32 same = lanes_with_same(hash), earlier = same & low_bits(lane());
    u32 found = !has_room ? own : earlier ? own - lane() + highest_one(earlier) : scratch.positions[hash];
    sync();
    if (has_room && same >> lane() == 1) scratch.positions[hash] = own;
    sync();
    return found;
  }

  // How many of the 8 bytes at two positions are the same, up to the limit.
  INLINE u32 common_bytes(u32 from, u32 at) const {
    if (at >= limit) return 0;
    return lesser<u32>(zero_low_bytes(load_unaligned64(data + from) ^ load_unaligned64(data + at)), limit - at);
  }

  INLINE u32 extended(u32 from, u32 at, u32 size) const {
    for (;; size += 8 * LANES) {
      u32 own = common_bytes(from + size + 8 * lane(), at + size + 8 * lane());
      if (u32 ended = ballot(own < 8)) return size + 8 * lowest_one(ended) + shuffle(own, lowest_one(ended));
    }
  }

  // Queues matches that begin in the next LANES positions. Returns whether there were any.
  INLINE bool take_matches(u32 at) {
    u32 own = at + lane(), from = remember(own, own + LEAST_MATCH <= limit);
    u32 size = from < own ? common_bytes(from, own) : 0;
    if (size == 8) size += common_bytes(from + 8, own + 8);
    u32 all = ballot(size >= LEAST_MATCH);
    for (u32 left = all; left; left &= ~low_bits(lesser(anchor - at, 32u))) {
      u32 first = lowest_one(left), start = at + first, source = shuffle(from, first), whole = shuffle(size, first);
      if (whole == MEASURED_ALONE) whole = extended(source, start, whole);
      once([&] { scratch.queue[queued] = {u16(anchor), u16(start), u16(whole), u16(start - source)}; });
      queued++, anchor = start + whole;
    }
    return all;
  }

  // A lane writes one match, with the literal before it if that is short.
  INLINE void write_queue() {
    sync();
    bool opens_slice = queued && !result.size;
    if (opens_slice)
      result.first_match = scratch.queue[0].start - history, result.first_match_size = scratch.queue[0].size;
    auto literal_of = [&](int k) -> u32 {
      return opens_slice && !k ? 0 : scratch.queue[k].start - scratch.queue[k].literal_start;
    };
    auto write = [&](int k, u8* to) {
      auto match = scratch.queue[k];
      ByteWriter writer = {to};
      u32 literal = literal_of(k);
      if (!opens_slice || k) Format::before_literal(writer, literal, match.size);
      if (to && literal <= COPIED_ALONE) copy_alone(to + writer.size, data + match.literal_start, literal);
      else if (to) scratch.literal_targets[k] = to + writer.size - out;
      writer.size += literal;
      Format::after_literal(writer, match.size, match.offset);
      return i32(writer.size);
    };
    result.size = scan(
        queued, result.size, [&](int k) { return write(k, nullptr); }, [&](int k, i32 at, i32) { write(k, out + at); });
    sync();
    for (u32 left = vote(queued, [&](int k) { return literal_of(k) > COPIED_ALONE; }); left; left &= left - 1) {
      int k = lowest_one(left);
      copy_bytes(out + scratch.literal_targets[k], data + scratch.queue[k].literal_start, literal_of(k));
    }
    queued = 0;
    sync();
  }
};

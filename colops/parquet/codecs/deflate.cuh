// Deflate (RFC 1951): a run of blocks, each stored, or coded with two prefix codes. One code has literal bytes, the
// lengths of matches and the end of the block. The other has the matches' offsets. Bits are packed lowest first.
//
// A block does not say how long it is, so a warp owns a whole stream. Every lane decodes the same symbols, and the
// lanes then make the output together, 32 matches at a time (see lz77.cuh).
#pragma once
#include "lz77.cuh"
#include "match.cuh"

// Reads bits from memory. Beyond the end it gives zeros, so callers check `bytes_used` once they are done.
class ForwardBits {
 public:
  INLINE ForwardBits(const u8* bytes, u32 size, u32 start) : bytes(bytes), size(size), next(start) {
    if (LANES == 1) return;
    u32 unaligned = -u64(bytes + start) % 4;
    held = load_exactly(unaligned), count = 8 * unaligned, next += unaligned;
    load_ahead();
  }

  // Afterwards at least 32 bits are held. A GPU loads each word one turn early, so that it need not wait for it.
  INLINE void refill() {
    if (LANES == 1) {
      held |= (next + 8 <= size ? load_unaligned64(bytes + next) : load_exactly(8)) << count;
      next += (63 - count) / 8, count |= 56;
    } else if (count < 32) {
      held |= u64(ahead) << count;
      next += 4, count += 32;
      load_ahead();
    }
  }

  INLINE u32 peek() const { return held; }
  INLINE void drop(u32 bits) { held >>= bits, count -= bits; }
  INLINE u32 take(u32 bits) {
    u32 value = peek() & low_bits(bits);
    drop(bits);
    return value;
  }
  INLINE u32 refill_and_take(u32 bits) { return refill(), take(bits); }

  // It counts a byte of which only some bits were taken.
  INLINE i64 bytes_used() const { return next - count / 8; }

 private:
  const u8* bytes;
  i64 size, next;  // `next` is the first byte that is not held
  u64 held = 0;
  u32 count = 0, ahead = 0;

  INLINE u64 load_exactly(i64 most) const { return next < size ? load_bytes(bytes + next, lesser(most, size - next)) : 0; }
  INLINE void load_ahead() { ahead = next + 4 <= size ? load((const u32*)(bytes + next)) : load_exactly(4); }
};

// What a code stands for: a number that is `high` with `extra_bits` more from the stream appended.
struct DeflateSymbol {
  // No number has this many extra bits, so they mark the other kinds of symbol.
  static constexpr u32 LITERAL = 15, SPECIAL = 14, END_OF_BLOCK = 0, INVALID = 1;
  u16 packed;

  static INLINE DeflateSymbol of(u32 high, u32 extra_bits) { return {u16(extra_bits << 4 | high << 8)}; }
  INLINE u32 code_bits() const { return packed & 15; }
  INLINE u32 extra_bits() const { return packed >> 4 & 15; }
  INLINE u32 high() const { return packed >> 8; }

  // A length less 3, after the 256 literals and the end of a block. Each four codes have one more extra bit.
  static INLINE DeflateSymbol of_literal_or_length(u32 number) {
    if (number < 256) return of(number, LITERAL);
    if (number == 256 || number > 285) return of(number == 256 ? END_OF_BLOCK : INVALID, SPECIAL);
    u32 code = number - 257;
    return number == 285 ? of(255, 0) : code < 8 ? of(code, 0) : of(4 + code % 4, code / 4 - 1);
  }

  // An offset less 1. Each two codes have one more extra bit.
  static INLINE DeflateSymbol of_offset(u32 code) {
    return code >= 30 ? of(INVALID, SPECIAL) : code < 4 ? of(code, 0) : of(2 + code % 2, code / 2 - 1);
  }
};

// A prefix code in which codes of one length count up in the order of their symbols. A code's first bit is its highest.
template <int TABLE_BITS, int MAX_SYMBOLS> class PrefixCode {
 public:
  // `lengths` has the bits of each symbol's code, or 0. Returns false if there are more codes than those allow.
  template <class Meaning> INLINE bool build(const u8* lengths, int symbols, Meaning meaning) {
    sync();
    each(1 << TABLE_BITS, [&](int k) { table[k] = {}; });
    once([&] { sort_symbols(lengths, symbols, meaning); });
    sync();
    if (is_oversubscribed) return false;
    each(int(ends[TABLE_BITS]), [&](int k) {
      u32 bits = sorted[k].code_bits(), code = first_codes[bits] + k - ends[bits - 1];
      for (u32 at = reverse_bits(code) >> (32 - bits); at < 1 << TABLE_BITS; at += 1 << bits) table[at] = sorted[k];
    });
    sync();
    return true;
  }

  INLINE DeflateSymbol decode(ForwardBits& stream) const {
    stream.refill();
    DeflateSymbol symbol = table[stream.peek() & low_bits(TABLE_BITS)];
    if (!symbol.packed) symbol = find_long_code(reverse_bits(stream.peek()));
    stream.drop(symbol.code_bits());
    return symbol;
  }

 private:
  static constexpr int MAX_BITS = 15;

  DeflateSymbol table[1 << TABLE_BITS];  // for the next bits of the stream; zero if they begin a longer code
  DeflateSymbol sorted[MAX_SYMBOLS];     // in the order of their codes
  u16 first_codes[MAX_BITS + 1], ends[MAX_BITS + 1];  // for each length; `ends` is a place in `sorted`
  bool is_oversubscribed;

  template <class Meaning> INLINE void sort_symbols(const u8* lengths, int symbols, Meaning meaning) {
    for (int bits = 0; bits <= MAX_BITS; bits++) ends[bits] = 0;
    for (int k = 0; k < symbols; k++) ends[lengths[k]]++;
    u32 code = 0, start = 0;
    ends[0] = 0;
    for (int bits = 1; bits <= MAX_BITS; bits++) {
      u32 count = ends[bits];
      first_codes[bits] = code *= 2, ends[bits] = start;
      code += count, start += count;
    }
    is_oversubscribed = code > 1 << MAX_BITS;
    for (int k = 0; k < symbols; k++)
      if (lengths[k]) sorted[ends[lengths[k]]++] = {u16(meaning(k).packed | lengths[k])};
  }

  INLINE DeflateSymbol find_long_code(u32 next_bits) const {
#pragma unroll 1
    for (int bits = TABLE_BITS + 1; bits <= MAX_BITS; bits++) {
      u32 rank = (next_bits >> (32 - bits)) - first_codes[bits];
      if (rank < u32(ends[bits] - ends[bits - 1])) return sorted[ends[bits - 1] + rank];
    }
    return DeflateSymbol::of(DeflateSymbol::INVALID, DeflateSymbol::SPECIAL);
  }
};

struct DeflateScratch {
  static constexpr int LITERAL_SYMBOLS = 288, OFFSET_SYMBOLS = 32, LENGTH_SYMBOLS = 19;

  Lz77Scratch output;  // its window holds the literals that are waiting to be written
  PrefixCode<10, LITERAL_SYMBOLS> literals;
  PrefixCode<8, OFFSET_SYMBOLS> offsets;  // it first holds the code in which the others' lengths are written
  u8 lengths[LITERAL_SYMBOLS + OFFSET_SYMBOLS];
};

class DeflateDecoder {
 public:
  INLINE DeflateDecoder(DeflateScratch& scratch, const u8* in, u32 size, u32 start, u8* out, u32 capacity)
      : scratch(scratch), in(in), size(size), stream(in, size, start), output{scratch.output, out, capacity} {}

  // Returns false for damage.
  INLINE bool run() {
    enum { STORED, FIXED_CODES, DESCRIBED_CODES };
    for (bool is_last = false; !is_last;) {
      is_last = stream.refill_and_take(1);
      u32 kind = stream.take(2);
      if (kind > DESCRIBED_CODES) return false;
      if (!(kind == STORED ? copy_stored() : build_codes(kind == FIXED_CODES) && decode_block())) return false;
      if (bytes_used() > size) return false;
    }
    return true;
  }

  INLINE u32 bytes_made() const { return made; }
  INLINE i64 bytes_used() const { return stream.bytes_used(); }

 private:
  DeflateScratch& scratch;
  const u8* in;
  u32 size;
  ForwardBits stream;
  Lz77Output output;
  u32 made = 0;                                     // the bytes of output, those that are waiting included
  u32 waiting_literals = 0, waiting_sequences = 0;  // one lane writes at once, and has none

  // A stored block begins at a whole byte, with its size and the complement of that, in 2 bytes each.
  INLINE bool copy_stored() {
    i64 start = bytes_used() + 4;
    if (start > size) return false;
    u32 sizes = load_bytes(in + start - 4, 4), count = sizes & 0xffff;
    if (count != ~sizes >> 16 || count > size - start || count > output.capacity - made) return false;
    copy_bytes(output.out + made, in + start, count);
    output.done = made += count;
    stream = ForwardBits(in, size, start + count);
    return true;
  }

  INLINE bool build_codes(bool are_fixed) {
    u32 literal_symbols = DeflateScratch::LITERAL_SYMBOLS, offset_symbols = DeflateScratch::OFFSET_SYMBOLS;
    if (are_fixed) {
      each(literal_symbols + offset_symbols,
           [&](u32 k) { scratch.lengths[k] = k < 144 ? 8 : k < 256 ? 9 : k < 280 ? 7 : k < literal_symbols ? 8 : 5; });
    } else {
      literal_symbols = 257 + stream.take(5), offset_symbols = 1 + stream.take(5);
      if (!read_lengths(literal_symbols + offset_symbols)) return false;
    }
    return scratch.literals.build(scratch.lengths, literal_symbols, DeflateSymbol::of_literal_or_length) &&
           scratch.offsets.build(scratch.lengths + literal_symbols, offset_symbols, DeflateSymbol::of_offset);
  }

  // The lengths of both codes are written in a third code, whose own lengths come first, the likeliest leading.
  INLINE bool read_lengths(u32 count) {
    constexpr u32 REPEAT_LAST = 16, FEW_ZEROS = 17;
    u32 given = 4 + stream.take(4);
    for (u32 k = 0; k < DeflateScratch::LENGTH_SYMBOLS; k++) {
      // The order is 16, 17, 18, 0, and then outwards from 8: 8, 7, 9, 6, 10 and so on.
      u32 symbol = k < 3 ? 16 + k : k == 3 ? 0 : k % 2 ? 9 - k / 2 : 6 + k / 2;
      u32 length = k < given ? stream.refill_and_take(3) : 0;
      once([&] { scratch.lengths[symbol] = length; });
    }
    auto itself = [](u32 symbol) { return DeflateSymbol::of(symbol, 0); };
    if (!scratch.offsets.build(scratch.lengths, DeflateScratch::LENGTH_SYMBOLS, itself)) return false;
    for (u32 at = 0, length = 0, repeats; at < count; at += repeats) {
      DeflateSymbol symbol = scratch.offsets.decode(stream);
      u32 code = symbol.high();
      if (code < REPEAT_LAST) length = code, repeats = 1;
      else if (code == REPEAT_LAST) repeats = 3 + stream.take(2);
      else length = 0, repeats = code == FEW_ZEROS ? 3 + stream.take(3) : 11 + stream.take(7);
      if (symbol.extra_bits() || (code == REPEAT_LAST && !at) || repeats > count - at) return false;
      each(repeats, [&](u32 k) { scratch.lengths[at + k] = length; });
    }
    return true;
  }

  INLINE u32 number_of(DeflateSymbol symbol) { return symbol.high() << symbol.extra_bits() | stream.take(symbol.extra_bits()); }

  INLINE bool decode_block() {
    // The last place among the 32 sequences is kept for the literals that end a round.
    for (bool has_ended = false; !has_ended; write_waiting()) {
      while (waiting_sequences < 31 && waiting_literals < Lz77Scratch::WINDOW_BYTES) {
        DeflateSymbol symbol = scratch.literals.decode(stream);
        if (symbol.extra_bits() == DeflateSymbol::LITERAL) {
          if (made == output.capacity) return false;
          add_literal(symbol.high());
        } else if (symbol.extra_bits() == DeflateSymbol::SPECIAL) {
          if (symbol.high() == DeflateSymbol::INVALID) return false;
          has_ended = true;
          break;
        } else {
          u32 length = number_of(symbol) + 3;
          symbol = scratch.offsets.decode(stream);
          u32 offset = number_of(symbol) + 1;
          if (symbol.extra_bits() == DeflateSymbol::SPECIAL || offset > made || length > output.capacity - made) return false;
          add_match(length, offset);
        }
      }
    }
    return true;
  }

  INLINE void add_literal(u8 byte) {
    if (LANES == 1) output.out[made] = byte;
    else once([&] { ((u8*)scratch.output.window)[waiting_literals] = byte; });
    made++, waiting_literals += LANES > 1;
  }

  INLINE void add_match(u32 length, u32 offset) {
    if (LANES == 1) copy_match_alone(output.out + made, offset, length, output.out + output.capacity);
    else once([&] { output.note_sequence(waiting_sequences, made, length, offset, waiting_literals - made); });
    made += length, waiting_sequences += LANES > 1;
  }

  INLINE void write_waiting() {
    if (LANES == 1) return;
    add_match(0, 0);
    output.make_sequences(waiting_sequences, (const u8*)scratch.output.window, made);
    waiting_literals = waiting_sequences = 0;
  }
};

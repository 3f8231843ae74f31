// FSE, the entropy code of Zstd's sequences and Huffman weights. One lane builds a table.
//
// A decoder is in one of 2^log *states*. Each state has a symbol, and says how many bits give the next state. A table
// is described by the number of states that each symbol has. States are numbered from 2^log here, so that the next one
// is just some bits appended to a number in the table.
#pragma once
#include "../../../native/memory.cuh"

// What a state decodes to, and how to leave it. Its symbol stands for `value_high` with `value_bits` more appended.
struct FseState {
  u32 packed;

  INLINE u32 value_bits() const { return packed & 31; }
  INLINE u32 next_bits() const { return u8(packed >> 8); }
  INLINE u32 value_high() const { return packed >> 16 & 63; }
  INLINE u32 next_high() const { return packed >> 22; }
};

struct FseCounts {
  static constexpr int MAX_SYMBOLS = 53;
  static constexpr int RARE = -1;  // such a symbol has one state, at the end of the table

  short counts[MAX_SYMBOLS];
  int symbols = 0, log = 0;

  // Reads a description from [at, end), and moves `at` past it. Returns false for damage.
  INLINE bool read(const u8*& at, const u8* end, int max_symbols, int max_log) {
    u32 bit = 0, size = end - at;
    auto peek = [&](int n) {
      u32 byte = lesser(bit / 8, size);
      return u32(load_bytes(at + byte, lesser(size - byte, 3u)) >> bit % 8) & low_bits(n);
    };
    log = peek(4) + 5, bit = 4, symbols = 0;
    if (log > max_log) return false;
    for (u32 left = 1 << log; left;) {
      if (symbols >= max_symbols) return false;
      // The count plus one is at most left + 1. The codes that this leaves unused let small counts save a bit.
      int bits = highest_one(left + 1);
      u32 short_codes = low_bits(bits + 1) - (left + 1), value = peek(bits);
      if (value >= short_codes) {
        value = peek(++bits);
        if (value >> (bits - 1)) value -= short_codes;
      }
      bit += bits;
      counts[symbols++] = int(value) - 1;
      left -= value ? value - 1 : 1;
      // After a count of zero, groups of two bits say how many more follow.
      for (u32 zeros = value == 1 ? 3 : 0; zeros == 3; bit += 2) {
        zeros = peek(2);
        if (symbols + int(zeros) > max_symbols) return false;
        for (u32 k = 0; k < zeros; k++) counts[symbols++] = 0;
      }
    }
    if (divide_up(bit, 8u) > size) return false;
    at += divide_up(bit, 8u);
    return true;
  }

  // Fills 2^log states, and uses up the counts. Symbol s stands for 2^bits_of(s) values, which follow on from those of
  // the symbol before it.
  template <class Bits> INLINE void build(FseState* states, u32 first_value, Bits bits_of) {
    u32 size = 1 << log, common_end = size, step = size / 2 + size / 8 + 3, at = 0, value = first_value;
    for (int symbol = 0; symbol < symbols; symbol++) common_end -= counts[symbol] == RARE;
    // For now a state has its symbol in the place of `next_high`.
    for (u32 symbol = 0, rare_at = size; symbol < u32(symbols); symbol++) {
      u32 bits = bits_of(symbol), packed = bits | value >> bits << 16 | symbol << 22;
      int count = counts[symbol];
      value += 1u << bits;
      if (count == RARE) states[--rare_at] = {packed}, counts[symbol] = 1;
      for (int k = 0; k < count; k++) {
        states[at] = {packed};
        do at = (at + step) & (size - 1);
        while (at >= common_end);
      }
    }
    for (u32 state = 0; state < size; state++) {
      u32 packed = states[state].packed, next_high = counts[packed >> 22]++;
      states[state] = {(packed & low_bits(22)) | (log - highest_one(next_high)) << 8 | next_high << 22};
    }
  }
};

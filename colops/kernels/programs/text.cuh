// Searches and measures one string, on one lane. None of this reads past the string's ends, even if it is not UTF-8.
#pragma once
#include "../heaps/value_bytes.cuh"

constexpr u64 EACH_BYTE = 0x0101010101010101ull, TOP_BITS = 0x8080808080808080ull;

INLINE bool has_at(ValueBytes text, u32 at, ValueBytes part) {
  return ValueBytes{text.bytes + at, part.size}.equals(part);
}

INLINE bool starts_with(ValueBytes text, ValueBytes part) { return text.size >= part.size && has_at(text, 0, part); }

INLINE bool ends_with(ValueBytes text, ValueBytes part) {
  return text.size >= part.size && has_at(text, text.size - part.size, part);
}

// A text to look for, with its first eight bytes at hand.
struct Needle {
  ValueBytes part;
  u64 head, head_mask;

  INLINE Needle(ValueBytes part)
      : part(part), head(part.word(0)), head_mask(part.size < 8 ? (1ull << 8 * part.size) - 1 : ~0ull) {}

  // Tests eight places at a time for the first two bytes, and compares more only where those are.
  INLINE bool is_in(ValueBytes text) const {
    if (text.size < part.size || !part.size) return !part.size;
    u64 first = u8(head) * EACH_BYTE, second = u8(head >> 8) * EACH_BYTE, next = text.word(0);
    for (u32 at = 0, last = text.size - part.size; at <= last; at += 8) {
      u64 word = next;
      next = text.word(at + 8);
      u64 differences = (word ^ first) | (part.size > 1 ? (word >> 8 | next << 56) ^ second : 0);
      // This marks every byte that is zero, and perhaps some after one.
      for (u64 marks = (differences - EACH_BYTE) & ~differences & TOP_BITS; marks; marks &= marks - 1) {
        u32 skipped = zero_low_bytes(marks), place = at + skipped;
        u64 there = word >> 8 * skipped | next << (63 - 8 * skipped) << 1;
        if (place <= last && (there & head_mask) == head && (part.size <= 8 || has_at(text, place, part))) return true;
      }
    }
    return false;
  }
};

INLINE bool continues_character(u8 byte) { return (byte & 0xc0) == 0x80; }

INLINE u32 next_character(ValueBytes text, u32 at) {
  for (at++; at < text.size && continues_character(text.bytes[at]);) at++;
  return at;
}

INLINE u32 count_characters(ValueBytes text) {
  u32 count = text.size;
  for (u32 at = 0; at < text.size; at += 8) {
    u64 word = text.word(at), continuing = word & ~(word << 1) & TOP_BITS;
    count -= (continuing >> 7) * EACH_BYTE >> 56;
  }
  return count;
}

// Returns where a character starts, or the nearer end of the text. A negative number counts from the end.
INLINE u32 start_of_character(ValueBytes text, i64 number) {
  u32 at = number < 0 ? text.size : 0;
  for (; number > 0 && at < text.size; number--) at = next_character(text, at);
  while (number < 0 && at) number += !continues_character(text.bytes[--at]);
  return at;
}

// A pattern of LIKE is a list of bytes and of these two.
ABI enum Wildcard { ANY_CHARACTER = 256, ANY_TEXT };

// After a mismatch, only the latest ANY_TEXT needs to take more, so the time is at most the product of the two sizes.
NOINLINE inline bool is_like(ValueBytes text, const u16* tokens, i64 count, bool is_utf8) {
  auto after = [&](u32 at) { return is_utf8 ? next_character(text, at) : at + 1; };
  i64 token = 0, retry_token = -1;
  for (u32 at = 0, retry_at = 0; at < text.size;) {
    int wanted = token < count ? tokens[token] : -1;
    if (wanted == ANY_TEXT) retry_token = ++token, retry_at = at;
    else if (wanted == ANY_CHARACTER) token++, at = after(at);
    else if (wanted == text.bytes[at]) token++, at++;
    else if (retry_token < 0) return false;
    else token = retry_token, at = retry_at = after(retry_at);
  }
  while (token < count && tokens[token] == ANY_TEXT) token++;
  return token == count;
}

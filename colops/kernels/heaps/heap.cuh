// The rows that point into a heap (see layout/storage.py), and how a kernel resolves their heap addresses.
#pragma once
#include "../../native/memory.cuh"

// A string is 16 bytes: its size, then all its bytes padded with zeros if they fit in 12, or else its
// first four and its heap address.
ABI constexpr int INLINE_BYTES = 12;
ABI constexpr i64 LONGEST_VALUE = 2147483647;

INLINE u32 size_of(u128 view) { return u32(view.low); }

INLINE u128 make_view(const u8* bytes, u32 size, u64 address) {
  if (size > INLINE_BYTES) return {size | u64(load_unaligned32(bytes)) << 32, address};
  u128 view = {size, 0};
  if (size >= 4) {
    view.low |= u64(load_unaligned32(bytes)) << 32;
    // These loads end at the string's last byte, and what they repeat is shifted out.
    if (size >= 8) view.high = load_unaligned64(bytes + size - 8) >> (12 - size) * 8;
    else view.high = u64(load_unaligned32(bytes + size - 4)) >> (8 - size) * 8;
  } else {
    for (u32 k = 0; k < size; k++) view.low |= u64(bytes[k]) << (32 + 8 * k);
  }
  return view;
}

// A list is 16 bytes too: the heap addresses of its first item and of the one after its last.
INLINE i64 items_in(u128 list) { return list.high - list.low; }

// Adding `shift` to an address in a segment gives a pointer to bytes, or a row among the concatenated items.
ABI struct Segment {
  u64 first;
  u64 shift;
};

ABI struct Segments {
  const Segment* table;  // sorted; null if there is at most one
  i64 count;
  u64 only_shift;  // used where there is no table
};

INLINE u64 resolve(const Segments& segments, u64 address) {
  if (!segments.table) return address + segments.only_shift;
  i64 low = 0;
  for (i64 high = segments.count; high - low > 1;) {
    i64 middle = (low + high) / 2;
    if (load(&segments.table[middle].first) <= address) low = middle;
    else high = middle;
  }
  return address + load(&segments.table[low].shift);
}

// A string's bytes. `at` is where its view lies, since a short string's bytes are in there.
INLINE const u8* bytes_of(const Segments& segments, const u128* at, u128 view) {
  return size_of(view) <= INLINE_BYTES ? (const u8*)at + 4 : (const u8*)resolve(segments, view.high);
}

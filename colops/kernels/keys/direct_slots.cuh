// Integer keys that lie close together, as ids and dates do, need no hash and never collide. If their range fits the
// hash table, each has the slot at its distance from the least, and null the slot after the greatest's.
#pragma once
#include "../primitives/hash_slots.cuh"
#include "row_key.cuh"

// The keys' low 64 bits, taken as signed and with the sign flipped. The least is inverted, so that both start as 0.
ABI struct KeyRange {
  u64 greatest;
  u64 inverted_least;
};

INLINE KeyRange* range_after(const HashShape& shape, const void* slots) {
  return (KeyRange*)((u32*)slots + (1ull << shape.hash_bits));
}

struct DirectSlots {
  u64 least = 0, span = 0;
  bool are_used = false;

  // Takes the range as read(address) gives it.
  template <class Read> INLINE DirectSlots(const HashShape& shape, const void* slots, Read read) {
    if (!shape.has_range) return;
    const KeyRange* range = range_after(shape, slots);
    least = ~read(&range->inverted_least), span = read(&range->greatest) - least;
    are_used = span < (1ull << shape.hash_bits) - 1;
  }
  INLINE DirectSlots(const HashShape& shape, const void* slots)
      : DirectSlots(shape, slots, [](const u64* at) { return load(at); }) {}

  // Returns a value's slot, or -1 if it is outside the range.
  INLINE i64 slot_of(const KeyValue& value) const {
    u64 distance = (KeyColumn::limb(value, 0) ^ TOP_BIT) - least;
    return value.is_null ? i64(span + 1) : distance <= span ? i64(distance) : -1;
  }
};

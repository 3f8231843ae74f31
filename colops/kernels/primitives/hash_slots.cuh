// A hash table of rows, which many warps fill at once. A slot names only a row, so the caller hashes and compares them.
//
// The table is at most half full, probing is linear, and the hash is seeded, so no pattern of values is slow.
// An empty slot is 0. Any other has a *claim* in its low bits: a row's number, counted so that the row to keep has the
// greatest. The bits to spare are a *tag* from the hash, so that most other rows are passed over without being read.
#pragma once
#include "../../native/memory.cuh"

ABI struct HashShape {
  u64 seed;  // random; no result depends on it
  i64 rows;
  i32 slot_width;  // 4 or 8 bytes; the type T below has this size
  i32 hash_bits;
  i32 claim_bits;
  i32 keeps_first;  // of equal rows; otherwise the last is kept
  i32 has_range;    // the slots are followed by a `KeyRange` (see keys/direct_slots.cuh)
};

INLINE u64 claim_of(const HashShape& shape, i64 row) { return shape.keeps_first ? shape.rows - row : row + 1; }

INLINE i64 row_in_slot(const HashShape& shape, u64 slot) {
  i64 claim = slot & ((1ull << shape.claim_bits) - 1);
  return shape.keeps_first ? shape.rows - claim : claim - 1;
}

// Returns the first slot that is empty or whose row passes is_equal(row). `seen` is set to what read(slot) found there.
template <class T, class Read, class IsEqual>
INLINE T* probe(const HashShape& shape, T* slots, u64 hash, T& seen, Read read, IsEqual is_equal) {
  auto tag_of = [&](u64 slot) { return slot >> shape.claim_bits; };
  // Tags come from the hash's low end, so places come from its high end.
  u64 mask = (1ull << shape.hash_bits) - 1;
  for (u64 at = hash >> (64 - shape.hash_bits);; at = (at + 1) & mask) {
    // The lanes all pass the other tags first, and so compare their rows together.
    while ((seen = read(slots + at)) && tag_of(seen) != tag_of(T(hash << shape.claim_bits))) at = (at + 1) & mask;
    if (!seen || is_equal(row_in_slot(shape, seen))) return slots + at;
  }
}

// Adds a row, and returns its slot. If an equal row is there, the one of the two that is not kept goes to drop(row).
template <class T, class IsEqual, class Drop>
INLINE T* claim_slot(const HashShape& shape, T* slots, i64 row, u64 hash, IsEqual is_equal, Drop drop) {
  T seen, mine = hash << shape.claim_bits | claim_of(shape, row);
  // Reading first keeps a run of equal rows from queueing at one slot's atomics. An earlier value will do: a slot never
  // changes its key, and its claim only rises.
  auto take_if_empty = [&](T* at) {
    T there = cached_read(at);
    return there ? there : atomic_swap_if(at, T(0), mine);
  };
  T* slot = probe(shape, slots, hash, seen, take_if_empty, is_equal);
  if (!seen) return slot;
  if (seen < mine) seen = atomic_max(slot, mine);
  drop(row_in_slot(shape, lesser(seen, mine)));
  return slot;
}

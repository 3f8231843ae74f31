// Hashes the keys of rows and tests them for equality, also across types, and so finds them in a hash table.
#pragma once
#include "direct_slots.cuh"

// Mixes a row's key into `hash`, and returns whether it has a null. Equal numbers hash alike whatever their widths.
INLINE bool hash_key(const RowKey& key, i64 row, u64& hash) {
  bool has_null = false;
  for (i64 number = 0; number < key.columns; number++) {
    KeyColumn column(key, number);
    KeyValue value = column.at(row);
    if (value.is_null) {
      hash = hash_in(hash, ~hash >> 1), has_null = true;
    } else if (column.holds_bytes()) {
      if (value.bytes) hash = hash_in_bytes(hash, value);
      else hash = hash_in(hash_in(hash, value.head), u64(value.size) << 32 | value.tail);
    } else if (!value.bytes) {
      hash = hash_in(hash, column.kind == FLOAT_KEY ? column.double_rank(value) : value.head);
    } else {
      int limbs = value.size / 8;
      while (limbs > 1 && i64(column.limb(value, limbs - 1)) == i64(column.limb(value, limbs - 2)) >> 63) limbs--;
      for (int k = 0; k < limbs; k++) hash = hash_in(hash, column.limb(value, k));
    }
  }
  return has_null;
}

INLINE bool same_value(const KeyColumn& a_column, const KeyValue& a, const KeyColumn& b_column, const KeyValue& b) {
  if (a.is_null || b.is_null) return a.is_null == b.is_null;
  if (a_column.kind == FLOAT_KEY) return a_column.double_rank(a) == b_column.double_rank(b);
  // A signed and an unsigned integer with the same bits are equal unless the top one is set.
  if (!a.bytes && !b.bytes)
    return a.head == b.head && a.tail == b.tail && a.size == b.size &&
           (a_column.kind == b_column.kind || a.head < TOP_BIT);
  bool are_bytes = a_column.holds_bytes();
  if (are_bytes && a.size != b.size) return false;
  for (int k = 0; 8 * i64(k) < greater(a.size, b.size); k++)
    if (are_bytes ? KeyColumn::bytes_word(a, k) != KeyColumn::bytes_word(b, k)
                  : KeyColumn::limb(a, k) != KeyColumn::limb(b, k))
      return false;
  return true;
}

INLINE bool same_key(const RowKey& a_key, i64 a_row, const RowKey& b_key, i64 b_row) {
  for (i64 number = 0; number < a_key.columns; number++) {
    KeyColumn a(a_key, number), b(b_key, number);
    if (!same_value(a, a.at(a_row), b, b.at(b_row))) return false;
  }
  return true;
}

// Returns the row of `indexed` that the slots keep for a sought row's key, or -1.
template <class T>
INLINE i64 find_key(const HashShape& shape, const T* slots, const RowKey& indexed, const RowKey& sought, i64 row,
                    bool nulls_equal) {
  if (DirectSlots direct(shape, slots); direct.are_used) {
    KeyColumn column(sought, 0);
    KeyValue value = column.at(row);
    i64 place = value.is_null && !nulls_equal ? -1 : direct.slot_of(value);
    T seen = place < 0 ? 0 : load(slots + place);
    // The low 64 bits settle it, unless the sought number has more of them or another sign.
    bool is_sure = column.width <= 8 && column.kind == KeyColumn(indexed, 0).kind;
    i64 found = row_in_slot(shape, seen);
    return seen && (is_sure || same_key(sought, row, indexed, found)) ? found : -1;
  }
  u64 hash = shape.seed;
  if (hash_key(sought, row, hash) && !nulls_equal) return -1;
  T seen;
  auto is_equal = [&](i64 other) { return same_key(sought, row, indexed, other); };
  probe(shape, (T*)slots, hash, seen, [](T* at) { return load(at); }, is_equal);
  return seen ? row_in_slot(shape, seen) : -1;
}

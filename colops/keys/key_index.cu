// A hash table from keys to their rows. A slot holds only a row; the key is read from the column.
//
// The table is at most half full, probing is linear, and the hash is seeded, so no pattern of keys is
// slow. A warp indexes one tile of keys, or finds 32 and so owns a word of the result's validity.
#include "../kernels/heaps/heap.cuh"

ABI enum KeyKind { SIGNED_KEYS, UNSIGNED_KEYS, STRING_KEYS };

ABI struct Keys {
  const u8* values;
  u64 validity;
  i64 rows;
  Segments segments;
  i32 kind;
  i32 width;
};

ABI struct KeyArgs {
  Keys indexed;
  Keys sought;
  u8* slots;  // 0 if empty, or else a row's rank: a number that is greatest for the row to keep
  u64 seed;
  i32 slot_width;
  i32 hash_bits;
  i32 keeps_first;
  i64* found;
  u32* validity;
};

// An integer is its low 64 bits and whether it is negative, so that all integer types compare by value.
// A string is its view.
INLINE u128 key_at(const Keys& keys, i64 row) {
  const u8* at = keys.values + row * keys.width;
  if (keys.kind == STRING_KEYS) return load((const u128*)at);
  i64 bits = load_integer(at, keys.width, keys.kind == SIGNED_KEYS);
  return {u64(bits), keys.kind == SIGNED_KEYS && bits < 0};
}

INLINE bool is_in_heap(const Keys& keys, u128 key) { return keys.kind == STRING_KEYS && size_of(key) > INLINE_BYTES; }

// The 8 bytes of a long string from `at` on, or its last 8 if fewer are left.
INLINE u64 string_word(const u8* bytes, u32 size, u32 at) { return load_unaligned64(bytes + lesser(at, size - 8)); }

INLINE u64 mix(u64 bits) {
  bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93ull;
  bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93ull;
  return bits ^ bits >> 32;
}

INLINE u64 hash_of(const Keys& keys, u128 key, u64 seed) {
  u64 hash = mix(key.low ^ seed);
  if (!is_in_heap(keys, key)) return keys.kind == STRING_KEYS ? mix(hash ^ key.high) : hash;
  const u8* bytes = (const u8*)resolve(keys.segments, key.high);
  for (u32 at = 4; at < size_of(key); at += 8) hash = mix(hash ^ string_word(bytes, size_of(key), at));
  return hash;
}

INLINE bool same_key(const Keys& a_keys, u128 a, const Keys& b_keys, u128 b) {
  if (a.low != b.low || !is_in_heap(a_keys, a)) return a.low == b.low && a.high == b.high;
  const u8 *a_bytes = (const u8*)resolve(a_keys.segments, a.high),
           *b_bytes = (const u8*)resolve(b_keys.segments, b.high);
  for (u32 at = 4; at < size_of(a); at += 8)
    if (string_word(a_bytes, size_of(a), at) != string_word(b_bytes, size_of(a), at)) return false;
  return true;
}

INLINE i64 row_of_rank(const KeyArgs& args, u64 rank) { return args.keeps_first ? args.indexed.rows - rank : rank - 1; }

// Returns the key's slot and sets `rank` from it, or returns the first empty slot and sets 0. read(slot) reads one.
template <class T, class Read> INLINE T* probe(const KeyArgs& args, const Keys& keys, i64 row, T& rank, Read read) {
  u128 key = key_at(keys, row);
  for (u64 mask = (1ull << args.hash_bits) - 1, at = hash_of(keys, key, args.seed) & mask;; at = (at + 1) & mask) {
    rank = read((T*)args.slots + at);
    if (!rank || same_key(keys, key, args.indexed, key_at(args.indexed, row_of_rank(args, rank))))
      return (T*)args.slots + at;
  }
}

template <class T> INLINE void index_key(const KeyArgs& args, i64 row) {
  T rank, mine = args.keeps_first ? args.indexed.rows - row : row + 1;
  // Reading first keeps a run of equal keys from queueing at one slot's atomics.
  T* slot = probe(args, args.indexed, row, rank, [&](T* at) {
    T seen = atomic_read(at);
    return seen ? seen : atomic_swap_if(at, T(0), mine);
  });
  if (rank && rank < mine) atomic_max(slot, mine);
}

KERNEL(index_keys, KeyArgs) {
  each(share_of(args.indexed.rows, warp, TILE), [&](int k) {
    // The rows to keep go first, so that the others find nothing to change.
    i64 row = args.keeps_first ? warp * TILE + k : args.indexed.rows - 1 - (warp * TILE + k);
    if (!is_valid(args.indexed.validity, row)) return;
    if (args.slot_width == 4) index_key<u32>(args, row);
    else index_key<u64>(args, row);
  });
}

template <class T> INLINE u64 rank_of_key(const KeyArgs& args, i64 row) {
  T rank;
  probe(args, args.sought, row, rank, [](T* at) { return load(at); });
  return rank;
}

ABI constexpr int FINDS_PER_WARP = 32;

KERNEL(find_keys, KeyArgs) {
  i64 first = warp * FINDS_PER_WARP;
  u32 word = vote(share_of(args.sought.rows, warp, FINDS_PER_WARP), [&](int k) {
    u64 rank = 0;
    if (is_valid(args.sought.validity, first + k))
      rank = args.slot_width == 4 ? rank_of_key<u32>(args, first + k) : rank_of_key<u64>(args, first + k);
    args.found[first + k] = rank ? row_of_rank(args, rank) : 0;
    return rank != 0;
  });
  once([&] { args.validity[warp] = word; });
}

// One of `multiplier` and `divisor` is 1.
ABI struct RescaleArgs {
  Keys keys;
  i64 multiplier;
  i64 divisor;
  i64* ticks;
  u32* validity;
};

// Counts times in another unit. One that falls between two ticks, or beyond 64 bits, becomes null.
KERNEL(rescale_keys, RescaleArgs) {
  i64 first = warp * FINDS_PER_WARP, most = i64(~0ull >> 1) / args.multiplier;
  u32 word = vote(share_of(args.keys.rows, warp, FINDS_PER_WARP), [&](int k) {
    i64 given = key_at(args.keys, first + k).low;
    bool fits = args.divisor > 1 ? given % args.divisor == 0 : -most <= given && given <= most;
    args.ticks[first + k] = fits ? given / args.divisor * args.multiplier : 0;
    return fits && is_valid(args.keys.validity, first + k);
  });
  once([&] { args.validity[warp] = word; });
}

// The one way a kernel runs in parallel, for all three builds: 32 lanes on a GPU, one lane on the
// `cpu` device, and 32 fibers in the tests. *Scratch* is memory of a warp's own, which on a GPU is shared memory.
//
// Code outside these primitives runs on every lane with the same values. A lane sees what another
// wrote to memory only after `sync()`. Every lane must reach each `vote`, `scan`, `sum` and `sync`.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;

// Marks a declaration that Python reads (see sources.py).
#define ABI

ABI constexpr int WARPS_PER_BLOCK = 4;

#ifdef __CUDACC__

constexpr int LANES = 32;
inline int lane() { return threadIdx.x % 32; }
inline void sync() { __syncwarp(); }
inline u32 ballot(bool flag) { return __ballot_sync(~0u, flag); }
inline u32 shuffle(u32 value, int from) { return __shfl_sync(~0u, value, from); }
// Returns a bit for each lane that has this lane's value.
inline u32 lanes_with_same(u32 value) { return __match_any_sync(~0u, value); }

#define INLINE __forceinline__
#define NOINLINE __noinline__
#define WARP_SCRATCH(Type, name)               \
  __shared__ Type name##_all[WARPS_PER_BLOCK]; \
  Type& name = name##_all[threadIdx.x / 32]
// A lane has at most 64 registers, or 96 in a LARGE_KERNEL, where that is worth having fewer warps at work.
#define KERNEL(name, Args) KERNEL_IN_BLOCKS(name, Args, 8)
#define LARGE_KERNEL(name, Args) KERNEL_IN_BLOCKS(name, Args, 5)
#define KERNEL_IN_BLOCKS(name, Args, BLOCKS_PER_MULTIPROCESSOR)                                 \
  INLINE void name##_warp(const Args& args, i64 warp);                                          \
  extern "C" __global__ void __launch_bounds__(32 * WARPS_PER_BLOCK, BLOCKS_PER_MULTIPROCESSOR) \
      name(const __grid_constant__ Args args, i64 warps) {                                      \
    i64 warp = i64(blockIdx.x) * WARPS_PER_BLOCK + threadIdx.x / 32;                            \
    if (warp < warps) name##_warp(args, warp);                                                  \
  }                                                                                             \
  INLINE void name##_warp(const Args& args, i64 warp)

#else

// A build with more lanes supplies these itself, before it includes this file.
#ifndef WARP_SCRATCH
constexpr int LANES = 1;
inline int lane() { return 0; }
inline void sync() {}
inline u32 ballot(bool flag) { return flag; }
inline u32 shuffle(u32 value, int) { return value; }
inline u32 lanes_with_same(u32) { return 1; }
template <class F> void run_warp(F body) { body(); }
#define WARP_SCRATCH(Type, name) Type name
#endif

#define INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define EXPORT extern "C" __attribute__((visibility("default")))
#define LARGE_KERNEL KERNEL
#define KERNEL(name, Args)                                                 \
  inline void name##_warp(const Args& args, i64 warp);                     \
  EXPORT void colops_##name(const Args* args, i64 first, i64 last) {       \
    for (i64 warp = first; warp < last; warp++)                            \
      run_warp([&] { name##_warp(*args, warp); });                         \
  }                                                                        \
  inline void name##_warp(const Args& args, i64 warp)

#endif

template <class T> INLINE T lesser(T a, T b) { return a < b ? a : b; }
template <class T> INLINE T greater(T a, T b) { return a > b ? a : b; }
template <class T> INLINE T divide_up(T a, T b) { return (a + b - 1) / b; }

// Returns how many of `total` items a warp has, when each takes `per_warp` in turn.
INLINE int share_of(i64 total, i64 warp, int per_warp) { return lesser(total - warp * per_warp, i64(per_warp)); }

// Returns the first number from `low` on that passes a test, or else `high`. All later numbers must pass it too.
template <class Test> INLINE i64 first_where(i64 low, i64 high, Test holds) {
  while (low < high) {
    i64 middle = (low + high) / 2;
    if (holds(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

// Runs f(k) for every k below n, spread over the lanes.
template <class N, class F> INLINE void each(N n, F f) {
  for (N k = lane(); k < n; k += LANES) f(k);
}

// Runs f on one lane.
template <class F> INLINE void once(F f) {
  if (lane() == 0) f();
}

// Returns the word whose bit k is f(k), for n of at most 32.
template <class F> INLINE u32 vote(int n, F f) {
  if (LANES == 32) return ballot(lane() < n && f(lane()));
  u32 word = 0;
  for (int k = 0; k < n; k++) word |= u32(bool(f(k))) << k;
  return word;
}

template <class T> INLINE T from_lane(T value, int from) {
  if (sizeof(T) == 4) return T(shuffle(u32(value), from));
  return T(shuffle(u32(value), from) | u64(shuffle(u32(u64(value) >> 32), from)) << 32);
}

// Calls put(k, before, own) with own = get(k) and before = start + get(0) + ... + get(k - 1).
// Returns start plus the whole sum.
template <class T, class Get, class Put> INLINE T scan(int n, T start, Get get, Put put) {
  for (int first = 0; first < n; first += LANES) {
    int k = first + lane();
    T own = k < n ? T(get(k)) : T(0), through = own;
#pragma unroll
    for (int step = 1; step < LANES; step *= 2) {
      T earlier = from_lane(through, (lane() - step) & 31);
      if (lane() >= step) through += earlier;
    }
    if (k < n) put(k, T(start + through - own), own);
    start += from_lane(through, LANES - 1);
  }
  return start;
}

// Combines get(0) ... get(n - 1), in no set order. `neutral` leaves any value unchanged.
template <class T, class Get, class Combine> INLINE T reduce(int n, T neutral, Get get, Combine combine) {
  T total = neutral;
  each(n, [&](int k) { total = combine(total, T(get(k))); });
#pragma unroll
  for (int step = 1; step < LANES; step *= 2) total = combine(total, from_lane(total, lane() ^ step));
  return total;
}

template <class T, class Get> INLINE T sum(int n, Get get) {
  return reduce(n, T(0), get, [](T a, T b) { return T(a + b); });
}

// A tile is 128 values held in registers, so that a lane has four loads in flight before its first store.
ABI constexpr int TILE = 128;
constexpr int TILE_WORDS = TILE / 32;

struct Slot {
  int k;     // the place in the tile
  int held;  // the place among this lane's own values; a constant once loops are unrolled
};

template <class T> struct Tile {
  T held[TILE / LANES];
  INLINE T& operator[](Slot slot) { return held[slot.held]; }
  INLINE const T& operator[](Slot slot) const { return held[slot.held]; }
};

// Runs f(slot) for every place of a tile, spread over the lanes. A slot always comes to the same lane.
template <class F> INLINE void each_slot(F f) {
#pragma unroll
  for (int held = 0; held < TILE / LANES; held++) f(Slot{held * LANES + lane(), held});
}

// Does `each_slot`, but gives each lane a *strip* of neighbouring places.
constexpr int STRIP = TILE / LANES;
template <class F> INLINE void each_in_strip(F f) {
#pragma unroll
  for (int held = 0; held < STRIP; held++) f(Slot{lane() * STRIP + held, held});
}

// Calls f(held, value) for each of the lane's values. Unless UNROLLED, the loop is a real one, which suits a long body.
template <bool UNROLLED, class T, class F> INLINE void each_held(const Tile<T>& tile, F f) {
  if (UNROLLED || LANES == 1) return each_slot([&](Slot slot) { f(slot.held, tile[slot]); });
  T first = tile.held[0], second = tile.held[1], third = tile.held[2], fourth = tile.held[3];
#pragma unroll 1
  for (int held = 0; held < STRIP; held++, first = second, second = third, third = fourth) f(held, first);
}

// Calls f(k, value) for every slot, in a real loop.
template <class T, class F> INLINE void each_value(const Tile<T>& tile, F f) {
  each_held<false>(tile, [&](int held, const T& value) { f(held * LANES + lane(), value); });
}

// Takes a `vote` over a whole tile: calls put(w, word) on every lane for each 32 slots.
template <class F, class Put> INLINE void vote_slots(F f, Put put) {
  u32 words[TILE_WORDS];
  Tile<bool> flags;
  each_slot([&](Slot slot) { flags[slot] = f(slot); });
#pragma unroll
  for (int w = 0; w < TILE_WORDS; w++)
    words[w] = vote(32, [&](int k) { return flags.held[LANES == 32 ? w : w * 32 + k]; });
#pragma unroll
  for (int w = 0; w < TILE_WORDS; w++) put(w, words[w]);
}

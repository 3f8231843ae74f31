// Loads, stores, bitmaps and atomics that mean the same on a GPU and on the host.
#pragma once
#include "warp.cuh"

struct alignas(16) u128 {
  u64 low, high;
};

// Kernels load whole aligned words and mask what they do not want. compute-sanitizer's initcheck cannot tell that from
// a fault, so the tests can build them to load only the wanted bytes.
#ifndef EXACT_LOADS
#define EXACT_LOADS false
#endif

INLINE u64 load_bytes(const u8* from, int n) {
  u64 word = 0;
#pragma unroll 1  // unrolled, it doubles the registers of the Snappy kernels
  for (int k = 0; k < n; k++) word |= u64(from[k]) << 8 * k;
  return word;
}

#ifdef __CUDACC__

// Loads through the read-only cache. It needs natural alignment, and memory that the running kernel does not write.
template <class T> INLINE T load(const T* from) { return __ldg(from); }
INLINE u128 load(const u128* from) {
  ulonglong2 pair = __ldg((const ulonglong2*)from);
  return {pair.x, pair.y};
}
// Loads data that should not push other data out of the cache.
template <class T> INLINE T load_once(const T* from) { return __ldcs(from); }
template <class T> INLINE void store(T* to, T value) { *to = value; }
// Starts to bring memory into the cache, for a later load.
INLINE void prefetch(const void* from) { asm volatile("prefetch.global.L2 [%0];" ::"l"(from)); }
// Loads a byte from what is known to be device memory and not scratch.
INLINE u32 load_global(const u8* from) {
  u32 byte;
  asm volatile("ld.global.u8 %0, [%1];" : "=r"(byte) : "l"(from));
  return byte;
}

// Loads from any address. It touches only the aligned words that hold a wanted byte, and so never leaves an allocation.
INLINE u32 load_unaligned32(const u8* from) {
  if (EXACT_LOADS) return load_bytes(from, 4);
  const u32* word = (const u32*)(u64(from) & ~3ull);
  u32 shift = u32(u64(from)) % 4 * 8;
  return __funnelshift_r(word[0], shift ? word[1] : 0, shift);
}
INLINE u64 load_unaligned64(const u8* from) {
  if (EXACT_LOADS) return load_bytes(from, 8);
  const u64* word = (const u64*)(u64(from) & ~7ull);
  u32 shift = u32(u64(from)) % 8 * 8;
  return shift ? word[0] >> shift | word[1] << (64 - shift) : word[0];
}

// Starts a copy from device memory into a warp's scratch. For this lane it has ended after `await_own_fetches`.
template <class T> INLINE void fetch(T* scratch, const T* from) {
#if __CUDA_ARCH__ >= 800
  u32 to = __cvta_generic_to_shared(scratch);
  if constexpr (sizeof(T) == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from));
  else if constexpr (sizeof(T) >= 4)
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(from), "n"(sizeof(T)));
  else
#endif
    *scratch = load(from);
}
INLINE void await_own_fetches() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// These two convert floats and keep denormals, as NumPy does. CuPy compiles with denormals flushed to zero.
INLINE double widen(float value) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
  return wide;
}
INLINE float narrow(double value) {
  float rounded;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(rounded) : "d"(value));
  return rounded;
}

INLINE double square_root(double value) { return sqrt(value); }
INLINE u64 multiply_high(u64 a, u64 b) { return __umul64hi(a, b); }
INLINE int count_ones(u32 word) { return __popc(word); }
INLINE int lowest_one(u32 word) { return __ffs(word) - 1; }
INLINE int highest_one(u32 word) { return 31 - __clz(word); }
INLINE u32 reverse_bytes(u32 word) { return __byte_perm(word, 0, 0x0123); }
INLINE u32 reverse_bits(u32 word) { return __brev(word); }
// Shifts `high` up by 0 to 31 bits, and fills in with the highest bits of `low`.
INLINE u32 shift_in(u32 high, u32 low, u32 bits) { return __funnelshift_l(low, high, bits); }
// Shifts `low` down by `bits` % 32, and fills in with the lowest bits of `high`.
INLINE u32 shift_out(u32 high, u32 low, u32 bits) { return __funnelshift_r(low, high, bits); }
INLINE void fence() { __threadfence(); }
template <class T> INLINE T atomic_read(const T* at) { return *(const volatile T*)at; }
// Reads what other warps may be changing, and may give an earlier value. So many can read one address with no queue.
template <class T> INLINE T cached_read(const T* at) { return __ldca(at); }
template <class T> INLINE T atomic_swap_if(T* at, T expected, T value) { return atomicCAS(at, expected, value); }
template <class T> INLINE T atomic_max(T* at, T value) { return atomicMax(at, value); }
INLINE i32 atomic_add(i32* at, i32 value) { return atomicAdd(at, value); }
INLINE void atomic_and(u32* at, u32 value) { atomicAnd(at, value); }
INLINE void atomic_or(u32* at, u32 value) { atomicOr(at, value); }
INLINE void atomic_xor(u32* at, u32 value) { atomicXor(at, value); }

#else

// Loads through memcpy, because NumPy aligns a 16-byte value to 8 only.
template <class T> INLINE T load(const T* from) {
  T value;
  memcpy(&value, (const void*)from, sizeof(T));
  return value;
}
template <class T> INLINE T load_once(const T* from) { return load(from); }
template <class T> INLINE void store(T* to, T value) { memcpy((void*)to, &value, sizeof(T)); }
INLINE void prefetch(const void* from) { __builtin_prefetch(from); }
INLINE u32 load_global(const u8* from) { return *from; }
INLINE u32 load_unaligned32(const u8* from) { return load((const u32*)from); }
INLINE u64 load_unaligned64(const u8* from) { return load((const u64*)from); }

template <class T> INLINE void fetch(T* scratch, const T* from) { *scratch = load(from); }
INLINE void await_own_fetches() {}

INLINE double widen(float value) { return value; }
INLINE float narrow(double value) { return value; }

INLINE double square_root(double value) { return __builtin_sqrt(value); }
INLINE u64 multiply_high(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }
INLINE int count_ones(u32 word) {
  word -= word >> 1 & 0x55555555;
  word = (word & 0x33333333) + (word >> 2 & 0x33333333);
  return ((word + (word >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}
INLINE int lowest_one(u32 word) { return __builtin_ffs(word) - 1; }
INLINE int highest_one(u32 word) { return 31 - __builtin_clz(word); }
INLINE u32 reverse_bytes(u32 word) { return __builtin_bswap32(word); }
INLINE u32 reverse_bits(u32 word) {
  word = (word & 0x55555555) << 1 | (word >> 1 & 0x55555555);
  word = (word & 0x33333333) << 2 | (word >> 2 & 0x33333333);
  return reverse_bytes((word & 0x0f0f0f0f) << 4 | (word >> 4 & 0x0f0f0f0f));
}
INLINE u32 shift_in(u32 high, u32 low, u32 bits) { return (u64(high) << 32 | low) << bits >> 32; }
INLINE u32 shift_out(u32 high, u32 low, u32 bits) { return (u64(high) << 32 | low) >> bits % 32; }
INLINE void fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
template <class T> INLINE T atomic_read(const T* at) { return __atomic_load_n(at, __ATOMIC_RELAXED); }
template <class T> INLINE T cached_read(const T* at) { return atomic_read(at); }
template <class T> INLINE T atomic_swap_if(T* at, T expected, T value) {
  __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  return expected;
}
template <class T> INLINE T atomic_max(T* at, T value) {
  T seen = atomic_read(at);
  while (seen < value && !__atomic_compare_exchange_n(at, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
  return seen;
}
INLINE i32 atomic_add(i32* at, i32 value) { return __atomic_fetch_add(at, value, __ATOMIC_RELAXED); }
INLINE void atomic_and(u32* at, u32 value) { __atomic_fetch_and(at, value, __ATOMIC_RELAXED); }
INLINE void atomic_or(u32* at, u32 value) { __atomic_fetch_or(at, value, __ATOMIC_RELAXED); }
INLINE void atomic_xor(u32* at, u32 value) { __atomic_fetch_xor(at, value, __ATOMIC_RELAXED); }

#endif

INLINE void await_fetches() { await_own_fetches(), sync(); }

// Copies [from, end) into scratch in aligned units, so `from` lands at byte `from % 16` of the window.
INLINE void fetch_window(u128* window, const u8* from, const u8* end) {
  const u8* start = from - u64(from) % 16;
  sync();
  if (EXACT_LOADS) each(int(end - from), [&](int k) { ((u8*)window)[from - start + k] = from[k]; });
  else each(divide_up(int(end - start), 16), [&](int k) { fetch(window + k, (const u128*)start + k); });
  await_fetches();
}

// Raises a number that many warps share to the greatest of the lanes' own, and returns that greatest.
INLINE u64 raise_to_greatest(u64* shared, u64 own) {
  u64 most = reduce(LANES, own, [&](int) { return own; }, [](u64 a, u64 b) { return greater(a, b); });
  once([&] {
    if (most > atomic_read(shared)) atomic_max(shared, most);  // reading first spares nearly all warps the atomic
  });
  return most;
}

// Returns the word whose n lowest bits are set, for n from 0 to 32.
INLINE u32 low_bits(int n) { return u32((1ull << n) - 1); }

INLINE int bit_length(u64 number) {
  return number >> 32 ? 33 + highest_one(u32(number >> 32)) : number ? 1 + highest_one(u32(number)) : 0;
}

// Returns how many of a word's lowest bytes are zero.
INLINE int zero_low_bytes(u64 word) {
  return u32(word) ? lowest_one(word) / 8 : word ? 4 + lowest_one(word >> 32) / 8 : 8;
}

// Loads an integer of 1, 2, 4 or 8 bytes, extended to 64 bits.
INLINE i64 load_integer(const u8* at, int width, bool is_signed) {
  u64 bits = width == 8   ? load((const u64*)at)
             : width == 4 ? load((const u32*)at)
             : width == 2 ? load((const u16*)at)
                          : load(at);
  int spare = is_signed ? 64 - 8 * width : 0;
  return i64(bits << spare) >> spare;
}

// A bit address is eight times a byte address plus a bit number, so a sliced bitmap is one value.
// Bitmaps are whole aligned 32-bit words. As a column's validity, address 0 means "no nulls".
INLINE u32* word_of(u64 bit) { return (u32*)(bit / 32 * 4); }
INLINE bool test_bit(u64 bit) { return load(word_of(bit)) >> bit % 32 & 1; }
INLINE bool is_valid(u64 validity, i64 row) { return !validity || test_bit(validity + row); }

// Returns the n bits from `bit` on, for n from 1 to 32.
INLINE u32 read_bits(u64 bit, int n) {
  const u32* word = word_of(bit);
  int shift = bit % 32;
  u32 bits = word[0] >> shift;
  if (shift + n > 32) bits |= word[1] << (32 - shift);
  return bits & low_bits(n);
}

// Clears bit + k for each bit k of `mask`. Other warps may share the words.
INLINE void clear_bits(u64 bit, u32 mask) {
  u64 wide = u64(mask) << bit % 32;
  if (u32(wide)) atomic_and(word_of(bit), ~u32(wide));
  if (wide >> 32) atomic_and(word_of(bit) + 1, ~u32(wide >> 32));
}

// Calls f with a zero of the unsigned type that is `width` bytes wide: 1, 2, 4, 8 or 16.
template <class F> INLINE void with_unit(int width, F f) {
  switch (width) {
    case 1: return f(u8());
    case 2: return f(u16());
    case 4: return f(u32());
    case 8: return f(u64());
    default: return f(u128());
  }
}

// Returns the widest unit that divides a size, or several sizes and addresses ORed together.
INLINE int unit_of(u64 size) { return 1 << lowest_one(u32(size) | 16); }

// Copies a few bytes to scratch, on one lane.
INLINE void copy_alone(u8* to, const u8* from, int n) {
  int done = 0;
#pragma unroll 2
  for (; done + 8 <= n; done += 8) {
    u64 word = load_unaligned64(from + done);
#pragma unroll
    for (int k = 0; k < 8; k++) to[done + k] = word >> 8 * k;
  }
  // The last bytes are all loaded before any is stored, so that the loads are in flight together.
  u8 rest[7];
#pragma unroll
  for (int k = 0; k < 7; k++) rest[k] = done + k < n ? from[done + k] : 0;
#pragma unroll
  for (int k = 0; k < 7; k++)
    if (done + k < n) to[done + k] = rest[k];
}

// Does one thread's share when THREADS of them copy n bytes between ranges that do not overlap, at any alignment.
template <int THREADS> INLINE void copy_share(int thread, u8* to, const u8* from, i64 n) {
  if (THREADS == 1) return void(memcpy(to, from, n));
  i64 head = lesser(n, i64(-u64(to) % 8)), words = (n - head) / 8, tail = head + words * 8;
  if (thread < head) to[thread] = from[thread];
#pragma unroll 4
  for (i64 k = thread; k < words; k += THREADS) ((u64*)(to + head))[k] = load_unaligned64(from + head + k * 8);
  if (thread < n - tail) to[tail + thread] = from[tail + thread];
}

// Copies n bytes between ranges that do not overlap, on the whole warp.
INLINE void copy_bytes(u8* to, const u8* from, i64 n) { copy_share<LANES>(lane(), to, from, n); }

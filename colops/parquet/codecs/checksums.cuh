// The checksums that compressed data has of its own output: CRC-32 in gzip, Adler-32 in zlib, and XXH64 in Zstd.
#pragma once
#include "../../native/memory.cuh"

// A CRC is a remainder in the arithmetic of polynomials over one bit. Its lowest bit is the highest power of x.
INLINE u32 crc_times_x(u32 crc) { return crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0); }

// These are built in scratch for each use. As a `static constexpr` in a kernel, NVRTC would leave them all zeros.
struct CrcTables {
  static constexpr int STEP_BYTES = LANES == 1 ? 8 : 4;
  u32 of[STEP_BYTES][256];  // what a byte adds to the CRC when k more bytes follow it

  INLINE u32 add(u32 crc, u8 byte) const { return crc >> 8 ^ of[0][u8(crc ^ byte)]; }

  INLINE void build() {
    sync();
    each(256, [&](int byte) {
      u32 crc = byte;
      for (int bit = 0; bit < 8; bit++) crc = crc_times_x(crc);
      of[0][byte] = crc;
    });
    sync();
    each(256, [&](int byte) {
      for (int k = 1; k < STEP_BYTES; k++) of[k][byte] = add(of[k - 1][byte], 0);
    });
    sync();
  }
};

INLINE u32 crc_product(u32 a, u32 b) {
  u32 product = 0;
#pragma unroll 1
  for (; a; a <<= 1, b = crc_times_x(b)) product ^= a >> 31 ? b : 0;
  return product;
}

// Each lane of the warp takes a part. A part's CRC times x^(the bits after it) is what it adds to the whole.
INLINE u32 crc32(const u8* bytes, u32 size, CrcTables& tables) {
  constexpr u32 STEP = CrcTables::STEP_BYTES;
  tables.build();
  u32 share = divide_up(size, STEP * LANES) * STEP;
  auto of_part = [&](int part) {
    u32 at = lesser(part * share, size), end = lesser(at + share, size), crc = part ? 0 : ~0u;
#pragma unroll 4
    for (; end - at >= STEP; at += STEP) {
      u64 word = (STEP == 8 ? load_unaligned64(bytes + at) : load_unaligned32(bytes + at)) ^ crc;
      crc = 0;
#pragma unroll
      for (u32 k = 0; k < STEP; k++) crc ^= tables.of[STEP - 1 - k][u8(word >> 8 * k)];
    }
    for (; at < end; at++) crc = tables.add(crc, bytes[at]);
    constexpr u32 X_TO_THE_8 = 1 << 23;
    for (u32 after = size - end, power = X_TO_THE_8; after; after >>= 1, power = crc_product(power, power))
      if (after & 1) crc = crc_product(crc, power);
    return crc;
  };
  return ~reduce(LANES, 0u, of_part, [](u32 a, u32 b) { return a ^ b; });
}

// The sum of the bytes, and the sum of its running totals, in each of which a byte counts once. A warp computes it.
INLINE u32 adler32(const u8* bytes, u32 size) {
  constexpr u32 PRIME = 65521;
  u64 total = 1 + sum<u64>(size, [&](int k) { return bytes[k]; });
  u64 totals = size + sum<u64>(size, [&](int k) { return (size - k) % PRIME * bytes[k]; });
  return totals % PRIME << 16 | total % PRIME;
}

// XXH64 with a seed of 0. Four threads of a `ThreadBlock` each hash every fourth word, into `lanes`.
template <class Threads> INLINE u64 xxh64(const u8* bytes, u32 size, u64* lanes) {
  constexpr u64 P1 = 0x9e3779b185ebca87, P2 = 0xc2b2ae3d27d4eb4f, P3 = 0x165667b19e3779f9;
  constexpr u64 P4 = 0x85ebca77c2b2ae63, P5 = 0x27d4eb2f165667c5;
  auto rotate = [](u64 word, int bits) { return word << bits | word >> (64 - bits); };
  auto mix = [&](u64 hash, u64 word) { return rotate(hash + word * P2, 31) * P1; };
  u32 at = size / 32 * 32;
  Threads::sync();
  Threads::each(4, [&](int k) {
    u64 hash = k == 0 ? P1 + P2 : k == 1 ? P2 : k == 2 ? 0 : 0 - P1;
#pragma unroll 8
    for (u32 word = 8 * k; word < at; word += 32) hash = mix(hash, load_unaligned64(bytes + word));
    lanes[k] = hash;
  });
  Threads::sync();
  u64 hash = at ? rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18) : P5;
  for (int k = 0; at && k < 4; k++) hash = (hash ^ mix(0, lanes[k])) * P1 + P4;
  hash += size;
  for (; size - at >= 8; at += 8) hash = rotate(hash ^ mix(0, load_bytes(bytes + at, 8)), 27) * P1 + P4;
  for (; size - at >= 4; at += 4) hash = rotate(hash ^ load_bytes(bytes + at, 4) * P1, 23) * P2 + P3;
  for (; at < size; at++) hash = rotate(hash ^ bytes[at] * P5, 11) * P1;
  hash = (hash ^ hash >> 33) * P2;
  hash = (hash ^ hash >> 29) * P3;
  return hash ^ hash >> 32;
}

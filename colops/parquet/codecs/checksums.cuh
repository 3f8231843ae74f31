// The checksums that compressed data has of its own output: CRC-32 in gzip, Adler-32 in zlib, and XXH64 in Zstd.
#pragma once
#include "../format/xxhash.cuh"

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

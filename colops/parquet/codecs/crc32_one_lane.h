// The inner loop of crc32.cuh for the `cpu` device. A core has no lanes, but it has a cache for larger tables, and
// usually a carry-less multiplier.
#pragma once

struct CrcByteTables {
  u32 of[8][256] = {};  // what a byte adds to the remainder when k more bytes follow it

  constexpr CrcByteTables() {
    for (int k = 0; k < 8; k++)
      for (int byte = 0; byte < 256; byte++) of[k][byte] = crc_shifted(k ? of[k - 1][byte] : byte, 8);
  }
};

inline u32 extend_crc_by_tables(u32 crc, const u8* bytes, u32 size) {
  static constexpr CrcByteTables TABLES;
  for (; size >= 8; bytes += 8, size -= 8) {
    u64 word = load_unaligned64(bytes) ^ crc;
    crc = 0;
    for (int k = 0; k < 8; k++) crc ^= TABLES.of[7 - k][u8(word >> 8 * k)];
  }
  for (; size; size--) crc = crc >> 8 ^ TABLES.of[0][u8(crc ^ *bytes++)];
  return crc;
}

#ifdef __x86_64__
constexpr u32 CRC_FOLD_BYTES = 64;

// Multiplies each row of CRC_FOLD_BYTES by x^(its bits), and adds it to the next. The last has the remainder of all.
__attribute__((target("pclmul"))) inline u32 extend_crc_by_folding(u32 crc, const u8* bytes, u32 rows) {
  typedef i64 Pair __attribute__((vector_size(16)));
  // A unit's low half comes 64 bits before its high half. The order of bits puts a factor of x^33 into each product.
  constexpr u32 PAIRS = CRC_FOLD_BYTES / 16, HIGH_EXPONENT = 8 * CRC_FOLD_BYTES - 33;
  constexpr Pair FACTORS = {crc_power_of_x(HIGH_EXPONENT + 64), crc_power_of_x(HIGH_EXPONENT)};
  Pair sums[PAIRS], next;
  memcpy(sums, bytes, CRC_FOLD_BYTES);
  sums[0] ^= Pair{crc, 0};
  while (--rows) {
    bytes += CRC_FOLD_BYTES;
    for (u32 k = 0; k < PAIRS; k++) {
      memcpy(&next, bytes + 16 * k, 16);
      next ^= __builtin_ia32_pclmulqdq128(sums[k], FACTORS, 0x00);
      sums[k] = next ^ __builtin_ia32_pclmulqdq128(sums[k], FACTORS, 0x11);
    }
  }
  return extend_crc_by_tables(0, (const u8*)sums, CRC_FOLD_BYTES);
}
#endif

inline u32 extend_crc_alone(u32 crc, const u8* bytes, u32 size) {
#ifdef __x86_64__
  if (u32 rows = size / CRC_FOLD_BYTES; rows > 1 && __builtin_cpu_supports("pclmul")) {
    crc = extend_crc_by_folding(crc, bytes, rows);
    bytes += rows * CRC_FOLD_BYTES, size %= CRC_FOLD_BYTES;
  }
#endif
  return extend_crc_by_tables(crc, bytes, size);
}

// For the checksums of spill files. It is several times as fast as zlib's.
EXPORT i64 colops_extend_crc(u32 crc, const u8* bytes, i64 size) {
  constexpr i64 STEP = 1 << 30;
  for (i64 done = 0; done < size; done += STEP) crc = extend_crc_alone(crc, bytes + done, lesser(size - done, STEP));
  return crc;
}

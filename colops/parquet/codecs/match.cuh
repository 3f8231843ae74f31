// Copies a match on one thread, for the codecs whose `cpu` build decodes one sequence after another.
#pragma once
#include "../../native/memory.cuh"

// Copies `size` bytes from `offset` before `to`, which may overlap them. It may overwrite later bytes, up to `end`.
INLINE void copy_match_alone(u8* to, u32 offset, u32 size, const u8* end) {
  const u8* from = to - offset;
  if (end - to < i64(size) + 16) {
    for (u32 k = 0; k < size; k++) to[k] = from[k];
  } else if (offset >= 16 || size <= offset) {
    u32 k = 0;
    do store((u128*)(to + k), load((const u128*)(from + k)));
    while ((k += 16) < size);
  } else {
    // The bytes repeat, so once 8 are made, the rest can come from a multiple of the offset that is 8 or more.
    u32 k = 0;
    if (offset < 8) {
      for (; k < 8; k++) to[k] = from[k];
      from = to - divide_up(8u, offset) * offset;
    }
    for (; k < size; k += 8) store((u64*)(to + k), load((const u64*)(from + k)));
  }
}

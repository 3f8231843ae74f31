// Parquet's hybrid of run-length encoding and bit packing, which stores levels, dictionary indices and RLE bools.
//
// Each run opens with a varint. If that is even, its half counts repeats of one value, which follows
// in whole bytes. If odd, its half counts groups of eight values, packed lowest bit first.
//
// Every lane of the warp reads each run's header. The lanes then divide the run's values between them.
#pragma once
#include "../format/bits.cuh"

struct RleHybridDecoder {
  const u8 *at, *end;
  int width;                   // the bits of a value
  u32 left = 0;                // values that remain in this run
  const u8* packed = nullptr;  // null in a run of repeats
  u64 bit = 0;                 // where the next value begins in `packed`
  u32 value = 0;               // the value of a run of repeats

  INLINE RleHybridDecoder(const u8* at, const u8* end, int width) : at(at), end(end), width(width) {}

  // Moves on to the next run that has values, if this one is used up. Returns false if there is none.
  INLINE bool fill() {
    while (!left) {
      u64 header;
      if (!read_varint(at, end, header)) return false;
      u64 count = lesser(header >> 1, u64(0x7fffffff)), room = end - at;
      if (header & 1) {
        // Some writers stop at the last value, short of a whole group.
        bool whole = count * width <= room;
        left = lesser(whole ? count * 8 : room * 8 / width, u64(0x7fffffff));
        packed = at, bit = 0;
        at += whole ? count * width : room;
      } else {
        u64 size = divide_up(width, 8);
        if (size > room) return false;
        left = count, packed = nullptr;
        value = packed_value(at, 0, size * 8);
        at += size;
      }
    }
    return true;
  }

  // How many of the next values are known to equal `wanted` without unpacking.
  INLINE u32 repeats_of(u32 wanted) { return fill() && !packed && value == wanted ? left : 0; }

  INLINE u32 peek(int k) const { return packed ? packed_value(packed, bit + u32(k * width), width) : value; }

  // Passes over n values, which must all be in the current run.
  INLINE void drop(u32 n) { left -= n, bit += u64(n) * width; }

  // Passes over n values. Returns false if the runs end first.
  INLINE bool skip(i64 n) {
    while (n) {
      if (!fill()) return false;
      u32 part = lesser(n, i64(left));
      drop(part), n -= part;
    }
    return true;
  }

  // Writes the next n values to scratch, or returns false if the runs end first. The caller syncs before and after.
  template <class T> INLINE bool read(int n, T* to) {
    for (int done = 0; done < n;) {
      if (!fill()) return false;
      int part = lesser(u32(n - done), left);
      const RleHybridDecoder run = *this;  // a copy that the stores cannot alias
      each(part, [&](int k) { to[done + k] = run.peek(k); });
      drop(part), done += part;
    }
    return true;
  }
};

// The run of deltas that all three DELTA encodings are built from.
//
// Four varints open it: values in a block, miniblocks in a block, values in all, and the first value.
// Each block then has its least delta, a byte of bit width for each miniblock, and the miniblocks:
// packed deltas less that least one. Signed varints are zigzag. Sums wrap. Miniblocks past the last
// value have a width, which may be anything, and no bytes.
#pragma once
#include "values.cuh"

struct Deltas {
  Decoding& job;
  const u8* at;
  const u8 *widths = nullptr, *packed = nullptr;
  u64 last = 0, least = 0, bit = 0;
  u64 unread = 0;  // values not yet in a miniblock that has been opened
  u32 per_miniblock = 0, miniblocks = 0, miniblocks_left = 0, left = 0;
  int width = 0;
  bool first_is_due = false;

  INLINE Deltas(Decoding& job, const u8* start) : job(job), at(start) {
    u64 block, parts, total;
    if (!job.ok || !varint(block) || !varint(parts) || !varint(total) || !signed_varint(last)) return;
    if (!parts || !block || block > 0x7fffffff || block % parts || block / parts % 8) {
      job.refuse(BAD_DELTA_HEADER, block, parts);
      return;
    }
    miniblocks = parts, per_miniblock = block / parts;
    first_is_due = total, unread = total ? total - 1 : 0;
  }

  INLINE bool varint(u64& value) { return job.require_bytes(read_varint(at, job.end, value)); }

  INLINE bool signed_varint(u64& value) {
    bool ok = varint(value);
    value = value >> 1 ^ -(value & 1);
    return ok;
  }

  INLINE bool open_miniblock() {
    if (!job.require_bytes(unread)) return false;
    if (!miniblocks_left) {
      if (!signed_varint(least) || !job.require_bytes(miniblocks <= job.end - at)) return false;
      widths = at, at += miniblocks, miniblocks_left = miniblocks;
    }
    width = *widths++, miniblocks_left--;
    if (width > 64) return job.refuse(BAD_BIT_WIDTH, width, 64);
    left = lesser(unread, u64(per_miniblock)), unread -= left;
    if (!job.require_bytes(divide_up(i64(left) * width, i64(8)) <= job.end - at)) return false;
    packed = at, bit = 0;
    at += lesser(i64(per_miniblock / 8) * width, i64(job.end - at));
    return true;
  }

  // Writes the next n values to scratch. The caller syncs before and after.
  template <class T> INLINE bool read(int n, T* to) {
    int done = first_is_due;
    if (first_is_due) once([&] { to[0] = last; });
    first_is_due = false;
    while (done < n) {
      if (!left && !open_miniblock()) return false;
      int part = lesser(u32(n - done), left);
      last = scan(
          part, last, [&](int k) { return least + wide_packed_value(packed, bit + u32(k * width), width); },
          [&](int k, u64 before, u64 delta) { to[done + k] = before + delta; });
      done += part, left -= part, bit += part * width;
    }
    return true;
  }

  // Where whatever follows the run begins.
  INLINE const u8* end() const {
    Deltas rest = *this;
    while (job.ok && rest.unread && rest.open_miniblock()) {}
    return rest.at;
  }
};

// Byte arrays whose sizes are a run of deltas, and whose bytes follow it end to end.
struct SizedArrays {
  struct Scratch {
    u32 sizes[TILE], starts[TILE];
  };

  Deltas sizes;
  const u8* bytes;
  i64 used = 0;

  INLINE SizedArrays(Decoding& job, const u8* start) : sizes(job, start), bytes(sizes.end()) {}

  INLINE bool read(int n, Scratch& scratch) {
    if (!sizes.read(n, scratch.sizes)) return false;
    sync();
    i64 before = used, room = sizes.job.end - bytes;
    used = scan(
        n, used, [&](int k) { return scratch.sizes[k]; }, [&](int k, i64 start, i64) { scratch.starts[k] = start; });
    return used <= room || sizes.job.refuse(BAD_VALUE_LENGTH, used - before, room - before);
  }
};

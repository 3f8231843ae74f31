// PLAIN: values one after another. Numbers are little-endian, bools are one bit each, and a byte array
// comes after its 4-byte size. Dictionary pages are PLAIN too.
#include "../format/chain.cuh"
#include "values.cuh"

struct ByteArrays {
  static INLINE Item read(const u8* at, u32 room) {
    u32 size = room < 4 ? ~0u : load_unaligned32(at);
    return size <= room - lesser(room, 4u) ? Item{size + 4, 1} : Item();
  }

  // Sizes end with zeros, and text has none.
  static INLINE u32 guess(const u8* data, u32 size, u32 start) {
    constexpr u32 RUN_UP = 32;
    u32 at = start - RUN_UP, limit = lesser(start + 2 * STRETCH_BYTES, size) - 4;
    for (u32 last_three = ~0u; at < limit; at++) {
      last_three = last_three << 8 | data[at + 4];
      if ((last_three & 0xffffff) - 1 < 255) break;
    }
    return Chain<ByteArrays>{data, size}.walk(at, start).exit;
  }
};

INLINE Chain<ByteArrays> chain_of(const Page& page) {
  return {page.data + page.values_start, page.damaged ? 0 : u32(page.size - page.values_start), page.stretches};
}

KERNEL(survey_byte_arrays, DecodeArgs) { chain_of(args.pages[args.work[warp].page]).survey(args.work[warp].part); }

KERNEL(link_byte_arrays, DecodeArgs) {
  WARP_SCRATCH(LinkScratch, scratch);
  chain_of(args.pages[args.work[warp].page]).link(scratch);
}

// Within a warp's range the walk is serial. It runs in a window of scratch, where a step takes a tenth of
// the time that it does in device memory.
struct PlainScratch {
  static constexpr int WINDOW_BYTES = 4096;
  u128 window[WINDOW_BYTES / 16 + 1];
  u32 starts[TILE + 1];  // of each size, from the page's first value
};

struct SizeWalk {
  Decoding& job;
  PlainScratch& scratch;
  u32 next = 0;
  i32 window_start = 0, window_end = 0;

  INLINE void move_window() {
    const u8* from = job.data + next;
    window_start = next - u64(from) % 16;
    window_end = lesser(job.size(), i64(window_start) + PlainScratch::WINDOW_BYTES);
    fetch_window(scratch.window, from, job.data + window_end);
  }

  INLINE u32 size_at_next() const {
    if (LANES == 1) return load_unaligned32(job.data + next);
    const u32* word = (const u32*)scratch.window + (next - window_start) / 4;
    return (word[0] | u64(word[1]) << 32) >> (next - window_start) % 4 * 8;
  }

  INLINE bool advance(int count) {
    u32 total = job.size();
    for (int k = 0; k < count;) {
      if (!job.require_bytes(total - next >= 4)) return false;
      if (LANES > 1 && next + 4 > u32(window_end)) move_window();
      // The loop tests one thing; a size that is too large ends it too, and is found after it.
      u32 last_start = (LANES > 1 ? window_end : total) - 4, start, size;
      do {
        start = next, size = size_at_next();
        once([&] { scratch.starts[k] = start; });
        next += 4 + lesser(size, 0x7ffffffbu);
      } while (++k < count && next <= last_start);
      if (next > total) return job.refuse(BAD_VALUE_LENGTH, size, total - start - 4);
    }
    once([&] { scratch.starts[count] = next; });
    return true;
  }
};

INLINE void decode_plain_byte_arrays(Decoding& job) {
  WARP_SCRATCH(PlainScratch, scratch);
  SizeWalk walk = {job, scratch};
  if (u32 before = job.ok && job.first < job.last ? job.values_before() : 0) {
    Item found = chain_of(job.page).find(before);
    walk.next = found.size;
    job.ok = found.weight == before;  // or else an earlier range meets the damage, and reports it
  }
  job.run([&](int count) { return walk.advance(count); },
          [&](const Slots& slots) {
            job.write_byte_arrays(slots, [&](int rank) {
              const u8* at = job.data + scratch.starts[rank] + 4;
              return Bytes{at, scratch.starts[rank + 1] - scratch.starts[rank] - 4, job.address_of(at)};
            });
          });
}

KERNEL(decode_plain, DecodeArgs) {
  Decoding job(args, warp);
  int physical = job.chunk.physical, conversion = job.chunk.conversion;
  if (physical == BYTE_ARRAY) return decode_plain_byte_arrays(job);
  i64 width = job.chunk.physical_width, present = job.page.present, first = 0, next = job.values_before();
  job.require_bytes((physical == BOOLEAN ? divide_up(present, i64(8)) : present * width) <= job.size());
  job.run([&](int count) { return first = next, next += count, true; },
          [&](const Slots& slots) {
            const u8* at = job.data + first * width;
            if (physical == BOOLEAN)
              slots.write<u8>([&](int rank) { return job.data[(first + rank) / 8] >> (first + rank) % 8 & 1; });
            else if (conversion != AS_NUMBER)
              job.write_bytes(slots, [&](int rank) { return Bytes{at + rank * width, u32(width)}; });
            else if (width == 8)
              slots.write_numbers([&](int rank) { return i64(load_unaligned64(at + 8 * rank)); });
            else
              slots.write_numbers([&](int rank) { return i64(i32(load_unaligned32(at + 4 * rank))); });
          });
}

// BYTE_STREAM_SPLIT: the first byte of every value, then the second of every value, and so on.
#include "values.cuh"

KERNEL(decode_byte_stream_split, DecodeArgs) {
  Decoding job(args, warp);
  i64 width = job.chunk.physical_width, stride = job.size() / width, first = 0, next = job.values_before();
  if (job.size() != job.page.present * width) job.refuse(WRONG_VALUES_SIZE, job.size(), job.page.present * width);
  job.run([&](int count) { return first = next, next += count, true; },
          [&](const Slots& slots) {
            auto value = [&](int rank) { return Bytes{job.data + first + rank, u32(width), 0, stride}; };
            if (job.chunk.conversion != AS_NUMBER) return job.write_bytes(slots, value);
            slots.write_numbers([&](int rank) {
              Bytes bytes = value(rank);
              auto word = [&](int k) { return bytes[k] | bytes[k + 1] << 8 | bytes[k + 2] << 16 | u32(bytes[k + 3]) << 24; };
              return width == 4 ? i64(i32(word(0))) : i64(word(0) | u64(word(4)) << 32);
            });
          });
}

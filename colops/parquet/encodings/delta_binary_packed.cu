// DELTA_BINARY_PACKED: integers as one run of deltas (see deltas.cuh).
#include "deltas.cuh"

struct NumberScratch {
  u64 numbers[TILE];
};

KERNEL(decode_delta_binary_packed, DecodeArgs) {
  WARP_SCRATCH(NumberScratch, scratch);
  Decoding job(args, warp);
  Deltas deltas(job, job.data);
  int spare = job.chunk.physical == INT32 ? 32 : 0;
  job.run([&](int count) { return deltas.read(count, scratch.numbers); },
          [&](const Slots& slots) {
            slots.write_numbers([&](int rank) { return i64(scratch.numbers[rank] << spare) >> spare; });
          });
}

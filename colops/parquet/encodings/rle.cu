// RLE, for bools: a 4-byte size, then that many bytes of the hybrid form with one bit a value.
#include "rle_hybrid.cuh"
#include "values.cuh"

struct BoolScratch {
  u8 bools[TILE];
};

KERNEL(decode_rle, DecodeArgs) {
  WARP_SCRATCH(BoolScratch, scratch);
  Decoding job(args, warp);
  bool sized = job.ok && job.require_bytes(job.size() >= 4 && load_unaligned32(job.data) <= job.size() - 4);
  Hybrid runs(job.data + 4, job.data + 4 + (sized ? load_unaligned32(job.data) : 0), 1);
  job.run([&](int count) { return job.require_bytes(runs.read(count, scratch.bools)); },
          [&](const Slots& slots) { slots.write<u8>([&](int rank) { return scratch.bools[rank] != 0; }); });
}

// DELTA_LENGTH_BYTE_ARRAY: all sizes as a run of deltas, then all bytes (see deltas.cuh).
#include "deltas.cuh"

KERNEL(decode_delta_length_byte_array, DecodeArgs) {
  WARP_SCRATCH(SizedArrays::Scratch, scratch);
  Decoding job(args, warp);
  SizedArrays arrays(job, job.data);
  job.run([&](int count) { return arrays.read(count, scratch); },
          [&](const Slots& slots) {
            job.write_byte_arrays(slots, [&](int rank) {
              const u8* at = arrays.bytes + scratch.starts[rank];
              return Bytes{at, scratch.sizes[rank], job.address_of(at)};
            });
          });
}

// PLAIN_DICTIONARY and RLE_DICTIONARY: one byte that gives the indices' bit width, then the indices in
// the hybrid form. The dictionary is already decoded, to values of the column's own width.
#include "../../kernels/moves/flat_table.cuh"
#include "rle_hybrid.cuh"
#include "values.cuh"

struct IndexScratch {
  u32 indices[TILE];
};

KERNEL(decode_dictionary, DecodeArgs) {
  WARP_SCRATCH(IndexScratch, scratch);
  Decoding job(args, warp);
  int bits = job.ok && job.require_bytes(job.size() >= 1) ? *job.data : 0;
  if (bits > 32) job.refuse(BAD_BIT_WIDTH, bits, 32);
  Hybrid runs(job.data + 1, job.end, bits);
  i64 before = job.values_before();
  if (job.ok) job.require_bytes(runs.skip(before));
  const u8* dictionary = job.chunk.dictionary;
  u64 code_address = job.chunk.code_address;
  u32 size = job.chunk.dictionary_size, *indices = scratch.indices;
  job.run(
      [&](int count) {
        if (!job.require_bytes(runs.read(count, indices))) return false;
        sync();
        u32 highest = 0;
        each(count, [&](int k) { highest = greater(highest, indices[k]); });
        if (!vote(LANES, [&](int) { return highest >= size; })) return true;
        return job.refuse(BAD_DICTIONARY_INDEX, reduce(LANES, 0u, [&](int) { return highest; }, greater<u32>), size);
      },
      [&](const Slots& slots) {
        int width = slots.width;
        if (code_address) return slots.write<u64>([&](int rank) { return code_address + indices[rank]; });
        if (width != unit_of(width))
          return slots.write_each([&](u8* to, int rank) { copy_value(to, dictionary + i64(indices[rank]) * width, width); });
        with_unit(width, [&](auto zero) {
          using T = decltype(zero);
          slots.write<T>([&](int rank) { return load((const T*)dictionary + indices[rank]); });
        });
      });
}

// `DecompressJob`, which describes one compressed page, and what every codec's kernel does with one.
#pragma once
#include "../format/descriptors.cuh"

// Where several warps share a Snappy page, each makes about this much of the output (see snappy.cu).
ABI constexpr int SNAPPY_BLOCK_BYTES = 65536;

ABI struct DecompressJob {
  const u8* source;
  u8* target;
  i32 source_size;
  i32 target_size;
  i32 prefix;  // both sizes count these first bytes, a version 2 page's levels, which are only copied
  i32 codec;
  i64 place;  // as in `Page`
  // The rest is for snappy.cu. The two ends count the warps of this job and of all jobs before it.
  ChainSection* sections;  // null if one warp takes the whole page
  i32 speculation_warps_end;
  i32 block_warps_end;
  i64 must_retry;
};

// The arguments of the kernels in codecs/. All the jobs have one codec.
ABI struct DecompressArgs {
  Report report;
  DecompressJob* jobs;
  i64 count;
};

// Copies the job's prefix, and calls decompress(source, size, target, capacity) for the rest. That returns the bytes
// that it made, or -1 for damage. Unless they fill the target exactly, this reports the page and sets it to zeros.
template <class F> INLINE void decompress_page(const Report& report, const DecompressJob& job, F decompress) {
  copy_bytes(job.target, job.source, job.prefix);
  i64 capacity = job.target_size - job.prefix;
  i64 made = decompress(job.source + job.prefix, job.source_size - job.prefix, job.target + job.prefix, capacity);
  if (made == capacity) return;
  fail(report, made < 0 ? BAD_COMPRESSED_DATA : WRONG_UNCOMPRESSED_SIZE, job.place, made, capacity);
  sync();
  each(i64(job.target_size), [&](i64 k) { job.target[k] = 0; });
}

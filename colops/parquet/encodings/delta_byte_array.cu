// DELTA_BYTE_ARRAY: a run of deltas gives how many bytes each value shares with the one before. The
// rest of each follows as DELTA_LENGTH_BYTE_ARRAY.
//
// The page does not hold its values whole, nor their total size. So a first kernel measures, the host
// allocates, and a second writes the values out, one after another since each needs the last.
#include "deltas.cuh"

// For each warp. The first kernel sets `size`, and the host the others.
ABI struct Spelling {
  i64 size;
  u8* bytes;
  u64 address;
};

ABI struct SpellArgs {
  DecodeArgs decode;
  Spelling* spellings;
};

struct PrefixScratch {
  SizedArrays::Scratch suffixes;
  u32 prefixes[TILE];
  i64 starts[TILE];
};

struct PrefixedArrays {
  Decoding& job;
  PrefixScratch& scratch;
  Deltas prefixes;
  SizedArrays suffixes;
  i64 total = 0, last_size = 0;

  INLINE PrefixedArrays(Decoding& job, PrefixScratch& scratch)
      : job(job), scratch(scratch), prefixes(job, job.data), suffixes(job, prefixes.end()) {}

  INLINE i64 size(int k) const { return i64(scratch.prefixes[k]) + scratch.suffixes.sizes[k]; }

  // No value can outgrow the page, since all its bytes come from there.
  INLINE bool read(int n) {
    if (!prefixes.read(n, scratch.prefixes) || !suffixes.read(n, scratch.suffixes)) return false;
    sync();
    auto size_before = [&](int k) { return k ? size(k - 1) : last_size; };
    int bad = reduce(n, n, [&](int k) { return scratch.prefixes[k] > size_before(k) ? k : n; }, lesser<int>);
    if (bad < n) return job.refuse(BAD_PREFIX, scratch.prefixes[bad], size_before(bad));
    total = scan(
        n, total, [&](int k) { return size(k); }, [&](int k, i64 start, i64) { scratch.starts[k] = start; });
    last_size = size(n - 1);
    sync();
    return true;
  }
};

KERNEL(measure_delta_byte_array, SpellArgs) {
  WARP_SCRATCH(PrefixScratch, scratch);
  Decoding job(args.decode, warp);
  PrefixedArrays arrays(job, scratch);
  for (i64 done = 0; job.ok && done < job.page.present; done += TILE) arrays.read(lesser(job.page.present - done, i64(TILE)));
  once([&] { args.spellings[warp].size = job.ok ? arrays.total : -1; });
}

KERNEL(decode_delta_byte_array, SpellArgs) {
  WARP_SCRATCH(PrefixScratch, scratch);
  Decoding job(args.decode, warp);
  const Spelling& out = args.spellings[warp];
  job.ok &= out.size >= 0;
  PrefixedArrays arrays(job, scratch);
  const u8* previous = out.bytes;
  job.run(
      [&](int count) {
        if (!arrays.read(count)) return false;
        for (int k = 0; k < count; k++) {
          u8* to = out.bytes + scratch.starts[k];
          copy_bytes(to, previous, scratch.prefixes[k]);
          copy_bytes(to + scratch.prefixes[k], arrays.suffixes.bytes + scratch.suffixes.starts[k], scratch.suffixes.sizes[k]);
          previous = to;
          sync();
        }
        return true;
      },
      [&](const Slots& slots) {
        job.write_byte_arrays(slots, [&](int rank) {
          return Bytes{out.bytes + scratch.starts[rank], u32(arrays.size(rank)), out.address + scratch.starts[rank]};
        });
      });
}

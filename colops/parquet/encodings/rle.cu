// RLE, for bools: a 4-byte size, then that many bytes of the RLE hybrid (see rle_hybrid.cuh) with one bit a value.
//
// A warp owns a range of one page's slots.
#include "rle_hybrid.cuh"
#include "values.cuh"

struct BoolScratch {
  u8 bools[TILE];
  RunScratch runs;
};

KERNEL(decode_rle, DecodeArgs) {
  WARP_SCRATCH(BoolScratch, scratch);
  PageDecoder decoder(args, warp);
  bool sized =
      decoder.ok && decoder.require_bytes(decoder.size() >= 4 && load_unaligned32(decoder.data) <= decoder.size() - 4);
  const u8* start = decoder.data + 4;
  RleHybridDecoder runs(start, start + (sized ? load_unaligned32(decoder.data) : 0), 1, scratch.runs);
  i64 before = decoder.values_before();
  if (decoder.ok) decoder.require_bytes(runs.skip(before));
  decoder.run([&](int count) { return decoder.require_bytes(runs.read(count, scratch.bools)); },
              [&](const TileWriter& tile) { tile.write<u8>([&](int rank) { return scratch.bools[rank] != 0; }); });
}

// RLE, for bools: a 4-byte size, then that many bytes of the RLE hybrid (see rle_hybrid.cuh) with one bit a value.
//
// A warp owns one page.
#include "rle_hybrid.cuh"
#include "values.cuh"

struct BoolScratch {
  u8 bools[TILE];
};

KERNEL(decode_rle, DecodeArgs) {
  WARP_SCRATCH(BoolScratch, scratch);
  PageDecoder decoder(args, warp);
  bool sized =
      decoder.ok && decoder.require_bytes(decoder.size() >= 4 && load_unaligned32(decoder.data) <= decoder.size() - 4);
  RleHybridDecoder runs(decoder.data + 4, decoder.data + 4 + (sized ? load_unaligned32(decoder.data) : 0), 1);
  decoder.run([&](int count) { return decoder.require_bytes(runs.read(count, scratch.bools)); },
              [&](const TileWriter& tile) { tile.write<u8>([&](int rank) { return scratch.bools[rank] != 0; }); });
}

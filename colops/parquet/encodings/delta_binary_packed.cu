// DELTA_BINARY_PACKED: the page's integers are one run of deltas, whose layout deltas.cuh gives.
//
// A warp owns one page.
#include "deltas.cuh"

struct NumberScratch {
  u64 numbers[TILE];
};

KERNEL(decode_delta_binary_packed, DecodeArgs) {
  WARP_SCRATCH(NumberScratch, scratch);
  PageDecoder decoder(args, warp);
  DeltaDecoder deltas(decoder, decoder.data);
  int spare = decoder.chunk.physical == INT32 ? 32 : 0;  // high bits to drop, since INT32 sums wrap at 32 bits
  decoder.run([&](int count) { return deltas.read(count, scratch.numbers); },
              [&](const TileWriter& tile) {
                tile.write_numbers([&](int rank) { return i64(scratch.numbers[rank] << spare) >> spare; });
              });
}

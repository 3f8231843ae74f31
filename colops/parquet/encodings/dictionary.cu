// PLAIN_DICTIONARY and RLE_DICTIONARY: one byte that gives the indices' bit width, then the indices in
// the RLE hybrid (see rle_hybrid.cuh). `decode_plain` has already decoded the dictionary page, to values of the
// column's own width.
//
// A warp owns a range of one page's slots.
#include "../../kernels/moves/flat_table.cuh"
#include "rle_hybrid.cuh"
#include "values.cuh"

struct IndexScratch {
  u32 indices[TILE];
  RunScratch runs;
};

LARGE_KERNEL(decode_dictionary, DecodeArgs) {
  WARP_SCRATCH(IndexScratch, scratch);
  PageDecoder decoder(args, warp);
  int bits = decoder.ok && decoder.require_bytes(decoder.size() >= 1) ? *decoder.data : 0;
  if (bits > 32) decoder.refuse(BAD_BIT_WIDTH, bits, 32);
  RleHybridDecoder runs(decoder.data + 1, decoder.end, lesser(bits, 32), scratch.runs);
  i64 before = decoder.values_before();
  if (decoder.ok) decoder.require_bytes(runs.skip(before));
  const u8* dictionary = decoder.chunk.dictionary;
  u64 code_address = decoder.chunk.code_address;
  u32 size = decoder.chunk.dictionary_size, *indices = scratch.indices;
  decoder.run(
      [&](int count) {
        if (!decoder.require_bytes(runs.read(count, indices))) return false;
        sync();
        u32 highest = 0;
        each(count, [&](int k) { highest = greater(highest, indices[k]); });
        if (!vote(LANES, [&](int) { return highest >= size; })) return true;
        highest = reduce(LANES, 0u, [&](int) { return highest; }, greater<u32>);
        return decoder.refuse(BAD_DICTIONARY_INDEX, highest, size);
      },
      [&](const TileWriter& tile) {
        int width = tile.width;
        if (code_address) return tile.write<u64>([&](int rank) { return code_address + indices[rank]; });
        if (width != unit_of(width))
          return tile.write_each([&](u8* to, int rank) {
            copy_value(to, dictionary + i64(indices[rank]) * width, width);
          });
        with_unit(width, [&](auto zero) {
          using T = decltype(zero);
          tile.write<T>([&](int rank) { return load((const T*)dictionary + indices[rank]); });
        });
      });
}

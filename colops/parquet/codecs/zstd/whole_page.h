// Zstd on the host, where one thread takes a whole page, block by block. Its buffers then stay in the core's cache.
#pragma once
#include "copies.cuh"
#include "literals.cuh"

struct WholePageScratch {
  alignas(16) u8 literals[ZSTD_BLOCK_BYTES];
  ZstdSequence sequences[ZSTD_BLOCK_BYTES / ZSTD_SHORTEST_MATCH];
  HuffmanTable table;
  LiteralWindow windows[LITERAL_STREAMS];
  SequenceDecoder decoder;
  ZstdCopier<OneThread>::Scratch copier;
};

// Decompresses a page's blocks until they have made `wanted` bytes. Returns the size of the output, or -1 for damage.
inline i64 decompress_zstd_prefix(const u8* page, i64 size, u8* to, i64 capacity, i64 wanted) {
  static thread_local std::unique_ptr<WholePageScratch> kept;  // it is too large for the stack of every thread
  if (!kept) kept.reset(new WholePageScratch);
  WholePageScratch& scratch = *kept;
  ZstdWalk<BytesInMemory> walk({page}, size, capacity);
  ZstdCopier<OneThread> copier(scratch.copier, to, capacity);
  while (copier.done < wanted && walk.next()) {
    const ZstdBlock& header = walk.block;
    DecodedBlock block = {header, scratch.literals, scratch.sequences, {}};
    if (header.literals_kind == RAW_LITERALS) block.literals = (u8*)page + header.literals.start;
    else if (!decode_literals(page, header, block.literals, scratch.table, scratch.windows)) return -1;
    if (header.sequence_count && !scratch.decoder.decode(page, header, block.sequences, block.totals)) return -1;
    if (!copier.add(block)) return -1;
  }
  return walk.is_damaged ? -1 : i64(copier.done);
}

inline i64 decompress_zstd_page(const u8* page, i64 size, u8* to, i64 capacity) {
  return decompress_zstd_prefix(page, size, to, capacity, capacity + 1);
}

KERNEL(decompress_zstd, DecompressArgs) {
  once([&] { decompress_page(args.report, args.jobs[warp], OneThread(), decompress_zstd_page); });
}

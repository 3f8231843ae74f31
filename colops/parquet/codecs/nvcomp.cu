// Finishes pages that nvCOMP decompressed, and turns its verdicts into ours. A warp owns one page.
#include "lz77.cuh"

ABI struct NvcompArgs {
  InflateArgs inflate;
  const i32* statuses;
  const i64* sizes;
};

KERNEL(finish_nvcomp, NvcompArgs) {
  inflate_page(args.inflate.report, args.inflate.jobs[warp],
               [&](const u8*, i64, u8*, i64) { return args.statuses[warp] ? -1 : args.sizes[warp]; });
}

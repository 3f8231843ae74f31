// Runs after nvCOMP has decompressed some pages. It copies each page's uncompressed levels, and reports a page that
// nvCOMP refused or that came out at the wrong size. A warp owns one page.
#include "job.cuh"

ABI struct NvcompArgs {
  DecompressArgs decompress;
  const i32* statuses;  // nvCOMP's status for each page, 0 if it succeeded
  const i64* sizes;     // the bytes that it made for each page
};

KERNEL(finish_nvcomp, NvcompArgs) {
  decompress_page(args.decompress.report, args.decompress.jobs[warp],
               [&](const u8*, i64, u8*, i64) { return args.statuses[warp] ? -1 : args.sizes[warp]; });
}

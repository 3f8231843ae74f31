// Prefix sums over a whole array, in place. A warp owns SCAN_SPAN counts; scan.py runs the levels.
#include "../../native/memory.cuh"

ABI constexpr int SCAN_SPAN = 1024;

ABI struct ScanArgs {
  i64* counts;
  i64 size;
  i64* spans;  // a sum, or a start, for each warp; null if there is one warp
};

KERNEL(sum_spans, ScanArgs) {
  const i64* counts = args.counts + warp * SCAN_SPAN;
  i64 total = sum<i64>(share_of(args.size, warp, SCAN_SPAN), [&](int k) { return counts[k]; });
  once([&] { args.spans[warp] = total; });
}

// Leaves the total after the last count.
KERNEL(scan_spans, ScanArgs) {
  i64* counts = args.counts + warp * SCAN_SPAN;
  int n = share_of(args.size, warp, SCAN_SPAN);
  i64 end = scan(
      n, args.spans ? args.spans[warp] : 0, [&](int k) { return counts[k]; },
      [&](int k, i64 before, i64) { counts[k] = before; });
  if (counts + n == args.counts + args.size) once([&] { counts[n] = end; });
}

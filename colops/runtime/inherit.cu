// Passes a failure from one status to another, so that what is made from a bad result is bad too,
// without the host waiting to find out. One lane does it all.
#include "../native/status.cuh"

ABI struct InheritArgs {
  Report report;
  const Status* from;
  u64 through;  // failures of later calls are none of ours, and may still be half written
  i32 adopts;   // each replay of a graph is a failure of its own
};

KERNEL(inherit, InheritArgs) {
  once([&] {
    u64 failed = atomic_read(&args.from->call);
    if (!failed || failed > args.through || has_failed(args.report)) return;
    Status copy = *args.from;
    copy.call = args.report.call;
    if (args.adopts) copy.origin = copy.call;
    copy.order = ~u64(0);
    *args.report.status = copy;
  });
}

// Host threads. They last for one call, so there is no pool to mend after a fork.
#pragma once

// Runs work(0) here and work(1) ... work(threads - 1) beside it. Work must be claimed, not assigned:
// a thread that the system refuses is done without.
template <class F> void on_threads(i64 threads, F work) {
  std::vector<std::thread> helpers;
  try {
    for (i64 thread = 1; thread < threads; thread++) helpers.emplace_back(work, thread);
  } catch (const std::exception&) {
  }
  work(0);
  for (std::thread& helper : helpers) helper.join();
}

// Calls run(first, last) over [0, count). Threads start only once the work has proved long enough to
// repay them, so no caller has to estimate it.
template <class F> void parallel_ranges(i64 count, i64 threads, F run) {
  using Clock = std::chrono::steady_clock;
  constexpr auto TIME_ALONE = std::chrono::microseconds(100);
  Clock::time_point start = Clock::now();
  i64 done = 0;
  while (done < count && (done == 0 || Clock::now() - start < TIME_ALONE)) {
    i64 last = lesser(count, done + done / 2 + 1);
    run(done, last);
    done = last;
  }
  if (done == count) return;
  i64 step = lesser(done, divide_up(count - done, 4 * threads));
  std::atomic<i64> next{done};
  on_threads(lesser(threads, divide_up(count - done, done)), [&](i64) {
    for (i64 first; (first = next.fetch_add(step)) < count;) run(first, lesser(count, first + step));
  });
}

EXPORT i64 colops_run(void (*kernel)(const void*, i64, i64), const void* args, i64 warps, i64 threads) {
  parallel_ranges(warps, threads, [&](i64 first, i64 last) { kernel(args, first, last); });
  return 0;
}

// Returns arrays to Python whose sizes it cannot know beforehand (see `library.tables`).
//
// The arrays wait here until Python has allocated room for them. A callback into Python would be simpler, but a pending
// Ctrl-C would be raised inside it, and ctypes returns junk from a callback that raises.
#pragma once
#include "parallel.h"

ABI constexpr int MOST_TABLES = 5;

struct Results {
  std::vector<u8> bytes;
  i64 ranges[2 * MOST_TABLES], count = 0;

  template <class T> void add(const std::vector<T>& table) {
    bytes.resize(divide_up<i64>(bytes.size(), 16) * 16);
    ranges[2 * count++] = bytes.size();
    extend(table);
  }

  // Adds rows to the last table.
  template <class T> void extend(const std::vector<T>& rows) {
    bytes.insert(bytes.end(), (const u8*)rows.data(), (const u8*)(rows.data() + rows.size()));
    ranges[2 * count - 1] = bytes.size();
  }
};

inline thread_local Results results;

// Runs `work`, which adds tables to `results`. Returns their total size in bytes, or -ENOMEM.
template <class F> i64 giving(F work) {
  results.bytes.clear(), results.count = 0;
  return guarded([&] { return work(), i64(results.bytes.size()); });
}

// Copies the tables out. Returns their number, and sets where each starts and ends.
EXPORT i64 colops_take_results(u8* to, i64* ranges) {
  constexpr u64 KEPT_BYTES = 1 << 23;  // keep this much for the next call: new memory costs more than planning
  std::copy(results.bytes.begin(), results.bytes.end(), to);
  std::copy_n(results.ranges, 2 * results.count, ranges);
  if (results.bytes.capacity() > KEPT_BYTES) results.bytes = std::vector<u8>();
  return results.count;
}

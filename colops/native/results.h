// Hands Python tables whose sizes it cannot know beforehand (see `library.tables`).
//
// They wait here until Python has made room. A callback for that would be where a pending Ctrl-C is raised,
// and ctypes returns junk from a callback that raises.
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

// Runs what adds tables. Returns their bytes in all, or -ENOMEM.
template <class F> i64 giving(F work) {
  results.bytes.clear(), results.count = 0;
  return guarded([&] { return work(), i64(results.bytes.size()); });
}

// Returns the number of tables, and sets where each starts and ends.
EXPORT i64 colops_take_results(u8* to, i64* ranges) {
  constexpr u64 KEPT_BYTES = 1 << 23;  // new memory costs more than planning does
  std::copy(results.bytes.begin(), results.bytes.end(), to);
  std::copy_n(results.ranges, 2 * results.count, ranges);
  if (results.bytes.capacity() > KEPT_BYTES) results.bytes = std::vector<u8>();
  return results.count;
}

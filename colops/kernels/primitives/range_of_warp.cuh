// Lets one launch work on many ranges, which come with its arguments.
#pragma once
#include "../../native/memory.cuh"

// Finds the range that a warp works on, among up to 128. Each has `first_warp`, the warps of all earlier ranges.
template <class Range> INLINE const Range& range_of_warp(const Range* ranges, int count, i64 warp) {
  int low = 0;
  for (int step = 64; step; step /= 2)
    if (low + step < count && ranges[low + step].first_warp <= warp) low += step;
  return ranges[low];
}

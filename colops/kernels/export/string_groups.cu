// Copies strings out of their heaps before anyone knows their sizes. A warp owns one group of rows of one column.
// Every group has the same room, for the sizes of its strings and then their bytes. Bytes that do not fit are left out.
#pragma once
#include "../../native/status.cuh"
#include "../heaps/copy_strings.cuh"

constexpr int GROUP_ROWS = 32;
constexpr int GROUP_HEADER_BYTES = GROUP_ROWS * sizeof(u32);
ABI constexpr int STRING_COLUMNS_PER_LAUNCH = 6;

ABI struct StringColumn {
  const u128* views;
  u64 validity;  // null rows count as empty
  i64 rows;
  u8* groups;
  Segments segments;
};

ABI struct StringGroupsArgs {
  Report report;
  i64 group_bytes;
  i64 warps_per_column;
  StringColumn columns[STRING_COLUMNS_PER_LAUNCH];
};

KERNEL(copy_string_groups, StringGroupsArgs) {
  WARP_SCRATCH(StringScratch, scratch);
  const StringColumn& column = args.columns[warp / args.warps_per_column];
  i64 group = warp % args.warps_per_column, first = group * GROUP_ROWS;
  if (first >= column.rows || has_failed(args.report)) return;
  u8* to = column.groups + group * args.group_bytes;
  int n = share_of(column.rows, group, GROUP_ROWS);
  u128 view;
  i64 total = scan(
      n, i64(0),
      [&](int k) {
        view = is_valid(column.validity, first + k) ? load(column.views + first + k) : u128();
        return size_of(view);
      },
      [&](int k, i64 before, i64 size) {
        ((u32*)to)[k] = size;
        scratch.starts[k] = before;
        scratch.sizes[k] = size;
        scratch.sources[k] = bytes_of(column.segments, column.views + first + k, view);
      });
  sync();
  if (GROUP_HEADER_BYTES + total <= args.group_bytes) copy_strings(scratch, n, to + GROUP_HEADER_BYTES, 0, total);
}

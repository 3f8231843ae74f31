// Parses the row groups of a footer into `Chunk`s. The rest of the footer, mainly the schema, is left to pyarrow.
#pragma once
#include "../../native/results.h"
#include "descriptors.cuh"
#include "sort_order.h"
#include "thrift.h"
#include "thrift_fields.h"

// Why a chunk cannot be read. That is an error only if a read asks for the chunk.
ABI enum UnreadableReason { READABLE, ENCRYPTED, IN_ANOTHER_FILE, OUTSIDE_THE_FILE };

// The byte ranges, within the footer, of a chunk's least and greatest value. A start of 0 means that it is absent.
ABI struct Statistics {
  u32 min_start;
  u32 min_end;
  u32 max_start;
  u32 max_end;
  i32 order;          // a `SortOrder`
  i32 is_deprecated;  // they are the fields `min` and `max`, for which writers compared all values as signed
  i64 null_count;     // -1 if it is absent
};

class Footer {
 public:
  std::vector<Chunk> chunks;           // row group by row group
  std::vector<Statistics> statistics;  // of each chunk
  std::vector<i64> rows;               // of each row group
  std::vector<u8> schema_part;         // a copy of the footer with no row groups, which pyarrow parses quickly

  // `data_end` is the offset in the file at which the footer begins.
  Footer(const u8* bytes, i64 size, u64 data_end) : in(bytes, size), bytes(bytes), data_end(data_end) {
    using Field = spec::FileMetaData;
    in.structure(Thrift::STRUCT, [&](i64 id, int type) {
      const u8* start = in.at;
      if (id == Field::row_groups) in.list(type, [&](int item) { read_row_group(item); });
      else if (id == Field::schema) in.list(type, [&](int item) { read_sort_order(in, item, type_orders); });
      else if (id == Field::column_orders) in.list(type, [&](int item) { read_column_order(item); });
      else in.skip(type);
      copy_to_schema_part(id, type, start);
      return true;
    });
    schema_part.push_back(Thrift::STOP);
    if (!ok()) return;
    set_limits();
    choose_statistics();
  }

  bool ok() const { return in.ok() && !is_inconsistent; }

 private:
  // Old writers left the dictionary page, or its header, out of a chunk's size. This many bytes cover the header.
  static constexpr u64 HEADER_SLACK = 100;

  struct ColumnMetaData {
    i64 codec = 0, num_values = 0, total_uncompressed_size = 0, total_compressed_size = 0;
    i64 data_page_offset = 0, dictionary_page_offset = 0;
    i64 null_count = -1;
    Statistics current = {}, deprecated = {};
  };

  Thrift in;
  const u8* bytes;
  u64 data_end;
  bool is_inconsistent = false;      // a required field is missing, or row groups differ in their number of columns
  std::vector<u64> furthest_limits;  // where each chunk ends if its writer left the dictionary out of its size
  std::vector<Statistics> deprecated_statistics;
  std::vector<bool> uses_type_order;   // for each leaf
  std::vector<SortOrder> type_orders;  // for each leaf

  // Appends the field that was just read, whose value began at `start`. The copy says that the file has no rows.
  void copy_to_schema_part(i64 id, int type, const u8* start) {
    using Field = spec::FileMetaData;
    // Later fields are about encryption, which `Chunk::unreadable_reason` reports.
    if (id < Field::version || id > Field::column_orders) return;
    schema_part.insert(schema_part.end(), {u8(type), u8(2 * id)});  // a field's long header: its id is a zigzag varint
    if (id == Field::num_rows) schema_part.push_back(0);
    else if (id == Field::row_groups) schema_part.push_back(Thrift::STRUCT);  // the header of an empty list of structs
    else schema_part.insert(schema_part.end(), start, in.at);
  }

  void read_column_order(int type) {
    uses_type_order.push_back(false);
    in.structure(type, [&](i64 id, int) {
      uses_type_order.back() = id == spec::ColumnOrder::TYPE_ORDER;
      return false;
    });
  }

  void read_row_group(int type) {
    size_t first = chunks.size();
    i64 num_rows = -1;
    in.structure(type, [&](i64 id, int type) {
      if (id == spec::RowGroup::num_rows) return in.read_into(num_rows, type);
      if (id != spec::RowGroup::columns) return false;
      in.list(type, [&](int item) { read_column_chunk(item); });
      return true;
    });
    for (size_t at = first; at < chunks.size(); at++) chunks[at].rows = num_rows;
    rows.push_back(num_rows);
    is_inconsistent |= num_rows < 0 || (chunks.size() - first) * rows.size() != chunks.size();
  }

  void read_column_chunk(int type) {
    using Field = spec::ColumnChunk;
    ColumnMetaData meta;
    UnreadableReason reason = READABLE;
    bool has_meta_data = false;
    in.structure(type, [&](i64 id, int type) {
      if (id == Field::file_path && type == Thrift::BINARY) {
        const u8* start = in.at;
        in.skip(type);
        if (in.at - start > 1) reason = IN_ANOTHER_FILE;  // an empty path takes one byte, for its size
        return true;
      }
      if (id == Field::crypto_metadata || id == Field::encrypted_column_metadata) reason = ENCRYPTED;
      if (id != Field::meta_data) return false;
      has_meta_data = true;
      read_column_meta_data(type, meta);
      return true;
    });
    if (!has_meta_data && reason == READABLE) is_inconsistent = true;
    if (!is_inconsistent) add_chunk(meta, reason);
  }

  void read_column_meta_data(int type, ColumnMetaData& meta) {
    using Field = spec::ColumnMetaData;
    in.structure(type, [&](i64 id, int type) {
      switch (id) {
        case Field::codec: return in.read_into(meta.codec, type);
        case Field::num_values: return in.read_into(meta.num_values, type);
        case Field::total_uncompressed_size: return in.read_into(meta.total_uncompressed_size, type);
        case Field::total_compressed_size: return in.read_into(meta.total_compressed_size, type);
        case Field::data_page_offset: return in.read_into(meta.data_page_offset, type);
        case Field::dictionary_page_offset: return in.read_into(meta.dictionary_page_offset, type);
        case Field::statistics: read_statistics(type, meta); return true;
        default: return false;
      }
    });
  }

  void read_statistics(int type, ColumnMetaData& meta) {
    using Field = spec::Statistics;
    Statistics &current = meta.current, &deprecated = meta.deprecated;
    auto read_range = [&](u32& start, u32& end) {
      start = in.binary() - bytes;
      end = in.at - bytes;
      return true;
    };
    in.structure(type, [&](i64 id, int type) {
      if (id == Field::null_count && type == Thrift::I64) return in.read_into(meta.null_count, type);
      if (type != Thrift::BINARY) return false;
      switch (id) {
        case Field::min_value: return read_range(current.min_start, current.min_end);
        case Field::max_value: return read_range(current.max_start, current.max_end);
        case Field::min: return read_range(deprecated.min_start, deprecated.min_end);
        case Field::max: return read_range(deprecated.max_start, deprecated.max_end);
        default: return false;
      }
    });
  }

  void add_chunk(const ColumnMetaData& meta, UnreadableReason reason) {
    i64 stored = meta.total_compressed_size, data = meta.data_page_offset, dictionary = meta.dictionary_page_offset;
    Chunk chunk = {};
    chunk.unreadable_reason = reason;
    chunk.codec = lesser(u64(meta.codec), u64(1 << 30));  // a damaged number must not wrap round to a known codec
    chunk.levels = meta.num_values;
    chunk.declared_bytes = meta.total_uncompressed_size;
    // Some writers give no offset, or 0, for a dictionary page that exists. Some give 0 when there is no data page.
    chunk.start = dictionary > 0 && (dictionary < data || data <= 0) ? dictionary : data;
    if (chunk.start > data_end || u64(stored) > data_end - chunk.start || chunk.levels < 0) {
      if (reason == READABLE && chunk.levels) chunk.unreadable_reason = OUTSIDE_THE_FILE;
      chunk.start = stored = data = 0;
    }
    chunk.limit = chunk.start + stored;
    furthest_limits.push_back(chunk.limit + HEADER_SLACK + lesser(u64(data) - chunk.start, data_end));
    chunks.push_back(chunk);
    statistics.push_back(meta.current);
    deprecated_statistics.push_back(meta.deprecated);
    deprecated_statistics.back().is_deprecated = true;
    statistics.back().null_count = deprecated_statistics.back().null_count = meta.null_count;
  }

  // A chunk may run past its declared end by what old writers left out, but not into the next chunk.
  void set_limits() {
    std::vector<u64> starts = {data_end};
    for (const Chunk& chunk : chunks) starts.push_back(chunk.start);
    std::sort(starts.begin(), starts.end());
    for (size_t at = 0; at < chunks.size(); at++) {
      u64 next_start = *std::lower_bound(starts.begin(), starts.end(), chunks[at].limit);
      chunks[at].limit = lesser(furthest_limits[at], next_start);
    }
  }

  // `min_value` and `max_value` mean nothing unless the footer says how their column is ordered.
  void choose_statistics() {
    for (size_t at = 0; at < statistics.size(); at++) {
      size_t column = at % (statistics.size() / rows.size());
      bool is_ordered = column < uses_type_order.size() && uses_type_order[column];
      if (!is_ordered || !statistics[at].min_start) statistics[at] = deprecated_statistics[at];
      statistics[at].order = column < type_orders.size() ? type_orders[column] : UNKNOWN_ORDER;
    }
  }
};

// Gives Python the four public tables of `Footer` (see native/results.h), or none if the footer is damaged.
EXPORT i64 colops_read_footer(const u8* bytes, i64 size, u64 data_end) {
  return giving([&] {
    Footer footer(bytes, size, data_end);
    if (!footer.ok()) return;
    results.add(footer.chunks);
    results.add(footer.statistics);
    results.add(footer.rows);
    results.add(footer.schema_part);
  });
}

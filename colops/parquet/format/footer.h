// Reads the row groups of a footer into `Chunk`s. The rest of it, the schema, is left to pyarrow.
#pragma once
#include "../../native/results.h"
#include "descriptors.cuh"
#include "thrift.h"

// Why a chunk cannot be read. It is an error only if the chunk is asked for.
ABI enum Obstacle { NO_OBSTACLE, ENCRYPTED, IN_ANOTHER_FILE, OUTSIDE_THE_FILE };

// Where a chunk's least and greatest value lie in the footer. A start of 0 means that there is none.
ABI struct Bounds {
  u32 low_start;
  u32 low_end;
  u32 high_start;
  u32 high_end;
  i32 is_old;  // old writers compared all values as signed
};

class Footer {
 public:
  std::vector<Chunk> chunks;
  std::vector<i64> rows;
  std::vector<u8> without_rows;  // the same footer with no row groups, which pyarrow parses at once
  std::vector<Bounds> bounds;
  bool ragged = false;

  Footer(const u8* bytes, i64 size, u64 data_end) : in(bytes, size), bytes(bytes), data_end(data_end) {
    in.structure(Thrift::STRUCT, [&](i64 id, int type) {
      const u8* start = in.at;
      if (id == 4) in.list(type, [&](int item) { read_row_group(item); });
      else if (id == 7) in.list(type, [&](int item) { read_column_order(item); });
      else in.skip(type);
      keep_field(id, type, start);
      return true;
    });
    without_rows.push_back(Thrift::STOP);
    if (ok()) set_limits(), choose_bounds();
  }

  bool ok() const { return in.ok() && !ragged; }

 private:
  // Old writers left the dictionary page, or its header, out of a chunk's size.
  static constexpr u64 HEADER_SLACK = 100;
  Thrift in;
  const u8* bytes;
  u64 data_end;
  std::vector<u64> furthest_limits;
  std::vector<Bounds> old_bounds;
  std::vector<bool> has_known_order;  // for each column

  void read_column_order(int type) {
    has_known_order.push_back(false);
    in.structure(type, [&](i64 id, int) { return has_known_order.back() = id == 1, false; });
  }

  void read_statistics(int type, Bounds& current, Bounds& old) {
    in.structure(type, [&](i64 id, int type) {
      if (type != Thrift::BINARY || (id != 1 && id != 2 && id != 5 && id != 6)) return false;
      Bounds& own = id < 5 ? old : current;
      bool is_high = id == 1 || id == 5;
      (is_high ? own.high_start : own.low_start) = in.binary() - bytes;
      (is_high ? own.high_end : own.low_end) = in.at - bytes;
      return true;
    });
  }

  // The newer bounds mean nothing unless the footer says how their column is ordered.
  void choose_bounds() {
    for (size_t at = 0; at < bounds.size(); at++) {
      size_t column = at % (bounds.size() / rows.size());
      if (column >= has_known_order.size() || !has_known_order[column] || !bounds[at].low_start) bounds[at] = old_bounds[at];
    }
  }

  void keep_field(i64 id, int type, const u8* start) {
    if (id < 1 || id > 7) return;  // later ones are about encryption, and `obstacle` covers that
    without_rows.insert(without_rows.end(), {u8(type), u8(2 * id)});
    if (id == 3) without_rows.push_back(0);
    else if (id == 4) without_rows.push_back(Thrift::STRUCT);
    else without_rows.insert(without_rows.end(), start, in.at);
  }

  void read_row_group(int type) {
    size_t first = chunks.size();
    i64 count = -1;
    in.structure(type, [&](i64 id, int type) {
      if (id == 1) in.list(type, [&](int item) { read_chunk(item); });
      if (id == 3) count = in.integer(type);
      return id == 1 || id == 3;
    });
    for (size_t at = first; at < chunks.size(); at++) chunks[at].rows = count;
    rows.push_back(count);
    ragged |= count < 0 || (chunks.size() - first) * rows.size() != chunks.size();
  }

  void read_chunk(int type) {
    Chunk chunk = {};
    Bounds current = {}, old = {0, 0, 0, 0, true};
    i64 meta[12] = {};
    bool described = false;
    in.structure(type, [&](i64 id, int type) {
      if (id == 1 && type == Thrift::BINARY) {
        const u8* start = in.at;
        in.skip(type);
        if (in.at - start > 1) chunk.obstacle = IN_ANOTHER_FILE;
        return true;
      }
      if (id == 8 || id == 9) chunk.obstacle = ENCRYPTED;
      if (id != 3) return false;
      described = true;
      in.structure(type, [&](i64 id, int type) {
        if (id == 12) return read_statistics(type, current, old), true;
        bool wanted = (id >= 4 && id <= 7) || id == 9 || id == 11;
        if (wanted) meta[id] = in.integer(type);
        return wanted;
      });
      return true;
    });
    if (!described && !chunk.obstacle) ragged = true;
    if (ragged) return;
    i64 stored = meta[7], data = meta[9], dictionary = meta[11];
    chunk.codec = lesser(u64(meta[4]), u64(1 << 30));
    chunk.levels = meta[5];
    chunk.declared_bytes = meta[6];
    // Writers give 0 or nothing for a dictionary that exists, and 0 for data that does not.
    chunk.start = dictionary > 0 && (dictionary < data || data <= 0) ? dictionary : data;
    if (chunk.start > data_end || u64(stored) > data_end - chunk.start || chunk.levels < 0) {
      if (!chunk.obstacle && chunk.levels) chunk.obstacle = OUTSIDE_THE_FILE;
      chunk.start = stored = data = 0;
    }
    chunk.limit = chunk.start + stored;
    furthest_limits.push_back(chunk.limit + HEADER_SLACK + lesser(u64(data) - chunk.start, data_end));
    chunks.push_back(chunk), bounds.push_back(current), old_bounds.push_back(old);
  }

  // A chunk may run past its declared end by what old writers left out, but not into the next.
  void set_limits() {
    std::vector<u64> starts = {data_end};
    for (const Chunk& chunk : chunks) starts.push_back(chunk.start);
    std::sort(starts.begin(), starts.end());
    for (size_t at = 0; at < chunks.size(); at++)
      chunks[at].limit = lesser(furthest_limits[at], *std::lower_bound(starts.begin(), starts.end(), chunks[at].limit));
  }
};

// Gives the chunks, their bounds, each row group's rows, and the footer without them. Or nothing, if it is damaged.
EXPORT i64 colops_read_footer(const u8* bytes, i64 size, u64 data_end) {
  return giving([&] {
    Footer footer(bytes, size, data_end);
    if (footer.ok()) results.add(footer.chunks), results.add(footer.bounds), results.add(footer.rows), results.add(footer.without_rows);
  });
}

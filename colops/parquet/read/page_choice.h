// Chooses the pages that hold some rows, and works out where those rows will lie once the pages are decoded.
//
// Rows are numbered through all the row groups of the read, selected or not. Each leaf decodes its pages end to end,
// and leaves need not break their pages at the same rows. A *layout* says which rows a leaf decodes.
#pragma once
#include "../indexes/page_index.h"
#include "../indexes/page_headers.h"
#include "picking.cu"

ABI struct GroupChoice {
  const i64* bounds;      // as in `RowSelection`; null if all rows are selected
  i64 bound_count;
  const PageStart* maps;  // each leaf's in turn; null to read whole chunks
};

// About the device memory that it takes to read all the chosen pages at once.
ABI struct ChoiceBytes {
  i64 decoded;
  i64 pages;  // before and after decompression
  i64 spare_strings;  // the pages that strings point into, but for the selected rows' share of those
};

// Collects ranges of rows, which are laid end to end.
struct ShiftTable {
  std::vector<Shift> shifts;  // from a row to its place
  i64 count = 0, end = -1;

  void add(i64 start, i64 stop) {
    if (start != end) shifts.push_back({start, count});
    count += stop - start, end = stop;
  }

  bool operator<(const ShiftTable& other) const {
    if (count != other.count || shifts.size() != other.shifts.size())
      return std::pair(count, shifts.size()) < std::pair(other.count, other.shifts.size());
    return count && memcmp(shifts.data(), other.shifts.data(), shifts.size() * sizeof(Shift)) < 0;
  }
};

class PageChooser {
 public:
  PageChooser(i64 leaves, const u8* keeps_dictionary, double cut_bytes)
      : layouts(leaves), keeps_dictionary(keeps_dictionary), cut_bytes(cut_bytes) {}

  void add_group(const GroupChoice& group, const Chunk* chunks) {
    i64 rows = chunks->rows, chosen_before = selected.count;
    if (!group.bounds && rows) selected.add(first_row, first_row + rows);
    for (i64 at = 0; at < group.bound_count; at += 2)
      selected.add(first_row + group.bounds[at], first_row + group.bounds[at + 1]);
    spare = 0;
    const PageStart* map = group.bounds ? group.maps : nullptr;
    for (size_t leaf = 0; leaf < layouts.size(); leaf++) {
      const Chunk& chunk = chunks[leaf];
      i64 decoded_before = layouts[leaf].count;
      loaded = {};
      if (map) map = add_pages(chunk, leaf, group, map);
      else add_whole(chunk, leaf);
      i64 chosen = selected.count - chosen_before, decoded = layouts[leaf].count - decoded_before;
      if (loaded.rows) {
        total.decoded += bounded(decoded_bytes(chunk, loaded) * decoded / loaded.rows);
        add_loaded_bytes(chunk, loaded.stored, double(loaded.rows - chosen) / loaded.rows);
      }
      if (loaded.rows > chosen)
        spare += (decoded_bytes(chunk, loaded) * (decoded - chosen) +
                  page_bytes(chunk, loaded.stored) * (loaded.rows - chosen)) / loaded.rows;
    }
    spare_bytes.push_back(bounded(spare));
    first_row += rows;
  }

  // Gives Python these tables (see native/results.h): the spans; for each row group, about how many bytes are taken
  // for rows that are not selected; the `ChoiceBytes`; each leaf's layout; tables of shifts end to end; and where each
  // of those ends. The first table leads from ranks to rows, and the others, one for each layout, from rows to their
  // places. Each ends with one more shift, whose `to` is its number of rows.
  void give_tables() {
    std::vector<Shift> shifts;
    std::vector<i64> ends, layout_numbers;
    auto add_table = [&](const ShiftTable& table) {
      shifts.insert(shifts.end(), table.shifts.begin(), table.shifts.end());
      shifts.push_back({first_row, table.count});
      ends.push_back(shifts.size());
    };
    for (Shift& shift : selected.shifts) std::swap(shift.from, shift.to);
    add_table(selected);
    std::map<ShiftTable, i64> numbers;
    for (ShiftTable& layout : layouts) {
      auto [found, is_new] = numbers.try_emplace(std::move(layout), ends.size());
      if (is_new) add_table(found->first);
      layout_numbers.push_back(found->second);
    }
    results.add(std::move(spans));
    results.add(std::move(spare_bytes));
    results.add(std::vector<ChoiceBytes>{{bounded(total.decoded), bounded(total.pages), bounded(total.spare_strings)}});
    results.add(std::move(layout_numbers));
    results.add(std::move(shifts));
    results.add(std::move(ends));
  }

 private:
  static constexpr double LIKELY_EXPANSION = 256;  // of DELTA_BYTE_ARRAY pages, at worst, if the footer does not say
  struct Extent {
    i64 rows, stored;  // of some data pages
  };

  std::vector<ShiftTable> layouts;  // for each leaf
  const u8* keeps_dictionary;       // for each leaf, whether it needs its dictionary page even if no data page does
  double cut_bytes;                 // a span is cut to its selected rows if that saves decoding more than this
  double spare = 0;                 // the entry of `spare_bytes` for the row group at hand
  Extent loaded = {};               // the pages of the chunk at hand
  struct {
    double decoded = 0, pages = 0, spare_strings = 0;
  } total;
  ShiftTable selected;
  std::vector<PageSpan> spans;
  std::vector<i64> spare_bytes;
  i64 first_row = 0;  // of the row group at hand

  static i64 bounded(double bytes) { return std::clamp(bytes, 0.0, 1e15); }  // a damaged footer may give any size

  static double share_of_chunk(const Chunk& chunk, i64 stored) {
    return double(stored) / greater<u64>(chunk.limit - chunk.start, 1);
  }

  // Lists and strings may be longer in these pages than in the others, as their stored bytes tell.
  static double decoded_bytes(const Chunk& chunk, Extent pages) {
    double share = double(pages.rows) / chunk.rows, uneven = greater(share, share_of_chunk(chunk, pages.stored));
    double made = chunk.expanded_bytes < 0 ? LIKELY_EXPANSION * chunk.declared_bytes : chunk.expanded_bytes;
    double values = double(chunk.levels) * chunk.width * (chunk.max_repetition ? uneven : share);
    return values + (chunk.conversion == AS_VIEW ? made * uneven : 0);
  }

  // What so many stored bytes take on the device, before and after decompression.
  static double page_bytes(const Chunk& chunk, i64 stored) {
    return chunk.declared_bytes * share_of_chunk(chunk, stored) + (chunk.codec == UNCOMPRESSED ? 0 : stored);
  }

  // Counts pages of so many stored bytes, of which a share is for rows that are not selected.
  void add_loaded_bytes(const Chunk& chunk, i64 stored, double spare_share) {
    total.pages += bounded(page_bytes(chunk, stored));
    if (chunk.conversion == AS_VIEW)
      total.spare_strings += bounded(chunk.declared_bytes * share_of_chunk(chunk, stored) * spare_share);
  }

  void add_whole(const Chunk& chunk, i64 leaf) {
    loaded = {chunk.rows, i64(chunk.limit - chunk.start)};
    spans.push_back({chunk.start, chunk.levels ? chunk.limit : chunk.start, WHOLE_CHUNK, chunk.number});
    if (chunk.rows) layouts[leaf].add(first_row, first_row + chunk.rows);
  }

  // Returns the next leaf's map.
  const PageStart* add_pages(const Chunk& chunk, i64 leaf, const GroupChoice& group, const PageStart* map) {
    size_t first_span = spans.size();
    bool needs_dictionary = keeps_dictionary[leaf];
    const i64 *range = group.bounds, *end = range + group.bound_count;
    const PageStart* page = map;
    std::vector<i64> first_rows;  // of the spans
    for (; page->first_row < chunk.rows; page++) {
      while (range < end && range[1] <= page->first_row) range += 2;
      if (range == end || range[0] >= page[1].first_row) continue;
      u64 start = chunk.start + page->offset;
      if (spans.size() == first_span || spans.back().limit != start) {
        spans.push_back({start, start, 0, chunk.number, page->number});
        first_rows.push_back(page->first_row);
      }
      spans.back().limit = chunk.start + page[1].offset;
      spans.back().rows += page[1].first_row - page->first_row;
      needs_dictionary |= page->uses_dictionary;
    }
    for (size_t at = 0; at < first_rows.size(); at++)
      place_span(chunk, leaf, group, spans[first_span + at], first_rows[at]);
    if (spans.back().rows == chunk.rows) {
      spans.back() = {chunk.start, chunk.limit, WHOLE_CHUNK, chunk.number};
    } else if (needs_dictionary && map->offset) {
      spans.insert(spans.begin() + first_span, {chunk.start, chunk.start + map->offset, 0, chunk.number});
      double decoded = has_plain_numbers(chunk) && chunk.codec != UNCOMPRESSED ? 0 : page_bytes(chunk, map->offset) / 2;
      spare += page_bytes(chunk, map->offset) + decoded;
      total.pages += bounded(decoded), add_loaded_bytes(chunk, map->offset, 1);
    }
    return page + 1;
  }

  // Adds the span's rows, which begin at `start`, to the leaf's layout. It is cut first, if that pays.
  void place_span(const Chunk& chunk, i64 leaf, const GroupChoice& group, PageSpan& span, i64 start) {
    const i64 *bounds = group.bounds, *end = bounds + group.bound_count, stop = start + span.rows;
    const i64 *after = std::upper_bound(bounds, end, start), *past = std::lower_bound(bounds, end, stop);
    i64 low = (after - bounds) % 2 ? start : *after, high = (past - bounds) % 2 ? stop : past[-1];
    Extent pages = {span.rows, i64(span.limit - span.start)};
    loaded.rows += pages.rows, loaded.stored += pages.stored;
    span.is_cut = decoded_bytes(chunk, pages) * (span.rows - (high - low)) / span.rows > cut_bytes;
    if (span.is_cut) span.skipped_rows = low - start, span.rows = high - low;
    start += first_row + span.skipped_rows;
    layouts[leaf].add(start, start + span.rows);
  }
};

// `chunks` has those of each row group in turn, with offsets in their files.
EXPORT i64 colops_choose_pages(const GroupChoice* groups, i64 count, const Chunk* chunks, i64 leaves,
                               const u8* keeps_dictionary, double cut_bytes) {
  return giving([&] {
    PageChooser chooser(leaves, keeps_dictionary, cut_bytes);
    for (i64 at = 0; at < count && leaves; at++) chooser.add_group(groups[at], chunks + at * leaves);
    chooser.give_tables();
  });
}

// Snappy: a varint with the output's size, then elements. The low two bits of an element's tag say
// whether it is a literal (0), or a copy whose offset takes 11, 16 or 32 bits.
//
// Writers compress each 64 KiB of a page by itself, so a warp can own one such block, once chain.cuh has
// found where it begins. The format does not promise that. So if any block fails, `retry_snappy` gives the
// page to one warp, which also words the error if the page is damaged.
#include "../format/chain.cuh"
#include "lz77.cuh"

// What a tag says by itself. It declines literals above 60 bytes and 32-bit offsets.
struct SnappyTag {
  u8 size, literal_size, match_size;
  u16 offset, offset_mask;  // the bits in the tag, and those to take from the next two bytes

  constexpr SnappyTag(u32 tag = 3) : SnappyTag(tag & 3, tag >> 2) {}
  constexpr SnappyTag(u32 kind, u32 rest)
      : size(kind == 0 ? (rest < 60 ? rest + 2 : 0) : (kind + 1) & 3),
        literal_size(kind == 0 ? rest + 1 : 0),
        match_size(kind == 0 ? 0 : kind == 1 ? 4 + (rest & 7) : rest + 1),
        offset(kind == 0 ? 1 : kind == 1 ? rest >> 3 << 8 : 0),  // a literal's must only be safe
        offset_mask(kind == 0 ? 0 : kind == 1 ? 0xff : 0xffff) {}
};

struct SnappyTags {
  SnappyTag all[256];
  constexpr SnappyTags() {
    for (u32 tag = 0; tag < 256; tag++) all[tag] = SnappyTag(tag);
  }
};

struct Snappy {
  static constexpr bool HAS_BOTH = false;  // literals and a copy in one sequence

  // A core looks tags up, where branches would be mispredicted. Lanes compute them.
  static INLINE Sequence parse_common(const u8* at, u32 room) {
#ifdef __CUDACC__
    const SnappyTag tag(*at);
#else
    static constexpr SnappyTags TAGS;
    const SnappyTag& tag = TAGS.all[*at];
#endif
    u32 offset = tag.offset | ((at[1] | at[2] << 8) & tag.offset_mask);
    return {LANES == 1 || tag.size <= room ? tag.size : 0u, 1, tag.literal_size, tag.match_size, offset};
  }

  static INLINE Sequence parse(const u8* at, u32 room, bool) {
    u32 kind = *at & 3, rest = *at >> 2;
    if (kind == 0) {
      // Sizes above 60 follow the tag, in one to four bytes.
      u32 start = rest < 60 ? 1 : rest - 58;
      if (start > room) return {};
      u32 less_one = rest < 60 ? rest : u32(load_bytes(at + 1, start - 1));
      return less_one < room - start ? Sequence{start + less_one + 1, start, less_one + 1} : Sequence();
    }
    u32 size = kind == 3 ? 5 : kind + 1;
    if (size > room) return {};
    if (kind == 1) return {size, 0, 0, 4 + (rest & 7), rest >> 3 << 8 | at[1]};
    return {size, 0, 0, rest + 1, u32(load_bytes(at + 1, size - 1))};
  }

  static INLINE Item read(const u8* at, u32 room) {
    const SnappyTag tag(*at);
    if (tag.size - 1u < room) return {tag.size, u32(tag.literal_size + tag.match_size)};
    Sequence rare = parse(at, room, true);
    return {rare.size, rare.literal_size + rare.match_size};
  }

  // A walk from a wrong byte soon meets a right one, and stays right.
  static INLINE u32 guess(const u8* data, u32, u32 start) {
    constexpr u32 RUN_UP = 192;
    u32 at = start - RUN_UP;
    while (at < start) at += greater<u32>(SnappyTag(data[at]).size, 1);
    return at;
  }
};

// A page's elements. `declared` is the size that it gives for its output, or -1.
struct SnappyPage : Chain<Snappy> {
  i64 declared;

  INLINE SnappyPage(const Inflation& job) {
    const u8* end = job.from + job.from_size;
    u64 number;
    data = job.from + job.prefix;
    declared = read_varint(data, end, number) && number <= 0xffffffff ? i64(number) : -1;
    size = end - data, stretches = job.stretches;
  }
};

// The job that owns this warp, which then counts from that job's first.
template <class Through> INLINE Inflation& job_of(const InflateArgs& args, i64& warp, Through through) {
  int low = 0;
  for (int high = args.count - 1; low < high;) {
    int middle = (low + high) / 2;
    if (through(args.jobs[middle]) <= warp) low = middle + 1;
    else high = middle;
  }
  if (low) warp -= through(args.jobs[low - 1]);
  return args.jobs[low];
}

INLINE void inflate_whole(const Report& report, const Inflation& job, MatchScratch& scratch) {
  SnappyPage page(job);
  inflate_page(report, job, [&](const u8*, i64, u8* to, i64 capacity) {
    if (page.declared != capacity) return page.declared;
    return Matcher<Snappy>{scratch, page.data, page.data + page.size, to, u32(capacity)}.run();
  });
}

INLINE bool inflate_block(const Inflation& job, u32 number, MatchScratch& scratch) {
  SnappyPage page(job);
  u32 capacity = job.to_size - job.prefix, start = number * SNAPPY_BLOCK_BYTES;
  if (page.declared != capacity) return false;
  if (!number) copy_bytes(job.to, job.from, job.prefix);
  Item first = page.find(start);
  Item last = capacity - start > SNAPPY_BLOCK_BYTES ? page.find(start + SNAPPY_BLOCK_BYTES) : Item{page.size, capacity};
  if (first.size > last.size || last.size > page.size || first.weight > last.weight || last.weight > capacity) return false;
  u32 own = last.weight - first.weight;
  return Matcher<Snappy>{scratch, page.data + first.size, page.data + last.size, job.to + job.prefix + first.weight, own}.run() == own;
}

KERNEL(survey_snappy, InflateArgs) {
  const Inflation& job = job_of(args, warp, [](const Inflation& job) { return job.surveys_through; });
  SnappyPage(job).survey(warp);
}

KERNEL(link_snappy, InflateArgs) {
  WARP_SCRATCH(LinkScratch, scratch);
  if (args.jobs[warp].stretches) SnappyPage(args.jobs[warp]).link(scratch);
}

KERNEL(inflate_snappy, InflateArgs) {
  WARP_SCRATCH(MatchScratch, scratch);
  Inflation& job = job_of(args, warp, [](const Inflation& job) { return job.blocks_through; });
  if (!job.stretches) inflate_whole(args.report, job, scratch);
  else if (!inflate_block(job, warp, scratch)) once([&] { job.must_retry = true; });
}

KERNEL(retry_snappy, InflateArgs) {
  WARP_SCRATCH(MatchScratch, scratch);
  if (args.jobs[warp].must_retry) inflate_whole(args.report, args.jobs[warp], scratch);
}

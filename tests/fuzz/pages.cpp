// libFuzzer's target for the Parquet parsers; run.py builds and seeds it. $FUZZ_TARGET names the parser.
//
// An input is a `Settings` and then a footer, a column chunk, or the bodies of its pages. The chunk goes through
// the same steps as in pipeline.py, in buffers of the exact size. It is read twice, whole and split between warps,
// over different junk, and both reads must agree and be sound, even after a failure.
#include <stdlib.h>

#include <string>

#include "../../colops/native/host.cpp"

using namespace colops;
typedef std::vector<u8> Buffer;

#define REQUIRE(condition) ((condition) || (fprintf(stderr, "not so: %s\n", #condition), abort(), 0))

struct Settings {
  u8 type;   // in TYPES
  u8 shape;  // bit 0: the leaf may be null. Then two bits for each node above: none, struct, list, nullable list
  u8 codec;
  u8 flags;
  u16 levels, rows;
  u16 dictionary_count, dictionary_size;
  u16 repetition_size, definition_size;  // in version 2
  u32 size;                              // uncompressed
};

enum Flag { VERSION_2 = 1, OLD_LEVELS = 2, AS_CODES = 4 };

struct Type {
  Physical physical;
  int physical_width;
  Conversion conversion;
  int width;
};

// run.py has the same list, as Arrow types.
const Type TYPES[] = {
    {BOOLEAN, 0, AS_NUMBER, 1},    {INT32, 4, AS_NUMBER, 1},   {INT32, 4, AS_NUMBER, 2},
    {INT32, 4, AS_NUMBER, 4},      {INT64, 8, AS_NUMBER, 8},   {INT64, 8, AS_NUMBER, 16},
    {INT32, 4, AS_NUMBER, 32},     {INT96, 12, FROM_INT96, 8}, {DOUBLE, 8, AS_NUMBER, 8},
    {BYTE_ARRAY, 0, AS_VIEW, 16},  {FIXED_LEN_BYTE_ARRAY, 3, AS_BYTES, 3},
    {FIXED_LEN_BYTE_ARRAY, 5, FROM_BIG_END, 16}, {INT32, 4, NO_VALUES, 0}, {BYTE_ARRAY, 0, FROM_BIG_END, 16},
};
constexpr i64 MOST_BYTES = 1 << 20, MOST_LEVELS = 2048;
constexpr u64 KEPT_ADDRESS = 1ull << 32, SPELT_ADDRESS = 2ull << 32, CODE_ADDRESS = 3ull << 32, ITEMS_ADDRESS = 4ull << 32;

template <class T> std::vector<T> table(int number) {
  if (number >= results.count) return {};
  return {(T*)(results.bytes.data() + results.ranges[2 * number]), (T*)(results.bytes.data() + results.ranges[2 * number + 1])};
}

class Read {
 public:
  bool failed = true;
  std::vector<Buffer> outputs;

  Read(const Settings& settings, const Buffer& stored, bool splits) : splits(splits), junk(splits ? 0xa5 : 0x3c) {
    describe(settings, stored);
    Routing routing = {{}, splits ? 0 : MOST_BYTES};
    for (Codec codec : {SNAPPY, LZ4, LZ4_RAW}) routing.device_limits[codec] = MOST_BYTES;
    HeaderProblem problem = {};
    colops_walk_pages(&chunk, 1, &routing, 1, &problem);
    pages = table<Page>(0);
    if (problem.fault || chunk.host_bytes || chunk.inflated_bytes + chunk.kept_bytes > MOST_BYTES) return;
    load();
    direct(settings);
    if (!decode()) return;
    check();
    failed = status.call;
  }

 private:
  const bool splits;
  const u8 junk;
  Chunk chunk = {};
  Status status = {};
  const Report report = {&status, 1, 1};
  std::vector<Page> pages;
  std::vector<Ancestor> ancestors;
  std::vector<Buffer> held;
  u64 counted[3] = {};
  i64 slots = 0, spelt_bytes = 0;

  u8* allocate(std::vector<Buffer>& owner, i64 size, u8 fill) { return owner.emplace_back(size, fill).data(); }
  u64 bitmap(i64 bits) { return u64(allocate(outputs, divide_up(bits, i64(32)) * 4, 0xff)) * 8; }

  void describe(const Settings& settings, const Buffer& stored) {
    const Type& type = TYPES[settings.type % std::size(TYPES)];
    chunk.file = -1, chunk.start = u64(stored.data()), chunk.limit = chunk.start + stored.size();
    chunk.codec = settings.codec, chunk.levels = settings.levels;
    chunk.physical = type.physical, chunk.physical_width = type.physical_width;
    chunk.conversion = type.conversion, chunk.width = type.width;
    for (int kinds = settings.shape >> 1 & 63; kinds & 3; kinds >>= 2) {
      Ancestor node = {};
      node.validity = kinds & 1, node.defined = chunk.max_definition += kinds & 1, node.is_list = kinds >> 1 & 1;
      chunk.max_definition += node.is_list, chunk.max_repetition += node.is_list;
      ancestors.push_back(node);
    }
    chunk.max_definition += settings.shape & 1;
    chunk.rows = chunk.max_repetition ? settings.rows : settings.levels;
  }

  void load() {
    Kept kept = {allocate(held, chunk.kept_bytes + PAGE_PADDING, junk), KEPT_ADDRESS};
    u8* scratch = allocate(held, chunk.arriving_bytes + chunk.inflated_bytes + PAGE_PADDING, junk);
    colops_plan_load(&chunk, 1, pages.data(), &kept, 1, scratch, nullptr);
    for (const Piece& piece : table<Piece>(0)) memcpy((void*)piece.device, (const void*)piece.host, piece.size);
    std::vector<Inflation> jobs = table<Inflation>(1);
    if (jobs.empty()) return;
    InflateArgs args = {report, jobs.data(), i64(jobs.size())};
    if (chunk.codec != SNAPPY) return colops_inflate_lz4(&args, 0, args.count);
    colops_survey_snappy(&args, 0, jobs.back().surveys_through);
    colops_link_snappy(&args, 0, args.count);
    colops_inflate_snappy(&args, 0, jobs.back().blocks_through);
    colops_retry_snappy(&args, 0, args.count);
  }

  void direct(const Settings& settings) {
    slots = chunk.rows;
    for (size_t at = 0; at < ancestors.size(); at++) {
      Ancestor& node = ancestors[at];
      if (node.validity) node.validity = bitmap(slots);
      if (!node.is_list) continue;
      node.lists = (u64*)allocate(outputs, 16 * slots, 0);
      node.items_address = ITEMS_ADDRESS, node.items = counted + at;
      node.capacity = slots = chunk.levels;
    }
    chunk.ancestors = ancestors.data(), chunk.ancestor_count = ancestors.size();
    if (settings.flags & AS_CODES && chunk.width && !(chunk.encodings & ~(1 << RLE_DICTIONARY))) {
      chunk.dictionary = allocate(outputs, chunk.dictionary_size * chunk.width, junk);
      chunk.code_address = CODE_ADDRESS;
    }
    if (chunk.max_definition) chunk.validity = bitmap(slots);
    chunk.values = allocate(outputs, slots * (chunk.code_address ? 8 : chunk.width), chunk.max_repetition ? 0 : junk);
  }

  bool decode() {
    typedef void (*Kernel)(const DecodeArgs*, i64, i64);
    const Kernel kernels[DECODE_DELTA_BYTE_ARRAY] = {
        colops_count_levels, colops_scan_pages,   colops_place_levels,      colops_survey_byte_arrays,
        colops_link_byte_arrays, colops_decode_plain, colops_decode_dictionary, colops_decode_rle,
        colops_decode_delta_binary_packed, colops_decode_delta_length_byte_array, colops_decode_byte_stream_split};
    DecodeSizes sizes;
    i64 lanes = splits ? 32 : 1, *warps = sizes.warps, work = 0;
    colops_measure_decode(&chunk, 1, pages.data(), lanes, splits ? MOST_LEVELS : 1, &sizes);
    for (i64 own : sizes.warps) work += own;
    Chunk* chunks = (Chunk*)allocate(held, sizeof(Chunk) + sizes.pages * sizeof(Page) + work * sizeof(Work), junk);
    colops_plan_decode(&chunk, 1, pages.data(), lanes, &sizes, allocate(held, sizes.workspace, junk), chunks);
    DecodeArgs args = {report, chunks, (Page*)(chunks + 1), (Work*)((Page*)(chunks + 1) + sizes.pages)};
    for (Kernel kernel : kernels) kernel(&args, 0, *warps), args.work += *warps++;

    std::vector<Spelling> spellings(*warps);
    SpellArgs spell = {args, spellings.data()};
    colops_measure_delta_byte_array(&spell, 0, *warps);
    for (const Spelling& own : spellings) spelt_bytes += greater(own.size, i64(0));
    if (spelt_bytes > MOST_BYTES) return false;
    u8* bytes = allocate(held, spelt_bytes + PAGE_PADDING, junk);
    i64 start = 0;
    for (Spelling& own : spellings) own.bytes = bytes + start, own.address = SPELT_ADDRESS + start, start += greater(own.size, i64(0));
    colops_decode_delta_byte_array(&spell, 0, *warps);
    return true;
  }

  static bool within(u64 start, u64 size, u64 first, u64 count) { return start - first <= count && size <= count - (start - first); }

  void check_views(const u8* views, i64 count) const {
    for (i64 row = 0; row < count && chunk.conversion == AS_VIEW; row++) {
      u128 view = colops::load((const u128*)views + row);
      u32 size = size_of(view);
      REQUIRE(size <= INLINE_BYTES || within(view.high, size, KEPT_ADDRESS, chunk.kept_bytes) ||
              within(view.high, size, SPELT_ADDRESS, spelt_bytes));
    }
  }

  void check() const {
    i64 lists = chunk.rows;
    for (const Ancestor& node : ancestors) {
      for (u64* list = node.lists; list && list < node.lists + 2 * lists; list += 2)
        REQUIRE((!list[0] && !list[1]) || within(list[0], list[1] - list[0], ITEMS_ADDRESS, node.capacity));
      if (node.is_list) lists = node.capacity;
    }
    if (!chunk.code_address) return check_views(chunk.values, slots);
    check_views(chunk.dictionary, chunk.dictionary_size);
    for (const u64* code = (const u64*)chunk.values; code < (const u64*)chunk.values + slots; code++)
      REQUIRE(!*code || within(*code, 1, CODE_ADDRESS, chunk.dictionary_size));
  }
};

// Writes a page and its header. Fields are 32-bit integers with rising ids.
void add_page(Buffer& chunk, int kind, i64 size, const u8* body, i64 stored, std::initializer_list<i64> inner) {
  auto add_fields = [&](std::initializer_list<i64> fields) {
    for (i64 field : fields) {
      chunk.push_back(0x15);
      for (field *= 2; field >= 128; field >>= 7) chunk.push_back(field | 128);
      chunk.push_back(field);
    }
  };
  add_fields({kind, size, stored});
  chunk.push_back((kind + 2) << 4 | Thrift::STRUCT);
  add_fields(inner);
  chunk.insert(chunk.end(), {0, 0});
  chunk.insert(chunk.end(), body, body + stored);
}

Buffer chunk_of(const Settings& settings, Encoding encoding, const u8* data, i64 size) {
  Buffer chunk;
  if (encoding == RLE_DICTIONARY) {
    i64 own = lesser<i64>(settings.dictionary_size, size);
    add_page(chunk, 2, own, data, own, {settings.dictionary_count, PLAIN});
    data += own, size -= own;
  }
  i64 whole = settings.codec ? settings.size % MOST_BYTES : size, levels = settings.flags & OLD_LEVELS ? BIT_PACKED : RLE;
  if (!(settings.flags & VERSION_2)) add_page(chunk, 0, whole, data, size, {settings.levels, encoding, levels, levels});
  else add_page(chunk, 3, whole, data, size, {settings.levels, 0, 0, encoding, settings.definition_size, settings.repetition_size});
  return chunk;
}

void read_footer(const u8* data, i64 size) {
  constexpr u64 DATA_END = 1 << 20;
  colops_read_footer(data, size, DATA_END);
  for (const Chunk& chunk : table<Chunk>(0)) REQUIRE(chunk.start <= chunk.limit && chunk.limit <= DATA_END);
  for (const Bounds& own : table<Bounds>(1)) REQUIRE(own.low_start <= own.low_end && own.low_end <= size && own.high_end <= size);
}

extern "C" int LLVMFuzzerTestOneInput(const u8* data, size_t size) {
  static const std::string target = getenv("FUZZ_TARGET");
  static const std::pair<std::string, Encoding> ENCODINGS[] = {
      {"dictionary", RLE_DICTIONARY}, {"rle", RLE}, {"byte_stream_split", BYTE_STREAM_SPLIT},
      {"delta_binary_packed", DELTA_BINARY_PACKED}, {"delta_length_byte_array", DELTA_LENGTH_BYTE_ARRAY},
      {"delta_byte_array", DELTA_BYTE_ARRAY}};
  if (target == "footer") return read_footer(data, size), 0;
  Settings settings;
  if (size < sizeof(settings)) return 0;
  memcpy(&settings, data, sizeof(settings));
  data += sizeof(settings), size -= sizeof(settings);
  settings.levels %= MOST_LEVELS + 1;
  if (target != "headers") settings.codec = target == "snappy" ? SNAPPY : target != "lz4" ? 0 : settings.codec % 2 ? LZ4_RAW : LZ4;
  Encoding encoding = PLAIN;
  for (const auto& [name, own] : ENCODINGS) encoding = name == target ? own : encoding;
  Buffer stored = target == "headers" ? Buffer(data, data + size) : chunk_of(settings, encoding, data, size);
  stored.shrink_to_fit();
  Read whole(settings, stored, false), split(settings, stored, true);
  REQUIRE(whole.failed == split.failed && (whole.failed || whole.outputs == split.outputs));
  return 0;
}

// Makes the digests for one round of a sort. A *digest* is the next 64 bits of a key that can change the order, and a
// *round* makes a digest for each row and radix-sorts them.
//
// Rows are *tied* while their digests have been equal. Tied rows lie together in a *run*, and at first all are one run.
// `survey_keys` finds the bits in which tied neighbours differ. `plan_digests` picks the first such bits that fit, and
// `make_digests` packs them below the number of the row's run. So a bit that all keys share costs no pass, and
// neither does the rest of a long string that is the same throughout each run.
//
// A warp owns DIGESTS_PER_WARP places in the order so far.
#include "radix.cuh"
#include "row_key.cuh"

ABI constexpr int DIGESTS_PER_WARP = 1024;
ABI constexpr int SURVEYED_COLUMNS = 8;
ABI constexpr int SURVEYED_WORDS = 4;

// The bits of a key column's words in which tied rows differ. Least values are kept inverted, so that all start as 0.
ABI struct ColumnSurvey {
  u64 null_word;
  u64 words[SURVEYED_WORDS];
  u64 size_word;
  u64 greatest;  // of the first of `words`, without nulls
  u64 inverted_least;
  u64 inverted_later_word;  // the number of the first word after `words` that may differ; 0 if none does
};

// `bits` bits of a digest, which are those of `(word >> shift) - base`.
ABI struct DigestField {
  u64 base;
  i32 column;
  i32 word;
  i32 shift;
  i32 bits;
};

// All zeros before the first round.
ABI struct SortState {
  DigestShape shape;
  i32 is_sorted;      // true once this round's passes have run
  i32 has_ended;      // no round follows: the rows are sorted, or merge.cu finishes them sooner
  i32 planned_round;  // the last round that has digests to make
  i32 first_column;   // tied rows are equal before this key column, and before this word of it
  i32 first_word;
  i32 long_ties;  // in units of 32 rows: about how many lie in long runs that are not yet sorted
  i32 field_count;
  ColumnSurvey surveys[SURVEYED_COLUMNS];
  DigestField fields[64];
};

ABI struct DigestArgs {
  RowKey key;
  SortSides sides;
  SortState* state;
  u32* run_starts;  // a bit for each place; not used in round 0
  i64* run_counts;  // the runs that start in each warp's places, and after their scan those before them
  i32 round;
};

INLINE i64 row_in_order(const DigestArgs& args, i64 place) {
  return args.round ? args.sides.side[0].rows[place] : place;
}

INLINE bool starts_run(const DigestArgs& args, i64 place) {
  return args.round ? args.run_starts[place / 32] >> place % 32 & 1 : place == 0;
}

// Sets the bits of the warp's n places at which a run starts. Returns how many words of the bitmap have no start.
INLINE int mark_run_starts(const DigestArgs& args, i64 warp, int n) {
  const u64* digests = (const u64*)args.sides.side[0].digests;
  int runs = 0, empty_words = 0;
  for (i64 first = warp * DIGESTS_PER_WARP, end = first + n; first < end; first += TILE) {
    vote_slots(
        [&](Slot slot) {
          i64 place = first + slot.k;
          return place < end && (!place || load(digests + place) != load(digests + place - 1));
        },
        [&](int w, u32 word) {
          if (first + 32 * w >= end) return;
          runs += count_ones(word), empty_words += !word;
          once([&] { args.run_starts[first / 32 + w] = word; });
        });
  }
  once([&] { args.run_counts[warp] = runs; });
  sync();
  return empty_words;
}

INLINE void survey_pair(const KeyColumn& column, const KeyValue& a, const KeyValue& b, int first, ColumnSurvey& found) {
  int words = greater(column.words_in(a), column.words_in(b));
  u64 differences = 0;
  found.null_word |= a.is_null != b.is_null;
  if (column.kind == STRING_KEY) found.size_word |= a.size ^ b.size;
#pragma unroll
  for (int k = 0; k < SURVEYED_WORDS; k++) {
    if (k && first + k >= words) break;
    u64 a_word = column.word(a, first + k), b_word = column.word(b, first + k);
    found.words[k] |= a_word ^ b_word, differences |= a_word ^ b_word;
    if (k) continue;
    found.greatest = greater(found.greatest, greater(a.is_null ? 0 : a_word, b.is_null ? 0 : b_word));
    found.inverted_least = greater(found.inverted_least, greater(a.is_null ? 0 : ~a_word, b.is_null ? 0 : ~b_word));
  }
  // Rows that differ already may stand between two that differ only later, so their later words all count.
  int later = first + SURVEYED_WORDS;
  while (!differences && later < words && column.word(a, later) == column.word(b, later)) later++;
  if (later < words) found.inverted_later_word = greater(found.inverted_later_word, ~u64(later));
}

// Adds what the lanes found to the survey. Returns whether any rows differed.
INLINE bool record_survey(ColumnSurvey& survey, const ColumnSurvey& found) {
  // Reading first spares nearly all warps the atomic.
  auto add_bits = [&](u64& to, u64 own) {
    u64 bits = reduce(LANES, own, [&](int) { return own; }, [](u64 a, u64 b) { return a | b; });
    once([&] {
      if (bits & ~atomic_read(&to)) atomic_or((u32*)&to, u32(bits)), atomic_or((u32*)&to + 1, u32(bits >> 32));
    });
    return bits;
  };
  u64 any = add_bits(survey.null_word, found.null_word);
  any |= add_bits(survey.size_word, found.size_word);
#pragma unroll
  for (int k = 0; k < SURVEYED_WORDS; k++) any |= add_bits(survey.words[k], found.words[k]);
  raise_to_greatest(&survey.greatest, found.greatest), raise_to_greatest(&survey.inverted_least, found.inverted_least);
  return any | raise_to_greatest(&survey.inverted_later_word, found.inverted_later_word);
}

LARGE_KERNEL(survey_keys, DigestArgs) {
  SortState& state = *args.state;
  if (state.has_ended) return once([&] { args.run_counts[warp] = 0; });  // their scan is queued all the same
  int n = share_of(args.key.rows, warp, DIGESTS_PER_WARP), long_ties = args.round ? mark_run_starts(args, warp, n) : 0;
  int columns = lesser(args.key.columns - state.first_column, i64(SURVEYED_COLUMNS));
  bool differs = false;
  for (int number = 0; number < columns; number++) {
    KeyColumn column(args.key, state.first_column + number);
    int first_word = number ? 0 : state.first_word;
    ColumnSurvey found = {};
    each(n, [&](int k) {
      i64 place = warp * DIGESTS_PER_WARP + k;
      if (starts_run(args, place)) return;
      i64 before = row_in_order(args, place - 1), row = row_in_order(args, place);
      survey_pair(column, column.at(before), column.at(row), first_word, found);
    });
    differs |= record_survey(state.surveys[number], found);
  }
  if (long_ties && (differs || state.first_column + columns < args.key.columns))
    once([&] { atomic_add(&state.long_ties, long_ties); });
}

// Fills a digest with fields, from the top. Each `take` returns false if some bits that differ did not fit.
struct DigestPlanner {
  SortState& state;
  int room;

  INLINE void add_field(int word, int shift, int bits, u64 base = 0) {
    if (bits) state.fields[state.field_count++] = {base, state.first_column, word, shift, bits};
    room -= bits;
  }

  // Adds a field for each stretch of ones in the mask.
  INLINE bool take_bits(int word, u64 mask) {
    while (mask && room) {
      int top = bit_length(mask), bits = lesser(top - bit_length(~mask & ~0ull >> (64 - top)), room);
      add_field(word, top - bits, bits);
      mask &= (1ull << (top - bits)) - 1;
    }
    return !mask;
  }

  // Takes the distance from `least` if that is shorter: numbers on both sides of zero differ in every bit.
  INLINE bool take_bits_or_distance(int word, u64 mask, u64 least, u64 greatest) {
    if (!mask || !room) return !mask;
    int lowest = bit_length(mask & -mask) - 1, shift = lowest;
    auto distance_bits = [&] { return bit_length((greatest >> shift) - (least >> shift)); };
    if (distance_bits() > count_ones(u32(mask)) + count_ones(u32(mask >> 32))) return take_bits(word, mask);
    while (distance_bits() > room) shift++;
    add_field(word, shift, distance_bits(), least >> shift);
    return shift == lowest;
  }

  INLINE bool take_column(const ColumnSurvey& survey) {
    if (!take_bits(NULL_WORD, survey.null_word)) return false;
    if (!take_bits_or_distance(state.first_word, survey.words[0], ~survey.inverted_least, survey.greatest))
      return false;
    for (int k = 1; k < SURVEYED_WORDS; k++)
      if (!take_bits(++state.first_word, survey.words[k])) return false;
    if (survey.inverted_later_word) return state.first_word = ~survey.inverted_later_word, false;
    if (!take_bits(SIZE_WORD, survey.size_word)) return false;
    return state.first_column++, state.first_word = 0, true;
  }
};

INLINE void plan_round(const DigestArgs& args, SortState& state) {
  state.shape.bits = state.field_count = 0;
  if (state.has_ended) return;
  i64 runs = args.round ? args.run_counts[divide_up(args.key.rows, i64(DIGESTS_PER_WARP))] : 1;
  DigestPlanner planner = {state, 64 - bit_length(runs - 1)};
  for (int number = 0; number < SURVEYED_COLUMNS && state.first_column < args.key.columns; number++)
    if (!planner.take_column(state.surveys[number])) break;
  state.is_sorted = state.has_ended = state.first_column == args.key.columns;
  if (args.round && state.is_sorted && !state.field_count) return;
  // A round moves every row, so it pays only if a good share of them would take many levels of merging.
  if (args.round && 32 * i64(state.long_ties) < args.key.rows / 8) {
    state.is_sorted = false, state.has_ended = true;
    return;
  }
  int bits = state.field_count ? 64 - planner.room : 0;
  state.shape = {bits, state.is_sorted && bits <= 32 ? 4 : 8};
  state.planned_round = args.round, state.long_ties = 0;
  for (ColumnSurvey& survey : state.surveys) survey = {};
}

// Chooses the fields of this round's digests. It is launched as one warp.
KERNEL(plan_digests, DigestArgs) {
  once([&] { plan_round(args, *args.state); });
}

// Appends the fields of some rows' keys to their digests. A row of -1 is not tied, so zeros will do for it.
INLINE void append_fields(const DigestArgs& args, const Tile<i64>& rows, Tile<u64>& digests) {
  const DigestField *field = args.state->fields, *end = field + args.state->field_count;
  while (field < end) {
    int number = field->column;
    KeyColumn column(args.key, number);
    Tile<KeyValue> values;
    each_slot(
        [&](Slot slot) { values[slot] = rows[slot] < 0 ? KeyValue{0, 0, 0, nullptr, true} : column.at(rows[slot]); });
    while (field < end && field->column == number) {
      int word = field->word;
      Tile<u64> words;
      each_slot([&](Slot slot) { words[slot] = column.word(values[slot], word); });
      for (; field < end && field->column == number && field->word == word; field++) {
        DigestField own = *field;
        each_slot([&](Slot slot) {
          u64 bits = ((words[slot] >> own.shift) - own.base) & ~0ull >> (64 - own.bits);
          digests[slot] = digests[slot] << (own.bits - 1) << 1 | bits;
        });
      }
    }
  }
}

LARGE_KERNEL(make_digests, DigestArgs) {
  if (args.state->planned_round != args.round) return;
  DigestShape shape = args.state->shape;
  SortSide target = side_before(args.sides, shape, 0);
  i64 runs = args.round ? args.run_counts[warp] : 1, end = lesser((warp + 1) * DIGESTS_PER_WARP, args.key.rows);
  for (i64 first = warp * DIGESTS_PER_WARP; first < end; first += TILE) {
    Tile<i64> tied_rows;
    Tile<u64> digests;
    each_slot([&](Slot slot) {
      i64 place = first + slot.k;
      bool is_start = args.round && place < end && starts_run(args, place);
      u32 starts = ballot(is_start);
      digests[slot] = runs - 1 + count_ones(starts & low_bits(lane() + 1));
      runs += count_ones(starts);
      tied_rows[slot] = -1;
      if (place >= end) return;
      i64 row = target.rows[place] = row_in_order(args, place);
      if (!is_start || (place + 1 < args.key.rows && !starts_run(args, place + 1))) tied_rows[slot] = row;
    });
    append_fields(args, tied_rows, digests);
    each_slot([&](Slot slot) {
      if (first + slot.k >= end) return;
      if (shape.width == 4) ((u32*)target.digests)[first + slot.k] = digests[slot];
      else ((u64*)target.digests)[first + slot.k] = digests[slot];
    });
  }
}

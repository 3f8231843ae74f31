// The functions that reduce a group's values to one, for `aggregate` and `window`.
//
// A *reducer* is the state of some rows: `of` makes one from a value, `with` joins two, and `finish` writes the result.
// All zeros stand for no rows. The kernels join states in an order that the data alone fixes, and never by atomics, so
// a sum of floats has the same bits in every run. A reducer's `IS_SHORT` says that its code is worth unrolling.
#pragma once
#include "../../native/status.cuh"
#include "../keys/key_numbers.cuh"
#include "../moves/flat_table.cuh"
#include "group_order.cuh"

ABI enum Function {
  COUNT_OF_ROWS,
  COUNT_OF_VALUES,
  LAST_VALUE_RANK,  // the number, from 1, of the last row that is not null, among the group's rows
  LAST_VALUE_ROW,   // that row, as a ONE_BASED index
  SUM,
  MEAN,
  VARIANCE,
  DEVIATION,
  MINIMUM,
  MAXIMUM,
};

ABI constexpr int REDUCTIONS_PER_LAUNCH = 16;
ABI constexpr int REDUCER_BYTES = 48;  // room for any reducer

ABI struct Reduction {
  u8* target;
  u64 validity;       // of the target. It starts as all ones, and is 0 if no result can be null
  const u8* carried;  // the column, by row, from which a minimum or a maximum is copied; null if that is `values`
  i32 function;
  i32 column;  // of `values`; -1 stands for one with no nulls
  i32 width;   // of a result
  i32 scale;   // of a decimal
  i64 number;  // among the call's results, for errors
  u64 least[4];  // the range of an exact sum's type
  u64 greatest[4];
};

ABI struct ReduceArgs {
  Report report;
  RowKey values;  // by place
  GroupOrder order;
  u8* states;  // of each range of places
  i64 ranges;
  i64 places_per_range;  // whole tiles
  i64 groups;
  i32 count;  // of reductions
  i32 step;
  Reduction reductions[REDUCTIONS_PER_LAUNCH];
};

// These two are rare, and would make the loops that write results long.
NOINLINE inline void copy_result(const Reduction& reduction, i64 at, const u8* source) {
  copy_value(reduction.target + at * reduction.width, source, reduction.width);
}
NOINLINE inline void write_null_result(const Reduction& reduction, i64 at) {
  copy_result(reduction, at, nullptr);
  clear_bits(reduction.validity + at, 1);
}

// One reduction, with the column that it reads.
struct ReduceTask {
  const ReduceArgs& args;
  const Reduction& reduction;
  KeyColumn column;

  INLINE ReduceTask(const ReduceArgs& args, int number)
      : args(args), reduction(args.reductions[number]), column(args.values, greater(reduction.column, 0)) {
    if (reduction.column < 0) column.validity = 0;
    if (reduction.function < SUM) column.width = 0;  // a count loads no values
  }

  template <class T> INLINE void write(i64 at, T value) const { store((T*)reduction.target + at, value); }
  INLINE void write_null(i64 at) const { write_null_result(reduction, at); }

  // Copies the value at a place to the result.
  INLINE void copy_from(i64 at, i64 place) const {
    i64 width = reduction.width;
    if (reduction.carried) copy_result(reduction, at, reduction.carried + row_at_place(args.order, place) * width);
    else copy_result(reduction, at, column.values + place * width);
  }
};

// What a reducer reads at one place.
struct Element {
  u128 bits;  // of a value of up to 16 bytes; an integer is extended, and a float is a double
  u32 group;
  bool is_row;    // false past the last place, where the other fields repeat that one's
  bool is_value;  // it is a row, and not null
  bool starts_group, has_result;  // for reduce_in_order.cu

  INLINE double as_double() const { return same_bits<double>(bits.low); }
};

// Loads n elements from `first` on. With IN_STRIPS, each lane gets neighbouring places.
// Every test is outside the loops, so that a lane's loads are in flight together and few instructions lie between them.
template <bool IN_STRIPS> INLINE void load_elements(const ReduceTask& task, i64 first, int n, Tile<Element>& tile) {
  const KeyColumn& column = task.column;
  const u32* groups = task.args.order.groups;
  auto each_element = [&](auto f) {
    auto visit = [&](Slot slot) {
      bool is_row = n == TILE || slot.k < n;
      f(tile[slot], is_row ? slot.k : n - 1, is_row);
    };
    IN_STRIPS ? each_in_strip(visit) : each_slot(visit);
  };
  each_element([](Element& own, int, bool is_row) { own = {{}, 0, is_row, is_row}; });
  if (groups) each_element([&](Element& own, int k, bool) { own.group = load(groups + first + k); });
  bool is_signed = column.kind == SIGNED_KEY;
  auto load_narrow = [&](auto zero) {
    const auto* values = (const decltype(zero)*)column.values + first;
    each_element([&](Element& own, int k, bool) {
      own.bits.low = load_integer((const u8*)(values + k), sizeof(zero), is_signed);
      own.bits.high = is_signed ? i64(own.bits.low) >> 63 : 0;
    });
  };
  if (column.width == 8) {
    load_narrow(u64());
  } else if (column.width == 16) {
    each_element([&](Element& own, int k, bool) { own.bits = load((const u128*)column.values + first + k); });
  } else if (column.width == 4) {
    load_narrow(u32());
    if (column.kind == FLOAT_KEY)
      each_element([](Element& own, int, bool) { own.bits.low = same_bits<u64>(float_to_double(own.bits.low, 4)); });
  } else if (column.width == 2) {
    load_narrow(u16());
    if (column.kind == FLOAT_KEY)
      each_element([](Element& own, int, bool) { own.bits.low = same_bits<u64>(half_to_double(own.bits.low)); });
  } else if (column.width == 1) {
    load_narrow(u8());
    if (column.kind == BOOL_KEY) each_element([](Element& own, int, bool) { own.bits.low = own.bits.low != 0; });
  }
  if (column.validity)
    each_element([&](Element& own, int k, bool) { own.is_value &= test_bit(column.validity + first + k); });
  if (i64 ahead = first + 2 * TILE + lane() * STRIP; LANES > 1 && ahead < task.args.order.places) {
    if (column.width) prefetch(column.values + ahead * column.width);
    if (groups) prefetch(groups + ahead);
  }
}

// Does `load_elements`. A whole tile has a copy of its own, whose addresses need no arithmetic.
template <class Reducer, bool IN_STRIPS>
INLINE void load_tile(const ReduceTask& task, i64 first, int n, Tile<Element>& tile) {
  if (Reducer::IS_SHORT && n == TILE) load_elements<IN_STRIPS>(task, first, TILE, tile);
  else load_elements<IN_STRIPS>(task, first, n, tile);
}

// Counts rows and values, and finds the last value. The two places count from 1.
struct Tally {
  static constexpr bool IS_SHORT = true;
  i32 rows, values, last_place, last_value_place;

  static INLINE Tally of(const ReduceTask&, i64 place, const Element& element) {
    i32 counted = place + 1;
    return {element.is_row, element.is_value, element.is_row ? counted : 0, element.is_value ? counted : 0};
  }
  INLINE Tally with(const ReduceTask&, const Tally& other) const {
    return {rows + other.rows, values + other.values, greater(last_place, other.last_place),
            greater(last_value_place, other.last_value_place)};
  }
  INLINE void finish(const ReduceTask& task, i64 at) const {
    switch (task.reduction.function) {
      case COUNT_OF_ROWS: return task.write<i64>(at, rows);
      case COUNT_OF_VALUES: return task.write<i64>(at, values);
      case LAST_VALUE_RANK: return task.write<i64>(at, rows - (last_place - last_value_place));
      default: return task.write<u32>(at, values ? row_at_place(task.args.order, last_value_place - 1) + 1 : 0);
    }
  }
};

// Sums integers and decimals, with a limb to spare, so that only the total need fit the result's type.
template <int LIMBS> struct ExactSum {
  static constexpr bool IS_SHORT = LIMBS == 3;
  LongInteger<LIMBS> total;
  i64 values;

  static INLINE ExactSum of(const ReduceTask& task, i64 place, const Element& element) {
    if (!element.is_value) return {};
    u128 bits = element.bits;
    if constexpr (LIMBS == 3) return {{{bits.low, bits.high, u64(i64(bits.high) >> 63)}}, 1};
    else return {integer_in<LIMBS>(task.column, task.column.at(place)), 1};
  }
  INLINE ExactSum with(const ReduceTask&, const ExactSum& other) const {
    return {total + other.total, values + other.values};
  }
  INLINE void finish(const ReduceTask& task, i64 at) const {
    const Reduction& reduction = task.reduction;
    if (!values) return task.write_null(at);
    if (reduction.function == MEAN) return task.write(at, total.to_double() / (values * power_of_ten(reduction.scale)));
    auto bound = [](const u64* limbs) {
      return LongInteger<LIMBS>::of([&](int k) { return k < 4 ? limbs[k] : u64(i64(limbs[3]) >> 63); });
    };
    bool fits = !(total < bound(reduction.least)) && !(bound(reduction.greatest) < total);
    if (!fits) fail(task.args.report, SUM_TOO_LARGE, reduction.number << 32 | at);
    int limbs = reduction.width / 8;
#pragma unroll
    for (int k = 0; k < LIMBS - 1; k++)
      if (k < limbs) task.write(at * limbs + k, fits ? total.limbs[k] : 0);
  }
};

// Sums floats, and beside them what each addition rounded away (Knuth's two-sum).
struct FloatSum {
  static constexpr bool IS_SHORT = true;
  double total, lost;
  i64 values;

  static INLINE FloatSum of(const ReduceTask&, i64, const Element& element) {
    return {element.is_value ? element.as_double() : 0, 0, element.is_value};
  }
  INLINE FloatSum with(const ReduceTask&, const FloatSum& other) const {
    double both = total + other.total, added = both - total;
    double rounded_away = (total - (both - added)) + (other.total - added);
    return {both, lost + other.lost + rounded_away, values + other.values};
  }
  INLINE void finish(const ReduceTask& task, i64 at) const {
    if (!values) return task.write_null(at);
    double sum = lost - lost == 0 ? total + lost : total;  // beside an infinite total, `lost` is NaN
    task.write(at, task.reduction.function == MEAN ? sum / values : sum);
  }
};

// Keeps a mean and the sum of squared distances from it (Chan's method). The mean is measured from one of the values,
// its `origin`, so that large values with a small spread lose no digits.
struct Moments {
  static constexpr bool IS_SHORT = false;
  double origin, mean, squares;
  i64 values;

  static INLINE Moments of(const ReduceTask& task, i64 place, const Element& element) {
    if (!element.is_value) return {};
    if (task.column.kind == FLOAT_KEY) {
      double value = element.as_double();
      return {value, 0, value - value, 1};  // an infinity makes the variance NaN
    }
    constexpr u64 BEYOND_A_DOUBLE = 2047;  // without these bits, a double holds any integer of 64
    LongInteger<4> whole = integer_in<4>(task.column, task.column.at(place));
    u64 rest = whole.limbs[0] & BEYOND_A_DOUBLE;
    whole.limbs[0] -= rest;
    return {whole.to_double(), double(rest), 0, 1};
  }
  INLINE Moments with(const ReduceTask&, const Moments& other) const {
    if (!values || !other.values) return values ? *this : other;
    double distance = (other.origin - origin) + (other.mean - mean);
    double shift = distance * (double(other.values) / double(values + other.values));
    return {origin, mean + shift, squares + other.squares + distance * shift * values, values + other.values};
  }
  INLINE void finish(const ReduceTask& task, i64 at) const {
    if (values < 2) return task.write_null(at);
    double unit = power_of_ten(task.reduction.scale), variance = squares / (values - 1) / (unit * unit);
    task.write(at, task.reduction.function == VARIANCE ? variance : square_root(variance));
  }
};

NOINLINE inline int compare_places(const RowKey& values, int number, i64 a_place, i64 b_place) {
  KeyColumn column(values, number);
  return compare_values(column, column.at(a_place), column, column.at(b_place));
}

// Finds the first place that has the least or the greatest value. Two words of the value decide nearly all contests.
struct Extreme {
  static constexpr bool IS_SHORT = false;
  u64 high, low;  // inverted for a maximum
  i64 place;      // from 1

  static INLINE Extreme of(const ReduceTask& task, i64 place, const Element& element) {
    if (!element.is_value) return {};
    u128 bits = element.bits;
    const KeyColumn& column = task.column;
    u64 inversion = task.reduction.function == MAXIMUM ? ~0ull : 0;
    if (column.kind == FLOAT_KEY) return {float_rank(bits.low, 8) ^ TOP_BIT ^ inversion, 0, place + 1};
    if (is_whole(column)) return {bits.high ^ TOP_BIT ^ inversion, bits.low ^ inversion, place + 1};
    KeyValue value = column.at(place);
    return {column.word(value, 0) ^ inversion, column.word(value, 1) ^ inversion, place + 1};
  }
  static INLINE bool is_whole(const KeyColumn& column) { return !column.holds_bytes() && column.width <= 16; }

  INLINE Extreme with(const ReduceTask& task, const Extreme& other) const {
    if (!place || !other.place) return place ? *this : other;
    int order = high != other.high ? compare(high, other.high) : compare(low, other.low);
    if (!order && !is_whole(task.column)) {
      order = compare_places(task.args.values, task.reduction.column, place - 1, other.place - 1);
      if (task.reduction.function == MAXIMUM) order = -order;
    }
    return order < 0 || (!order && place < other.place) ? *this : other;
  }
  INLINE void finish(const ReduceTask& task, i64 at) const {
    if (!place) return task.write_null(at);
    task.copy_from(at, place - 1);
  }
};

// Does what `Extreme` does for numbers of up to 8 bytes. It seldom needs to read the value again for the result.
template <bool IS_FLOAT> struct ExtremeNumber {
  static constexpr bool IS_SHORT = true;
  u32 low, high;  // of its rank, which is inverted for a minimum so that the greatest wins
  u32 inverted_place;

  INLINE u64 rank() const { return u64(high) << 32 | low; }

  static INLINE u64 flipped_bits(const ReduceTask& task) {
    bool has_sign = IS_FLOAT || task.column.kind == SIGNED_KEY;
    return (has_sign ? TOP_BIT : 0) ^ (task.reduction.function == MINIMUM ? ~0ull : 0);
  }
  static INLINE ExtremeNumber of(const ReduceTask& task, i64 place, const Element& element) {
    u64 rank = (IS_FLOAT ? float_rank(element.bits.low, 8) : element.bits.low) ^ flipped_bits(task);
    u32 kept = element.is_value ? ~0u : 0;
    return {u32(rank) & kept, u32(rank >> 32) & kept, ~u32(place) & kept};
  }
  INLINE ExtremeNumber with(const ReduceTask&, const ExtremeNumber& other) const {
    bool wins = (rank() > other.rank()) | ((rank() == other.rank()) & (inverted_place > other.inverted_place));
    return {wins ? low : other.low, wins ? high : other.high, wins ? inverted_place : other.inverted_place};
  }
  INLINE void finish(const ReduceTask& task, i64 at) const {
    if (!inverted_place) return task.write_null(at);
    int width = task.column.width;
    i64 number = rank() ^ flipped_bits(task);
    if (IS_FLOAT) {
      // A rank tells neither the sign of a zero nor which NaN it was.
      if (!number || number == float_rank(~0ull, 8) || width == 2) return task.copy_from(at, ~inverted_place);
      if (number < 0) number = -number | TOP_BIT;
      if (width == 4) number = double_to_float(same_bits<double>(number), 4);
    }
    if (width == 8) task.write<u64>(at, number);
    else if (IS_FLOAT || width == 4) task.write<u32>(at, number);
    else if (width == 2) task.write<u16>(at, number);
    else task.write<u8>(at, number);
  }
};

// Calls f with the task's reducer of no rows.
template <class F> INLINE void with_reducer(const ReduceTask& task, F f) {
  int function = task.reduction.function;
  bool is_float = task.column.kind == FLOAT_KEY;
  bool is_short_number = !task.column.holds_bytes() && task.column.width <= 8 && !task.reduction.carried;
  if (function < SUM) f(Tally{});
  else if (function >= MINIMUM && is_short_number && is_float) f(ExtremeNumber<true>{});
  else if (function >= MINIMUM && is_short_number) f(ExtremeNumber<false>{});
  else if (function >= MINIMUM) f(Extreme{});
  else if (function >= VARIANCE) f(Moments{});
  else if (is_float) f(FloatSum{});
  else if (task.column.width <= 16) f(ExactSum<3>{});
  else f(ExactSum<5>{});
}

template <class Reducer> INLINE Reducer reducer_of_lane(const Reducer& own, int from) {
  static_assert(sizeof(Reducer) <= REDUCER_BYTES);
  if (LANES == 1) return own;
  struct Words {
    u32 of[sizeof(Reducer) / 4];
  } words = same_bits<Words>(own);
#pragma unroll
  for (int k = 0; k < int(sizeof(Reducer) / 4); k++) words.of[k] = shuffle(words.of[k], from);
  return same_bits<Reducer>(words);
}

// Joins each lane's state to those of the lanes before it, back to the nearest that `starts`, or else on to `before`.
template <class Reducer> INLINE Reducer scan_lanes(const ReduceTask& task, Reducer before, Reducer own, bool starts) {
  u32 earlier_starts = ballot(starts) & low_bits(lane() + 1);
  int reach = earlier_starts ? lane() - highest_one(earlier_starts) : lane();
#pragma unroll 1
  for (int step = 1; step < LANES && ballot(step <= reach); step *= 2) {
    Reducer earlier = reducer_of_lane(own, (lane() - step) & 31);
    if (step <= reach) own = earlier.with(task, own);
  }
  return earlier_starts ? own : before.with(task, own);
}

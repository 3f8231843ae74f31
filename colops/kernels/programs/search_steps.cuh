// The instructions that look values up among literals, and those on dictionaries and strings.
// A lane takes one whole string at a time.
#pragma once
#include "../moves/flat_table.cuh"
#include "light_steps.cuh"
#include "text.cuh"

struct Texts {
  Words pointers, sizes;

  INLINE Texts(const Step& step, int n) : pointers(step.words(n)), sizes(step.words(n + 1)) {}
  INLINE ValueBytes operator[](int k) const { return {(const u8*)pointers[k], u32(sizes[k])}; }
};

// Each of these runs f on the operands of a row, in a real loop.
template <class F> INLINE void map_rows(const Step& step, F f) {
  u64* target = step.result(0);
  step.each_row([&](int k) { target[k] = f(k); });
}
template <class F> INLINE void test_texts(const Step& step, F f) {
  Texts a(step, 0), b(step, 2);
  step.set_mask(0, [&](int k) { return f(a[k], b[k]); });
}

INLINE void find_integers(const Step& step) {
  WideWords values = step.wide(0);
  const u64* literals = (const u64*)step.constant(2);
  i64 count = step.constant(3), width = step.constant(4), accepted = step.constant(5);
  step.set_mask(0, [&](int k) {
    Wide value = values[k];
    return accepted & search_literals(count, [&](i64 n) {
      return outcome_of(value, width == 8 ? Wide::extended(literals[n]) : Wide{literals[2 * n], literals[2 * n + 1]});
    });
  });
}

INLINE void find_floats(const Step& step) {
  Words values = step.words(0);
  const double* literals = (const double*)step.constant(1);
  i64 count = step.constant(2), accepted = step.constant(3);
  step.set_mask(0, [&](int k) {
    double value = as_double(values[k]);
    if (value != value) return accepted & UNORDERED;  // an empty set has no literal that would show that
    return accepted & search_literals(count, [&](i64 n) { return outcome_of(value, literals[n]); });
  });
}

// The table has the offsets of the literals from its own start, and then their bytes.
INLINE void find_bytes(const Step& step) {
  Texts values(step, 0);
  const i64* offsets = (const i64*)step.constant(2);
  i64 count = step.constant(3), order = step.constant(4), accepted = step.constant(5);
  step.set_mask(0, [&](int k) {
    ValueBytes value = values[k];
    return accepted & search_literals(count, [&](i64 n) {
      ValueBytes literal = {(const u8*)offsets + offsets[n], u32(offsets[n + 1] - offsets[n])};
      return order == BY_SIGNED ? compare_long_integers(value, literal) : compare_bytes(value, literal);
    });
  });
}

// Finds the entries of a dictionary's rows. A segment's target is the distance from it to its `Source`.
INLINE void locate_entries(const Step& step) {
  Words addresses = step.words(0);
  const Segments& segments = *(const Segments*)(step.pool + step.constant(2));
  const u32* valid = step.mask(1);
  u64 *pointers = step.result(0), stride = step.constant(3);
  step.each_row([&](int k) {
    u64 address = addresses[k], pointer = 0;
    if (const Segment* segment = bit_of(valid, k) ? find_segment(segments, address) : nullptr) {
      const Source& entries = *(const Source*)((const u8*)segment + segment->target);
      u64 entry = address - segment->first;
      if (is_valid(entries.validity, entry)) pointer = u64(entries.values) + entry * stride;
    }
    pointers[k] = pointer;
  });
  sync();  // the new mask may have the register of the old one
  step.set_mask(1, [&](int k) { return pointers[k] != 0; });
}

INLINE void load_at(const Step& step) {
  Words pointers = step.words(0);
  int offset = step.constant(1), width = step.constant(2), kind = step.constant(3);
  map_rows(step, [&](int k) {
    u64 bits = pointers[k] ? load_integer((const u8*)pointers[k] + offset, width, kind == SIGNED_WORD) : 0;
    return kind == FLOAT_WORD && width < 8 ? as_word(float_to_double(bits, width)) : bits;
  });
}

// A null row has the size 0, so its view is not followed.
INLINE void locate_strings(const Step& step) {
  Words sizes = step.words(0), views = step.words(1);
  const Segments& segments = *(const Segments*)(step.pool + step.constant(2));
  map_rows(step, [&](int k) {
    u64 view = views.is_constant ? u64(step.place(1, 16, k)) : views[k];
    return sizes[k] <= INLINE_BYTES ? view + 4 : resolve(segments, load((const u64*)view + 1));
  });
}

INLINE void store_strings(const Step& step) {
  Texts texts(step, 0);
  Words addresses = step.words(2);
  each(step.rows, [&](int k) {
    u128 view = bit_of(step.mask(3), k) ? make_view(texts[k].bytes, texts[k].size, addresses[k]) : u128{};
    store((u128*)step.place(4, 16, k), view);
  });
}

INLINE void store_bytes(const Step& step) {
  Words pointers = step.words(0);
  int width = step.constant(1);
  each(step.rows, [&](int k) {
    u8* target = step.place(3, width, k);
    for (int at = 0; at < width; at++) target[at] = bit_of(step.mask(2), k) ? ((const u8*)pointers[k])[at] : 0;
  });
}

INLINE void run_search_step(const ProgramArgs& args, const Step& step) {
  switch (step.instruction.opcode) {
    case FIND_INTEGER: return find_integers(step);
    case FIND_FLOAT: return find_floats(step);
    case FIND_BYTES: return find_bytes(step);
    case ROW_ADDRESS: return map_rows(step, [&](int k) { return u64(step.place(0, step.constant(1), k)); });
    case ENTRY_ADDRESS: return locate_entries(step);
    case LOAD_AT: return load_at(step);
    case STRING_ADDRESS: return locate_strings(step);
    case STORE_STRING: return store_strings(step);
    case STORE_BYTES: return store_bytes(step);
    case COMPARE_BYTES:
      return test_texts(step, [&](ValueBytes a, ValueBytes b) { return compare_bytes(a, b) & step.constant(4); });
    case STARTS_WITH: return test_texts(step, [](ValueBytes a, ValueBytes b) { return starts_with(a, b); });
    case ENDS_WITH: return test_texts(step, [](ValueBytes a, ValueBytes b) { return ends_with(a, b); });
    case CONTAINS: {
      Texts texts(step, 0);
      Needle needle(Texts(step, 2)[0]);
      return step.set_mask(0, [&](int k) { return needle.is_in(texts[k]); });
    }
    case IS_LIKE: {
      Texts texts(step, 0);
      const u16* tokens = (const u16*)step.constant(2);
      return step.set_mask(0, [&](int k) { return is_like(texts[k], tokens, step.constant(3), step.constant(4)); });
    }
    case COUNT_CHARACTERS: {
      Texts texts(step, 0);
      return map_rows(step, [&](int k) { return count_characters(texts[k]); });
    }
    case SKIP_CHARACTERS: {
      Texts texts(step, 0);
      return map_rows(step, [&](int k) { return start_of_character(texts[k], step.constant(2)); });
    }
    default: return run_light_step(args, step);
  }
}

// Changes the width of numbers. A warp owns NUMBERS_PER_WARP of them.
#include "../../native/status.cuh"
#include "range_of_warp.cuh"

ABI constexpr int NUMBERS_PER_WARP = 512;

ABI struct FloatsArgs {
  const u8* source;
  u8* target;
  i64 count;
  i32 widens;
};

// Converts float32 to float64 or back, with NumPy's bits. A GPU makes all NaNs one, so payloads are copied by hand.
KERNEL(convert_floats, FloatsArgs) {
  i64 first = warp * NUMBERS_PER_WARP;
  each(share_of(args.count, warp, NUMBERS_PER_WARP), [&](int k) {
    if (args.widens) {
      u64 bits = load((const u32*)args.source + first + k);
      if ((bits & 0x7fffffff) <= 0x7f800000)
        ((double*)args.target)[first + k] = widen(load((const float*)args.source + first + k));
      else ((u64*)args.target)[first + k] = bits >> 31 << 63 | 0xfffull << 51 | (bits & 0x7fffff) << 29;
    } else {
      u64 bits = load((const u64*)args.source + first + k);
      if (bits << 1 <= 0x7ffull << 53)
        ((float*)args.target)[first + k] = narrow(load((const double*)args.source + first + k));
      else ((u32*)args.target)[first + k] = bits >> 63 << 31 | 0x7fc00000 | (bits >> 29 & 0x7fffff);
    }
  });
}

// Integers of 1 to 32 bytes, whose values must fit in 8.
ABI struct IntegersArgs {
  Report report;
  const u8* source;
  u64 validity;  // null rows are not checked
  u8* target;
  i64 count;
  i64 add;  // added to each value
  u64 bound;  // each magnitude must be below this; 0 for no bound
  i32 source_width;
  i32 target_width;
  i32 is_unsigned;
};

KERNEL(resize_integers, IntegersArgs) {
  i64 first = warp * NUMBERS_PER_WARP;
  each(share_of(args.count, warp, NUMBERS_PER_WARP), [&](int k) {
    i64 row = first + k;
    const u8* from = args.source + row * args.source_width;
    i64 value = load_integer(from, lesser(args.source_width, 8), !args.is_unsigned);
    bool fits = true, in_bounds = !args.bound || (value < 0 ? -u64(value) : u64(value)) < args.bound;
    for (int word = 1; word < args.source_width / 8; word++) fits &= load((const i64*)from + word) == value >> 63;
    if (!(fits && in_bounds) && is_valid(args.validity, row))
      fail(args.report, fits ? TOO_MANY_DIGITS : DECIMAL_OVERFLOW, row, value, args.bound);
    value = fits && in_bounds ? value + args.add : 0;
    u8* to = args.target + row * args.target_width;
    if (args.target_width == 1) *to = value;
    if (args.target_width == 2) *(u16*)to = value;
    if (args.target_width == 4) *(u32*)to = value;
    for (int word = 0; word < args.target_width / 8; word++) ((i64*)to)[word] = word ? value >> 63 : value;
  });
}

ABI constexpr int INTEGER_RANGES_PER_LAUNCH = 96;

// Offsets or codes of 4 or 8 bytes. Ranges of both widths lie end to end, so each is aligned to just 4.
ABI struct IntegerRange {
  const i32* source;
  i64* target;
  i64 count;
  i64 added;       // to each value but the code -1
  i32 first_warp;  // the warps of all earlier ranges
  i32 width;
};

ABI struct JoinIntegersArgs {
  i32 count;
  IntegerRange ranges[INTEGER_RANGES_PER_LAUNCH];
};

KERNEL(join_integers, JoinIntegersArgs) {
  const IntegerRange& range = range_of_warp(args.ranges, args.count, warp);
  i64 own = warp - range.first_warp;
  each(share_of(range.count, own, NUMBERS_PER_WARP), [&](int k) {
    i64 row = own * NUMBERS_PER_WARP + k;
    const i32* from = range.source + row * (range.width / 4);
    i64 value = range.width == 4 ? i64(load(from)) : i64(u64(u32(load(from + 1))) << 32 | u32(load(from)));
    range.target[row] = value < 0 ? value : value + range.added;
  });
}

// Changes the width of numbers. A warp owns NUMBER_SPAN of them.
#include "../../native/status.cuh"

ABI constexpr int NUMBER_SPAN = 512;

ABI struct FloatsArgs {
  const u8* from;
  u8* to;
  i64 count;
  i32 widens;
};

// Gives NumPy's bits. A GPU would make every NaN the same one, so those keep their payload by hand.
KERNEL(convert_floats, FloatsArgs) {
  i64 first = warp * NUMBER_SPAN;
  each(share_of(args.count, warp, NUMBER_SPAN), [&](int k) {
    if (args.widens) {
      u64 bits = load((const u32*)args.from + first + k);
      if ((bits & 0x7fffffff) <= 0x7f800000) ((double*)args.to)[first + k] = widen(load((const float*)args.from + first + k));
      else ((u64*)args.to)[first + k] = bits >> 31 << 63 | 0xfffull << 51 | (bits & 0x7fffff) << 29;
    } else {
      u64 bits = load((const u64*)args.from + first + k);
      if (bits << 1 <= 0x7ffull << 53) ((float*)args.to)[first + k] = narrow(load((const double*)args.from + first + k));
      else ((u32*)args.to)[first + k] = bits >> 63 << 31 | 0x7fc00000 | (bits >> 29 & 0x7fffff);
    }
  });
}

// Integers of 1 to 32 bytes, whose values must fit in 8.
ABI struct IntegersArgs {
  Report report;
  const u8* from;
  u64 validity;  // null rows are not checked
  u8* to;
  i64 count;
  i64 add;
  u64 bound;  // on their magnitude; 0 for none
  i32 from_width;
  i32 to_width;
  i32 is_unsigned;
};

KERNEL(resize_integers, IntegersArgs) {
  i64 first = warp * NUMBER_SPAN;
  each(share_of(args.count, warp, NUMBER_SPAN), [&](int k) {
    i64 row = first + k;
    const u8* from = args.from + row * args.from_width;
    i64 value = load_integer(from, lesser(args.from_width, 8), !args.is_unsigned);
    bool fits = true, in_bounds = !args.bound || (value < 0 ? -u64(value) : u64(value)) < args.bound;
    for (int word = 1; word < args.from_width / 8; word++) fits &= load((const i64*)from + word) == value >> 63;
    if (!(fits && in_bounds) && is_valid(args.validity, row))
      fail(args.report, fits ? TOO_MANY_DIGITS : DECIMAL_OVERFLOW, row, value, args.bound);
    value = fits && in_bounds ? value + args.add : 0;
    u8* to = args.to + row * args.to_width;
    if (args.to_width == 1) *to = value;
    if (args.to_width == 2) *(u16*)to = value;
    if (args.to_width == 4) *(u32*)to = value;
    for (int word = 0; word < args.to_width / 8; word++) ((i64*)to)[word] = word ? value >> 63 : value;
  });
}

// A *program* is a list of instructions, which a warp runs one after another on a tile of rows.
//
// Instructions pass their results on in *registers*, which lie in the warp's workspace. A *word* register has 64 bits
// for each row: an integer, a double or a pointer. A *mask* register has one bit for each row. Programs know neither
// types nor nulls: a validity is a mask like any other, and a wide integer or a string is two words.
//
// A row's words always belong to the same lane. Masks are shared, so the warp syncs after each instruction.
// The rows past the end of the last tile repeat its last row, and are neither stored nor blamed.
#pragma once
#include "../../native/status.cuh"
#include "../primitives/floats.cuh"
#include "wide.cuh"

// After each name are its operands, and then its results. Capitals are constants, a star marks the two words of a wide
// integer or a string (its pointer and size), and a question mark a mask.
ABI enum Opcode {
  LOAD,              // ADDRESS STRIDE WIDTH KIND -> value
  LOAD_BITS,         // BIT_ADDRESS -> bits?
  STORE,             // value valid? ADDRESS WIDTH KIND
  STORE_WIDE,        // value* valid? ADDRESS STRIDE
  STORE_BITS,        // bits? ADDRESS
  REFUSE,            // bad? counts? FAULT
  AND,               // a? b? -> both?
  OR,                // a? b? -> either?
  XOR,               // a? b? -> one?
  SELECT,            // a b takes_a? -> chosen
  ADD,               // a b -> sum, which wraps
  SUBTRACT,          // a b -> difference
  MULTIPLY,          // a b -> product
  AND_BITS,          // a b -> both
  XOR_BITS,          // a b -> one
  SIGN,              // a -> 0 or -1
  WRAP,              // a BITS IS_SIGNED -> its low bits, extended
  COMPARE,           // a b OUTCOMES -> holds?
  ADD_WIDE,          // a* b* -> sum* overflows?
  SUBTRACT_WIDE,     // a* b* -> difference* overflows?
  MULTIPLY_WIDE,     // a* b* -> product* overflows?
  MULTIPLY_TO_WIDE,  // a b -> product*
  COMPARE_WIDE,      // a* b* OUTCOMES -> holds?
  IS_OUTSIDE,        // a* least* greatest* -> outside?
  ADD_FLOATS,        // a b -> sum
  SUBTRACT_FLOATS,   // a b -> difference
  MULTIPLY_FLOATS,   // a b -> product
  DIVIDE_FLOATS,     // a b -> quotient
  COMPARE_FLOATS,    // a b OUTCOMES -> holds?
  ROUND_TO_SINGLE,   // a -> the nearest float32
  TO_FLOAT,          // a IS_SIGNED IS_SINGLE -> the nearest float
  // The searches and the strings, which light.cu does not run.
  FIND_INTEGER,         // a* TABLE COUNT WIDTH OUTCOMES -> holds?
  FIND_FLOAT,           // a TABLE COUNT OUTCOMES -> holds?
  FIND_BYTES,           // a* TABLE COUNT ORDER OUTCOMES -> holds?
  ROW_ADDRESS,          // ADDRESS STRIDE -> pointer
  ENTRY_ADDRESS,        // heap_address valid? SEGMENTS STRIDE -> pointer valid?; the pointer of a null is 0
  LOAD_AT,              // pointer OFFSET WIDTH KIND -> value
  STRING_ADDRESS,       // size views SEGMENTS -> pointer; `views` is a column's address, or pointers
  STORE_STRING,         // a* heap_address valid? ADDRESS
  STORE_BYTES,          // a* valid? ADDRESS
  COMPARE_BYTES,        // a* b* OUTCOMES -> holds?
  STARTS_WITH,          // a* pattern* -> holds?
  ENDS_WITH,            // a* pattern* -> holds?
  CONTAINS,             // a* pattern* -> holds?; the pattern is a constant
  IS_LIKE,              // a* TOKENS COUNT IS_UTF8 -> holds?
  COUNT_CHARACTERS,     // a* -> count
  SKIP_CHARACTERS,      // a* COUNT -> the bytes before that character; a negative COUNT is from the end
  // Only general.cu runs the rest. An integer that is divided by zero gives zero.
  DIVIDE,               // a b -> quotient remainder, towards zero
  FLOOR_DIVIDE,         // a b -> quotient remainder, downwards
  DIVIDE_WIDE,          // a* b* DIGITS -> (a * 10^DIGITS / b)* overflows?
  DIVIDE_TO_FLOAT,      // a* b* -> the nearest double; their magnitudes fit 64 bits
  FLOOR_DIVIDE_FLOATS,  // a b -> quotient remainder
  FLOAT_TO_DECIMAL,     // a DIGITS -> (a * 10^DIGITS, rounded)* overflows?
  TRUNCATE_FLOAT,       // a -> integer*, or zero if that needs more than 64 bits
  ROUND_TO_HALF,        // a -> the nearest float16
  FLOOR,                // a -> value
  CEIL,                 // a -> value
  SQRT,                 // a -> value
  EXP,                  // a -> value
  LN,                   // a -> value
  LOG1P,                // a -> value
  POWER,                // a b -> value
  ZONE_OFFSET,          // seconds TABLE COUNT -> offset
  SPLIT_DATE,           // days -> year month day
  FIRST_DAY,            // months since the year 0 -> days
};

ABI enum WordKind { SIGNED_WORD, UNSIGNED_WORD, FLOAT_WORD };

ABI constexpr int MOST_RESULTS = 3;
ABI constexpr int MOST_OPERANDS = 6;
// As the high word of a wide operand, this stands for the sign of its low word.
ABI constexpr int SIGN_OF_LOW = 2147483647;

// A register is named by its place in the workspace, and the constant at place n of the pool by ~n.
ABI struct Instruction {
  i32 opcode;
  i32 results[MOST_RESULTS];
  i32 operands[MOST_OPERANDS];
};

// These are in words. The workspace begins with a mask of zeros and one of ones.
ABI constexpr int MASK_WORDS = 2;
constexpr int MASK_OF_ONES = MASK_WORDS;
ABI constexpr int LIGHT_WORKSPACE = 672;     // 5 words and 16 masks: eight blocks fit 196 kB of shared memory
ABI constexpr int GENERAL_WORKSPACE = 1184;  // 9 words and 16 masks: five blocks do
ABI constexpr int POOL_WORDS = 496;

// The *pool* has a launch's addresses, then the constants, the instructions, and the `Segments` of its strings.
ABI struct ProgramArgs {
  Report report;
  i64 rows;
  u64 counted;            // the bit address of the rows that may be blamed, or 0 for all
  i32 first_instruction;  // its place in the pool
  i32 instructions;
  const u64* large_pool;  // takes the place of `pool`, if that is too small
  u64* large_workspaces;  // one for each warp, if its scratch is too small
  i64 workspace_words;
  i64 warp_count;
  u64 pool[POOL_WORDS];
};

// A word for each row: a register, or a constant.
struct Words {
  const u64* rows;
  u64 constant;
  bool is_constant;

  INLINE u64 operator[](int k) const { return is_constant ? constant : rows[k]; }
};

struct WideWords {
  Words low, high;
  bool is_extended;

  INLINE Wide operator[](int k) const { return is_extended ? Wide::extended(low[k]) : Wide{low[k], high[k]}; }
};

INLINE bool bit_of(const u32* mask, int k) { return mask[k / 32] >> k % 32 & 1; }
INLINE double as_double(u64 word) { return same_bits<double>(word); }
INLINE u64 as_word(double value) { return same_bits<u64>(value); }

// One instruction at work on one tile. A result may have the register of an operand, so a row is read before it is set.
struct Step {
  const Instruction& instruction;
  const u64* pool;
  u64* workspace;
  i64 first_row;
  int rows;

  INLINE u64 constant(int n) const { return pool[~instruction.operands[n]]; }
  INLINE Words words(int n) const { return named(instruction.operands[n]); }
  INLINE WideWords wide(int n) const {
    bool is_extended = instruction.operands[n + 1] == SIGN_OF_LOW;
    return {words(n), named(is_extended ? 0 : instruction.operands[n + 1]), is_extended};
  }
  INLINE const u32* mask(int n) const { return (const u32*)(workspace + instruction.operands[n]); }
  INLINE u64* result(int n) const { return workspace + instruction.results[n]; }

  // Returns the place of row k in a column, where operand n is the column's address.
  INLINE u8* place(int n, int stride, int k) const {
    return (u8*)constant(n) + first_row * stride + lesser(k, rows - 1) * i64(stride);
  }
  // Returns word w of the tile's part of a bitmap, with zeros past the last row. Address 0 stands for all ones.
  INLINE u32 bits(u64 address, int w) const {
    int n = lesser(rows - 32 * w, 32);
    return n <= 0 ? 0 : address ? read_bits(address + first_row + 32 * w, n) : low_bits(n);
  }

  // Sets the first result to f(k). It is unrolled, for an f of a few machine instructions.
  template <class F> INLINE void set_words(F f) const {
    Tile<u64> made;
    each_slot([&](Slot slot) { made[slot] = f(slot.k); });
    u64* target = result(0);
    each_slot([&](Slot slot) { target[slot.k] = made[slot]; });
  }
  // Calls f(k) for each row, in a real loop.
  template <class F> INLINE void each_row(F f) const {
#pragma unroll 1
    for (int k = lane(); k < TILE; k += LANES) f(k);
  }
  // Sets result n to the mask of f(k).
  template <class F> INLINE void set_mask(int n, F f) const {
    u32* target = (u32*)result(n);
#pragma unroll 1
    for (int w = 0; w < TILE_WORDS; w++) {
      u32 word = vote(32, [&](int k) { return f(32 * w + k); });
      once([&] { target[w] = word; });
    }
  }
  // Sets the first two results to the `Wide` that f(k) gives.
  template <class F> INLINE void set_pair(F f) const {
    u64 *low = result(0), *high = result(1);
    each_row([&](int k) {
      Wide made = f(k);
      low[k] = made.limbs[0], high[k] = made.limbs[1];
    });
  }
  // Does the same for a `Checked`, and sets the third result to its flag.
  template <class F> INLINE void set_checked(F f) const {
    u64 *low = result(0), *high = result(1);
    set_mask(2, [&](int k) {
      Checked made = f(k);
      low[k] = made.value.limbs[0], high[k] = made.value.limbs[1];
      return made.overflows;
    });
  }

 private:
  INLINE Words named(int name) const { return {workspace + greater(name, 0), name < 0 ? pool[~name] : 0, name < 0}; }
};

template <int WORDS> struct Workspace {
  u64 words[WORDS];
};

// Calls run(step) for each instruction on one tile.
template <class Run> INLINE void run_tile(const ProgramArgs& args, const u64* pool, u64* workspace, i64 tile, Run run) {
  each(2 * MASK_WORDS, [&](int k) { workspace[k] = k < MASK_WORDS ? 0 : ~0ull; });
  sync();
  const Instruction* instructions = (const Instruction*)(pool + args.first_instruction);
#pragma unroll 1
  for (int n = 0; n < args.instructions; n++) {
    run(Step{instructions[n], pool, workspace, tile * TILE, share_of(args.rows, tile, TILE)});
    sync();
  }
}

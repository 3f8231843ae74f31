// Makes a random permutation, with no sort and no scratch. A warp owns one tile of it.
//
// A Feistel network is a one-to-one map on the numbers below a power of two. Each lane applies it to its own place
// again and again, until the result is below `count`. That takes fewer than two turns on average, unless `count` is
// tiny.
#include "../../native/memory.cuh"

ABI struct PermutationArgs {
  u64 key;
  i64 count;
  i32 bits;  // of the numbers that the network maps
  u64* order;
};

INLINE u64 feistel_network(u64 number, u64 key, int bits) {
  constexpr int ROUNDS = 8;
  int left_bits = bits / 2, right_bits = bits - left_bits;
  u32 left = number >> right_bits, right = number & low_bits(right_bits);
  auto scrambled = [&](u32 half) {
    u64 mixed = (half ^ (key += 0x9e3779b97f4a7c15ull)) * 0xbf58476d1ce4e5b9ull;
    return u32((mixed ^ mixed >> 29) * 0x94d049bb133111ebull >> 32);
  };
  for (int round = 0; round < ROUNDS; round += 2) {
    left ^= scrambled(right) & low_bits(left_bits);
    right ^= scrambled(left) & low_bits(right_bits);
  }
  return u64(left) << right_bits | right;
}

KERNEL(permute, PermutationArgs) {
  each(share_of(args.count, warp, TILE), [&](int k) {
    u64 number = warp * TILE + k;
    do number = feistel_network(number, args.key, args.bits);
    while (number >= u64(args.count));
    args.order[warp * TILE + k] = number;
  });
}

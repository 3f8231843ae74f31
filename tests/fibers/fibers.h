// Runs each warp as 32 fibers, so that lane bugs show on a machine with no GPU. See warp.cuh.
//
// A fiber runs until its next barrier, and then the next one does. Warps take turns to go through
// their lanes upwards and downwards, so a missing `sync` shows whichever way the data flows.
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <functional>
#include <vector>

namespace colops {

constexpr int LANES = 32;

// Where a fiber goes on. ucontext only starts them, since its switch makes a system call.
typedef void* Place[5];

struct Warp {
  static constexpr int STACK_BYTES = 65536;
  std::vector<char> stacks;
  Place scheduler, fibers[LANES];
  std::function<void()> body;
  bool finished[LANES];
  unsigned offered[2][LANES], barriers[LANES], runs = 0;
  int lane;
};

inline thread_local Warp fibers;

inline int lane() { return fibers.lane; }

#define UNCHECKED __attribute__((noinline, no_sanitize("address", "undefined")))

UNCHECKED inline void jump(Place to) { __builtin_longjmp(to, 1); }

UNCHECKED inline void switch_to(Place to, Place from) {
  if (!__builtin_setjmp(from)) jump(to);
}

UNCHECKED inline void start_fiber(ucontext_t* fiber) {
  if (!__builtin_setjmp(fibers.scheduler)) setcontext(fiber);
}

inline void serve() {
  for (;; fibers.body(), fibers.finished[lane()] = true) switch_to(fibers.scheduler, fibers.fibers[lane()]);
}

inline void start_fibers(Warp& warp) {
  warp.stacks.resize(LANES * Warp::STACK_BYTES);
  for (warp.lane = 0; warp.lane < LANES; warp.lane++) {
    ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = {&warp.stacks[warp.lane * Warp::STACK_BYTES], 0, Warp::STACK_BYTES};
    makecontext(&fiber, serve, 0);
    start_fiber(&fiber);
  }
}

// A barrier at which each lane offers a value. Returns all 32.
inline const unsigned* exchange(unsigned value) {
  unsigned* values = fibers.offered[fibers.barriers[lane()]++ % 2];
  values[lane()] = value;
  switch_to(fibers.scheduler, fibers.fibers[lane()]);
  return values;
}

inline void sync() { exchange(0); }
inline unsigned shuffle(unsigned value, int from) { return exchange(value)[from]; }

inline unsigned ballot(bool flag) {
  const unsigned* flags = exchange(flag);
  unsigned word = 0;
  for (int k = 0; k < LANES; k++) word |= flags[k] << k;
  return word;
}

inline unsigned lanes_with_same(unsigned value) {
  const unsigned* values = exchange(value);
  unsigned word = 0;
  for (int k = 0; k < LANES; k++) word |= unsigned(values[k] == value) << k;
  return word;
}

inline void run_warp(std::function<void()> body) {
  Warp& warp = fibers;
  warp.body = body;
  if (warp.stacks.empty()) start_fibers(warp);
  for (int k = 0; k < LANES; k++) warp.finished[k] = false, warp.barriers[k] = 0;
  bool downwards = warp.runs++ % 2;
  for (int finished = 0; finished < LANES;) {
    for (int k = 0; k < LANES; k++) {
      warp.lane = downwards ? LANES - 1 - k : k;
      switch_to(warp.fibers[warp.lane], warp.scheduler);
      finished += warp.finished[warp.lane];
    }
    if (finished % LANES) fputs("only some lanes reached a barrier\n", stderr), abort();
  }
}

}  // namespace colops

// Scratch holds junk when a warp starts, as shared memory does.
#define WARP_SCRATCH(Type, name)                                          \
  static thread_local Type name;                                          \
  once([&] { memset((void*)&name, 0xa5, sizeof(Type)); });                \
  sync()

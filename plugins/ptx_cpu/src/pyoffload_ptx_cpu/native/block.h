// What translated kernels share with the engine: a block of threads, and how they wait.
#pragma once
#include "engine.h"

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;

// A thread has no native stack. To wait, it keeps its registers in its frame and returns a word:
// the reason in the low 4 bits, then its site, and in the high half what it waits for.
enum Reason {
  RETURNED,
  EXITED,
  YIELD,   // To the other lanes of its warp.
  SLEEP,   // To the other warps too.
  BARRIER, // These three: the barrier's number, and above 16 bits its count of threads.
  ARRIVE,
  TALLY,
  ACTIVE, // Its place, since only lanes at one instruction, by one path, are active together.
  SYNC,   // The rest: the mask of lanes.
  SHUFFLE,
  VOTE,
  MATCH,
  REDUCE,
};
#define WAIT(reason, site, what) ((reason) | (u64)(site) << 4 | (u64)(u32)(what) << 32)

typedef struct Thread Thread;
typedef struct Block Block;

typedef struct {
  u64 waits[32];
  u64 offered[32], taken[32]; // What each lane brings to a meeting, and brought to the last one.
  u32 met, ballot;            // The lanes at that meeting, and those that brought a true.
  u32 votes, voters;          // The outcome of a barrier that tallies.
  u32 live, ready, asleep, waiting, patience;
  Thread *threads;
} Warp;

struct Thread {
  u32 tid[3], lane;
  u8 *frame, *local;
  Warp *warp;
  u32 top; // How much of its local memory is in use.
};

// The memory that a site last reached: `count` aligned places from `begin`.
typedef struct {
  u64 begin, count, shift;
} Reach;

// What is the same for all threads of a block. Kernels copy it, so that it can stay in registers.
typedef struct {
  u32 ntid[3], ctaid[3], nctaid[3];
  u8 *shared;
  const u64 *symbols;
  Reach *reaches;
  const volatile int *stop;
} Uniform;

struct Block {
  Uniform uniform;
  const ptx_launch *launch;
  Thread *threads;
  u32 worker, workers;
  char *stack_floor;
  u8 *(*resolve)(Block *, Thread *, u32 site, enum ptx_space, u64 address, u64 size, u64 alignment);
  void (*fail)(Block *, Thread *, u32 site, enum ptx_cause, u64 value) __attribute__((noreturn));
  u64 (*allocate)(Block *, u64 size);
  void (*release)(Block *, Thread *, u32 site, u64 address);
  s32 (*print)(Block *, Thread *, u32 site, u64 format, u64 arguments);
  void (*assertion)(Block *, Thread *, u32 site, u64 text, u64 file, u32 line);
  u64 (*clock)(void);
};

// Runs those lanes until each waits or ends. A kernel that never waits runs the whole block.
typedef void Code(Block *, Warp *, u32 lanes);

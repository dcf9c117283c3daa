// What the engine's own files share.
#pragma once
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "block.h"

#pragma GCC visibility push(hidden)

enum { MOST_THREADS = 1024, BARRIERS = 16, QUARANTINE = 4096 };

typedef struct {
  u32 waiting; // A bit for each warp.
  u32 arrived, expected, votes, voters;
} Barrier;

// A native thread, which runs one block at a time.
typedef struct {
  Block block; // First, so that a kernel's Block is also its Worker.
  ptx_device *device;
  ptx_launch *launch;
  pthread_t thread;
  jmp_buf abandon;
  ptx_fault fault;
  u8 *stacks;
  size_t stacks_size;
  u32 reach_count; // Guarded by the device's memory lock, as the reaches are.
  u32 warp_count, live_warps;
  Barrier barriers[BARRIERS];
  Warp warps[MOST_THREADS / 32];
  Thread threads[MOST_THREADS];
} Worker;

struct ptx_device {
  bool checked, closing;
  u32 poison;
  pthread_mutex_t memory_lock;
  void *allocations; // A tsearch tree.
  struct Allocation *freed[QUARANTINE];
  size_t freed_count;
  pthread_mutex_t lock;
  pthread_cond_t work, finished;
  ptx_launch *queue;
  int most_workers, worker_count, idle_workers;
  Worker *workers[];
};

void run_block(Worker *worker);
void free_all_memory(ptx_device *device);
bool reset_reaches(Worker *worker, u32 count);
u8 *resolve(Block *, Thread *, u32 site, enum ptx_space, u64 address, u64 size, u64 alignment);
void fail(Block *, Thread *, u32 site, enum ptx_cause, u64 value) __attribute__((noreturn));
u64 heap_allocate(Block *, u64 size);
void heap_release(Block *, Thread *, u32 site, u64 address);
s32 print(Block *, Thread *, u32 site, u64 format, u64 arguments);
void assertion(Block *, Thread *, u32 site, u64 text, u64 file, u32 line);

#pragma GCC visibility pop

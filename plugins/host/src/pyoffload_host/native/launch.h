/* Running one kernel, in the application's process or in a strict device's. */
#ifndef PYOFFLOAD_LAUNCH_H
#define PYOFFLOAD_LAUNCH_H

#include <stddef.h>

#include "../include/pyoffload_kernel.h"

/* Packed by _frames.py. A struct-module letter for each slot follows the slots. */
struct frame {
  void (*function)(void);
  uint32_t is_grid;
  uint32_t count;
  pyoffload_grid_ grid;
  pyoffload_slot_ slots[];
};

/* No address in user space has this bit. */
#define GRID_KERNEL (UINT64_C(1) << 63)

/* What the core passes to the launch of NativeOps. */
struct native_launch {
  uint64_t kernel; /* Its address, perhaps with GRID_KERNEL. */
  uint32_t groups[3], group_size[3];
  uint64_t group_memory, trip_count;
  size_t count;
  void *const *values;
  const uint32_t *sizes;
  const char *types;
};

void pyoffload_launch(const struct frame *frame);
void pyoffload_flush_output(void);

/* Calls `run` on disjoint ranges that cover 0 to `count`, on all cores, and waits for them. */
void pyoffload_parallel(void (*run)(const void *context, long first, long end), const void *context,
                        long count);

#endif

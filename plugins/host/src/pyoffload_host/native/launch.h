/* Running one kernel, in the application's process or in a strict device's. */
#ifndef PYOFFLOAD_LAUNCH_H
#define PYOFFLOAD_LAUNCH_H

#include "../include/pyoffload_kernel.h"

/* Packed by _frames.py. A struct-module letter for each slot follows the slots. */
struct frame {
  void (*function)(void);
  uint32_t is_grid;
  uint32_t count;
  pyoffload_grid_ grid;
  pyoffload_slot_ slots[];
};

/* Returns 0, so that it can serve as a NativeCall. */
int pyoffload_launch(const struct frame *frame);
void pyoffload_flush_output(void);

/* Calls `run` on disjoint ranges that cover 0 to `count`, on all cores, and waits for them. */
void pyoffload_parallel(void (*run)(const void *context, long first, long end), const void *context,
                        long count);

#endif

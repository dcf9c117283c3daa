/* Running one kernel, in the application's process or in a strict device's. */
#ifndef PYOFFLOAD_LAUNCH_H
#define PYOFFLOAD_LAUNCH_H

#include <stddef.h>

#include "../include/pyoffload_kernel.h"

enum kernel_style {
  CALLED_ONCE,
  CALLED_FOR_GROUPS,
  CALLED_WITH_ARRAY,
  CALLED_IN_TEAMS,
  CALLED_AFTER_CLAUSES
};

/* Packed by _frames.py, as is the frame. */
struct kernel {
  void (*function)(void);
  uint64_t style;
  union {
    struct { /* CALLED_IN_TEAMS: a function of flang_runtime.c in the image, and what it reads. */
      void (*run_teams)(const void *environment, int teams, int threads, void (*run)(const void *),
                        const void *context);
      const void *environment;
    };
    struct { /* CALLED_AFTER_CLAUSES: libomp's functions. */
      int (*thread_number)(void *ident);
      void (*push_teams)(void *ident, int thread, int teams, int threads);
      void (*fork_teams)(void *ident, int count, void (*body)(void), ...);
    };
  };
};

/* A struct-module letter for each slot follows the slots. */
struct frame {
  struct kernel kernel;
  uint64_t count;
  pyoffload_grid_ grid;
  pyoffload_slot_ slots[];
};

/* What the core passes to the launch of NativeOps. */
struct native_launch {
  const struct kernel *kernel;
  uint32_t groups[3], group_size[3];
  uint64_t group_memory, trip_count;
  size_t count;
  void *const *values;
  const uint32_t *sizes;
  const char *types;
};

void pyoffload_launch(const struct frame *frame);
__attribute__((visibility("hidden"))) void pyoffload_call_once(void (*function)(void), size_t count,
                                                               const pyoffload_slot_ *slots,
                                                               const char *types);
void pyoffload_flush_output(void);

/* Calls `run` on disjoint ranges that cover 0 to `count`, on all cores, and waits for them. */
void pyoffload_parallel(void (*run)(const void *context, long first, long end), const void *context,
                        long count);

#endif

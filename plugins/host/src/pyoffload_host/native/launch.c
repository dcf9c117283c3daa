/* Runs a kernel in the way that its style asks for. */
#include "launch.h"

#include <stddef.h>
#include <stdio.h>

struct call {
  const struct kernel *kernel;
  const pyoffload_grid_ *grid;
  size_t count;
  const pyoffload_slot_ *slots;
  const char *types;
};

static void run_groups(const void *context, long first, long end) {
  const struct call *call = context;
  ((pyoffload_groups_ *)call->kernel->function)(call->grid, call->slots, first, end);
}

static void run_once(const void *context) {
  const struct call *call = context;
  pyoffload_call_once(call->kernel->function, call->count, call->slots, call->types);
}

static void run_with_array(const struct call *call) {
  const void *pointers[call->count + 1];
  for (size_t i = 0; i < call->count; i++)
    pointers[i] = &call->slots[i];
  ((void (*)(const void **))call->kernel->function)(pointers);
}

static void do_nothing(void) {}

/* icx leaves it to the runtime to tell libomp of num_teams and thread_limit. */
static void run_after_clauses(const struct call *call) {
  static struct {
    int32_t reserved[4];
    const char *source;
  } here = {{0, 2, 0, 22}, ";unknown;unknown;0;0;;"};
  const struct kernel *kernel = call->kernel;
  const int teams = call->grid->groups.x, threads = call->grid->group_size.x;
  if (teams <= 1 && !threads) return run_once(call);
  const int thread = kernel->thread_number(&here);
  kernel->push_teams(&here, thread, teams, threads);
  run_once(call);
  if (teams != 1) return;
  /* It may have had no teams construct, and the clauses must not reach the host's next one. */
  kernel->push_teams(&here, thread, 1, 1);
  kernel->fork_teams(&here, 0, do_nothing);
}

static void run(const struct call *call) {
  const struct kernel *kernel = call->kernel;
  const pyoffload_xyz *groups = &call->grid->groups;
  switch (kernel->style) {
  case CALLED_ONCE: return run_once(call);
  case CALLED_FOR_GROUPS:
    return pyoffload_parallel(run_groups, call, groups->x * groups->y * groups->z);
  case CALLED_WITH_ARRAY: return run_with_array(call);
  case CALLED_AFTER_CLAUSES: return run_after_clauses(call);
  case CALLED_IN_TEAMS:
    return kernel->run_teams(kernel->environment, groups->x, call->grid->group_size.x, run_once,
                             call);
  }
}

/* Two processes that share standard output keep its order by flushing before each hand-over. */
void pyoffload_flush_output(void) { fflush(stdout); }

void pyoffload_launch(const struct frame *frame) {
  run(&(struct call){&frame->kernel, &frame->grid, frame->count, frame->slots,
                     (const char *)(frame->slots + frame->count)});
}

static int64_t widened(const void *value, uint32_t size, char type) {
  if (size == sizeof(int64_t)) return *(const int64_t *)value;
  uint64_t bits = 0;
  for (uint32_t i = size; i--;) /* Little-endian. A call of memcpy would slow the case above. */
    bits = bits << 8 | ((const uint8_t *)value)[i];
  const uint64_t sign = (uint64_t)(type == 'b' || type == 'h' || type == 'i') << (8 * size - 1);
  return (bits ^ sign) - sign;
}

/* For NativeOps. These devices take no structs, so no argument is wider than a word. */
int pyoffload_native_launch(void *state, void *stream, const struct native_launch *launch) {
  (void)state, (void)stream;
  pyoffload_slot_ slots[launch->count + 1];
  for (size_t i = 0; i < launch->count; i++)
    slots[i].integer = widened(launch->values[i], launch->sizes[i], launch->types[i]);
  if (launch->kernel->style == CALLED_ONCE) { /* As most are, and they need no grid. */
    pyoffload_call_once(launch->kernel->function, launch->count, slots, launch->types);
    return 0;
  }
  const uint32_t *groups = launch->groups, *size = launch->group_size;
  const pyoffload_grid_ grid = {{groups[0], groups[1], groups[2]}, {size[0], size[1], size[2]}};
  run(&(struct call){launch->kernel, &grid, launch->count, slots, launch->types});
  return 0;
}

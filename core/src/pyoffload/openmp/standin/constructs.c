/* The calls that clang makes for target constructs. A nowait construct is already inside a libomp
   task that carries its depend clauses, so it is served like any other. */
#include "standin.h"

#include <string.h>

enum { FLAG_NOWAIT = 1, SHORT_ARGUMENTS = 1 };

/* Where a construct stands in the program. */
struct site {
  struct origin origin;
  word source, device;
  const struct clauses *clauses;
};

#define FORWARD_CONSTRUCT(request, ...) \
  FORWARD_FROM(site->origin, request, site->source, WORD(name_with_fortran_file(site->clauses)), \
               call->construct, call->kernel.key, __VA_ARGS__)

static struct site site_of(struct origin origin, const struct ident *ident, int64_t device,
                           const struct clauses *clauses) {
  return (struct site){origin, WORD(ident ? ident->source : NULL), resolve_device(device), clauses};
}

/* An initialiser becomes `rep stos` on x86-64, which is a sixth of an empty region's time. */
static void start_call(struct engine_call *call, enum engine_construct construct) {
  explicit_bzero(call, sizeof *call);
  call->construct = construct;
}

static bool is_bound(struct engine_call *call) {
  return call->construct != ENGINE_TARGET ||
         engine_find_kernel(call->engine, call->kernel.key, &call->kernel);
}

/* The first time, Python opens the device, checks the version and binds the kernel. */
static enum place find_engine(struct engine_call *call, const struct site *site, word version) {
  call->engine = ready_engine(site->device);
  while (!call->engine || !is_bound(call)) {
    const enum place place = FORWARD_CONSTRUCT("prepare construct", site->device, version);
    if (place != ON_DEVICE) return place;
    call->engine = published_engine(site->device);
  }
  return ON_DEVICE;
}

static void give_back_addresses(const struct engine_call *call, const struct clauses *clauses) {
  void **base = clauses->bases;
  for (const struct engine_item *item = call->items; item < call->items + call->count; item++) {
    if (item->type & MAP_RETURN_PARAM) *base = POINTER(item->value);
    base += !(item->type & MAP_PART);
  }
}

static bool has_foreign_types(const struct engine_call *call, const struct item_list *list) {
  const uint64_t llvms = LLVM_MAP_TYPES | NON_CONTIGUOUS | UINT64_MAX << MEMBER_OF_SHIFT;
  return list->types & (~llvms | call->kernel.foreign_types);
}

static void perform(struct engine_call *call, const struct site *site) {
  const struct clauses *clauses = site->clauses;
  if (abandoned_stack && site->origin.nowait && maps_abandoned_stack(clauses)) {
    warn_of_dropped_work();
    return;
  }
  call_depth++;
  struct item_list list;
  const enum stride_problem problem = list_items(&list, clauses);
  call->items = list.items;
  call->count = list.count;
  call->lenient = true;
  bool done = false;
  if (problem)
    FORWARD_CONSTRUCT("refuse strides", problem, WORD(list.items[list.count - 1].name));
  else if (has_foreign_types(call, &list))
    done = FORWARD_CONSTRUCT("translate construct", WORD(call));
  else if (engine_has_option(call->engine, ENGINE_SEE_CONSTRUCTS))
    done = FORWARD_CONSTRUCT("observe construct", WORD(call));
  else if (!(done = engine_perform(call)))
    FORWARD_CONSTRUCT("construct failed", WORD(call));
  if (done && call->construct == ENGINE_ENTER_DATA) give_back_addresses(call, clauses);
  free_items(&list);
  call_depth--;
}

int run_region(struct origin origin, const struct ident *ident, int64_t device, int32_t teams,
               int32_t threads, void *region, const struct kernel_arguments *kernel) {
  struct kernel_arguments widened;
  if (kernel->version == SHORT_ARGUMENTS) {
    widened = (struct kernel_arguments){0};
    kernel = memcpy(&widened, kernel, offsetof(struct kernel_arguments, flags));
  }
  origin.nowait |= kernel->flags & FLAG_NOWAIT;
  struct clauses clauses = {kernel->count, kernel->bases, kernel->begins, kernel->sizes,
                            kernel->types, kernel->names, kernel->mappers};
  const struct site site = site_of(origin, ident, device, &clauses);
  struct engine_call call;
  start_call(&call, ENGINE_TARGET);
  call.kernel.key = WORD(region);
  const enum place place = find_engine(&call, &site, kernel->version);
  if (place != ON_DEVICE) return place == ON_HOST ? -1 : 0;
  /* Clang writes -1 where there is no teams construct, and 0 where there is no count. */
  struct engine_launch *launch = &call.launch;
  launch->groups[0] = teams < 0 ? 1 : teams;
  launch->group_size[0] = threads < 0 ? 1 : threads;
  for (int axis = 1; axis < 3; axis++) {
    launch->groups[axis] = kernel->teams[axis] ? kernel->teams[axis] : 1;
    launch->group_size[axis] = kernel->threads[axis] ? kernel->threads[axis] : 1;
  }
  launch->group_memory = kernel->group_memory;
  launch->trip_count = kernel->trip_count;
  /* A compiler that puts the hidden argument last also lists it, and the engine adds its own. */
  clauses.count -= call.kernel.hidden_argument == ENGINE_HIDDEN_LAST && clauses.count;
  perform(&call, &site);
  return 0;
}

int __tgt_target_kernel(const struct ident *ident, int64_t device, int32_t teams, int32_t threads,
                        void *region, const struct kernel_arguments *kernel) {
  return run_region(CALLER, ident, device, teams, threads, region, kernel);
}

/* Static destructors unmap their data after a Python host has gone, and the devices with it. */
static bool is_late_release(const struct clauses *clauses) {
  if (!runtime_has_closed()) return false;
  for (size_t i = 0; i < clauses->count; i++)
    if (clauses->types[i] & MAP_FROM) return false;
  return true;
}

void run_data_construct(struct origin origin, enum engine_construct construct,
                        const struct ident *ident, int64_t device, const struct clauses *clauses) {
  if (construct == ENGINE_EXIT_DATA && is_late_release(clauses)) return;
  const struct site site = site_of(origin, ident, device, clauses);
  struct engine_call call;
  start_call(&call, construct);
  call.claimant = current_claimant();
  if (find_engine(&call, &site, NO_VERSION) == ON_DEVICE) perform(&call, &site);
}

#define DATA_CONSTRUCT(symbol, construct, nowait)                                                  \
  void symbol(const struct ident *ident, int64_t device, int32_t count, void **bases,              \
              void **begins, int64_t *sizes, int64_t *types, void **names, void **mappers) {       \
    run_data_construct((struct origin){CALLER.caller, nowait}, construct, ident, device,           \
                       &(struct clauses){count, bases, begins, sizes, types, names, mappers});     \
  }

DATA_CONSTRUCT(__tgt_target_data_begin_mapper, ENGINE_ENTER_DATA, false)
DATA_CONSTRUCT(__tgt_target_data_begin_nowait_mapper, ENGINE_ENTER_DATA, true)
DATA_CONSTRUCT(__tgt_target_data_end_mapper, ENGINE_EXIT_DATA, false)
DATA_CONSTRUCT(__tgt_target_data_end_nowait_mapper, ENGINE_EXIT_DATA, true)
DATA_CONSTRUCT(__tgt_target_data_update_mapper, ENGINE_UPDATE, false)
DATA_CONSTRUCT(__tgt_target_data_update_nowait_mapper, ENGINE_UPDATE, true)

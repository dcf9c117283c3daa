/* The calls that clang makes for target constructs. A nowait construct is already inside a libomp
   task that carries its depend clauses, so it is served like any other. */
#include "standin.h"

enum { KERNEL_ARGUMENTS_VERSION = 3, MAP_FROM = 2 };

struct kernel_arguments {
  uint32_t version, count;
  void **bases, **begins;
  int64_t *sizes, *types;
  void **names, **mappers;
  uint64_t trip_count, flags;
  uint32_t teams[3], threads[3], group_memory;
};

#define SOURCE(ident) WORD((ident) ? (ident)->source : NULL)

int __tgt_target_kernel(const struct ident *ident, int64_t device, int32_t teams, int32_t threads,
                        void *region, const struct kernel_arguments *kernel) {
  if (kernel->version != KERNEL_ARGUMENTS_VERSION)
    return FORWARD_AS("unknown kernel arguments", SOURCE(ident), kernel->version);
  struct items items = {kernel->count, kernel->bases, kernel->begins, kernel->sizes,
                        kernel->types, kernel->names, kernel->mappers};
  const struct construct construct = {
      .items = &items,
      .region = WORD(region),
      .geometry = {teams, kernel->teams[1], kernel->teams[2], threads, kernel->threads[1],
                   kernel->threads[2]},
      .source = SOURCE(ident),
      .caller = __builtin_return_address(0),
  };
  const word *extent = construct.geometry;
  device = resolve_device(device);
  if (replay(device, &construct)) return 0;
  return FORWARD_AS("target", SOURCE(ident), device, WORD(&items), WORD(region), extent[0],
                    extent[1], extent[2], extent[3], extent[4], extent[5]);
}

/* Static destructors unmap their data after a Python host has gone, and the devices with it. */
static bool is_late_release(const struct items *items) {
  if (!runtime_has_closed()) return false;
  for (word i = 0; i < items->count; i++)
    if (items->types[i] & MAP_FROM) return false;
  return true;
}

static bool replays(const struct ident *ident, int64_t device, const struct items *items) {
  return replay(resolve_device(device),
                &(struct construct){.items = items, .source = SOURCE(ident)});
}

#define DATA_CONSTRUCT(symbol, request, is_served)                                                 \
  void symbol(const struct ident *ident, int64_t device, int32_t count, void **bases,              \
              void **begins, int64_t *sizes, int64_t *types, void **names, void **mappers) {       \
    struct items items = {count, bases, begins, sizes, types, names, mappers};                     \
    if (!(is_served))                                                                              \
      FORWARD_AS(request, SOURCE(ident), resolve_device(device), WORD(&items));                    \
  }

DATA_CONSTRUCT(__tgt_target_data_begin_mapper, "target enter data", false)
DATA_CONSTRUCT(__tgt_target_data_begin_nowait_mapper, "target enter data", false)
DATA_CONSTRUCT(__tgt_target_data_end_mapper, "target exit data", is_late_release(&items))
DATA_CONSTRUCT(__tgt_target_data_end_nowait_mapper, "target exit data", is_late_release(&items))
DATA_CONSTRUCT(__tgt_target_data_update_mapper, "target update", replays(ident, device, &items))
DATA_CONSTRUCT(__tgt_target_data_update_nowait_mapper, "target update",
               replays(ident, device, &items))

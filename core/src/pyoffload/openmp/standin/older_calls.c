/* The forms of the constructs that LLVM's library keeps for older compilers. */
#include "standin.h"

#define ARRAYS int32_t count, void **bases, void **begins, int64_t *sizes, int64_t *types
#define MAPPERS void **names, void **mappers
#define TEAMS int32_t teams, int32_t threads
#define DEPENDENCES int32_t waits, void *records
#define NOWAIT (wait_for_dependences(waits, records), (struct origin){CALLER.caller, true})

static _Thread_local uint64_t next_trip_count;

void __kmpc_push_target_tripcount(int64_t device, uint64_t trips) {
  (void)device;
  next_trip_count = trips;
}

void __kmpc_push_target_tripcount_mapper(struct ident *ident, int64_t device, uint64_t trips) {
  (void)ident;
  __kmpc_push_target_tripcount(device, trips);
}

/* icx calls this before a construct, whose ident then says the same. */
void __tgt_push_code_location(void) {}

int __tgt_target_kernel_nowait(const struct ident *ident, int64_t device, TEAMS, void *region,
                               const struct kernel_arguments *kernel, DEPENDENCES) {
  return run_region(NOWAIT, ident, device, teams, threads, region, kernel);
}

static int launch(struct origin origin, const struct ident *ident, int64_t device, void *region,
                  ARRAYS, MAPPERS, TEAMS) {
  const struct kernel_arguments kernel = {NO_VERSION, count,   bases,
                                          begins,     sizes,   types,
                                          names,      mappers, .trip_count = next_trip_count};
  next_trip_count = 0;
  return run_region(origin, ident, device, teams, threads, region, &kernel);
}

#define LAUNCH(origin, ident, ...) \
  launch(origin, ident, device, region, count, bases, begins, sizes, types, __VA_ARGS__)

int __tgt_target(int64_t device, void *region, ARRAYS) {
  return LAUNCH(CALLER, NULL, NULL, NULL, -1, 0);
}

int __tgt_target_nowait(int64_t device, void *region, ARRAYS, DEPENDENCES) {
  return LAUNCH(NOWAIT, NULL, NULL, NULL, -1, 0);
}

int __tgt_target_teams(int64_t device, void *region, ARRAYS, TEAMS) {
  return LAUNCH(CALLER, NULL, NULL, NULL, teams, threads);
}

int __tgt_target_teams_nowait(int64_t device, void *region, ARRAYS, TEAMS, DEPENDENCES) {
  return LAUNCH(NOWAIT, NULL, NULL, NULL, teams, threads);
}

int __tgt_target_mapper(struct ident *ident, int64_t device, void *region, ARRAYS, MAPPERS) {
  return LAUNCH(CALLER, ident, names, mappers, -1, 0);
}

int __tgt_target_nowait_mapper(struct ident *ident, int64_t device, void *region, ARRAYS, MAPPERS,
                               DEPENDENCES) {
  return LAUNCH(NOWAIT, ident, names, mappers, -1, 0);
}

int __tgt_target_teams_mapper(struct ident *ident, int64_t device, void *region, ARRAYS, MAPPERS,
                              TEAMS) {
  return LAUNCH(CALLER, ident, names, mappers, teams, threads);
}

int __tgt_target_teams_nowait_mapper(struct ident *ident, int64_t device, void *region, ARRAYS,
                                     MAPPERS, TEAMS, DEPENDENCES) {
  return LAUNCH(NOWAIT, ident, names, mappers, teams, threads);
}

#define CLAUSES &(struct clauses){count, bases, begins, sizes, types, NULL, NULL}
#define DATA_CONSTRUCT(symbol, construct) \
  void symbol(int64_t device, ARRAYS) { \
    run_data_construct(CALLER, construct, NULL, device, CLAUSES); \
  } \
  void symbol##_nowait(int64_t device, ARRAYS, DEPENDENCES) { \
    run_data_construct(NOWAIT, construct, NULL, device, CLAUSES); \
  }

DATA_CONSTRUCT(__tgt_target_data_begin, ENGINE_ENTER_DATA)
DATA_CONSTRUCT(__tgt_target_data_end, ENGINE_EXIT_DATA)
DATA_CONSTRUCT(__tgt_target_data_update, ENGINE_UPDATE)

// Preloaded, it turns a program's calls into the older ones that OLDER_FORM names.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct arguments {
  int32_t version, count;
  void *bases, *begins, *sizes, *types, *names, *mappers;
  uint64_t trips;
};

#define ARRAYS int32_t count, void *bases, void *begins, void *sizes, void *types
#define MAPPERS void *names, void *mappers
#define TEAMS int32_t teams, int32_t threads
#define WAITS int32_t waits, void *list, int32_t other_waits, void *other_list
#define NO_WAITS 0, NULL, 0, NULL

void __kmpc_push_target_tripcount(int64_t, uint64_t);
void __kmpc_push_target_tripcount_mapper(void *, int64_t, uint64_t);
int __tgt_target(int64_t, void *, ARRAYS);
int __tgt_target_nowait(int64_t, void *, ARRAYS, WAITS);
int __tgt_target_teams(int64_t, void *, ARRAYS, TEAMS);
int __tgt_target_teams_nowait(int64_t, void *, ARRAYS, TEAMS, WAITS);
int __tgt_target_mapper(void *, int64_t, void *, ARRAYS, MAPPERS);
int __tgt_target_nowait_mapper(void *, int64_t, void *, ARRAYS, MAPPERS, WAITS);
int __tgt_target_teams_mapper(void *, int64_t, void *, ARRAYS, MAPPERS, TEAMS);
int __tgt_target_teams_nowait_mapper(void *, int64_t, void *, ARRAYS, MAPPERS, TEAMS, WAITS);

static int has(const char *word) { return strstr(getenv("OLDER_FORM"), word) != NULL; }

static int launch(void *ident, int64_t device, TEAMS, void *region, struct arguments *a) {
#define PLAIN device, region, a->count, a->bases, a->begins, a->sizes, a->types
#define NAMED ident, PLAIN, a->names, a->mappers
  if (!has("mapper")) {
    __kmpc_push_target_tripcount(device, a->trips);
    if (teams < 0)
      return has("nowait") ? __tgt_target_nowait(PLAIN, NO_WAITS) : __tgt_target(PLAIN);
    return has("nowait") ? __tgt_target_teams_nowait(PLAIN, teams, threads, NO_WAITS)
                         : __tgt_target_teams(PLAIN, teams, threads);
  }
  __kmpc_push_target_tripcount_mapper(ident, device, a->trips);
  if (teams < 0)
    return has("nowait") ? __tgt_target_nowait_mapper(NAMED, NO_WAITS) : __tgt_target_mapper(NAMED);
  return has("nowait") ? __tgt_target_teams_nowait_mapper(NAMED, teams, threads, NO_WAITS)
                       : __tgt_target_teams_mapper(NAMED, teams, threads);
}

// LLVM serves an older call by making the newer one, which must then get through.
static _Thread_local int in_older_call;
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

int __tgt_target_kernel(void *ident, int64_t device, TEAMS, void *region, struct arguments *a) {
  if (in_older_call) return NEXT(__tgt_target_kernel)(ident, device, teams, threads, region, a);
  in_older_call = 1;
  const int status = launch(ident, device, teams, threads, region, a);
  in_older_call = 0;
  return status;
}

#define DATA_CONSTRUCT(name) \
  void name(int64_t, ARRAYS), name##_nowait(int64_t, ARRAYS, WAITS); \
  void name##_mapper(void *ident, int64_t device, ARRAYS, MAPPERS) { \
    if (in_older_call) \
      return NEXT(name##_mapper)(ident, device, count, bases, begins, sizes, types, names, mappers); \
    in_older_call = 1; \
    if (has("nowait")) \
      name##_nowait(device, count, bases, begins, sizes, types, NO_WAITS); \
    else \
      name(device, count, bases, begins, sizes, types); \
    in_older_call = 0; \
  }

DATA_CONSTRUCT(__tgt_target_data_begin)
DATA_CONSTRUCT(__tgt_target_data_end)
DATA_CONSTRUCT(__tgt_target_data_update)

/* The calls of LLVM's GPU runtime that flang 22 also makes on a CPU, served by libomp.
 *
 * `pyoffload flags --compiler flang-22` links this into the device image. The image then runs on
 * LLVM's libomptarget too, as one team. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PRIVATE __attribute__((visibility("hidden")))

typedef void outlined(int32_t *thread, int32_t *bound, void *captures);

int32_t __kmpc_global_thread_num(const void *ident);
void __kmpc_barrier(const void *ident, int32_t thread);
void __kmpc_fork_call(const void *ident, int32_t count, outlined *, ...);
void __kmpc_fork_teams(const void *ident, int32_t count, outlined *, ...);
void __kmpc_push_num_teams(const void *ident, int32_t thread, int32_t teams, int32_t threads);
void __kmpc_push_num_threads(const void *ident, int32_t thread, int32_t threads);
void __kmpc_serialized_parallel(const void *ident, int32_t thread);
void __kmpc_end_serialized_parallel(const void *ident, int32_t thread);
int omp_get_max_threads(void), omp_get_num_threads(void), omp_get_thread_num(void);
int omp_get_num_teams(void), omp_get_max_teams(void), omp_in_parallel(void);
/* By libomp's second names, so that the first ones are the program's alone. */
int omp_get_team_num_(void), omp_get_thread_limit_(void);

/* The start of a kernel's environment. A team in SPMD mode is one parallel region. */
struct environment {
  uint8_t state_machine, nested_parallelism, mode;
  int32_t least_threads, most_threads;
};
enum { SPMD = 2, NO_LOOP = 6, DEFAULT_MOST_THREADS = 256, RUN_THE_REGION = -1 };

static const struct {
  int32_t reserved[4];
  const char *source;
} here = {{0, 2, 0, 22}, ";unknown;unknown;0;0;;"};

static _Thread_local int thread_limit;

/* It is there if teams.c is, which can give a team more threads than libomp would. */
int pyo_get_team_num(void) __attribute__((weak));

/* libomp would say that this is the host. */
PRIVATE int omp_is_initial_device(void) { return 0; }

PRIVATE int omp_get_thread_limit(void) {
  return thread_limit > 0 ? thread_limit : omp_get_thread_limit_();
}

PRIVATE int32_t __kmpc_target_init(const struct environment *environment) {
  if (!thread_limit && environment->most_threads != DEFAULT_MOST_THREADS)
    thread_limit = environment->most_threads;
  return RUN_THE_REGION;
}

PRIVATE void __kmpc_target_deinit(void) { thread_limit = 0; }

struct team {
  void (*run)(const void *);
  const void *context;
  int thread_limit;
};

static void run_team(int32_t *thread, int32_t *bound, void *captures) {
  (void)thread, (void)bound;
  const struct team *team = captures;
  thread_limit = team->thread_limit;
  team->run(team->context);
}

/* The host plugin calls a region through this. A count of 0 is one that no clause gave. With no
   environment, a region has several teams only if the program or the user asks for them. */
void pyoffload_run_teams(const struct environment *environment, int teams, int threads,
                         void (*run)(const void *), const void *context) {
  struct team team = {run, context, threads};
  if (!teams) teams = omp_get_max_teams();
  if (!teams && environment && environment->mode != SPMD && environment->mode != NO_LOOP)
    teams = omp_get_max_threads();
  const int32_t thread = __kmpc_global_thread_num(&here);
  const int granted = pyo_get_team_num ? threads : 0;
  if (teams > 1 || granted > 0) {
    __kmpc_push_num_teams(&here, thread, teams, granted);
    __kmpc_fork_teams(&here, 1, run_team, &team);
    return;
  }
  /* The region's barriers and reductions must not involve the host's team. */
  const bool in_host_team = omp_in_parallel();
  if (in_host_team) __kmpc_serialized_parallel(&here, thread);
  run_team(NULL, NULL, &team);
  if (in_host_team) __kmpc_end_serialized_parallel(&here, thread);
}

struct parallel_region {
  outlined *body;
  void *captures;
  int thread_limit;
};

static void run_thread(int32_t *thread, int32_t *bound, void *captures) {
  const struct parallel_region *region = captures;
  const int before = thread_limit;
  thread_limit = region->thread_limit;
  region->body(thread, bound, region->captures);
  thread_limit = before;
}

/* Flang gathers what a parallel region captures in one struct. */
PRIVATE void __kmpc_parallel_60(const void *ident, int32_t thread, int32_t condition,
                                int32_t threads, int32_t binding, outlined *body, void *wrapper,
                                void **captures, int64_t count) {
  (void)binding, (void)wrapper;
  if (!condition) threads = 1;
  if (thread_limit > 0 && (threads > 0 ? threads : omp_get_max_threads()) > thread_limit)
    threads = thread_limit;
  if (threads > 0) __kmpc_push_num_threads(ident, thread, threads);
  struct parallel_region region = {body, count ? captures[0] : NULL, thread_limit};
  __kmpc_fork_call(ident, 1, run_thread, &region);
}

/* One of `count` teams or threads. It takes every count-th chunk, or with a chunk of 0 one block. */
struct worker {
  uint64_t number, count, chunk;
};

#define TEAM(chunk) ((struct worker){omp_get_team_num_(), omp_get_num_teams(), chunk})
#define THREAD(chunk) ((struct worker){omp_get_thread_num(), omp_get_num_threads(), chunk})
#define ALONE ((struct worker){0, 1, 0})

struct range {
  uint64_t first, end;
};

/* Returns the worker's range of the given turn, which is empty when it has no more. */
static struct range share(struct range whole, struct worker worker, uint64_t turn) {
  const uint64_t size = whole.end - whole.first;
  if (!worker.chunk) {
    const uint64_t each = size / worker.count, rest = size % worker.count, n = worker.number;
    const uint64_t first = whole.first + n * each + (n < rest ? n : rest);
    return (struct range){first, turn ? first : first + each + (n < rest)};
  }
  const uint64_t start = (turn * worker.count + worker.number) * worker.chunk;
  if (start >= size) return (struct range){0, 0};
  const uint64_t length = size - start < worker.chunk ? size - start : worker.chunk;
  return (struct range){whole.first + start, whole.first + start + length};
}

/* Flang emits no barrier after a `do` construct, and does not say whether it has `nowait`. Every
   thread of the team meets the construct, so it is safe to wait after each. */
static void wait_for_team(const void *ident) {
  if (omp_get_num_threads() > 1) __kmpc_barrier(ident, __kmpc_global_thread_num(ident));
}

#define FOR_EACH_SHARE(part, whole, worker) \
  for (uint64_t turn = 0; part = share(whole, worker, turn), part.first < part.end; turn++)

#define LOOPS(suffix, type) \
  static void loop_##suffix(void (*body)(type, void *), void *captures, type trips, \
                            struct worker team, struct worker thread) { \
    const struct range all = {0, trips}; \
    struct range teams_part, part; \
    FOR_EACH_SHARE(teams_part, all, team) \
    FOR_EACH_SHARE(part, teams_part, thread) \
    for (uint64_t i = part.first; i < part.end; i++) \
      body(i, captures); \
  } \
  PRIVATE void __kmpc_for_static_loop_##suffix(void *ident, void (*body)(type, void *), \
                                               void *captures, type trips, type threads, \
                                               type chunk) { \
    (void)threads; \
    loop_##suffix(body, captures, trips, ALONE, THREAD(chunk)); \
    wait_for_team(ident); \
  } \
  PRIVATE void __kmpc_distribute_static_loop_##suffix(void *ident, void (*body)(type, void *), \
                                                      void *captures, type trips, type chunk) { \
    (void)ident; \
    loop_##suffix(body, captures, trips, TEAM(chunk), ALONE); \
  } \
  PRIVATE void __kmpc_distribute_for_static_loop_##suffix( \
      void *ident, void (*body)(type, void *), void *captures, type trips, type threads, \
      type team_chunk, type chunk) { \
    (void)ident, (void)threads; \
    loop_##suffix(body, captures, trips, TEAM(team_chunk), THREAD(chunk)); \
  }

LOOPS(4u, uint32_t)
LOOPS(8u, uint64_t)

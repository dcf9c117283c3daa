/* Gives an image the teams and threads that it asks for, where libomp would cap both at the cores.
 *
 * _geometry.py renames the image's imports to the functions here. Teams run one after another, each
 * with a real parallel region of libomp's, so barriers work and a million teams need no more threads
 * than one. */
#define _GNU_SOURCE
#include "launch.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_THREADS = 1024 }; /* As on a GPU. */
enum { DISTRIBUTE_CHUNKED = 91, DISTRIBUTE = 92 };

struct ident {
  int32_t reserved[4];
  const char *source;
};

typedef void outlined(int32_t *thread, int32_t *bound, void *first);

/* libomp's, which each image has loaded in a scope of its own. */
int32_t __kmpc_global_thread_num(const struct ident *);
void __kmpc_barrier(const struct ident *, int32_t thread);
void __kmpc_fork_call(const struct ident *, int32_t count, outlined *, ...);
void __kmpc_push_num_teams(const struct ident *, int32_t thread, int32_t teams, int32_t threads);
void __kmpc_push_num_threads(const struct ident *, int32_t thread, int32_t threads);
void __kmpc_serialized_parallel(const struct ident *, int32_t thread);
void __kmpc_end_serialized_parallel(const struct ident *, int32_t thread);
int omp_get_active_level(void), omp_get_max_active_levels(void), omp_get_max_teams(void),
    omp_get_max_threads(void), omp_get_num_threads(void), omp_get_teams_thread_limit(void),
    omp_get_thread_limit(void), omp_get_thread_num(void);
void omp_set_max_active_levels(int), omp_set_num_threads(int);

static void *libomp_function(const char *name) {
  const char *const sonames[] = {"libomp.so.5", "libomp.so", "libiomp5.so"};
  void *library = RTLD_DEFAULT;
  for (size_t i = 0; i < sizeof sonames / sizeof *sonames && !library; i++)
    library = dlopen(sonames[i], RTLD_LAZY | RTLD_NOLOAD);
  return dlsym(library, name);
}

#define LIBOMP(name)                                                                               \
  ({                                                                                               \
    static void *_Atomic function;                                                                 \
    if (!function) function = libomp_function(#name);                                              \
    (__typeof__(name) *)function;                                                                  \
  })

struct league {
  int32_t teams, thread_limit, usual_threads;
  bool may_ask;
  atomic_bool counts_threads; /* Whether the region has asked about its threads. */
};

static _Thread_local struct team {
  struct league *league;
  int32_t number;
} team;
static _Thread_local struct {
  int32_t teams, threads;
} asked;

/* An outlined function, and the words that follow its two thread numbers. */
struct region {
  const struct ident *place;
  outlined *body;
  int32_t count;
  pyoffload_slot_ *slots;
  struct team team;
};

static void call(int32_t *thread, int32_t *bound, const struct region *region) {
  const size_t count = region->count + 2;
  pyoffload_slot_ slots[count];
  char types[count];
  slots[0].integer = (intptr_t)thread, slots[1].integer = (intptr_t)bound;
  memcpy(slots + 2, region->slots, region->count * sizeof *slots);
  team = region->team;
  pyoffload_call_once((void (*)(void))region->body, count, slots, memset(types, 'P', count));
}

static void call_in_parallel(int32_t *thread, int32_t *bound, void *given) {
  const struct region *region = given;
  const struct team outer = team;
  call(thread, bound, region);
  /* The region's tasks end here, while each thread still knows its team. */
  if (team.league) LIBOMP(__kmpc_barrier)(region->place, *thread);
  team = outer;
}

#define TAKE_ARGUMENTS(slots, count, last)                                                         \
  pyoffload_slot_ slots[count + 1];                                                                \
  va_list arguments;                                                                               \
  va_start(arguments, last);                                                                       \
  for (int32_t i = 0; i < count; i++)                                                              \
    slots[i].integer = va_arg(arguments, intptr_t);                                                \
  va_end(arguments)

static int32_t at_most(int32_t value, int32_t limit) {
  return limit > 0 && value > limit ? limit : value;
}

void __pyof_push_num_teams(const struct ident *place, int32_t thread, int32_t teams,
                           int32_t threads) {
  (void)place, (void)thread;
  asked.teams = teams, asked.threads = threads;
}

void __pyof_push_num_teams_51(const struct ident *place, int32_t thread, int32_t least,
                              int32_t most, int32_t threads) {
  __pyof_push_num_teams(place, thread, most > 0 ? most : least, threads);
}

void __pyof_push_num_threads(const struct ident *place, int32_t thread, int32_t threads) {
  const int32_t limit = team.league ? team.league->thread_limit : 0;
  LIBOMP(__kmpc_push_num_threads)(place, thread, at_most(threads, limit));
}

void __pyof_fork_call(const struct ident *place, int32_t count, outlined *body, ...) {
  TAKE_ARGUMENTS(slots, count, body);
  LIBOMP(__kmpc_fork_call)(place, 1, call_in_parallel,
                           &(struct region){place, body, count, slots, team});
}

static void run_league(struct region region, bool may_ask) {
  int32_t thread = LIBOMP(__kmpc_global_thread_num)(region.place), bound = 0;
  struct league league = {
      .teams = asked.teams > 0 ? asked.teams : LIBOMP(omp_get_max_teams)(),
      .thread_limit = asked.threads > 0 ? asked.threads : LIBOMP(omp_get_teams_thread_limit)(),
      .usual_threads = LIBOMP(omp_get_max_threads)(),
      .may_ask = may_ask};
  asked.teams = asked.threads = 0;
  if (league.teams < 1) league.teams = 1;
  league.thread_limit = at_most(league.thread_limit, MOST_THREADS);
  const int levels = LIBOMP(omp_get_max_active_levels)(), active = LIBOMP(omp_get_active_level)();
  /* In the application's process, a region's reductions must not involve the host's team. */
  if (active) LIBOMP(__kmpc_serialized_parallel)(region.place, thread);
  LIBOMP(omp_set_max_active_levels)(levels > active ? levels : active + 1);
  const struct team outer = team;
  for (int32_t number = 0; number < league.teams; number++) {
    LIBOMP(omp_set_num_threads)(league.thread_limit > 0 ? league.thread_limit
                                                        : league.usual_threads);
    region.team = (struct team){&league, number};
    call(&thread, &bound, &region);
  }
  team = outer;
  LIBOMP(omp_set_num_threads)(league.usual_threads);
  LIBOMP(omp_set_max_active_levels)(levels);
  if (active) LIBOMP(__kmpc_end_serialized_parallel)(region.place, thread);
}

void __pyof_fork_teams(const struct ident *place, int32_t count, outlined *body, ...) {
  TAKE_ARGUMENTS(slots, count, body);
  run_league((struct region){place, body, count, slots, {0}}, true);
}

/* For an image that has no call which asks about its teams or threads. */
void __pyon_fork_teams(const struct ident *place, int32_t count, outlined *body, ...) {
  TAKE_ARGUMENTS(slots, count, body);
  run_league((struct region){place, body, count, slots, {0}}, false);
}

/* More threads than cores are slow, and a loop that never asks about them does not miss them. */
static void spare_threads(void) {
  const struct league *league = team.league;
  if (!league->may_ask || (team.number > 0 && !league->counts_threads))
    LIBOMP(omp_set_num_threads)(at_most(league->usual_threads, league->thread_limit));
}

static int counted(int result) {
  if (team.league && !team.league->counts_threads) team.league->counts_threads = true;
  return result;
}

int pyo_get_team_num(void) { return team.league ? team.number : 0; }
int pyo_get_team_num_(void) { return pyo_get_team_num(); }
int pyo_get_num_teams(void) { return team.league ? team.league->teams : 1; }
int pyo_get_thread_num(void) { return counted(LIBOMP(omp_get_thread_num)()); }
int pyo_get_num_threads(void) { return counted(LIBOMP(omp_get_num_threads)()); }
int pyo_get_max_threads(void) { return counted(LIBOMP(omp_get_max_threads)()); }

int pyo_get_thread_limit(void) {
  const bool is_set = team.league && team.league->thread_limit > 0;
  return counted(is_set ? team.league->thread_limit : LIBOMP(omp_get_thread_limit)());
}

/* A team's first part of a `distribute` loop, counted from the loop's start. */
struct share {
  uint64_t first, count, stride;
  bool has_last;
};

static struct share share_of(uint64_t trips, uint64_t chunk) {
  const uint64_t teams = team.league->teams, number = team.number;
  if (!chunk) {
    const uint64_t each = trips / teams, rest = trips % teams;
    const uint64_t first = number * each + (number < rest ? number : rest);
    const uint64_t count = each + (number < rest);
    return (struct share){first, count, trips, count && first + count == trips};
  }
  const uint64_t chunks = (trips + chunk - 1) / chunk;
  if (number >= chunks) return (struct share){trips, 0, trips, false};
  return (struct share){number * chunk, chunk < trips ? chunk : trips,
                        chunk * (teams < chunks ? teams : chunks), number == (chunks - 1) % teams};
}

/* The compiler has made every loop count upwards in steps of 1. */
#define STATIC_LOOPS(suffix, type, step_type)                                                      \
  void __kmpc_for_static_init_##suffix(const struct ident *, int32_t, int32_t, int32_t *, type *,  \
                                       type *, step_type *, step_type, step_type);                 \
  void __pyof_for_static_init_##suffix(const struct ident *place, int32_t thread,                  \
                                       int32_t schedule, int32_t *is_last, type *lower,            \
                                       type *upper, step_type *stride, step_type step,             \
                                       step_type chunk) {                                          \
    if (!team.league || (schedule != DISTRIBUTE && schedule != DISTRIBUTE_CHUNKED) ||              \
        *upper < *lower)                                                                           \
      return LIBOMP(__kmpc_for_static_init_##suffix)(place, thread, schedule, is_last, lower,      \
                                                     upper, stride, step, chunk);                  \
    spare_threads();                                                                               \
    const struct share share = share_of((uint64_t)*upper - *lower + 1,                             \
                                        schedule == DISTRIBUTE ? 0 : chunk > 0 ? chunk : 1);       \
    *lower += share.first, *upper = *lower + share.count - 1;                                      \
    *stride = share.stride, *is_last = share.has_last;                                             \
  }

STATIC_LOOPS(4, int32_t, int32_t)
STATIC_LOOPS(4u, uint32_t, int32_t)
STATIC_LOOPS(8, int64_t, int64_t)
STATIC_LOOPS(8u, uint64_t, int64_t)

/* On an ordinary device libomp decides, and Python hears once of each place that gets less. */
void (*pyoffload_on_shortfall)(const char *source, int32_t teams, int32_t threads, int32_t most);

void __pyow_push_num_teams(const struct ident *place, int32_t thread, int32_t teams,
                           int32_t threads) {
  static const struct ident *_Atomic told[64];
  static atomic_int most;
  if (!most) {
    const char *limit = getenv("KMP_TEAMS_THREAD_LIMIT");
    most = limit && atoi(limit) > 0 ? atoi(limit) : sysconf(_SC_NPROCESSORS_CONF);
  }
  const int64_t total = (int64_t)(teams > 0 ? teams : 1) * (threads > 0 ? threads : 1);
  const size_t slot = (uintptr_t)place / sizeof *place % 64;
  if (pyoffload_on_shortfall && told[slot] != place &&
      (total > most || threads > LIBOMP(omp_get_max_threads)())) {
    told[slot] = place;
    pyoffload_on_shortfall(place->source, teams, threads, most);
  }
  LIBOMP(__kmpc_push_num_teams)(place, thread, teams, threads);
}

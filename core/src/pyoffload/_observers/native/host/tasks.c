/* Finds the host touching what its nowait constructs and queued copies still use.
 *
 * The thread that queues a construct waits a while for it to end, so the outcome depends on no
 * race. What the construct copied then counts as in use, until that thread makes any call that could
 * have waited for it. Other threads are not checked, since there are more ways to order those. */
#include "host.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_USES = 256 };
enum { NANOSECONDS = 1000000000, LEAST_PATIENCE = NANOSECONDS / 1000 };

struct in_flight {
  unsigned round; /* How often its thread has waited. */
  atomic_uint count;
  uintptr_t lowest, highest;
  struct use {
    uintptr_t base, begin, size, queued_at;
    uint32_t label;
    bool writes;
  } uses[MOST_USES];
};

/* The start of libomp's kmp_task_t. */
struct task {
  void *shared;
  int32_t (*routine)(int32_t thread, struct task *);
};

/* Whichever of the two threads is done with it last frees it. */
struct ticket {
  struct task *task;
  __typeof__(((struct task *)0)->routine) routine;
  struct in_flight *in_flight;
  unsigned round;
  bool started, has_one_user;
  LIST_ENTRY(ticket) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t task_ended = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, ticket) unstarted;
static long patience = NANOSECONDS;
static THREAD_LOCAL struct task *newest_target_task;
static THREAD_LOCAL struct ticket *running;
/* Never freed, because a task may outlive the thread. */
static THREAD_LOCAL struct in_flight *own;

static struct in_flight *begin_in_flight(void) {
  if (!own) own = calloc(1, sizeof *own);
  thread.waiting_depth = thread.depth;
  return thread.in_flight = own;
}

void end_in_flight(void) {
  if (!thread.in_flight) return;
  pthread_mutex_lock(&lock);
  own->round++;
  own->count = 0;
  pthread_mutex_unlock(&lock);
  thread.in_flight = NULL;
}

/* Locked. A construct may name a range before it copies it, and then has the last word. */
static void add_use(struct in_flight *list, struct use use) {
  unsigned index = 0;
  while (index < list->count &&
         (list->uses[index].begin != use.begin || list->uses[index].size != use.size ||
          list->uses[index].label != use.label))
    index++;
  if (index == MOST_USES) return;
  list->lowest = list->count ? smaller(list->lowest, use.begin) : use.begin;
  list->highest = larger(list->count ? list->highest : 0, use.begin + use.size);
  list->uses[index] = use;
  list->count += index == list->count;
}

void shadow_task_uses(uintptr_t base, uintptr_t begin, size_t size, bool writes, uint32_t label) {
  if (!running) return;
  pthread_mutex_lock(&lock);
  if (running->round == running->in_flight->round)
    add_use(running->in_flight, (struct use){base, begin, size, 0, label, writes});
  pthread_mutex_unlock(&lock);
}

bool shadow_in_task(void) { return running; }

void check_in_flight(uintptr_t begin, size_t size, bool writes, uintptr_t site) {
  const struct in_flight *list = thread.in_flight;
  const unsigned count = list->count;
  if (begin + size <= list->lowest || begin >= list->highest) return;
  for (const struct use *use = list->uses; use < list->uses + count; use++) {
    if (!(writes || use->writes) || begin + size <= use->begin || begin >= use->begin + use->size)
      continue;
    const enum shadow_kind kind = writes ? SHADOW_WRITE_IN_FLIGHT : SHADOW_READ_IN_FLIGHT;
    if (add_finding((struct shadow_finding){kind, use->label, site, use->queued_at, 0, use->base,
                                            use->begin, larger(begin, use->begin), use->size}))
      tell_python();
    return;
  }
}

/* Locked, and unlocks. */
static void let_go(struct ticket *ticket) {
  const bool is_last = ticket->has_one_user;
  ticket->has_one_user = true;
  pthread_cond_broadcast(&task_ended);
  pthread_mutex_unlock(&lock);
  if (is_last) free(ticket);
}

static int32_t run_task(int32_t number, struct task *task) {
  struct ticket *ticket, *const outer = running;
  pthread_mutex_lock(&lock);
  LIST_FOREACH(ticket, &unstarted, link)
    if (ticket->task == task) break;
  LIST_REMOVE(ticket, link);
  ticket->started = true;
  pthread_mutex_unlock(&lock);
  running = ticket;
  const int32_t result = (task->routine = ticket->routine)(number, task);
  running = outer;
  pthread_mutex_lock(&lock);
  let_go(ticket);
  return result;
}

/* Returns null for a task of the host's, which may run at once and may depend on the others. */
static struct ticket *follow_task(struct task *task) {
  const bool is_target = task == newest_target_task;
  newest_target_task = NULL;
  struct ticket *ticket =
      sees_host && is_target && begin_in_flight() ? malloc(sizeof *ticket) : NULL;
  if (!ticket) return end_in_flight(), NULL;
  *ticket = (struct ticket){
      .task = task, .routine = task->routine, .in_flight = own, .round = own->round};
  task->routine = run_task;
  pthread_mutex_lock(&lock);
  LIST_INSERT_HEAD(&unstarted, ticket, link);
  pthread_mutex_unlock(&lock);
  return ticket;
}

/* Not for ever: the task may wait for something that this thread has yet to do. */
static void await_task(struct ticket *ticket) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  pthread_mutex_lock(&lock);
  /* The first construct also starts the runtime. */
  deadline.tv_sec += (deadline.tv_nsec + patience) / NANOSECONDS + (shadow ? 0 : 4);
  deadline.tv_nsec = (deadline.tv_nsec + patience) % NANOSECONDS;
  while (!ticket->has_one_user && pthread_cond_timedwait(&task_ended, &lock, &deadline) == 0) {
  }
  if (!ticket->started) patience = larger(patience / 2, LEAST_PATIENCE);
  let_go(ticket);
}

void *__kmpc_omp_target_task_alloc(void *place, int32_t number, int32_t flags, size_t size,
                                   size_t shared_size, void *entry, int64_t device) {
  return newest_target_task = NEXT(__kmpc_omp_target_task_alloc)(place, number, flags, size,
                                                                 shared_size, entry, device);
}

/* Without a ticket each call is a jump, so that an OMPT tool still sees the program's address. */
#define SUBMIT(name, ...)                                                                          \
  struct ticket *ticket = follow_task(task);                                                       \
  if (!ticket) return NEXT(name)(__VA_ARGS__);                                                     \
  const int32_t result = NEXT(name)(__VA_ARGS__);                                                  \
  await_task(ticket);                                                                              \
  return result

int32_t __kmpc_omp_task(void *place, int32_t number, struct task *task) {
  SUBMIT(__kmpc_omp_task, place, number, task);
}

int32_t __kmpc_omp_task_with_deps(void *place, int32_t number, struct task *task, int32_t count,
                                  void *list, int32_t other_count, void *other_list) {
  SUBMIT(__kmpc_omp_task_with_deps, place, number, task, count, list, other_count, other_list);
}

/* The calls in which libomp may wait for a task, or run one. */
#define MAY_WAIT(name) FORWARD(name, end_in_flight())

MAY_WAIT(__kmpc_barrier)
MAY_WAIT(__kmpc_cancel_barrier)
MAY_WAIT(__kmpc_copyprivate)
MAY_WAIT(__kmpc_end_reduce)
MAY_WAIT(__kmpc_end_taskgroup)
MAY_WAIT(__kmpc_omp_task_begin_if0)
MAY_WAIT(__kmpc_omp_taskwait)
MAY_WAIT(__kmpc_omp_taskwait_deps_51)
MAY_WAIT(__kmpc_omp_taskyield)
MAY_WAIT(__kmpc_omp_wait_deps)
MAY_WAIT(__kmpc_reduce)
MAY_WAIT(__kmpc_taskloop)
MAY_WAIT(__kmpc_taskloop_5)

int omp_get_initial_device(void);

int omp_target_memcpy_async(char *target, const char *source, size_t size, size_t target_offset,
                            size_t source_offset, int target_device, int source_device,
                            int depobj_count, void *depobjs) {
  if (depobj_count > 0) end_in_flight();
  if (sees_host && begin_in_flight()) {
    const int host = NEXT(omp_get_initial_device)();
    const uintptr_t to = (uintptr_t)target, from = (uintptr_t)source;
    pthread_mutex_lock(&lock);
    if (target_device == host || target_device == -1)
      add_use(own, (struct use){to, to + target_offset, size, CALLER, 0, true});
    if (source_device == host || source_device == -1)
      add_use(own, (struct use){from, from + source_offset, size, CALLER, 0, false});
    pthread_mutex_unlock(&lock);
  }
  return NEXT(omp_target_memcpy_async)(target, source, size, target_offset, source_offset,
                                       target_device, source_device, depobj_count, depobjs);
}

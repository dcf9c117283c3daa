/* Sees to the nowait constructs that a thread has left queued when the process ends. */
#include "standin.h"

#include <pthread.h>
#include <stdatomic.h>

static _Thread_local bool has_queued;

atomic_uintptr_t abandoned_stack;
static size_t abandoned_size;

void warn_of_dropped_work(void) {
  static atomic_flag said = ATOMIC_FLAG_INIT;
  if (!atomic_flag_test_and_set(&said))
    pyoffload_warn("nowait constructs were dropped, because they outlived their variables or the "
                   "runtime; wait for them with `#pragma omp taskwait`");
}

bool maps_abandoned_stack(const struct clauses *clauses) {
  for (size_t i = 0; i < clauses->count; i++)
    if (!(clauses->types[i] & MAP_LITERAL) &&
        (uintptr_t)clauses->begins[i] - abandoned_stack < abandoned_size)
      return true;
  return false;
}

/* The functions that queued them have returned, so their variables are our own frames by now. */
void pyoffload_finish_queued(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  if (!has_queued || pyoffload_is_serving() || runtime_has_closed()) return;
  has_queued = false;
  pthread_mutex_lock(&lock);
  pthread_attr_t attributes;
  void *stack = NULL;
  if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &stack, &abandoned_size);
    pthread_attr_destroy(&attributes);
  }
  abandoned_stack = WORD(stack);
  wait_for_tasks();
  abandoned_stack = 0;
  pthread_mutex_unlock(&lock);
}

/* Clang calls this for each nowait construct. The stand-in hears of the construct itself only when
   a thread of libomp's gets to it, and by then exit may have unregistered its binary. */
void *__kmpc_omp_target_task_alloc(struct ident *ident, int32_t thread, int32_t flags, size_t size,
                                   size_t shared_size, void *entry, int64_t device) {
  static __typeof__(__kmpc_omp_target_task_alloc) *_Atomic allocate;
  static atomic_long watched;
  if (!allocate) allocate = libomp_function(__func__);
  const long registrations = registry_total();
  if (watched != registrations && atomic_exchange(&watched, registrations) != registrations)
    watch_for_exit();
  has_queued = true;
  return allocate(ident, thread, flags, size, shared_size, entry, device);
}

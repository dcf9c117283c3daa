/* Holds back a driver's exit handlers until the runtime has closed.

   Handlers run newest first. A driver is loaded at the first offload call, so its handlers would
   run before the program's static destructors, which may offload, and before the close. A handler
   counts as a driver's if it is registered inside an offload call, or by a library whose first
   handler was. */
#include "preload.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int __cxa_atexit(void (*function)(void *), void *argument, void *library);
void __cxa_finalize(void *library);
int __cxa_thread_atexit_impl(void (*function)(void *), void *object, void *library);

struct handler {
  void (*function)(void *);
  void *argument, *library;
  struct handler *next;
};

struct owner {
  void *library;
  bool is_driver;
  struct owner *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct owner *owners;
static struct handler *postponed, **end_of_postponed = &postponed;
static _Thread_local int unloading;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }

static struct owner **place_of(void *library) {
  struct owner **place = &owners;
  while (*place && (*place)->library != library)
    place = &(*place)->next;
  return place;
}

static bool belongs_to_driver(void *library) {
  const bool in_offload_call = pyoffload_is_serving();
  /* Allocated outside the lock, since an allocator may register a handler as it starts. */
  struct owner *spare = malloc(sizeof *spare);
  take_lock();
  struct owner **place = place_of(library);
  if (!*place && spare) {
    *spare = (struct owner){library, in_offload_call, NULL};
    *place = spare;
    spare = NULL;
  }
  const bool result = in_offload_call || (*place && (*place)->is_driver);
  drop_lock();
  free(spare);
  return result;
}

static void run(struct handler *handler) {
  const struct handler copy = *handler;
  free(handler);
  copy.function(copy.argument);
}

static void run_or_postpone(void *given) {
  struct handler *handler = given;
  if (unloading || !pyoffload_awaits_close()) {
    run(handler);
    return;
  }
  take_lock();
  *end_of_postponed = handler;
  end_of_postponed = &handler->next;
  drop_lock();
}

/* Runs the postponed handlers of one library, or with null of all, in the order that exit chose. */
static void run_postponed(void *library) {
  for (;;) {
    take_lock();
    struct handler **place = &postponed;
    while (*place && library && (*place)->library != library)
      place = &(*place)->next;
    struct handler *handler = *place;
    if (handler && !(*place = handler->next)) end_of_postponed = place;
    drop_lock();
    if (!handler) return;
    run(handler);
  }
}

static void run_all_postponed(void) { run_postponed(NULL); }

__attribute__((constructor)) static void start(void) {
  pthread_atfork(take_lock, drop_lock, drop_lock);
  pyoffload_call_after_close(run_all_postponed);
}

int __cxa_atexit(void (*function)(void *), void *argument, void *library) {
  struct handler *handler = library && belongs_to_driver(library) ? malloc(sizeof *handler) : NULL;
  if (!handler) return NEXT(__cxa_atexit)(function, argument, library);
  *handler = (struct handler){function, argument, library, NULL};
  const int failed = NEXT(__cxa_atexit)(run_or_postpone, handler, library);
  if (failed) free(handler);
  return failed;
}

/* `exit` destroys the main thread's thread_local objects before any handler runs, and a driver
   needs its own until the close. They are left standing: HIP 6.3 would destroy one a second time. */
int __cxa_thread_atexit_impl(void (*function)(void *), void *object, void *library) {
  take_lock();
  const struct owner *owner = *place_of(library);
  const bool is_drivers = owner && owner->is_driver;
  drop_lock();
  if (is_drivers && syscall(SYS_gettid) == getpid()) return 0;
  return NEXT(__cxa_thread_atexit_impl)(function, object, library);
}

/* A library calls this as it is unloaded, which is the last chance for its handlers. */
void __cxa_finalize(void *library) {
  unloading++;
  run_postponed(library);
  NEXT(__cxa_finalize)(library);
  unloading--;
  pyoffload_note_unloaded(library);
  take_lock();
  struct owner **place = place_of(library), *owner = *place;
  if (owner) *place = owner->next;
  drop_lock();
  free(owner);
}

/* Carries requests to Python, and knows when it must not: after a fork and after the close. */
#include "standin.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static server *_Atomic serve;
static atomic_int requests_in_flight;
static atomic_bool closed;
static pthread_t closing_thread;
static bool forked;

_Thread_local int call_depth;

static void note_fork(void) { forked = true; }

void pyoffload_bind(server *python) {
  /* An interpreter that is the program sees to its own fork and exit. */
  if (pyoffload_has_embedded_python()) {
    pthread_atfork(NULL, NULL, note_fork);
    watch_for_exit();
  }
  serve = python;
}

/* Lets no more requests through, and returns how many are still being served. */
int pyoffload_unbind(void) {
  closing_thread = pthread_self();
  closed = true;
  pyoffload_withdraw_devices();
  return requests_in_flight;
}

void close_runtime(void) { serve("close", NULL, NULL, 0); }

bool pyoffload_is_serving(void) { return call_depth > 0; }
bool runtime_has_closed(void) { return closed || forked; }
bool runtime_is_open(void) { return serve && !runtime_has_closed(); }

static void refuse(const char *request) {
  if (forked)
    die("%s was called in a forked child, which does not inherit its parent's devices; "
        "fork before the first offload call, or exec in the child",
        request);
  /* The process is on its way out, and a straggler must not change its exit status. */
  while (!pthread_equal(pthread_self(), closing_thread))
    pause();
  die("%s was called after the offload runtime had closed at exit; "
      "finish offloading earlier, or unload the library before Python exits",
      request);
}

word forward(const char *request, struct origin origin, const word *words, size_t count) {
  static pthread_once_t started = PTHREAD_ONCE_INIT;
  requests_in_flight++;
  const bool too_late = runtime_has_closed();
  /* libomp waits for the threads of nowait constructs as it ends, so they cannot be held. */
  if (too_late && origin.nowait && !forked) {
    warn_of_dropped_work();
    requests_in_flight--;
    return SKIPPED;
  }
  if (too_late) refuse(request ? request : "omp_get_num_devices");
  if (!serve) start_libomp();
  call_depth++;
  if (!serve) pthread_once(&started, start_python);
  if (registry_has_changes()) serve("synchronize", origin.caller, NULL, 0);
  if (request) involve_tool(serve, origin);
  word result = request ? serve(request, origin.caller, words, count) : 0;
  call_depth--;
  requests_in_flight--;
  return result;
}

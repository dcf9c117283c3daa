/* Carries requests to Python, and knows when it must not: after a fork and after the close. */
#include "standin.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static server *_Atomic serve;
static atomic_int requests_in_flight;
static atomic_bool exiting, closed;
static pthread_t closing_thread;
static bool forked;

static void note_fork(void) { forked = true; }

static void note_exit(void) {
  exiting = true;
  close_if_exiting();
}

void pyoffload_bind(server *python) {
  /* An interpreter that is the program sees to its own fork and exit. */
  if (python_is_embedded()) {
    pthread_atfork(NULL, NULL, note_fork);
    atexit(note_exit);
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

/* The last unregistration comes after the program's destructors, which may offload, and before
   libomp's, which finalises the tools. */
void close_if_exiting(void) {
  if (exiting && !forked && !closed && registry_is_empty()) serve("close", NULL, NULL, 0);
}

bool process_is_exiting(void) { return exiting; }
bool runtime_has_closed(void) { return closed || forked; }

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

word forward(const char *request, void *caller, const word *words, size_t count) {
  static pthread_once_t started = PTHREAD_ONCE_INIT;
  requests_in_flight++;
  if (runtime_has_closed()) refuse(request ? request : "omp_get_num_devices");
  if (!serve) {
    start_libomp();
    pthread_once(&started, start_python);
  }
  if (registry_has_changes()) serve("synchronize", caller, NULL, 0);
  if (request) involve_tool(serve, caller);
  word result = request ? serve(request, caller, words, count) : 0;
  requests_in_flight--;
  return result;
}

/* Counts the requests to Python, and knows when there must be none: after a fork or the close. */
#include "embedding.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static void (*_Atomic close_in_python)(void);
static atomic_int requests_in_flight;
static atomic_bool closed;
static pthread_t closing_thread;
static bool forked;

_Thread_local int call_depth;

static void note_fork(void) { forked = true; }

void pyoffload_admit_requests(void (*close)(void)) {
  /* An interpreter that is the program sees to its own fork and exit. */
  if (pyoffload_has_embedded_python()) {
    pthread_atfork(NULL, NULL, note_fork);
    watch_for_exit();
  }
  close_in_python = close;
}

/* Lets no more requests through, and returns how many are still being served. */
int pyoffload_refuse_requests(void) {
  closing_thread = pthread_self();
  closed = true;
  for (const struct frontend *each = first_frontend(); each; each = each->next)
    each->withdraw();
  return requests_in_flight;
}

void close_runtime(void) { close_in_python(); }

bool pyoffload_is_serving(void) { return call_depth > 0; }
bool runtime_has_closed(void) { return closed || forked; }
bool runtime_is_open(void) { return close_in_python && !runtime_has_closed(); }

static _Noreturn void refuse(const char *request) {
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

bool begin_request(const char *name, bool can_be_dropped) {
  requests_in_flight++;
  if (!runtime_has_closed()) return true;
  if (forked || !can_be_dropped) refuse(name);
  end_request();
  return false;
}

void end_request(void) { requests_in_flight--; }

/* Carries requests to Python. */
#include "standin.h"

#include <pthread.h>

static server *_Atomic serve;

void pyoffload_bind(server *python) { serve = python; }

static void start(void) { start_python("pyoffload.openmp._process"); }

static bool has_binaries(void) { return !registry_is_empty(); }

__attribute__((constructor)) static void join_process(void) {
  static struct frontend standin = {.was_used = registry_was_used,
                                    .is_needed = has_binaries,
                                    .withdraw = pyoffload_withdraw_devices,
                                    .finish = pyoffload_finish_queued};
  add_frontend(&standin);
}

word forward(const char *request, struct origin origin, const word *words, size_t count) {
  static pthread_once_t started = PTHREAD_ONCE_INIT;
  /* libomp waits for the threads of nowait constructs as it ends, so they cannot be held. */
  if (!begin_request(request ? request : "omp_get_num_devices", origin.nowait)) {
    warn_of_dropped_work();
    return SKIPPED;
  }
  if (!serve) start_libomp();
  call_depth++;
  if (!serve) pthread_once(&started, start);
  if (registry_has_changes()) serve("synchronize", origin.caller, NULL, 0);
  if (request) involve_tool(serve, origin);
  word result = request ? serve(request, origin.caller, words, count) : 0;
  call_depth--;
  end_request();
  return result;
}

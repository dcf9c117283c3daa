/* Carries requests to Python, and keeps the runtime open for the destructors that may offload. */
#include "gomp.h"

#include <pthread.h>

static gomp_server *_Atomic serve;
static atomic_bool program_has_ended;

void pyoffload_gomp_bind(gomp_server *python) { serve = python; }

static void start(void) { start_python("pyoffload.gomp._process"); }

word forward(const char *request, bool can_be_dropped, const word *words, size_t count) {
  static pthread_once_t started = PTHREAD_ONCE_INIT;
  if (can_be_dropped && runtime_has_closed()) return 0;
  if (!begin_request("an offload construct or routine", can_be_dropped)) return 0;
  call_depth++;
  if (!serve) pthread_once(&started, start);
  const word result = serve(request, words, count);
  call_depth--;
  end_request();
  return result;
}

bool program_is_ending(void) { return program_has_ended || process_is_exiting(); }

static bool was_used(void) { return refresh_binaries() > 0; }
static bool is_needed(void) { return serve && (!program_has_ended || has_loaded_libraries()); }

static void unloaded(void *library) {
  note_unloaded(library);
  if (serve && program_has_ended) close_if_exiting();
}

__attribute__((constructor)) static void join_process(void) {
  static struct frontend plugin = {.was_used = was_used,
                                   .is_needed = is_needed,
                                   .withdraw = withdraw_devices,
                                   .unloaded = unloaded};
  add_frontend(&plugin);
}

/* A preloaded library's destructors follow the program's. */
__attribute__((destructor)) static void note_end_of_program(void) {
  program_has_ended = true;
  if (serve) close_if_exiting();
}

/* Closes the runtime at exit: after the program's destructors and the work that it left queued, and
   before the drivers' exit handlers and libomp's destructor, which finalises the tools. */
#include "embedding.h"

#include <stdatomic.h>
#include <stdlib.h>

static atomic_bool exiting;
static void (*after_close)(void);

bool process_is_exiting(void) { return exiting; }
bool pyoffload_awaits_close(void) { return pyoffload_has_embedded_python() && runtime_is_open(); }
void pyoffload_call_after_close(void (*function)(void)) { after_close = function; }

void pyoffload_finish_frontends(void) {
  for (const struct frontend *each = first_frontend(); each; each = each->next)
    if (each->finish) each->finish();
}

/* A frontend calls this when a binary's destructors have run, so the last call marks the moment. */
void close_if_exiting(void) {
  if (!exiting) return;
  for (const struct frontend *each = first_frontend(); each; each = each->next)
    if (each->is_needed()) return;
  pyoffload_finish_frontends();
  if (!pyoffload_awaits_close()) return;
  close_runtime();
  if (after_close) after_close();
}

static void note_exit(int status, void *unused) {
  (void)status, (void)unused;
  exiting = true;
  close_if_exiting();
}

/* Not atexit, whose handlers the preloaded library may take for a driver's. */
void watch_for_exit(void) { on_exit(note_exit, NULL); }

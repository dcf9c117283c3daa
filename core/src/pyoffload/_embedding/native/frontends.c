/* The list of the ABIs' libraries that are in this process. None is ever unloaded. */
#include "embedding.h"

static struct frontend *_Atomic frontends;

/* Constructors run one at a time. */
void add_frontend(struct frontend *frontend) {
  frontend->next = frontends;
  frontends = frontend;
}

struct frontend *first_frontend(void) { return frontends; }

bool any_frontend_was_used(void) {
  for (const struct frontend *each = frontends; each; each = each->next)
    if (each->was_used()) return true;
  return false;
}

void pyoffload_note_unloaded(void *library) {
  for (const struct frontend *each = frontends; each; each = each->next)
    if (each->unloaded) each->unloaded(library);
}

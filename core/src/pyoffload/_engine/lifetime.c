/* The life of an engine, and of one call into it. */
#include "internal.h"

#include <stdio.h>

struct engine *engine_create(const struct engine_setup *setup) {
  struct engine *engine = calloc(1, sizeof *engine);
  if (!engine || !(engine->pools = create_pools())) {
    free(engine);
    return NULL;
  }
  engine->setup = *setup;
  pthread_mutex_init(&engine->lock, NULL);
  pthread_condattr_t steady;
  pthread_condattr_init(&steady);
  pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
  pthread_cond_init(&engine->entry_freed, &steady);
  pthread_condattr_destroy(&steady);
  return engine;
}

void engine_set_option(struct engine *engine, enum engine_option option, bool on) {
  if (on)
    engine->options |= option;
  else
    engine->options &= ~(unsigned)option;
}

bool engine_has_option(const struct engine *engine, enum engine_option option) {
  return has(engine, option);
}

bool engine_is_busy(const struct engine *engine) { return engine->calls > 0; }
bool engine_is_closed(const struct engine *engine) { return engine->closed; }
void engine_close(struct engine *engine) { engine->closed = true; }

bool engine_clear(struct engine_call *call) {
  struct engine *engine = call->engine;
  lock(engine);
  for (struct range *range; (range = range_at_or_after(&engine->entries, 0));)
    remove_entry(call, OUTER(range, struct entry, range));
  ranges_clear(&engine->entries, NULL);
  ranges_clear(&engine->kernels, free);
  unlock(engine);
  dispose_of_leaving(call);
  free_program_memory(call);
  return !call->failed;
}

bool engine_release(struct engine_call *call) {
  engine_clear(call);
  release_pools(call);
  forget_streams(call->engine);
  return !call->failed;
}

void engine_destroy(struct engine *engine) {
  free(engine->pools);
  free(engine);
}

bool fail(struct engine_call *call, enum engine_status status, const struct engine_item *item) {
  return fail_at_entry(call, status, item, NULL);
}

bool fail_at_entry(struct engine_call *call, enum engine_status status,
                   const struct engine_item *item, const struct entry *entry) {
  if (call->failed) return false;
  call->failed = true;
  struct engine_fault *fault = &call->fault;
  *fault = (struct engine_fault){.status = status};
  if (item) {
    fault->item.begin = item->begin;
    fault->item.size = item->size;
    snprintf(fault->item.name, sizeof fault->item.name, "%s", item->name ? item->name : "");
  }
  if (entry) {
    fault->entry.begin = entry->range.begin;
    fault->entry.size = entry->range.end - entry->range.begin;
    snprintf(fault->entry.name, sizeof fault->entry.name, "%s", entry->name);
  }
  return false;
}

bool callback_succeeded(struct engine_call *call, int status) {
  if (!status) return true;
  call->failed_callbacks++;
  return fail(call, ENGINE_CALLBACK_FAILED, NULL);
}

/* A caller announces itself and then looks, and a closer does the reverse. */
bool begin_call(struct engine_call *call) {
  call->engine->calls++;
  return !call->engine->closed || fail(call, ENGINE_CLOSED, NULL);
}

bool end_call(struct engine_call *call) {
  if (--call->engine->calls == 0 && call->engine->closed) (void)INSIST(call, idle);
  return !call->failed;
}

/* Times a construct's short steps for an observer that can hear of them afterwards, in bulk. */
#include <time.h>

#include "internal.h"

static uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

uint64_t begin_step(struct engine_call *call, const char *name) {
  if (!call->journal || strlen(name) >= sizeof call->journal->steps->name) return 0;
  if (call->journal->count == JOURNAL_STEPS) report_steps(call);
  return now();
}

void end_step(struct engine_call *call, uint64_t began, enum engine_step_kind kind, size_t size,
              const char *name) {
  struct engine_step *step = &call->journal->steps[call->journal->count++];
  step->kind = kind, step->size = size, step->began = began, step->ended = now();
  strcpy(step->name, name);
}

void report_steps(struct engine_call *call) {
  struct engine_journal *journal = call->journal;
  const size_t count = journal->count;
  journal->count = 0;
  if (count) CALL_BACK(call, steps, journal->steps, count);
}

/* Threads race through random constructs on one engine, over a backend that fails at random and
 * really defers what is put on a stream. It is built with each sanitizer.
 *
 * Every thread adds to its own array, by way of data that all of them map, and
 * checks that no successful addition is lost. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine.h"

enum { THREADS = 4, ROUNDS = 20000, LENGTH = 16, MOST_DEFERRED = 16 };

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d\n", __LINE__), abort()))

static struct engine *engine;
static atomic_long blocks, failures, streams_made;
static _Thread_local unsigned seed;
static _Thread_local bool may_fail;

static const long constants[LENGTH] = {1};
static struct {
  const long *pointer;
  long filler[3];
} holder = {constants, {0}};

static bool fails(void) { return may_fail && rand_r(&seed) % 50 == 0; }

static int reserve(struct engine_call *call, enum engine_kind kind, size_t size, uintptr_t *at) {
  (void)call, (void)kind;
  if (fails()) return rand_r(&seed) % 2 ? ENGINE_NO_MEMORY : ENGINE_CALLBACK_FAILED;
  blocks++;
  *at = (uintptr_t)malloc(size);
  return 0;
}

static int unreserve(struct engine_call *call, enum engine_kind kind, uintptr_t address) {
  (void)call, (void)kind;
  blocks--;
  free((void *)address);
  return 0;
}

static struct stream {
  size_t count;
  struct step {
    long *target;
    const long *source;
    size_t size; /* 0 for a kernel. */
  } steps[MOST_DEFERRED];
} streams[THREADS];

static void run(struct step step) {
  if (step.size)
    memcpy(step.target, step.source, step.size);
  else
    step.target[0] += **(const long *const *)step.source;
}

static int submit(struct stream *stream, struct step step) {
  if (fails()) return 1;
  if (!stream) return run(step), 0;
  CHECK(stream->count < MOST_DEFERRED);
  stream->steps[stream->count++] = step;
  return 0;
}

static int copy(void *state, void *stream, void *target, const void *source, size_t size, int way) {
  (void)state, (void)way;
  return submit(stream, (struct step){target, source, size});
}

static int launch(void *state, void *stream, const struct engine_launch *record) {
  (void)state;
  CHECK(record->count == 2 && !strcmp(record->types, "PP"));
  return submit(stream, (struct step){*(long **)record->values[0], *(long **)record->values[1], 0});
}

static int drain(void *state, void *given) {
  (void)state;
  struct stream *stream = given;
  for (size_t i = 0; i < stream->count; i++)
    run(stream->steps[i]);
  stream->count = 0;
  return 0;
}

static int wait(struct engine_call *call) { return drain(NULL, (void *)call->stream); }
static int nothing(struct engine_call *call) { return (void)call, 0; }
static int unmapped(struct engine_call *call, uint64_t id) { return (void)call, (void)id, 0; }

static int open_stream(struct engine_call *call) {
  const long index = streams_made++;
  CHECK(index < THREADS);
  call->stream = (uintptr_t)&streams[index];
  return 0;
}

static struct engine_item section(const void *begin, size_t size, uint64_t type) {
  return (struct engine_item){(uintptr_t)begin, (uintptr_t)begin, size, type, .name = "x"};
}

static bool perform(enum engine_construct construct, struct engine_item *items, size_t count) {
  struct engine_call call = {engine, .construct = construct, .items = items, .count = count};
  call.kernel.native = 1;
  return engine_perform(&call);
}

/* Adds 1, which the kernel finds through a pointer that all threads attach. */
static bool add_one(long *own) {
  struct engine_item items[] = {
      section(own, sizeof *own * LENGTH, MAP_TO | MAP_FROM | MAP_TARGET_PARAM),
      section(&holder, sizeof holder, MAP_TO | MAP_TARGET_PARAM),
      section(constants, sizeof constants, MAP_TO | MAP_PTR_AND_OBJ),
  };
  items[2].base = (uintptr_t)&holder.pointer;
  return perform(ENGINE_TARGET, items, 3);
}

static void look_around(void) {
  struct engine_call call = {.engine = engine};
  struct engine_entry *entry = engine_watch_range(&call, (uintptr_t)constants, sizeof constants);
  if (entry) {
    CHECK(*(long *)(entry->begin + entry->offset) == 1); /* The pin keeps the memory. */
    engine_unpin(&call, entry);
  }
  const uintptr_t address = engine_allocate(&call, ENGINE_DEVICE, 1 + rand_r(&seed) % 500);
  if (address) CHECK(engine_free(&call, address));
}

static void *work(void *index) {
  long own[LENGTH] = {0}, expected = 0;
  seed = (uintptr_t)index;
  for (int round = 0; round < ROUNDS; round++) {
    may_fail = false;
    const bool resident = rand_r(&seed) % 3 == 0;
    struct engine_item data = section(own, sizeof own, MAP_TO | MAP_FROM), again = data;
    if (resident) CHECK(perform(ENGINE_ENTER_DATA, &data, 1));
    may_fail = true;
    const bool added = add_one(own);
    look_around();
    may_fail = false;
    struct engine_item fetch = section(own, sizeof own, MAP_FROM);
    if (resident && round % 2) CHECK(perform(ENGINE_UPDATE, &fetch, 1));
    if (resident) CHECK(perform(ENGINE_EXIT_DATA, &again, 1));
    failures += !added;
    CHECK(own[0] == expected + added || (!added && own[0] == expected + 1));
    expected = own[0];
  }
  return NULL;
}

int main(int count, char **arguments) {
  static const struct engine_callbacks callbacks = {.reserve = reserve,
                                                    .unreserve = unreserve,
                                                    .wait = wait,
                                                    .open_stream = open_stream,
                                                    .unmapped = unmapped,
                                                    .waiting = nothing,
                                                    .idle = nothing};
  engine = engine_create(
      &(struct engine_setup){&callbacks, {NULL, copy, launch, drain}, {{true, 128, 2, 1024, 256}}});
  engine_set_option(engine, ENGINE_STREAMS, count > 1 && !strcmp(arguments[1], "streams"));
  pthread_t threads[THREADS];
  for (uintptr_t i = 0; i < THREADS; i++)
    pthread_create(&threads[i], NULL, work, (void *)i);
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);

  struct engine_statistics statistics;
  engine_get_statistics(engine, ENGINE_DEVICE, &statistics);
  CHECK(statistics.in_use == 0 && !engine_watch_next(engine, 0) && failures > 0);
  engine_close(engine);
  CHECK(engine_release(&(struct engine_call){.engine = engine}) && blocks == 0);
  engine_destroy(engine);
  puts("done");
}

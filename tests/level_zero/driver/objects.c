/* Handles, the driver's lock and its clock. */
#include "driver.h"

#include <time.h>

const char *const kind_names[KIND_COUNT] = {
    "driver",    "device", "context",      "allocation", "host_import", "module",
    "build_log", "kernel", "command_list", "event_pool", "event",
};

struct object *live_objects[KIND_COUNT];
pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;

static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

/* Never freed, so that a stale handle cannot come to name a newer object. */
static struct object *destroyed_objects;

void *allocate(size_t size) {
  void *memory = calloc(1, size ? size : 1);
  if (!memory) abort();
  return memory;
}

void *duplicate(const void *bytes, size_t size) { return memcpy(allocate(size), bytes, size); }

void *create_object(enum kind kind, size_t size, struct object *parent) {
  struct object *object = allocate(size);
  *object = (struct object){.kind = kind, .next = live_objects[kind], .parent = parent};
  live_objects[kind] = object;
  if (parent) parent->users++;
  return object;
}

void *find_object(enum kind kind, const void *handle) {
  struct object *object = live_objects[kind];
  while (object && object != handle)
    object = object->next;
  return object;
}

ze_result_t destroy_object(struct object *object) {
  REQUIRE(object->users == 0, HANDLE_OBJECT_IN_USE,
          "the %s is still used by %u objects or commands", kind_names[object->kind],
          object->users);
  struct object **link = &live_objects[object->kind];
  while (*link != object)
    link = &(*link)->next;
  *link = object->next;
  object->next = destroyed_objects;
  destroyed_objects = object;
  if (object->parent) object->parent->users--;
  return ZE_RESULT_SUCCESS;
}

uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

uint64_t deadline_after(uint64_t nanoseconds) {
  uint64_t start = now();
  return nanoseconds > UINT64_MAX - start ? UINT64_MAX : start + nanoseconds;
}

void announce_change(void) { pthread_cond_broadcast(&changed); }

bool await_change(uint64_t deadline) {
  if (now() >= deadline) return false;
  struct timespec time = {.tv_sec = deadline / 1000000000, .tv_nsec = deadline % 1000000000};
  pthread_cond_clockwait(&changed, &driver_lock, CLOCK_MONOTONIC, &time);
  return true;
}

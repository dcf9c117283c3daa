/* What the engine's files share. A function marked "locked" needs the engine's lock. */
#pragma once
#define _GNU_SOURCE
#include "engine.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#pragma GCC visibility push(hidden)

#define OUTER(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))
enum { POINTER_SIZE = sizeof(void *) };

/* ranges.c: disjoint ranges in order. Each is a part of the record that it stands for. */
struct range {
  uintptr_t begin, end;
};

struct ranges {
  struct keyed {
    uintptr_t end;
    void *pointer;
  } *items;
  uint32_t count, capacity;
};

/* Returns the range that holds `address`, else the next one. */
struct range *range_at_or_after(const struct ranges *, uintptr_t address);
bool range_insert(struct ranges *, struct range *); /* It may lack the memory. */
void range_remove(struct ranges *, const struct range *);
void ranges_clear(struct ranges *, void (*release)(void *range));

/* A pointer inside an entry whose device copy points to device memory. */
struct attachment {
  struct range range;
  uintptr_t value;
  bool stale; /* The device may not have got the value. */
};

/* An entry is busy while a call owns it, to fill it, change its attachments or empty it. Others
 * wait for that. Readers only copy through it, and hold up nothing but a change of attachments. */
struct entry {
  struct engine_entry public;
  struct range range;
  struct ranges attachments;
  struct entry *next_leaving;
  struct engine_allocation *allocation;
  const struct engine_call *owner;
  pthread_t owning_thread;
  unsigned readers, pins; /* The table has one pin. */
  uint64_t counted_by[2];
  bool fresh; /* Its owner made it. */
  bool watched, unannounced;
  LIST_HEAD(, entry) implied_holders;
  LIST_ENTRY(entry) implied_link;
  LIST_HEAD(, claim) claims;
  char name[];
};
#define ENTRY(pointer) ((struct entry *)(pointer))

struct pool;
struct stream;

struct engine {
  struct engine_setup setup;
  atomic_uint options, calls;
  atomic_bool closed;
  pthread_mutex_t lock;
  pthread_cond_t entry_freed;
  unsigned waiters;
  uint64_t serial;
  struct ranges entries, kernels;
  struct pool *pools;
  struct stream *idle_streams;
  LIST_HEAD(, claim) claims;
};

static inline void lock(struct engine *engine) { pthread_mutex_lock(&engine->lock); }
static inline void unlock(struct engine *engine) { pthread_mutex_unlock(&engine->lock); }

static inline bool has(const struct engine *engine, enum engine_option option) {
  return atomic_load_explicit(&engine->options, memory_order_relaxed) & option;
}

/* lifetime.c. The first two return false, and keep only a call's first fault. */
bool fail(struct engine_call *, enum engine_status, const struct engine_item *);
bool fail_at_entry(struct engine_call *, enum engine_status, const struct engine_item *,
                   const struct entry *);
bool callback_succeeded(struct engine_call *, int status);
bool begin_call(struct engine_call *);
bool end_call(struct engine_call *); /* Says whether the call succeeded. */

enum { JOURNAL_STEPS = 16 };

struct engine_journal {
  size_t count;
  struct engine_step steps[JOURNAL_STEPS];
};

/* journal.c. `begin_step` returns the time, or 0 for a step that must be reported by itself. */
uint64_t begin_step(struct engine_call *, const char *name);
void end_step(struct engine_call *, uint64_t began, enum engine_step_kind, size_t size,
              const char *name);
void report_steps(struct engine_call *);

#define CALL_BACK(call, name, ...)                                                                 \
  ((call)->journal ? report_steps(call) : (void)0, \
  callback_succeeded(call, (call)->engine->setup.callbacks->name(call, ##__VA_ARGS__)))
/* An interrupt can fail a callback before it starts, and some must not be skipped. */
#define INSIST(...) (CALL_BACK(__VA_ARGS__) || (CALL_BACK(__VA_ARGS__) && false))

/* table.c, all locked but the last two */
struct entry *nearest_entry(struct engine_call *, uintptr_t begin, size_t size);
struct entry *add_entry(struct engine_call *, const struct engine_item *);
void remove_entry(struct engine_call *, struct entry *);
void forget_implied(struct entry *);
void unpin_entry(struct engine_call *, struct entry *);
bool await_entries(struct engine_call *);
void add_claim(struct engine_call *, struct entry *, bool hold);
void drop_claim(struct engine_call *, struct entry *, bool hold);
void await_queued_work(struct engine_call *, const struct engine_item *, bool permanent);
void dispose_of_leaving(struct engine_call *);

static inline bool is_referenced(const struct entry *entry) {
  return entry->public.permanent || entry->public.counts[0] || entry->public.counts[1];
}

static inline bool holds_range(const struct entry *entry, uintptr_t begin, size_t size) {
  return entry->range.begin <= begin && begin + size <= entry->range.end;
}

static inline uintptr_t pointer_at(uintptr_t address) {
  uintptr_t value;
  memcpy(&value, (void *)address, sizeof value);
  return value;
}

/* A field of a lambda, whose base is the field's address and whose begin is what it refers to. */
static inline bool is_capture(const struct engine_item *item) {
  const uint64_t both = MAP_LITERAL | MAP_PTR_AND_OBJ;
  return (item->type & both) == both;
}

static inline uintptr_t host_base(const struct engine_item *item) {
  return item->type & (MAP_PTR_AND_OBJ | MAP_ATTACH) ? pointer_at(item->base) : item->base;
}

/* pool.c. The first two tell whoever sees the work, unless the name is null. */
bool allocate(struct engine_call *, struct engine_memory *);
void deallocate(struct engine_call *, struct engine_allocation *, uintptr_t host, const char *name);
uintptr_t allocation_address(const struct engine_allocation *);
struct pool *create_pools(void);
void free_program_memory(struct engine_call *);
void release_pools(struct engine_call *);

/* work.c. Work may only be under way until `finish_work`. */
bool uses_stream(const struct engine_call *);
bool copy_range(struct engine_call *, uintptr_t target, uintptr_t source, size_t size,
                enum engine_direction, struct engine_item *, struct entry *);
bool copy_item(struct engine_call *, struct engine_item *, struct entry *, uintptr_t begin,
               enum engine_direction);
bool store_pointer(struct engine_call *, struct engine_item *, struct entry *, uintptr_t address,
                   uintptr_t value);
bool launch_kernel(struct engine_call *);
bool finish_work(struct engine_call *);
void forget_streams(struct engine *);

/* arguments.c */
uintptr_t captured_address(const struct engine_item *);
struct engine_item *private_closure(const struct engine_call *, const struct engine_item *capture);
bool make_private_copies(struct engine_call *);
bool make_launch_environment(struct engine_call *, uint64_t *address);
void free_private_copies(struct engine_call *);

#pragma GCC visibility pop

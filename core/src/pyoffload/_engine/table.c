/* The entries of the mapping table: finding, waiting for, adding and removing them. */
#include "internal.h"

#include <errno.h>
#include <time.h>

enum { WAIT_SLICE_NANOSECONDS = 100 * 1000 * 1000, NANOSECONDS = 1000 * 1000 * 1000 };

/* The references to one entry that a claimant has taken and not dropped. */
struct claim {
  uint64_t claimant, counts[2];
  struct entry *entry;
  LIST_ENTRY(claim) engine_link, entry_link;
};

/* Returns the first entry that a range touches. With size 0 it is a pointer, which also leads to an
 * entry from the part of its variable before the section. */
static struct entry *touched_entry(struct engine *engine, uintptr_t begin, size_t size) {
  struct range *range = range_at_or_after(&engine->entries, begin);
  if (!range) return NULL;
  struct entry *entry = OUTER(range, struct entry, range);
  if (range->begin <= begin) return entry;
  return (size ? range->begin - begin < size : entry->public.base <= begin) ? entry : NULL;
}

/* The same, but an entry that another call keeps busy blocks this one. */
struct entry *nearest_entry(struct engine_call *call, uintptr_t begin, size_t size) {
  struct entry *entry = touched_entry(call->engine, begin, size);
  if (entry && entry->owner && entry->owner != call) {
    call->blocked = true;
    if (pthread_equal(entry->owning_thread, pthread_self()))
      fail_at_entry(call, ENGINE_REENTERED, NULL, entry);
  }
  return entry;
}

/* Waits until some entry is no longer busy, or for a slice of time. Says whether to try again. */
bool await_entries(struct engine_call *call) {
  struct engine *engine = call->engine;
  if (!call->blocked || call->failed) return false;
  call->blocked = false;
  struct timespec until;
  clock_gettime(CLOCK_MONOTONIC, &until);
  until.tv_nsec += WAIT_SLICE_NANOSECONDS;
  until.tv_sec += until.tv_nsec / NANOSECONDS;
  until.tv_nsec %= NANOSECONDS;
  engine->waiters++;
  const int outcome = pthread_cond_timedwait(&engine->entry_freed, &engine->lock, &until);
  engine->waiters--;
  /* Other entries may wake a waiter so often that it never times out. */
  if (outcome == ETIMEDOUT || call->client) {
    unlock(engine);
    CALL_BACK(call, waiting);
    lock(engine);
  }
  return !call->failed;
}

struct entry *add_entry(struct engine_call *call, const struct engine_item *item) {
  const size_t length = item->name ? strlen(item->name) : 0;
  struct entry *entry = malloc(sizeof *entry + length + 1);
  if (!entry) return fail(call, ENGINE_NO_HOST_MEMORY, NULL), NULL;
  const uintptr_t end = item->begin + item->size;
  *entry = (struct entry){.public = {.id = ++call->engine->serial,
                                     .type = item->type,
                                     .base = host_base(item),
                                     .begin = item->begin,
                                     .end = end,
                                     .name = entry->name,
                                     .mapped = true},
                          .range = {item->begin, end},
                          .pins = 1};
  /* A copy, because the library that holds the name may be unloaded before the entry goes. */
  memcpy(entry->name, length ? item->name : "", length + 1);
  if (range_insert(&call->engine->entries, &entry->range)) return entry;
  free(entry);
  return fail(call, ENGINE_NO_HOST_MEMORY, NULL), NULL;
}

static void free_claim(struct claim *claim) {
  LIST_REMOVE(claim, engine_link);
  LIST_REMOVE(claim, entry_link);
  free(claim);
}

/* The list takes over one of the entry's pins. */
static void list_as_leaving(struct engine_call *call, struct entry *entry) {
  entry->next_leaving = ENTRY(call->leaving);
  call->leaving = &entry->public;
}

/* Drops the reference that an implied holder has on behalf of its pointee. */
void forget_implied(struct entry *holder) {
  if (!holder->public.implied) return;
  holder->public.implied = false;
  LIST_REMOVE(holder, implied_link);
  if (holder->public.counts[0]) holder->public.counts[0]--;
}

void remove_entry(struct engine_call *call, struct entry *entry) {
  range_remove(&call->engine->entries, &entry->range);
  entry->public.mapped = false;
  entry->unannounced = true;
  forget_implied(entry);
  while (!LIST_EMPTY(&entry->claims))
    free_claim(LIST_FIRST(&entry->claims));
  for (struct entry *holder; (holder = LIST_FIRST(&entry->implied_holders));) {
    forget_implied(holder);
    /* One that another call keeps busy goes when that call ends. */
    if (!is_referenced(holder) && (!holder->owner || holder->owner == call))
      remove_entry(call, holder);
  }
  if (entry->allocation || entry->public.permanent || entry->watched)
    list_as_leaving(call, entry);
  else
    unpin_entry(call, entry);
}

void unpin_entry(struct engine_call *call, struct entry *entry) {
  if (entry->pins > 1)
    entry->pins--;
  else if (entry->allocation || entry->attachments.count)
    list_as_leaving(call, entry);
  else
    free(entry);
}

void dispose_of_leaving(struct engine_call *call) {
  for (struct entry *entry; (entry = ENTRY(call->leaving));) {
    lock(call->engine);
    call->leaving = (struct engine_entry *)entry->next_leaving;
    const uint64_t id = entry->public.id;
    const bool last = !--entry->pins, announce = entry->unannounced && entry->watched;
    entry->unannounced = false;
    unlock(call->engine);
    if (last) {
      if (entry->allocation)
        deallocate(call, entry->allocation, entry->range.begin,
                   entry->watched ? NULL : entry->name);
      ranges_clear(&entry->attachments, free);
      free(entry);
    }
    if (announce) (void)INSIST(call, unmapped, id);
  }
}

/* Not under the lock or with an entry kept busy, since a queued call may want either. */
void await_queued_work(struct engine_call *call, const struct engine_item *item, bool permanent) {
  lock(call->engine);
  const struct entry *entry = touched_entry(call->engine, item->begin, item->size);
  const bool goes = entry && entry->watched && entry->public.permanent == permanent &&
                    (item->type & MAP_DELETE || entry->public.counts[0] <= 1);
  const uint64_t id = goes ? entry->public.id : 0;
  unlock(call->engine);
  if (id) CALL_BACK(call, leaving, id);
}

/* Locked. A callback may look at a new entry of its own thread's, once that has its memory. */
static bool is_visible(const struct entry *entry) {
  return !entry->fresh ||
         (pthread_equal(entry->owning_thread, pthread_self()) && entry->allocation);
}

/* Locked. Waits only for the entries that another thread keeps busy. */
static struct entry *look_up(struct engine_call *call, uintptr_t begin, size_t size) {
  for (;;) {
    if (call->engine->closed) return fail(call, ENGINE_CLOSED, NULL), NULL;
    struct entry *entry = touched_entry(call->engine, begin, size);
    if (!entry || !entry->owner) return entry;
    if (pthread_equal(entry->owning_thread, pthread_self()))
      return is_visible(entry) ? entry : NULL;
    call->blocked = true;
    if (!await_entries(call)) return NULL;
  }
}

uintptr_t engine_translate(struct engine_call *call, uintptr_t host) {
  lock(call->engine);
  const struct entry *entry = look_up(call, host, 1);
  const uintptr_t address = entry ? host + entry->public.offset : 0;
  unlock(call->engine);
  return address;
}

static struct engine_entry *watch(struct entry *entry) {
  if (!entry) return NULL;
  entry->watched = true;
  entry->pins++;
  return &entry->public;
}

struct engine_entry *engine_watch_range(struct engine_call *call, uintptr_t begin, size_t size) {
  lock(call->engine);
  struct entry *entry = look_up(call, begin, size);
  struct engine_entry *found = entry && size && !holds_range(entry, begin, size) ? 0 : watch(entry);
  unlock(call->engine);
  return found;
}

struct engine_entry *engine_watch_next(struct engine *engine, uintptr_t address) {
  struct range *range;
  lock(engine);
  while ((range = range_at_or_after(&engine->entries, address)) &&
         !is_visible(OUTER(range, struct entry, range)))
    address = range->end;
  struct engine_entry *found = range ? watch(OUTER(range, struct entry, range)) : NULL;
  unlock(engine);
  return found;
}

void engine_watch(struct engine *engine, struct engine_entry *entry) {
  lock(engine);
  watch(ENTRY(entry));
  unlock(engine);
}

bool engine_unpin(struct engine_call *call, struct engine_entry *entry) {
  lock(call->engine);
  unpin_entry(call, ENTRY(entry));
  unlock(call->engine);
  dispose_of_leaving(call);
  return !call->failed;
}

uintptr_t engine_next_attachment(struct engine *engine, struct engine_entry *entry,
                                 uintptr_t address) {
  lock(engine);
  const struct range *range = range_at_or_after(&ENTRY(entry)->attachments, address);
  const uintptr_t pointer = range ? range->begin : 0;
  unlock(engine);
  return pointer;
}

static void report(struct engine_call *call, enum engine_action action, struct entry *entry) {
  const struct engine_entry *about = &entry->public;
  struct engine_memory memory = {.size = about->end - about->begin,
                                 .host = about->begin,
                                 .address = about->begin + about->offset,
                                 .name = about->name};
  if (has(call->engine, ENGINE_SEE_WORK)) CALL_BACK(call, memory, action, &memory);
}

bool engine_associate(struct engine_call *call, const struct engine_item *item, uintptr_t address) {
  struct entry *added = NULL;
  if (begin_call(call)) {
    lock(call->engine);
    struct entry *known;
    do
      known = nearest_entry(call, item->begin, item->size);
    while (await_entries(call));
    if (!known && !call->failed && (added = add_entry(call, item))) {
      added->public.permanent = true;
      added->public.offset = address - item->begin;
      added->pins++;
    } else if (known && !(known->public.permanent && known->range.begin == item->begin &&
                          known->range.end == item->begin + item->size &&
                          known->range.begin + known->public.offset == address)) {
      fail_at_entry(call, ENGINE_OVERLAP, item, known);
    }
    unlock(call->engine);
  }
  if (added) {
    report(call, ENGINE_ASSOCIATE, added);
    if (has(call->engine, ENGINE_SEE_ENTRIES)) CALL_BACK(call, mapped, &added->public, NULL);
    engine_unpin(call, &added->public);
  }
  return end_call(call);
}

bool engine_disassociate(struct engine_call *call, uintptr_t host) {
  const struct engine_item item = {.begin = host, .size = 1, .type = MAP_DELETE};
  if (begin_call(call)) await_queued_work(call, &item, true);
  if (call->failed) return end_call(call);
  lock(call->engine);
  struct entry *entry;
  do
    entry = nearest_entry(call, host, 1);
  while (await_entries(call));
  if (!entry || entry->range.begin != host || !entry->public.permanent)
    fail(call, ENGINE_NOT_ASSOCIATED, &item);
  else if (entry->public.counts[1])
    fail_at_entry(call, ENGINE_HELD, NULL, entry);
  const bool removes = !call->failed;
  if (removes) remove_entry(call, entry);
  unlock(call->engine);
  if (removes) report(call, ENGINE_DISASSOCIATE, entry);
  dispose_of_leaving(call);
  return end_call(call);
}

static struct claim *claim_on(const struct entry *entry, uint64_t claimant) {
  struct claim *claim;
  LIST_FOREACH(claim, &entry->claims, entry_link)
    if (claim->claimant == claimant) break;
  return claim;
}

/* With no memory for the record, the reference merely cannot be revoked. */
void add_claim(struct engine_call *call, struct entry *entry, bool hold) {
  struct claim *claim = claim_on(entry, call->claimant);
  if (!claim && (claim = malloc(sizeof *claim))) {
    *claim = (struct claim){.claimant = call->claimant, .entry = entry};
    LIST_INSERT_HEAD(&call->engine->claims, claim, engine_link);
    LIST_INSERT_HEAD(&entry->claims, claim, entry_link);
  }
  if (claim) claim->counts[hold]++;
}

void drop_claim(struct engine_call *call, struct entry *entry, bool hold) {
  struct claim *claim = claim_on(entry, call->claimant);
  if (claim && claim->counts[hold]) claim->counts[hold]--;
}

bool engine_end_claims(struct engine_call *call, bool revoke) {
  if (begin_call(call)) {
    lock(call->engine);
    /* Removing an entry can free other claims, so those that end are set apart first. */
    LIST_HEAD(, claim) ending = {0};
    for (struct claim *claim = LIST_FIRST(&call->engine->claims), *next; claim; claim = next) {
      next = LIST_NEXT(claim, engine_link);
      if (claim->claimant != call->claimant) continue;
      LIST_REMOVE(claim, engine_link);
      LIST_INSERT_HEAD(&ending, claim, engine_link);
    }
    for (struct claim *claim; (claim = LIST_FIRST(&ending));) {
      struct entry *entry = claim->entry;
      uint64_t *counts = entry->public.counts;
      for (int hold = 0; revoke && hold < 2; hold++)
        counts[hold] -= claim->counts[hold] < counts[hold] ? claim->counts[hold] : counts[hold];
      free_claim(claim);
      if (!is_referenced(entry) && !entry->owner) remove_entry(call, entry);
    }
    unlock(call->engine);
    dispose_of_leaving(call);
  }
  return end_call(call);
}

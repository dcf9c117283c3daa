/* OpenMP's mapping rules.
 *
 * A construct first plans under the lock: it finds and makes entries, changes their counts, and
 * keeps busy those that it will fill or empty. If it meets an entry that another call keeps busy, it
 * undoes the plan and waits with nothing held, so two constructs never wait for each other. It then
 * allocates and copies without the lock, and at last lets the entries go. */
#include "internal.h"

enum mark {
  COUNTED = 0x1, /* The item carries the construct's one reference to its entry. */
  MADE_ENTRY = 0x2,
  MADE_HOLDER = 0x4,
  IS_FRESH = 0x8, /* This construct made its entry. */
  COPIES = 0x10,
  ATTACHES = 0x20,
  READING = 0x40,
  COPIED_BACK = 0x80,
  IGNORED = 0x100,
};

/* A device copy keeps the host address's remainder, so that the members of a struct stay aligned. */
enum { ALIGNMENT = 16 };

#define FOR_EACH_ITEM(item) \
  for (struct engine_item *item = call->items, *const end = item + call->count; item < end; item++)
#define FOR_EACH_ITEM_BACKWARDS(item)                                                                       \
  for (struct engine_item *item = call->items + call->count; item > call->items && item--;)

static bool is_in_table(const struct engine_item *item) {
  return !(item->type & (MAP_LITERAL | MAP_FIRSTPRIVATE | MAP_WHOLE));
}

static bool is_section(const struct engine_item *item) {
  return is_in_table(item) && !(item->type & MAP_ATTACH);
}

static bool is_held(const struct engine_item *item) { return item->type & MAP_HOLD; }
static bool is_stopped(const struct engine_call *call) { return call->blocked || call->failed; }

static bool uses_host_address(const struct engine_call *call, const struct engine_item *item) {
  return has(call->engine, ENGINE_UNIFIED) && !(item->type & MAP_CLOSE);
}

static struct engine_entry *pinned(struct entry *entry) {
  if (entry) entry->pins++;
  return (struct engine_entry *)entry;
}

static void keep_busy(struct engine_call *call, struct entry *entry) {
  call->working = true;
  entry->owner = call;
  entry->owning_thread = pthread_self();
}

static void read_through(struct engine_call *call, struct engine_item *item) {
  if (ENTRY(item->entry)->owner == call) return;
  ENTRY(item->entry)->readers++;
  item->marks |= READING;
  call->working = true;
}

/* Says whether this is the first item of the plan to meet its entry with that kind of count. */
static bool mark_if_first(struct engine_item *item, uint64_t plan) {
  uint64_t *counted_by = &ENTRY(item->entry)->counted_by[is_held(item)];
  if (*counted_by == plan) return false;
  *counted_by = plan;
  item->marks |= COUNTED;
  return true;
}

static void drop_reference(struct engine_item *item) {
  uint64_t *count = &item->entry->counts[is_held(item)];
  if (item->marks & COUNTED && *count) --*count;
  item->marks &= ~COUNTED;
}

static struct entry *matching_entry(struct engine_call *call, const struct engine_item *item) {
  struct entry *entry = nearest_entry(call, item->begin, item->size);
  if (call->blocked) return NULL;
  if (!entry && item->type & MAP_PRESENT && !uses_host_address(call, item))
    fail(call, ENGINE_ABSENT, item);
  if (entry && item->size && !(item->type & MAP_IMPLICIT) &&
      !holds_range(entry, item->begin, item->size))
    fail_at_entry(call, ENGINE_OVERLAP, item, entry);
  return entry;
}

/* Letting go. These are locked. */

static void stop_working_on(struct engine_call *call, struct engine_entry *entry) {
  if (!entry || ENTRY(entry)->owner != call) return;
  ENTRY(entry)->owner = NULL;
  ENTRY(entry)->fresh = false;
}

static void stop_working(struct engine_call *call) {
  if (!call->working) return;
  call->working = false;
  FOR_EACH_ITEM(item) {
    if (item->marks & READING) ENTRY(item->entry)->readers--;
    item->marks &= ~READING;
    stop_working_on(call, item->entry);
    stop_working_on(call, item->holder);
  }
  if (call->engine->waiters && !call->blocked) pthread_cond_broadcast(&call->engine->entry_freed);
}

static inline void let_go_of(struct engine_call *call, struct engine_entry **pin) {
  struct entry *entry = ENTRY(*pin);
  if (!entry) return;
  if (entry->public.mapped && !entry->owner && !is_referenced(entry)) remove_entry(call, entry);
  unpin_entry(call, entry);
  *pin = NULL;
}

/* Removes the entries that have no reference left. */
static void let_go(struct engine_call *call) {
  stop_working(call);
  FOR_EACH_ITEM(item) {
    let_go_of(call, &item->entry);
    let_go_of(call, &item->holder);
    item->marks &= IGNORED;
  }
}

static struct attachment *attachment_at(struct entry *holder, uintptr_t pointer) {
  struct range *range = range_at_or_after(&holder->attachments, pointer);
  return range && range->begin < pointer + POINTER_SIZE ? (struct attachment *)range : NULL;
}

/* Takes back what an entry has done, and copies nothing. */
static void roll_back(struct engine_call *call) {
  FOR_EACH_ITEM(item) {
    if (item->entry) drop_reference(item);
    struct entry *holder = ENTRY(item->holder);
    if (item->marks & MADE_HOLDER) forget_implied(holder);
    if (item->marks & ATTACHES && holder->owner == call && attachment_at(holder, item->base))
      attachment_at(holder, item->base)->stale = true;
  }
  let_go(call);
}

/* Entering */

static struct entry *make_entry(struct engine_call *call, const struct engine_item *item) {
  struct entry *entry = add_entry(call, item);
  if (!entry) return NULL;
  keep_busy(call, entry);
  entry->fresh = call->creates = true;
  return entry;
}

static uintptr_t device_pointer(const struct engine_item *item) {
  const uintptr_t host = is_capture(item) ? captured_address(item) : host_base(item);
  return host + (item->entry ? item->entry->offset : 0);
}

static bool is_attached(const struct engine_item *item) {
  const struct attachment *known = attachment_at(ENTRY(item->holder), item->base);
  return known && !known->stale && known->value == device_pointer(item);
}

/* Finds the entry that holds the pointer at the item's base, if that is to be attached. */
static void plan_attachment(struct engine_call *call, struct engine_item *item) {
  struct entry *pointee = ENTRY(item->entry);
  struct entry *holder = nearest_entry(call, item->base, POINTER_SIZE);
  if (is_stopped(call) || (holder && !holds_range(holder, item->base, POINTER_SIZE))) return;
  const bool always = item->type & MAP_ALWAYS;
  if (is_capture(item) || item->type & MAP_ATTACH) {
    if (!holder || !pointee) return;
    if (item->type & MAP_ATTACH && !(always || holder->fresh || pointee->fresh)) return;
  } else if (!holder) {
    if (!pointee || has(call->engine, ENGINE_UNIFIED)) return;
    const struct engine_item pointer = {
        .base = item->base, .begin = item->base, .size = POINTER_SIZE};
    if (!(holder = make_entry(call, &pointer))) return;
    holder->public.counts[0] = 1;
    holder->public.implied = true;
    LIST_INSERT_HEAD(&pointee->implied_holders, holder, implied_link);
    item->marks |= MADE_HOLDER;
  } else if (!pointee && !holder->fresh) {
    return;
  }
  item->holder = pinned(holder);
  if (holder->owner == call || !(always || pointee->fresh || !is_attached(item))) return;
  if (holder->readers)
    call->blocked = true;
  else
    keep_busy(call, holder);
}

static void plan_sections(struct engine_call *call) {
  const uint64_t plan = ++call->engine->serial;
  FOR_EACH_ITEM(item) {
    if (!is_section(item)) continue;
    struct entry *entry = matching_entry(call, item);
    if (!entry && !is_stopped(call) && item->size && !uses_host_address(call, item)) {
      entry = make_entry(call, item);
      item->marks |= MADE_ENTRY;
    }
    if (is_stopped(call)) return;
    if (!(item->entry = pinned(entry))) continue;
    if (mark_if_first(item, plan)) entry->public.counts[is_held(item)]++;
    if (entry->fresh) item->marks |= IS_FRESH;
    if (item->type & MAP_TO && (item->type & MAP_ALWAYS || entry->fresh)) item->marks |= COPIES;
  }
}

/* Pointers come after the sections, since one may lead into what a later item mapped. */
static void plan_pointers(struct engine_call *call) {
  const bool launches = call->construct == ENGINE_TARGET;
  const bool reported = has(call->engine, ENGINE_SEE_MATCHES);
  FOR_EACH_ITEM(item) {
    if (is_stopped(call)) return;
    if (is_in_table(item)) {
      /* With all data resident there is nothing to attach, and no need to look. */
      if (item->type & MAP_ATTACH && !(call->creates || reported || item->type & MAP_ALWAYS))
        continue;
      if (!item->entry) item->entry = pinned(nearest_entry(call, item->begin, 0));
      if (item->type & (MAP_PTR_AND_OBJ | MAP_ATTACH)) plan_attachment(call, item);
    } else if (launches && is_capture(item)) {
      item->entry = pinned(nearest_entry(call, captured_address(item), 0));
      if (!private_closure(call, item)) plan_attachment(call, item);
    } else if (launches && item->type & MAP_FIRSTPRIVATE && item->type & MAP_ATTACH) {
      item->entry = pinned(nearest_entry(call, item->begin, 0));
    }
  }
}

/* Returns whether the plan keeps anything busy or reads through it. */
static bool plan_entry(struct engine_call *call) {
  do {
    call->creates = false;
    plan_sections(call);
    plan_pointers(call);
    if (is_stopped(call)) roll_back(call);
  } while (await_entries(call));
  if (!call->working && !(call->map_types & MAP_ALWAYS)) return false;
  FOR_EACH_ITEM(item) {
    if (item->holder && ENTRY(item->holder)->owner == call) item->marks |= ATTACHES;
    if (item->entry && is_section(item) && item->type & MAP_ALWAYS) read_through(call, item);
  }
  return call->working;
}

static bool give_memory(struct engine_call *call, struct entry *entry, struct engine_item *item) {
  struct engine_entry *about = &entry->public;
  about->padding = about->type & MAP_UNPADDED ? 0 : about->begin % ALIGNMENT;
  struct engine_memory memory = {.kind = ENGINE_DEVICE,
                                 .size = about->end - about->begin + about->padding,
                                 .host = about->begin,
                                 .name = about->name};
  if (!allocate(call, &memory)) return false;
  entry->allocation = memory.allocation;
  about->offset = memory.address + about->padding - about->begin;
  if (!call->client && !has(call->engine, ENGINE_SEE_ENTRIES)) return true;
  return CALL_BACK(call, mapped, about, item);
}

static bool record_attachment(struct engine_call *call, const struct engine_item *item) {
  struct entry *holder = ENTRY(item->holder);
  struct attachment *attachment = attachment_at(holder, item->base);
  if (!attachment) {
    if (!(attachment = malloc(sizeof *attachment))) return fail(call, ENGINE_NO_HOST_MEMORY, NULL);
    attachment->range = (struct range){.begin = item->base, .end = item->base + POINTER_SIZE};
    lock(call->engine);
    const bool inserted = range_insert(&holder->attachments, &attachment->range);
    unlock(call->engine);
    if (!inserted) return free(attachment), fail(call, ENGINE_NO_HOST_MEMORY, NULL);
  }
  attachment->value = device_pointer(item);
  attachment->stale = false;
  return true;
}

/* Points the device copy of the pointer at the item's base to the device copy of its target. */
static bool attach(struct engine_call *call, struct engine_item *item) {
  struct entry *holder = ENTRY(item->holder);
  if (item->marks & MADE_HOLDER && !give_memory(call, holder, NULL)) return false;
  if (!item->entry || item->type & MAP_ALWAYS || !is_attached(item)) {
    if (item->entry && !record_attachment(call, item)) return false;
    if (!store_pointer(call, item, holder, item->base + holder->public.offset,
                       device_pointer(item)))
      return false;
  }
  /* A Fortran descriptor has its bounds after the pointer. */
  return !(item->type & MAP_ATTACH && item->size > POINTER_SIZE) ||
         copy_item(call, item, holder, item->base, ENGINE_TO_DEVICE);
}

static bool tell_matches(struct engine_call *call) {
  return !has(call->engine, ENGINE_SEE_MATCHES) || CALL_BACK(call, matched);
}

static bool copy_in(struct engine_call *call) {
  FOR_EACH_ITEM(item) {
    if (item->marks & MADE_ENTRY && !give_memory(call, ENTRY(item->entry), item)) return false;
    if (item->marks & COPIES &&
        !copy_item(call, item, ENTRY(item->entry), item->begin, ENGINE_TO_DEVICE))
      return false;
    item->marks &= ~COPIES;
  }
  FOR_EACH_ITEM(item)
    if (item->marks & ATTACHES && !attach(call, item)) return false;
  return true;
}

static void translate(struct engine_call *call) {
  FOR_EACH_ITEM(item) {
    if (!(item->type & (MAP_TARGET_PARAM | MAP_RETURN_PARAM))) continue;
    const bool has_part =
        item->type & MAP_WHOLE && item + 1 < call->items + call->count && item[1].type & MAP_PART;
    const struct engine_entry *entry = item[has_part].entry;
    item->value = item->type & (MAP_LITERAL | MAP_FIRSTPRIVATE)
                      ? item->base
                      : host_base(item) + (entry ? entry->offset : 0);
    if (item->type & MAP_POINTER)
      item->value = item->base + (item->holder ? item->holder->offset : 0);
    if (item->type & MAP_NULL_IF_ABSENT && !entry && !uses_host_address(call, item))
      item->value -= item->begin;
  }
}

/* Leaving and updating */

/* Locked. A lenient call passes over an overlap, and drops the lock to warn of it. */
static bool ignores_overlap(struct engine_call *call, struct engine_item *item) {
  if (!call->failed || !call->lenient || call->fault.status != ENGINE_OVERLAP ||
      item->type & MAP_PRESENT)
    return false;
  item->marks |= IGNORED;
  call->failed = false;
  unlock(call->engine);
  CALL_BACK(call, ignored);
  lock(call->engine);
  return true;
}

/* Locked. Finds the entries that exist, in one pass during which the lock is never dropped. */
static void plan_lookups(struct engine_call *call) {
  while (!call->failed) {
    bool unlocked = false;
    FOR_EACH_ITEM(item) {
      if (!is_section(item) || item->marks & IGNORED) continue;
      item->entry = pinned(matching_entry(call, item));
      unlocked |= ignores_overlap(call, item);
      if (is_stopped(call)) break;
    }
    if (!unlocked && !is_stopped(call)) return;
    let_go(call);
    await_entries(call);
  }
}

/* Locked. Drops the references, and returns whether anything must be copied back. */
static bool plan_exit(struct engine_call *call) {
  bool may_copy = call->map_types & MAP_ALWAYS, copies = false;
  FOR_EACH_ITEM(item) {
    if (!item->entry || !is_section(item)) continue;
    if (item->marks & COUNTED && call->construct == ENGINE_EXIT_DATA && call->claimant)
      drop_claim(call, ENTRY(item->entry), is_held(item));
    drop_reference(item);
    if (item->type & MAP_DELETE) item->entry->counts[is_held(item)] = 0;
    may_copy |= !is_referenced(ENTRY(item->entry));
  }
  if (!may_copy) return false;
  FOR_EACH_ITEM(item)
    if (item->entry && item->entry->mapped && !ENTRY(item->entry)->owner &&
        !is_referenced(ENTRY(item->entry)))
      keep_busy(call, ENTRY(item->entry));
  FOR_EACH_ITEM(item) {
    const struct entry *entry = ENTRY(item->entry);
    if (!entry || !entry->public.mapped || !is_section(item) || !(item->type & MAP_FROM)) continue;
    /* The last to leave copies again, unless nobody else can have written since its early copy. */
    const bool copied = item->marks & COPIED_BACK;
    if (is_referenced(entry) ? copied || !(item->type & MAP_ALWAYS) : copied && entry->fresh)
      continue;
    item->marks |= COPIES;
    read_through(call, item);
    copies = true;
  }
  return copies;
}

/* Locked, and drops the lock meanwhile. */
static void copy_back(struct engine_call *call) {
  unlock(call->engine);
  FOR_EACH_ITEM_BACKWARDS(item)
    if (item->marks & COPIES &&
        !copy_item(call, item, ENTRY(item->entry), item->begin, ENGINE_TO_HOST))
      break;
  finish_work(call);
  lock(call->engine);
}

static void await_queues(struct engine_call *call) {
  if (!has(call->engine, ENGINE_SEE_QUEUES) || call->queued) return;
  FOR_EACH_ITEM(item)
    if (is_section(item) && !call->failed) await_queued_work(call, item, false);
}

/* The constructs. Each starts unlocked and ends locked. */

static void enter_data(struct engine_call *call) {
  lock(call->engine);
  const bool works = plan_entry(call);
  if (!call->failed && (works || has(call->engine, ENGINE_SEE_MATCHES))) {
    unlock(call->engine);
    if (copy_in(call)) tell_matches(call);
    finish_work(call);
    lock(call->engine);
  }
  if (call->failed) return roll_back(call);
  translate(call);
  FOR_EACH_ITEM(item)
    if (item->marks & COUNTED && call->claimant && item->entry->mapped)
      add_claim(call, ENTRY(item->entry), is_held(item));
}

static void exit_data(struct engine_call *call) {
  await_queues(call);
  lock(call->engine);
  plan_lookups(call);
  /* Before anything changes, so that an interrupt here loses no results. */
  if (!call->failed && has(call->engine, ENGINE_SEE_MATCHES)) {
    unlock(call->engine);
    tell_matches(call);
    lock(call->engine);
    let_go(call);
    plan_lookups(call);
  }
  if (call->failed) return;
  const uint64_t plan = ++call->engine->serial;
  FOR_EACH_ITEM(item)
    if (item->entry) mark_if_first(item, plan);
  if (plan_exit(call)) copy_back(call);
}

static void update(struct engine_call *call) {
  lock(call->engine);
  plan_lookups(call);
  if (call->failed) return;
  FOR_EACH_ITEM(item)
    if (item->entry) read_through(call, item);
  unlock(call->engine);
  tell_matches(call);
  FOR_EACH_ITEM(item) {
    struct entry *entry = ENTRY(item->entry);
    if (entry && item->type & MAP_FROM && !call->failed)
      copy_item(call, item, entry, item->begin, ENGINE_TO_HOST);
    if (entry && item->type & MAP_TO && !call->failed)
      copy_item(call, item, entry, item->begin, ENGINE_TO_DEVICE);
  }
  finish_work(call);
  lock(call->engine);
}

/* On a stream, the entries that a region made stay busy, so nobody else can take a reference. Their
 * copies back are then certain, and go behind the kernel with no wait between. */
static void queue_certain_copies(struct engine_call *call) {
  FOR_EACH_ITEM_BACKWARDS(item) {
    if (!(item->type & MAP_FROM) || !(item->marks & (IS_FRESH | READING))) continue;
    if (!copy_item(call, item, ENTRY(item->entry), item->begin, ENGINE_TO_HOST)) return;
    item->marks |= COPIED_BACK;
  }
}

static bool meets_busy_entry(struct engine_call *call) {
  FOR_EACH_ITEM(item)
    if (item->marks & COUNTED && item->entry->mapped)
      if (ENTRY(item->entry)->owner && ENTRY(item->entry)->owner != call) return true;
  return false;
}

static void target(struct engine_call *call) {
  struct engine *engine = call->engine;
  lock(engine);
  const bool works = plan_entry(call);
  if (call->failed) return;
  unlock(engine);
  const bool streams = uses_stream(call);
  if ((!works || copy_in(call)) && tell_matches(call)) {
    translate(call);
    if (works && !streams && finish_work(call)) {
      lock(engine);
      stop_working(call);
      unlock(engine);
    }
    if (!call->failed && make_private_copies(call) && launch_kernel(call) && streams)
      queue_certain_copies(call);
  }
  if (finish_work(call)) await_queues(call);

  lock(engine);
  while (!call->failed && meets_busy_entry(call)) {
    stop_working(call);
    call->blocked = true;
    await_entries(call);
  }
  if (call->failed) return roll_back(call);
  if (plan_exit(call)) copy_back(call);
}

bool engine_perform(struct engine_call *call) {
  static void (*const CONSTRUCTS[])(struct engine_call *) = {
      [ENGINE_TARGET] = target,
      [ENGINE_ENTER_DATA] = enter_data,
      [ENGINE_EXIT_DATA] = exit_data,
      [ENGINE_UPDATE] = update,
  };
  begin_call(call);
  FOR_EACH_ITEM(item) {
    item->entry = item->holder = NULL;
    item->scratch = NULL;
    item->marks = 0;
    call->map_types |= item->type;
    if (item->size < 0) fail(call, ENGINE_NEGATIVE_SIZE, item);
  }
  if (call->failed) return end_call(call);
  struct engine_journal journal;
  journal.count = 0;
  if (has(call->engine, ENGINE_JOURNAL) && !call->client) call->journal = &journal;
  CONSTRUCTS[call->construct](call);
  call->blocked = false;
  let_go(call);
  unlock(call->engine);
  dispose_of_leaving(call);
  free_private_copies(call);
  if (call->journal) report_steps(call), call->journal = NULL;
  return end_call(call);
}

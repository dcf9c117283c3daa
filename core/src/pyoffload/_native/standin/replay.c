/* Repeats what Python decided for a construct, while nothing that the decision rests on has
   changed. There is no mapping rule here. openmp/_replay.py explains the protocol. */
#include "standin.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { DEVICES = 64, BUCKET_BITS = 8, MAP_PTR_AND_OBJ = 0x10, MAP_LITERAL = 0x100 };

struct range {
  word begin, end;
};

struct guard {
  word base, begin, size, type;
};

struct pointer {
  const word *address;
  word value;
};

struct step {
  int (*function)(const void *frame);
  const void *frame;
  const char *record; /* Begins its slice of a trace. An allocation or a release has only this. */
};

/* A trace names the thread, the line and the variables, so they become guards. */
struct script {
  struct trace_file *file; /* Null with no trace. */
  word thread, source, names, room;
  const char *opening, *ending, *failure;
};

struct literal {
  word item, offset;
};

#define ARRAY(type, name)                                                                          \
  word name##_count;                                                                               \
  const type *name

/* openmp/_plans.py owns this memory. It fills the first part, and reads the second. */
struct plan {
  word serial, region, geometry[6], has_scratch, follows_pointers, frame_size;
  struct script script;
  ARRAY(struct guard, guards);
  ARRAY(struct pointer, pointers); /* Host pointers whose values the decision read. */
  ARRAY(struct range, ranges);     /* Where a change to the table would alter it. */
  ARRAY(struct range, listed);     /* What its items name. */
  ARRAY(struct range, own);        /* What it maps for the length of its kernel. */
  ARRAY(struct range, reach);      /* Where a pointer leads to one of those mappings. */
  ARRAY(struct step, before);
  ARRAY(struct step, launch); /* None for an update. With no function, Python launches. */
  ARRAY(struct step, after);
  ARRAY(struct literal, literals);

  word hits, stale, unreported;

  word flying, adopted, blocked;
  size_t bucket;
  struct plan *next, *next_in_bucket, *next_flying, *next_news;
};

struct device {
  pthread_mutex_t lock;
  struct plan *plans, *flying_with_own, *news, *buckets[1 << BUCKET_BITS];
  word hits, kernels_running;
};

static struct device devices[DEVICES];
static atomic_bool has_plans[DEVICES];
static _Thread_local volatile int own_replays; /* A kernel may run a construct. */

#define UNLINK(head, plan, link)                                                                   \
  for (struct plan **at = &(head); *at; at = &(*at)->link)                                         \
    if (*at == (plan)) {                                                                           \
      *at = (plan)->link;                                                                          \
      break;                                                                                       \
    }

static void forget_everything(void) {
  for (int i = 0; i < DEVICES; i++)
    if (atomic_exchange(&has_plans[i], false))
      devices[i] = (struct device){.lock = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void survive_forks(void) {
  pthread_atfork(NULL, NULL, forget_everything);
}

/* A scalar's value travels in its base and begin, and is read afresh each time. */
static bool is_literal(word type) {
  return (type & (MAP_LITERAL | MAP_PTR_AND_OBJ)) == MAP_LITERAL;
}

static uint64_t mixed(uint64_t hash, word value) {
  return (hash ^ (uint64_t)value) * 0x9E3779B97F4A7C15u;
}

static bool overlap(const struct range *a, word a_count, const struct range *b, word b_count) {
  for (word i = 0; i < a_count; i++)
    for (word j = 0; j < b_count; j++)
      if (a[i].begin < b[j].end && b[j].begin < a[i].end) return true;
  return false;
}

static bool fits(const struct plan *plan, const struct construct *construct) {
  const struct items *items = construct->items;
  if (plan->region != construct->region || plan->guards_count != items->count ||
      memcmp(plan->geometry, construct->geometry, sizeof plan->geometry) != 0)
    return false;
  for (word i = 0; i < items->count; i++) {
    const struct guard *guard = &plan->guards[i];
    if (guard->type != items->types[i] || guard->size != items->sizes[i] ||
        (items->mappers && items->mappers[i]))
      return false;
    if (!is_literal(guard->type) &&
        (guard->base != WORD(items->bases[i]) || guard->begin != WORD(items->begins[i])))
      return false;
  }
  for (word i = 0; i < plan->pointers_count; i++)
    if (memcmp(plan->pointers[i].address, &plan->pointers[i].value, sizeof(word)) != 0)
      return false;
  const struct script *script = &plan->script;
  return !script->file ||
         (script->source == construct->source && script->names == WORD(items->names) &&
          script->thread == syscall(SYS_gettid) && trace_is_open(script->file));
}

/* A construct must find what a running region has mapped, which only the table arranges. */
static bool is_free(const struct device *device, const struct plan *plan) {
  if (plan->blocked || (plan->has_scratch && plan->flying)) return false;
  for (const struct plan *other = device->flying_with_own; other; other = other->next_flying)
    if (plan->follows_pointers
            ? overlap(plan->ranges, plan->ranges_count, other->reach, other->reach_count)
            : overlap(plan->listed, plan->listed_count, other->own, other->own_count))
      return false;
  return true;
}

static struct plan *find(const struct device *device, const struct construct *construct) {
  const struct items *items = construct->items;
  uint64_t hash = mixed(0, construct->region);
  for (word i = 0; i < items->count; i++)
    if (!is_literal(items->types[i])) hash = mixed(hash, WORD(items->begins[i]));
  struct plan *plan = device->buckets[hash >> (64 - BUCKET_BITS)];
  while (plan && !(fits(plan, construct) && is_free(device, plan)))
    plan = plan->next_in_bucket;
  return plan;
}

static int run(const struct plan *plan, const struct step *steps, word count, struct draft *draft) {
  int status = 0;
  for (const struct step *step = steps; step < steps + count && status == 0; step++) {
    if (draft->file) add_record(draft, step->record);
    if (step->function) status = step->function(step->frame);
    if (draft->file) add_record(draft, status ? plan->script.failure : plan->script.ending);
  }
  return status;
}

static bool start_draft(const struct script *script, struct draft *draft) {
  char *text = malloc(script->room);
  if (!text) return false;
  *draft = (struct draft){script->file, next_trace_id(), text, text};
  add_record(draft, script->opening);
  return true;
}

/* Under the lock, which keeps the plan and its file alive. Python ends an adopted construct. */
static void end_draft(const struct script *script, struct draft *draft, bool adopted, int status) {
  if (!adopted) add_record(draft, status ? script->failure : script->ending);
  flush_draft(draft);
  free(draft->text);
}

/* Runs the kernel without the lock, and says through `adopted` whether Python took it over. */
static int fly(struct device *device, struct plan *plan, const struct construct *construct,
               struct draft *draft, bool *adopted) {
  const struct items *items = construct->items;
  word frame[plan->frame_size / sizeof(word) + 1];
  memcpy(frame, plan->launch->frame, plan->frame_size);
  for (word i = 0; i < plan->literals_count; i++)
    memcpy((char *)frame + plan->literals[i].offset, &items->bases[plan->literals[i].item],
           sizeof(word));
  plan->flying++;
  device->kernels_running++;
  if (plan->own_count) {
    plan->next_flying = device->flying_with_own;
    device->flying_with_own = plan;
  }
  pthread_mutex_unlock(&device->lock);
  const word relayed[] = {plan->serial, construct->source, WORD(frame)};
  const struct step launch = {plan->launch->function, frame, plan->launch->record};
  int status = launch.function
                   ? run(plan, &launch, 1, draft)
                   : forward("relayed launch", construct->caller, relayed, LENGTH(relayed));
  pthread_mutex_lock(&device->lock);
  device->kernels_running--;
  /* Flights of one plan are alike, so whichever lands first may stand for the adopted one. */
  *adopted = plan->adopted > 0;
  if (*adopted) {
    plan->adopted--;
  } else {
    plan->flying--;
    UNLINK(device->flying_with_own, plan, next_flying)
  }
  return status;
}

bool replay(int64_t number, const struct construct *construct) {
  if (number < 0 || number >= DEVICES || !has_plans[number] || registry_has_changes()) return false;
  struct device *device = &devices[number];
  own_replays++;
  pthread_mutex_lock(&device->lock);
  /* Under the lock, so that whoever closes the runtime counts every kernel that got past here. */
  struct plan *plan = runtime_has_closed() ? NULL : find(device, construct);
  struct draft draft = {0};
  if (!plan || (plan->script.file && !start_draft(&plan->script, &draft))) {
    pthread_mutex_unlock(&device->lock);
    own_replays--;
    return false;
  }
  const word serial = plan->serial;
  bool adopted = false;
  plan->hits++;
  device->hits++;
  int status = run(plan, plan->before, plan->before_count, &draft);
  if (status == 0 && plan->launch_count) status = fly(device, plan, construct, &draft, &adopted);
  if (status == 0 && !adopted) status = run(plan, plan->after, plan->after_count, &draft);
  if (draft.file) end_draft(&plan->script, &draft, adopted, status);
  pthread_mutex_unlock(&device->lock);
  own_replays--;
  if (status != 0 || adopted) FORWARD_AS("end of replay", serial, adopted, status, draft.id);
  return true;
}

/* Says whether the device number is one that can have plans. */
int pyoffload_replay_install(int number, struct plan *plan) {
  if (number >= DEVICES) return 0;
  struct device *device = &devices[number];
  uint64_t hash = mixed(0, plan->region);
  for (word i = 0; i < plan->guards_count; i++)
    if (!is_literal(plan->guards[i].type)) hash = mixed(hash, plan->guards[i].begin);
  plan->bucket = hash >> (64 - BUCKET_BITS);
  has_plans[number] = true;
  pthread_mutex_lock(&device->lock);
  plan->next = device->plans;
  plan->next_in_bucket = device->buckets[plan->bucket];
  device->plans = device->buckets[plan->bucket] = plan;
  pthread_mutex_unlock(&device->lock);
  return 1;
}

/* Hands the plan's flights to Python, and takes a stale plan out of service. */
static void ground(struct device *device, struct plan *plan) {
  if (!plan->flying && !plan->stale) return;
  plan->adopted += plan->flying;
  plan->unreported += plan->flying;
  plan->stale |= plan->has_scratch; /* The table takes its memory over. */
  plan->flying = 0;
  UNLINK(device->flying_with_own, plan, next_flying)
  if (plan->stale) {
    UNLINK(device->plans, plan, next)
    UNLINK(device->buckets[plan->bucket], plan, next_in_bucket)
  }
  UNLINK(device->news, plan, next_news)
  plan->next_news = device->news;
  device->news = plan;
}

/* Blocks (+1) or unblocks (-1) the plans that rest on `ranges`, and says whether there is news.
   A plan installed after serial `since` never had the block, so what it rests on is gone. */
int pyoffload_replay_block(int number, const struct range *ranges, word count, word change,
                           word since) {
  struct device *device = &devices[number];
  pthread_mutex_lock(&device->lock);
  for (struct plan *plan = device->plans; plan; plan = plan->next)
    if (overlap(plan->ranges, plan->ranges_count, ranges, count)) {
      plan->blocked += change;
      plan->stale = plan->serial > since;
      ground(device, plan);
    }
  int has_news = device->news != NULL;
  pthread_mutex_unlock(&device->lock);
  return has_news;
}

void pyoffload_replay_retire(int number, struct plan *plan) {
  pthread_mutex_lock(&devices[number].lock);
  plan->stale = 1;
  ground(&devices[number], plan);
  pthread_mutex_unlock(&devices[number].lock);
}

/* Returns the serial of a plan that was grounded, or 0. Python's table lock guards this list. */
word pyoffload_replay_news(int number) {
  struct plan *plan = devices[number].news;
  if (!plan) return 0;
  devices[number].news = plan->next_news;
  return plan->serial;
}

static word total(size_t counter) {
  word sum = 0;
  for (int i = 0; i < DEVICES; i++)
    if (has_plans[i]) {
      pthread_mutex_lock(&devices[i].lock);
      sum += *(word *)((char *)&devices[i] + counter);
      pthread_mutex_unlock(&devices[i].lock);
    }
  return sum;
}

/* A signal handler may call exit while its own thread holds a device's lock. */
int replays_in_flight(void) {
  return own_replays ? own_replays : total(offsetof(struct device, kernels_running));
}

/* For a program that wants to know how many of its constructs were replayed. */
word pyoffload_replay_count(void) { return total(offsetof(struct device, hits)); }

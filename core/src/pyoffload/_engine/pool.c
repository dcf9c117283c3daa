/* Keeps freed memory of each kind for reuse, and counts. */
#include "internal.h"

/* Chunks are powers of two up to 1 MiB. Beyond that there are eight sizes to each doubling. */
enum { SMALLEST_SHIFT = 6, FINE_SHIFT = 20, STEPS = 8 };
enum { FIRST_FINE_CLASS = FINE_SHIFT - SMALLEST_SHIFT + 1 };
enum { CLASSES = FIRST_FINE_CLASS + (64 - FINE_SHIFT) * STEPS, UNPOOLED = -1 };
enum { ALWAYS_KEPT = 16 << 20 };

struct engine_allocation {
  struct range range;
  struct block *block;
  struct engine_allocation *next_free;
  bool listed, is_programs;
};

/* One allocation of the backend's, cut into equal chunks. */
struct block {
  uintptr_t address;
  size_t size, chunks_in_use;
  enum engine_kind kind;
  int class;
  struct engine_allocation *free_chunks;
  LIST_ENTRY(block) link, room_link;
  TAILQ_ENTRY(block) idle_link;
  struct engine_allocation chunks[];
};
LIST_HEAD(blocks, block);

struct pool {
  struct engine_statistics statistics;
  size_t idle_size;
  struct ranges listed;     /* The program's allocations, and all that the host can see. */
  TAILQ_HEAD(, block) idle; /* Oldest first. */
  struct blocks all, with_room[CLASSES];
};

struct pool *create_pools(void) {
  struct pool *pools = calloc(ENGINE_KINDS, sizeof *pools);
  for (int kind = 0; pools && kind < ENGINE_KINDS; kind++)
    TAILQ_INIT(&pools[kind].idle);
  return pools;
}

static int class_of(size_t size, size_t *chunk) {
  const int shift = size <= 1 << SMALLEST_SHIFT ? SMALLEST_SHIFT : 64 - __builtin_clzl(size - 1);
  const size_t step = (size_t)1 << (shift <= FINE_SHIFT ? shift : shift - 4);
  *chunk = (size + step - 1) & -step;
  if (shift <= FINE_SHIFT) return shift - SMALLEST_SHIFT;
  return FIRST_FINE_CLASS + (shift - FINE_SHIFT - 1) * STEPS + (*chunk / step - STEPS - 1);
}

static size_t greater(size_t a, size_t b) { return a > b ? a : b; }

static void end_idleness(struct pool *pool, struct block *block) {
  TAILQ_REMOVE(&pool->idle, block, idle_link);
  pool->idle_size -= block->size;
}

static void retire(struct pool *pool, struct block *block, struct blocks *surplus) {
  pool->statistics.reserved -= block->size;
  LIST_REMOVE(block, link);
  LIST_INSERT_HEAD(surplus, block, link);
}

static void evict(struct pool *pool, size_t keep, struct blocks *surplus) {
  while (pool->idle_size > keep) {
    struct block *block = TAILQ_FIRST(&pool->idle);
    end_idleness(pool, block);
    LIST_REMOVE(block, room_link);
    retire(pool, block, surplus);
  }
}

static void unreserve(struct engine_call *call, struct blocks *surplus) {
  for (struct block *block; (block = LIST_FIRST(surplus)); free(block)) {
    LIST_REMOVE(block, link);
    CALL_BACK(call, unreserve, block->kind, block->address);
  }
}

static void cut(struct pool *pool, struct block *block, struct engine_memory *memory) {
  struct engine_allocation *chunk = memory->allocation = block->free_chunks;
  block->chunks_in_use++;
  if (!(block->free_chunks = chunk->next_free) && block->class != UNPOOLED)
    LIST_REMOVE(block, room_link);
  memory->address = chunk->range.begin;
  chunk->range.end = chunk->range.begin + memory->size;
  chunk->listed = chunk->is_programs = false;
  struct engine_statistics *counts = &pool->statistics;
  counts->allocations++;
  counts->requested += memory->size;
  counts->peak_in_use = greater(counts->peak_in_use, counts->in_use += memory->size);
}

/* A large request also takes a chunk of up to twice its size, so that sizes which vary still hit. */
static bool reuse(struct pool *pool, int class, struct engine_memory *memory) {
  const int last = class < FIRST_FINE_CLASS ? class : class + STEPS;
  for (; class != UNPOOLED && class <= last && class < CLASSES; class++) {
    struct block *block = LIST_FIRST(&pool->with_room[class]);
    if (!block) continue;
    if (!block->chunks_in_use) end_idleness(pool, block);
    pool->statistics.reused++;
    cut(pool, block, memory);
    return true;
  }
  return false;
}

/* A pool grows to at most one and a half times the most that was ever in use. */
static size_t idle_allowance(const struct pool *pool, size_t request, size_t block_size) {
  const struct engine_statistics *counts = &pool->statistics;
  const size_t peak = greater(counts->peak_in_use, counts->in_use + request);
  const size_t needed = counts->reserved - pool->idle_size + block_size;
  return greater(greater(peak + peak / 2, needed) - needed, ALWAYS_KEPT);
}

/* Returns false, with no fault, if the backend has no room. */
static bool grow(struct engine_call *call, struct engine_memory *memory, int class, size_t chunk,
                 size_t count) {
  struct engine *engine = call->engine;
  struct block *block = malloc(sizeof *block + count * sizeof *block->chunks);
  if (!block) return fail(call, ENGINE_NO_HOST_MEMORY, NULL);
  *block = (struct block){.size = chunk * count, .kind = memory->kind, .class = class};
  const int status =
      engine->setup.callbacks->reserve(call, block->kind, block->size, &block->address);
  if (status == ENGINE_NO_MEMORY || !callback_succeeded(call, status)) {
    free(block);
    return false;
  }
  while (count--) {
    block->chunks[count] = (struct engine_allocation){
        .range.begin = block->address + count * chunk, .block = block, block->free_chunks};
    block->free_chunks = &block->chunks[count];
  }
  struct pool *pool = &engine->pools[memory->kind];
  struct engine_statistics *counts = &pool->statistics;
  lock(engine);
  LIST_INSERT_HEAD(&pool->all, block, link);
  if (class != UNPOOLED) LIST_INSERT_HEAD(&pool->with_room[class], block, room_link);
  counts->peak_reserved = greater(counts->peak_reserved, counts->reserved += block->size);
  cut(pool, block, memory);
  unlock(engine);
  return true;
}

static bool refuse(struct engine_call *call, enum engine_status status,
                   const struct engine_memory *memory) {
  if (call->failed) return false;
  fail(call, status,
       &(struct engine_item){.begin = memory->host, .size = memory->size, .name = memory->name});
  call->fault.detail = memory->kind;
  return false;
}

static bool take(struct engine_call *call, struct engine_memory *memory) {
  struct engine *engine = call->engine;
  struct pool *pool = &engine->pools[memory->kind];
  const struct engine_pool_limits *limits = &engine->setup.pools[memory->kind];
  if (!limits->offered) return refuse(call, ENGINE_NO_SUCH_KIND, memory);
  size_t chunk = memory->size;
  const int class = chunk > limits->largest ? UNPOOLED : class_of(chunk, &chunk);
  lock(engine);
  if (reuse(pool, class, memory)) return unlock(engine), true;
  const size_t wanted = greater(limits->chunks_per_block, limits->smallest_block / chunk);
  const size_t count = class == UNPOOLED ? 1 : greater(wanted, 1);
  struct blocks surplus = {0};
  evict(pool, idle_allowance(pool, memory->size, chunk * count), &surplus);
  unlock(engine);
  unreserve(call, &surplus);
  if (!call->failed && grow(call, memory, class, chunk, count)) return true;
  if (call->failed) return false;

  lock(engine);
  for (int kind = 0; kind < ENGINE_KINDS; kind++)
    evict(&engine->pools[kind], 0, &surplus);
  unlock(engine);
  unreserve(call, &surplus);
  return (!call->failed && grow(call, memory, UNPOOLED, memory->size, 1)) ||
         refuse(call, ENGINE_NO_MEMORY, memory);
}

static bool list(struct engine_call *call, struct engine_memory *memory, bool is_programs) {
  struct engine_allocation *chunk = memory->allocation;
  lock(call->engine);
  const bool listed = chunk->listed =
      chunk->listed || range_insert(&call->engine->pools[memory->kind].listed, &chunk->range);
  chunk->is_programs = is_programs;
  unlock(call->engine);
  if (!listed) fail(call, ENGINE_NO_HOST_MEMORY, NULL), engine_give(call, memory);
  return listed;
}

bool engine_take(struct engine_call *call, struct engine_memory *memory) {
  return take(call, memory) && (memory->kind == ENGINE_DEVICE || list(call, memory, false));
}

bool engine_give(struct engine_call *call, struct engine_memory *memory) {
  struct engine *engine = call->engine;
  struct engine_allocation *chunk = memory->allocation;
  if (!chunk) return true;
  memory->allocation = NULL;
  struct block *block = chunk->block;
  struct pool *pool = &engine->pools[block->kind];
  struct blocks surplus = {0};
  lock(engine);
  if (chunk->listed) range_remove(&pool->listed, &chunk->range);
  pool->statistics.in_use -= chunk->range.end - chunk->range.begin;
  if (block->class == UNPOOLED) {
    retire(pool, block, &surplus);
  } else {
    if (!block->free_chunks) LIST_INSERT_HEAD(&pool->with_room[block->class], block, room_link);
    chunk->next_free = block->free_chunks;
    block->free_chunks = chunk;
    if (!--block->chunks_in_use) {
      TAILQ_INSERT_TAIL(&pool->idle, block, idle_link);
      pool->idle_size += block->size;
      evict(pool, engine->setup.pools[block->kind].size, &surplus);
    }
  }
  unlock(engine);
  unreserve(call, &surplus);
  return !call->failed;
}

/* Takes device memory if that needs no callback. */
static bool take_idle(struct engine *engine, struct engine_memory *memory) {
  size_t chunk = memory->size;
  if (memory->kind != ENGINE_DEVICE || chunk > engine->setup.pools[ENGINE_DEVICE].largest)
    return false;
  lock(engine);
  const bool found = reuse(&engine->pools[ENGINE_DEVICE], class_of(chunk, &chunk), memory);
  unlock(engine);
  return found;
}

bool allocate(struct engine_call *call, struct engine_memory *memory) {
  if (!has(call->engine, ENGINE_SEE_WORK)) return engine_take(call, memory);
  const uint64_t began = begin_step(call, memory->name);
  if (began && take_idle(call->engine, memory))
    return end_step(call, began, ENGINE_STEP_TAKE, memory->size, memory->name), true;
  if (CALL_BACK(call, memory, ENGINE_ALLOCATE, memory)) return true;
  engine_give(call, memory);
  return false;
}

void deallocate(struct engine_call *call, struct engine_allocation *chunk, uintptr_t host,
                const char *name) {
  const struct range *range = &chunk->range;
  struct engine_memory memory = {
      chunk->block->kind, range->end - range->begin, host, range->begin, name, chunk};
  const bool is_seen = name && has(call->engine, ENGINE_SEE_WORK);
  const uint64_t began = is_seen ? begin_step(call, name) : 0;
  if (is_seen && !began) CALL_BACK(call, memory, ENGINE_FREE, &memory);
  engine_give(call, &memory);
  if (began) end_step(call, began, ENGINE_STEP_GIVE, memory.size, name);
}

uintptr_t allocation_address(const struct engine_allocation *chunk) { return chunk->range.begin; }

uintptr_t engine_allocate(struct engine_call *call, enum engine_kind kind, size_t size) {
  struct engine_memory memory = {.kind = kind, .size = size, .name = ""};
  if (begin_call(call) && allocate(call, &memory)) list(call, &memory, true);
  return end_call(call) ? memory.address : 0;
}

/* Frees the program's first allocation of a kind that starts between two addresses, if any. */
static bool free_first(struct engine_call *call, int kind, uintptr_t from, uintptr_t last) {
  struct engine_allocation *chunk;
  lock(call->engine);
  const struct ranges *listed = &call->engine->pools[kind].listed;
  while ((chunk = (void *)range_at_or_after(listed, from)) && chunk->range.begin <= last &&
         !(chunk->is_programs && chunk->range.begin >= from))
    from = chunk->range.end;
  const bool found = chunk && chunk->range.begin <= last;
  if (found) chunk->is_programs = false;
  unlock(call->engine);
  if (found) deallocate(call, chunk, 0, "");
  return found;
}

bool engine_free(struct engine_call *call, uintptr_t address) {
  if (begin_call(call)) {
    int kind = 0;
    while (kind < ENGINE_KINDS && !free_first(call, kind, address, address))
      kind++;
    if (kind == ENGINE_KINDS)
      fail(call, ENGINE_NOT_ALLOCATED, &(struct engine_item){.begin = address});
  }
  return end_call(call);
}

void free_program_memory(struct engine_call *call) {
  for (int kind = 0; call->engine->pools && kind < ENGINE_KINDS; kind++)
    while (free_first(call, kind, 0, UINTPTR_MAX))
      ;
}

void release_pools(struct engine_call *call) {
  struct engine *engine = call->engine;
  lock(engine);
  struct pool *pools = engine->pools;
  engine->pools = NULL;
  unlock(engine);
  for (int kind = 0; pools && kind < ENGINE_KINDS; kind++) {
    ranges_clear(&pools[kind].listed, NULL);
    unreserve(call, &pools[kind].all);
  }
  free(pools);
}

uintptr_t engine_visible(struct engine *engine, uintptr_t begin, size_t size) {
  uintptr_t start = 0;
  lock(engine);
  for (int kind = ENGINE_HOST; engine->pools && kind < ENGINE_KINDS; kind++) {
    const struct range *range = range_at_or_after(&engine->pools[kind].listed, begin);
    if (range && range->begin <= begin && size <= range->end - begin) start = range->begin;
  }
  unlock(engine);
  return start;
}

void engine_get_statistics(struct engine *engine, enum engine_kind kind,
                           struct engine_statistics *statistics) {
  lock(engine);
  if (engine->pools) *statistics = engine->pools[kind].statistics;
  unlock(engine);
}

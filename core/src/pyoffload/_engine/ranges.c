/* Short sorted runs, and a sorted array of those. Both hold the keys themselves, so that a search
 * among 100,000 ranges misses the cache a few times, where a binary tree misses it a dozen. */
#include "internal.h"

enum { LONGEST_RUN = 64 };

/* Returns the index of the first of `count` keys that is above `address`, or `count`. */
static size_t first_above(const struct keyed *keys, size_t count, uintptr_t address) {
  size_t low = 0;
  while (count > 1) {
    const size_t half = count / 2;
    low += keys[low + half - 1].end <= address ? half : 0;
    count -= half;
  }
  return low + (count && keys[low].end <= address);
}

static bool insert_at(struct ranges *array, size_t index, struct keyed item) {
  if (array->count == array->capacity) {
    struct keyed *items = reallocarray(array->items, 2 * array->capacity + 2, sizeof item);
    if (!items) return false;
    array->items = items;
    array->capacity = 2 * array->capacity + 2;
  }
  memmove(array->items + index + 1, array->items + index, (array->count++ - index) * sizeof item);
  array->items[index] = item;
  return true;
}

static void remove_at(struct ranges *array, size_t index) {
  memmove(array->items + index, array->items + index + 1,
          (--array->count - index) * sizeof *array->items);
}

/* A run's key is that of its last range. The last run has the highest key, and may be empty. */
static size_t run_for(const struct ranges *runs, uintptr_t address) {
  return first_above(runs->items, runs->count - 1, address);
}

struct range *range_at_or_after(const struct ranges *runs, uintptr_t address) {
  if (!runs->count) return NULL;
  const struct ranges *run = runs->items[run_for(runs, address)].pointer;
  const size_t index = first_above(run->items, run->count, address);
  return index < run->count ? run->items[index].pointer : NULL;
}

/* Puts a new run before the one at `index`, and moves the first `count` ranges of that one to it. */
static bool split(struct ranges *runs, size_t index, size_t count) {
  struct ranges *full = count ? runs->items[index].pointer : NULL, *run = calloc(1, sizeof *run);
  struct keyed *items = count ? malloc(LONGEST_RUN * sizeof *items) : NULL;
  if (!run || (count && !items) ||
      !insert_at(runs, index, (struct keyed){count ? full->items[count - 1].end : 0, run})) {
    free(run), free(items);
    return false;
  }
  if (!count) return true;
  *run = (struct ranges){memcpy(items, full->items, count * sizeof *items), count, LONGEST_RUN};
  memmove(full->items, full->items + count, (full->count -= count) * sizeof *items);
  return true;
}

bool range_insert(struct ranges *runs, struct range *range) {
  if (!runs->count && !split(runs, 0, 0)) return false;
  const size_t index = run_for(runs, range->begin);
  struct ranges *run = runs->items[index].pointer;
  if (run->count == LONGEST_RUN)
    return split(runs, index, LONGEST_RUN / 2) && range_insert(runs, range);
  return insert_at(run, first_above(run->items, run->count, range->begin),
                   (struct keyed){range->end, range});
}

void range_remove(struct ranges *runs, const struct range *range) {
  const size_t index = run_for(runs, range->begin);
  struct ranges *run = runs->items[index].pointer;
  remove_at(run, first_above(run->items, run->count, range->begin));
  if (run->count) {
    runs->items[index].end = run->items[run->count - 1].end;
  } else if (index + 1 < runs->count) {
    free(run->items), free(run);
    remove_at(runs, index);
  }
}

void ranges_clear(struct ranges *runs, void (*release)(void *)) {
  for (size_t i = 0; i < runs->count; i++) {
    struct ranges *run = runs->items[i].pointer;
    for (size_t j = 0; release && j < run->count; j++)
      release(run->items[j].pointer);
    free(run->items), free(run);
  }
  free(runs->items);
  *runs = (struct ranges){0};
}

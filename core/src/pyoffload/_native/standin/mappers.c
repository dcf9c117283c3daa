/* Collects what a user-defined mapper pushes, which is several items for each array element. */
#include "standin.h"

#include <stdlib.h>

struct component {
  void *base, *begin;
  int64_t size, type;
  void *name;
};

/* The handle that a mapper is called with. openmp/_items.py supplies it, zeroed, and reads it. */
struct components {
  struct component *rows;
  word count, capacity;
};

int64_t __tgt_mapper_num_components(const struct components *list) { return list->count; }

void __tgt_push_mapper_component(struct components *list, void *base, void *begin, int64_t size,
                                 int64_t type, void *name) {
  if (list->count == list->capacity) {
    list->capacity = list->capacity ? 2 * list->capacity : 16;
    list->rows = reallocarray(list->rows, list->capacity, sizeof *list->rows);
    if (!list->rows) die("out of memory while running a user-defined mapper");
  }
  list->rows[list->count++] = (struct component){base, begin, size, type, name};
}

void pyoffload_free_components(struct components *list) { free(list->rows); }

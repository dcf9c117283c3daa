/* Turns a construct's map clauses into the engine's items, and runs its user-defined mappers. */
#include "standin.h"

#include <stdlib.h>
#include <string.h>

/* The handle that a mapper is called with. */
struct mapping {
  struct item_list *list;
  size_t first;
  const struct engine_item *whole;
};

typedef void mapper_function(struct mapping *, uintptr_t base, uintptr_t begin, int64_t size,
                             uint64_t type, const char *name);

static void grow(struct item_list *list) {
  const bool moves = list->items == list->first_items;
  list->items = reallocarray(moves ? NULL : list->items, list->capacity *= 2, sizeof *list->items);
  if (!list->items) die("out of memory for the items of a map clause");
  if (moves) memcpy(list->items, list->first_items, sizeof list->first_items);
}

static inline struct engine_item *append(struct item_list *list, uintptr_t base, uintptr_t begin,
                                         int64_t size, uint64_t type, const char *name) {
  if (list->count == list->capacity) grow(list);
  struct engine_item *item = &list->items[list->count++];
  item->base = base, item->begin = begin, item->size = size, item->type = type, item->name = name;
  return item;
}

static void append_part(struct item_list *list, struct engine_item part) {
  const uint64_t type = (part.type & ~(MAP_TARGET_PARAM | MAP_RETURN_PARAM)) | MAP_PART;
  append(list, part.base, part.begin, part.size, type, part.name);
}

int64_t __tgt_mapper_num_components(const struct mapping *mapping) {
  return mapping->list->count - mapping->first;
}

void __tgt_push_mapper_component(struct mapping *mapping, uintptr_t base, uintptr_t begin,
                                 int64_t size, uint64_t type, const char *name) {
  /* A mapper passes on only the direction of its clause, though the modifiers hold for it too. */
  const uint64_t inherited =
      MAP_ALWAYS | MAP_DELETE | MAP_CLOSE | MAP_HOLD | (type & MAP_PTR_AND_OBJ ? 0 : MAP_PRESENT);
  name = variable_first(name);
  if (is_unnamed(name)) name = mapping->whole->name;
  type |= mapping->whole->type & inherited;
  append_part(mapping->list, (struct engine_item){base, begin, size, type, .name = name});
}

void add_part(struct item_list *list, struct engine_item part, void *mapper) {
  if (mapper) {
    struct mapping mapping = {list, list->count, &part};
    ((mapper_function *)mapper)(&mapping, part.base, part.begin, part.size, part.type, part.name);
    if (list->count > mapping.first) return;
    part.size = 0;
  }
  append_part(list, part);
}

enum stride_problem list_items(struct item_list *list, const struct clauses *clauses) {
  list->items = list->first_items;
  list->count = list->types = 0;
  list->capacity = LENGTH(list->first_items);
  for (size_t i = 0; i < clauses->count; i++) {
    struct engine_item *item =
        append(list, WORD(clauses->bases[i]), WORD(clauses->begins[i]), clauses->sizes[i],
               clauses->types[i], clauses->names ? clauses->names[i] : NULL);
    list->types |= item->type;
    if (item->name) name_fortran_item(list);
    void *mapper = clauses->mappers && item->size ? clauses->mappers[i] : NULL;
    const bool is_strided = item->type & NON_CONTIGUOUS;
    if (!(mapper || is_strided) || item->size < 0 || item->type & (MAP_LITERAL | MAP_FIRSTPRIVATE))
      continue;
    const struct engine_item whole = *item;
    item->type |= MAP_WHOLE;
    if (!is_strided) add_part(list, whole, mapper);
    const enum stride_problem problem = is_strided ? add_runs(list, clauses, whole, mapper) : 0;
    if (problem) return problem;
  }
  return STRIDES_UNDERSTOOD;
}

void free_items(struct item_list *list) {
  if (list->items != list->first_items) free(list->items);
}

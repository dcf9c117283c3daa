/* Turns a strided section of `target update` into contiguous runs. */
#include "standin.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DIMENSIONS = 32 };

/* One subscript. Its stride is in bytes, and its start in the unit of the binary's ABI. */
struct dimension {
  int64_t start, length, stride;
};

struct layout {
  size_t count;
  int64_t offset, element_size;
};

static atomic_int registered_units;

void pyoffload_set_stride_units(int units) { registered_units = units; }

static enum stride_unit unit_of(const struct clauses *clauses) {
  const int units = registered_units;
  if (!(units & (units - 1))) return units;
  Dl_info binary; /* The map types are a constant of the binary that has the construct. */
  return FORWARD_AS("stride unit", WORD(dladdr(clauses->types, &binary) ? binary.dli_fname : ""));
}

/* Returns how many records come before the closing (0, 1, element size), or 0 if none closes.
 * The item's size should count them, but is the last dimension's bytes if its length varies. */
static size_t count_dimensions(const struct dimension *records, int64_t size) {
  for (int64_t count = 1; count <= MOST_DIMENSIONS; count++) {
    const struct dimension *closing = &records[count];
    if (closing->start == 0 && closing->length == 1 &&
        (size == count + 1 || size == closing[-1].length * closing->stride))
      return count;
  }
  return 0;
}

/* Reads the step of each subscript of a name such as ";grid[1:n:2][0:4];...", and counts them. */
static size_t read_steps(const char *name, int64_t steps[MOST_DIMENSIONS]) {
  size_t count = 0;
  int depth = 0, colons = 0;
  for (const char *at = name && *name ? name + 1 : ""; *at && *at != ';'; at++) {
    depth -= *at == ')' || *at == ']';
    if (*at == '[' && depth == 0 && count < MOST_DIMENSIONS) {
      steps[count++] = 1;
      colons = 0;
    } else if (*at == ':' && depth == 1 && count && ++colons == 2) {
      char *end;
      const long step = strtol(at + 1, &end, 10);
      if (step > 0 && end[strspn(end, " ")] == ']') steps[count - 1] = step;
    }
    depth += *at == '(' || *at == '[';
  }
  return count;
}

/* A stride is the step times the size of an element of its dimension, and clang gives neither. The
 * last dimension's is the element size. The other steps come only with debug information. */
static int64_t offset_of_start(const struct dimension *dimensions, size_t count, const char *name) {
  int64_t steps[MOST_DIMENSIONS], offset = dimensions[count - 1].start * dimensions[count].stride;
  const size_t known = read_steps(name, steps);
  for (size_t i = 0; i + 1 < count; i++) {
    const int64_t step = known + i >= count ? steps[known + i - count] : 1;
    offset += dimensions[i].start * (dimensions[i].stride / step);
  }
  return offset;
}

static struct layout layout_in_elements(const struct dimension *dimensions,
                                        const struct engine_item *section) {
  const size_t count = count_dimensions(dimensions, section->size);
  if (!count) return (struct layout){0};
  return (struct layout){count, offset_of_start(dimensions, count, section->name),
                         dimensions[count].stride};
}

/* Here the item's size does count the records, and the closing one is (0, element size, 1). */
static struct layout layout_in_bytes(const struct dimension *dimensions,
                                     const struct engine_item *section) {
  const int64_t count = section->size - 1;
  if (count < 1 || count > MOST_DIMENSIONS || dimensions[count].stride != 1)
    return (struct layout){0};
  struct layout layout = {count, 0, dimensions[count].length};
  for (int64_t i = 0; i < count; i++)
    layout.offset += dimensions[i].start;
  return layout;
}

static void add_each(struct item_list *list, const struct dimension *outer, size_t count,
                     struct engine_item run, void *mapper) {
  if (!count) return add_part(list, run, mapper);
  for (int64_t i = 0; i < outer->length; i++, run.begin += outer->stride)
    add_each(list, outer + 1, count - 1, run, mapper);
}

enum stride_problem add_runs(struct item_list *list, const struct clauses *clauses,
                             struct engine_item section, void *mapper) {
  const struct dimension *dimensions = POINTER(section.begin);
  const enum stride_unit unit = unit_of(clauses);
  if (unit == STRIDES_IN_NOTHING) return STRIDES_UNKNOWN_FORM;
  const struct layout layout = unit == STRIDES_IN_BYTES ? layout_in_bytes(dimensions, &section)
                                                        : layout_in_elements(dimensions, &section);
  size_t count = layout.count;
  if (!count) return STRIDES_UNKNOWN_FORM;
  const int64_t offset = layout.offset;
  uintptr_t origin = section.base;
  const uint64_t parent = section.type >> MEMBER_OF_SHIFT;
  if (section.type & MAP_PTR_AND_OBJ) {
    memcpy(&origin, POINTER(section.base), sizeof origin);
  } else if (parent) {
    /* The base is the struct's. Only the item that covers its members knows the array's. */
    size_t members = 0;
    for (size_t i = 0; i < clauses->count; i++)
      members += (uint64_t)clauses->types[i] >> MEMBER_OF_SHIFT == parent;
    if (members > 1 || parent > clauses->count) return STRIDES_AMBIGUOUS_MEMBER;
    origin = WORD(clauses->begins[parent - 1]) - offset;
  }
  struct engine_item run = {origin, origin + offset, layout.element_size,
                            section.type & (MAP_TO | MAP_FROM | MAP_PRESENT), .name = section.name};
  while (count && (dimensions[count - 1].stride == run.size || dimensions[count - 1].length == 1))
    run.size *= dimensions[--count].length;
  if (run.size) add_each(list, dimensions, count, run, mapper);
  return STRIDES_UNDERSTOOD;
}

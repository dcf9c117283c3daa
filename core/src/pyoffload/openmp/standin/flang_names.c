/* Flang names an item ";file;variable;line;column;;", where clang has the variable first. */
#include "standin.h"

#include <string.h>

/* The file's path is absolute, and no C expression starts with a slash. */
static bool is_flangs(const char *name) { return name && name[0] == ';' && name[1] == '/'; }

static const char *after_field(const char *field) { return strchrnul(field + !!*field, ';'); }

const char *variable_first(const char *name) { return is_flangs(name) ? after_field(name) : name; }

bool is_unnamed(const char *name) {
  return !name || !strncmp(name, ";unknown;", strlen(";unknown;"));
}

/* Else its copies would be counted as the array's. One that must be present fails by its name. */
static void rename_descriptor(struct item_list *list, const struct engine_item *data) {
  for (struct engine_item *item = list->items; item < data; item++)
    if ((item->name == data->name || is_unnamed(item->name)) && item->base == data->base &&
        !(item->type & (MAP_PTR_AND_OBJ | MAP_PRESENT)))
      item->name = "array descriptors"; /* Also in _engine/items.py. */
}

/* Flang names the descriptor of an array and not its data, but gives both one place. */
void name_fortran_item(struct item_list *list) {
  struct engine_item *item = &list->items[list->count - 1];
  if (!is_flangs(item->name)) return;
  item->name = after_field(item->name);
  if (item->type & MAP_LITERAL) return;
  for (const struct engine_item *other = item; is_unnamed(item->name) && other-- > list->items;)
    if (!is_unnamed(other->name) && !strcmp(after_field(other->name), after_field(item->name)))
      item->name = other->name;
  if (item->type & MAP_PTR_AND_OBJ) rename_descriptor(list, item);
}

/* A construct's own location has no file. Its items name theirs, which for a variable of another
   file's module is that module's .mod. Returns the likeliest, or null if this is not Fortran. */
const char *name_with_fortran_file(const struct clauses *clauses) {
  const char *found = NULL;
  for (size_t i = 0; clauses->names && i < clauses->count; i++) {
    if (!is_flangs(clauses->names[i])) continue;
    found = clauses->names[i];
    const char *end = after_field(found);
    if (end - found < 4 || strncmp(end - 4, ".mod", 4)) break;
  }
  return found;
}

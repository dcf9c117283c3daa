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

/* Flang names the descriptor of an array and not its data, but gives both one place. */
void name_fortran_item(struct item_list *list) {
  struct engine_item *item = &list->items[list->count - 1];
  if (!is_flangs(item->name)) return;
  item->name = after_field(item->name);
  if (!is_unnamed(item->name) || item->type & MAP_LITERAL) return;
  for (const struct engine_item *earlier = item; earlier-- > list->items;) {
    if (!is_unnamed(earlier->name) &&
        !strcmp(after_field(earlier->name), after_field(item->name))) {
      item->name = earlier->name;
      return;
    }
  }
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

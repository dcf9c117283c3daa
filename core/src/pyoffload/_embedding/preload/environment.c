/* Puts the preload back into a child's environment that has lost it. */
#include "preload.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "PYOFFLOAD_RUN_"

/* Copies, since the program may clear its own environment. */
static char **settings;
static size_t setting_count;

/* The lists that must hold our part. Only a folder with a space in its name needs the second. */
static struct list {
  const char *variable, *setting, *ours;
} lists[] = {{"LD_PRELOAD", PREFIX "PRELOAD", NULL}, {"LD_LIBRARY_PATH", PREFIX "FOLDER", NULL}};
enum { LISTS = sizeof lists / sizeof *lists };

static bool has_name(const char *variable, const char *name) {
  const size_t length = strcspn(name, "=");
  return !strncmp(variable, name, length) && variable[length] == '=';
}

static const char *value_in(char *const *environment, const char *name) {
  const char *value = NULL; /* The loader goes by the last. */
  for (; environment && *environment; environment++)
    if (has_name(*environment, name)) value = strchr(*environment, '=') + 1;
  return value;
}

static size_t length_of(char *const *environment) {
  size_t count = 0;
  while (environment && environment[count])
    count++;
  return count;
}

__attribute__((constructor)) static void remember_settings(void) {
  if (!(settings = calloc(length_of(environ) + 1, sizeof *settings))) return;
  for (char **variable = environ; variable && *variable; variable++)
    if (!strncmp(*variable, PREFIX, strlen(PREFIX)) &&
        (settings[setting_count] = strdup(*variable)))
      setting_count++;
  for (int i = 0; i < LISTS; i++)
    lists[i].ours = value_in(settings, lists[i].setting);
  pyoffload_keep_settings(settings);
}

static bool lacks_ours(char *const *environment, const struct list *list) {
  const char *theirs = value_in(environment, list->variable);
  return list->ours && !(theirs && strstr(theirs, list->ours));
}

bool needs_repair(char *const *environment) {
  const char *leave = value_in(environment, "PYOFFLOAD_LEAVE_RUN");
  if (leave && !strcmp(leave, "1")) return false;
  return lacks_ours(environment, &lists[0]) || lacks_ours(environment, &lists[1]);
}

struct repair room_for_repair(char *const *environment) {
  struct repair room = {1, 1};
  if (!needs_repair(environment)) return room;
  room.variables += length_of(environment) + setting_count + LISTS;
  for (const struct list *list = lists; list < lists + LISTS; list++) {
    const char *theirs = value_in(environment, list->variable);
    if (list->ours)
      room.text += strlen(list->variable) + strlen(theirs ? theirs : "") + strlen(list->ours) + 3;
  }
  return room;
}

static bool is_replaced(char *const *environment, const char *variable) {
  for (const struct list *list = lists; list < lists + LISTS; list++)
    if (has_name(variable, list->variable)) return lacks_ours(environment, list);
  return false;
}

char *const *repaired(char *const *environment, char **variables, char *text) {
  if (!needs_repair(environment)) return environment;
  char **next = variables;
  for (char *const *variable = environment; variable && *variable; variable++)
    if (!is_replaced(environment, *variable)) *next++ = *variable;
  for (size_t i = 0; i < setting_count; i++)
    if (!value_in(environment, settings[i])) *next++ = settings[i];
  for (const struct list *list = lists; list < lists + LISTS; list++) {
    if (!lacks_ours(environment, list)) continue;
    const char *theirs = value_in(environment, list->variable);
    *next++ = text;
    text = stpcpy(stpcpy(text, list->variable), "=");
    if (theirs && *theirs) text = stpcpy(stpcpy(text, theirs), ":");
    text = stpcpy(text, list->ours) + 1;
  }
  *next = NULL;
  return variables;
}

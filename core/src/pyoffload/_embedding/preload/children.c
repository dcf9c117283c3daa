/* Each of libc's ways to start a program, so that the program starts with the preload. */
#include "preload.h"

#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef char *const *strings;

int execveat(int, const char *, strings, strings, int); /* Declared from glibc 2.34 on. */

static struct {
  __typeof__(execve) *execve, *execvpe;
  __typeof__(fexecve) *fexecve;
  __typeof__(execveat) *execveat;
  __typeof__(posix_spawn) *spawn, *spawnp;
} libc;

/* Early, because dlsym is not safe between a fork and an exec. */
__attribute__((constructor)) static void find_libc(void) {
  if (libc.spawnp) return;
  libc.execve = NEXT(execve);
  libc.execvpe = NEXT(execvpe);
  libc.fexecve = NEXT(fexecve);
  libc.execveat = NEXT(execveat);
  libc.spawn = NEXT(posix_spawn);
  libc.spawnp = NEXT(posix_spawnp);
}

#define REPAIR(environment)                                                                        \
  find_libc();                                                                                     \
  const struct repair room = room_for_repair(environment);                                         \
  char *variables[room.variables], text[room.text];                                                \
  environment = repaired(environment, variables, text)

int execve(const char *path, strings arguments, strings environment) {
  REPAIR(environment);
  examine_program(path, false, arguments);
  pyoffload_prepare_exec();
  return libc.execve(path, arguments, environment);
}

int execvpe(const char *name, strings arguments, strings environment) {
  REPAIR(environment);
  examine_program(name, true, arguments);
  pyoffload_prepare_exec();
  return libc.execvpe(name, arguments, environment);
}

int fexecve(int file, strings arguments, strings environment) {
  REPAIR(environment);
  pyoffload_prepare_exec();
  return libc.fexecve(file, arguments, environment);
}

int execveat(int folder, const char *path, strings arguments, strings environment, int flags) {
  REPAIR(environment);
  pyoffload_prepare_exec();
  if (libc.execveat) return libc.execveat(folder, path, arguments, environment, flags);
  errno = ENOSYS;
  return -1;
}

int posix_spawn(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, strings arguments, strings environment) {
  REPAIR(environment);
  examine_program(path, false, arguments);
  return libc.spawn(child, path, actions, attributes, arguments, environment);
}

int posix_spawnp(pid_t *child, const char *name, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, strings arguments, strings environment) {
  REPAIR(environment);
  examine_program(name, true, arguments);
  return libc.spawnp(child, name, actions, attributes, arguments, environment);
}

/* The rest would reach libc's own execve directly. */
int execv(const char *path, strings arguments) { return execve(path, arguments, environ); }
int execvp(const char *name, strings arguments) { return execvpe(name, arguments, environ); }

static int exec_list(__typeof__(execve) *exec, const char *name, const char *first, va_list rest,
                     bool ends_with_environment) {
  size_t count = 0;
  va_list counted;
  va_copy(counted, rest);
  for (const char *word = first; word; word = va_arg(counted, const char *))
    count++;
  va_end(counted);
  char *arguments[count + 1];
  arguments[0] = (char *)first;
  for (size_t i = 1; i <= count; i++)
    arguments[i] = va_arg(rest, char *);
  return exec(name, arguments, ends_with_environment ? va_arg(rest, strings) : environ);
}

#define LIST_FORM(symbol, exec, ends_with_environment)                                             \
  int symbol(const char *name, const char *first, ...) {                                           \
    va_list rest;                                                                                  \
    va_start(rest, first);                                                                         \
    const int result = exec_list(exec, name, first, rest, ends_with_environment);                  \
    va_end(rest);                                                                                  \
    return result;                                                                                 \
  }

LIST_FORM(execl, execve, false)
LIST_FORM(execle, execve, true)
LIST_FORM(execlp, execvpe, false)

static void write_word(FILE *line, const char *word) {
  fputs(" '", line);
  for (; *word; word++)
    *word == '\'' ? fputs("'\\''", line) : fputc(*word, line);
  fputc('\'', line);
}

static bool is_in(strings environment, const char *variable) {
  while (environment && *environment && *environment != variable)
    environment++;
  return environment && *environment;
}

/* These two take no environment, and other threads may be reading the process's. So their shell
   makes the repair, and becomes another. Returns null where the command will do as it is. */
static char *repaired_command(const char *command) {
  if (!command || !needs_repair(environ)) return NULL;
  strings environment = environ;
  REPAIR(environment);
  char *result = NULL;
  size_t size;
  FILE *line = open_memstream(&result, &size);
  if (!line) return NULL;
  fputs("export", line);
  for (; *environment; environment++)
    if (!is_in(environ, *environment)) write_word(line, *environment);
  fputs("; exec /bin/sh -c", line);
  write_word(line, command);
  write_word(line, "sh"); /* $0 */
  fclose(line);
  return result;
}

int system(const char *command) {
  char *replacement = repaired_command(command);
  const int status = NEXT(system)(replacement ? replacement : command);
  free(replacement);
  return status;
}

FILE *popen(const char *command, const char *mode) {
  char *replacement = repaired_command(command);
  FILE *stream = NEXT(popen)(replacement ? replacement : command, mode);
  free(replacement);
  return stream;
}

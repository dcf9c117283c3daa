/* Finds the functions that this library stands in front of, and watches files. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include "host.h"

#include <dlfcn.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct search {
  size_t skipped;
  char path[4096];
};

static int name_library(struct dl_phdr_info *library, size_t size, void *given) {
  struct search *search = given;
  (void)size;
  return search->skipped--
             ? 0
             : snprintf(search->path, sizeof search->path, "%s", library->dlpi_name) + 1;
}

static bool is_ours(void *function) {
  Dl_info theirs, ours;
  return dladdr(function, &theirs) && dladdr(is_ours, &ours) && theirs.dli_fbase == ours.dli_fbase;
}

void *hidden_function(const char *name, bool required) {
  void *function = dlsym(RTLD_NEXT, name);
  /* A library that was opened with RTLD_LOCAL keeps its libomp or MPI out of that search. */
  for (size_t index = 0; !function; index++) {
    struct search search = {.skipped = index};
    if (!dl_iterate_phdr(name_library, &search)) break;
    void *library = *search.path ? dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (library && (function = dlsym(library, name)) && is_ours(function)) function = NULL;
    if (library && !function) dlclose(library);
    dlerror();
  }
  if (function || !required) return function;
  dprintf(STDERR_FILENO, "pyoffload: error: the program called %s, which no library has\n", name);
  abort();
}

/* Checksums show most writes that have no hook, but not one of the bytes that were there before. */
static ssize_t filled(void *buffer, ssize_t size, uintptr_t site) {
  if (size > 0) shadow_host_wrote((uintptr_t)buffer, size, site);
  return size;
}

ssize_t read(int file, void *buffer, size_t size) {
  return filled(buffer, NEXT(read)(file, buffer, size), CALLER);
}

ssize_t pread(int file, void *buffer, size_t size, off_t offset) {
  return filled(buffer, NEXT(pread)(file, buffer, size, offset), CALLER);
}

ssize_t pread64(int file, void *buffer, size_t size, off64_t offset) {
  return filled(buffer, NEXT(pread64)(file, buffer, size, offset), CALLER);
}

size_t fread(void *buffer, size_t size, size_t count, FILE *file) {
  count = NEXT(fread)(buffer, size, count, file);
  filled(buffer, size * count, CALLER);
  return count;
}

size_t __fread_chk(void *buffer, size_t room, size_t size, size_t count, FILE *file) {
  count = NEXT(__fread_chk)(buffer, room, size, count, file);
  filled(buffer, size * count, CALLER);
  return count;
}

size_t fwrite(const void *buffer, size_t size, size_t count, FILE *file) {
  if (sees_host) check_host_read((uintptr_t)buffer, size * count, CALLER);
  return NEXT(fwrite)(buffer, size, count, file);
}

/* With _FORTIFY_SOURCE the compiler calls these, where it would otherwise call a hook. An allocator
 * may call them too, so they must not look for the hidden function. */
_Noreturn void __chk_fail(void);

void *__memset_chk(void *target, int value, size_t size, size_t room) {
  if (size > room) __chk_fail();
  filled(target, size, CALLER);
  return memset(target, value, size);
}

#define COPIES(name)                                                                               \
  void *name(void *target, const void *source, size_t size, size_t room) {                         \
    if (size > room) __chk_fail();                                                                 \
    filled(target, size, CALLER);                                                                  \
    return memmove(target, source, size);                                                          \
  }

COPIES(__memcpy_chk)
COPIES(__memmove_chk)

/* Only the format tells how much each conversion stores, so its whole variable gets the benefit. */
static int scanned(int count, va_list targets) {
  for (int i = 0; i < count; i++) {
    const uintptr_t target = (uintptr_t)va_arg(targets, void *);
    if (host_lacks(target)) forget_results_at(target);
  }
  return count;
}

#define SCANS(name, scan, source, ...)                                                             \
  int name(__VA_ARGS__, ...) {                                                                     \
    int scan(void *, const char *, va_list);                                                       \
    va_list targets, again;                                                                        \
    va_start(targets, format);                                                                     \
    va_copy(again, targets);                                                                       \
    const int count = scanned(NEXT(scan)((void *)source, format, targets), again);                 \
    va_end(again);                                                                                 \
    va_end(targets);                                                                               \
    return count;                                                                                  \
  }
/* The C library's headers rename each function after the standard that the program asks for. */
#define ALL_SCANS(prefix)                                                                          \
  SCANS(prefix##scanf, prefix##vfscanf, stdin, const char *format)                                 \
  SCANS(prefix##fscanf, prefix##vfscanf, file, FILE *file, const char *format)                     \
  SCANS(prefix##sscanf, prefix##vsscanf, text, const char *text, const char *format)

ALL_SCANS(__isoc99_)
ALL_SCANS(__isoc23_)

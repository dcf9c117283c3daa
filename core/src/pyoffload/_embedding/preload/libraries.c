/* Gets on with the program's other libraries. */
#include "preload.h"

#include <string.h>

/* A shared AddressSanitizer ends the program unless it is loaded first, lest another malloc hide
   its own. The preload has none. The program's own defaults, if it has any, come before these. */
__attribute__((no_sanitize("address"))) const char *__asan_default_options(void) {
  return "verify_asan_link_order=0";
}

typedef void *opener(const char *path, int mode);

/* Refuses a second libpython, whose references would be bound to the first one's variables. */
__attribute__((noinline)) static opener *checked_opener(const char *path, int mode) {
  opener *open = NEXT(dlopen);
  if (!path || mode & RTLD_NOLOAD || strncmp(basename(path), "libpython3.", 11) ||
      !strcmp(basename(path), "libpython3.so") || !pyoffload_has_embedded_python())
    return open;
  void *loaded = open(path, RTLD_LAZY | RTLD_NOLOAD);
  if (!loaded) pyoffload_refuse_second_python();
  dlclose(loaded);
  return open;
}

/* The call must be a jump: dlopen finds the caller's run path by its return address. */
#ifdef __clang__
#define JUMP __attribute__((musttail)) return
#else
#define JUMP return
__attribute__((optimize("O2", "optimize-sibling-calls"), no_sanitize("address", "undefined")))
#endif
void *dlopen(const char *path, int mode) { JUMP checked_opener(path, mode)(path, mode); }

/* What `pyoffload run` preloads in front of libc. It is a library of its own, because only a symbol
   with no version can stand in for one of libc's, and the stand-in's all have LLVM's. */
#pragma once

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>

#include "../native/embedding.h"

#define PRIVATE __attribute__((visibility("hidden")))

/* The function that ours hides. */
#define NEXT(name)                                                                                 \
  ({                                                                                               \
    static void *_Atomic next;                                                                     \
    if (!next) next = dlsym(RTLD_NEXT, #name);                                                     \
    (__typeof__(name) *)next;                                                                      \
  })

/* environment.c. Nothing here allocates, because a child of vfork calls it. */
struct repair {
  size_t variables, text; /* The room that `repaired` needs, which is at least 1 of each. */
};

PRIVATE bool needs_repair(char *const *environment);
PRIVATE struct repair room_for_repair(char *const *environment);
PRIVATE char *const *repaired(char *const *environment, char **variables, char *text);

/* programs.c */
PRIVATE void examine_program(const char *name, bool search, char *const *arguments);

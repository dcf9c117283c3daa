/* The software libcuda's exports. Each passes its arguments, as words, to `dispatch` in entry.py,
 * in the process's own Python or in one that is started for the purpose. Only each thread's stack
 * of contexts is kept here, since a real driver's costs next to nothing. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t Word;
enum { INVALID_VALUE = 1, DEINITIALIZED = 4, INVALID_CONTEXT = 201, DEPTH = 64 };

int (*software_cuda_dispatch)(const char *name, Word context, const Word *arguments);
bool software_cuda_watches_contexts, software_cuda_is_idle;

static int (*is_initialized)(void);
static _Thread_local Word stack[DEPTH];
static _Thread_local int depth;

static void *python(const char *name) {
  void *function = dlsym(RTLD_DEFAULT, name);
  if (function) return function;
  fprintf(stderr, "software libcuda: no %s: %s\n", name, dlerror());
  abort();
}

/* Python's import lock makes this safe to repeat. A lock of ours could deadlock with the GIL. */
static void start(void) {
  if (!dlsym(RTLD_DEFAULT, "Py_IsInitialized"))
    dlopen(getenv("SOFTWARE_CUDA_LIBPYTHON"), RTLD_NOW | RTLD_GLOBAL);
  is_initialized = (int (*)(void))python("Py_IsInitialized");
  if (!is_initialized()) {
    ((void (*)(int))python("Py_InitializeEx"))(0);
    ((void *(*)(void))python("PyEval_SaveThread"))();
  }
  const int state = ((int (*)(void))python("PyGILState_Ensure"))();
  if (((int (*)(const char *))python("PyRun_SimpleString"))(getenv("SOFTWARE_CUDA_START"))) abort();
  ((void (*)(int))python("PyGILState_Release"))(state);
}

static int forward(const char *name, const Word *arguments) {
  if (!is_initialized || !software_cuda_dispatch) start();
  if (!is_initialized()) return DEINITIALIZED; /* A client's destructor outlived Python. */
  return software_cuda_dispatch(name, depth ? stack[depth - 1] : 0, arguments);
}

/* An idle driver drops work, so that a benchmark sees only what its client costs. */
#define EXPORT(name, is_work)                                                                    \
  int name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j,       \
           Word k) {                                                                             \
    if (is_work && software_cuda_is_idle) return 0;                                              \
    return forward(#name, (Word[]){a, b, c, d, e, f, g, h, i, j, k});                            \
  }
#include "exports.h"

static int watched(const char *name) {
  return software_cuda_watches_contexts ? forward(name, NULL) : 0;
}

int cuCtxGetCurrent(Word *context) {
  *context = depth ? stack[depth - 1] : 0;
  return 0;
}

int cuCtxSetCurrent(Word context) {
  if (depth) depth--;
  if (context) stack[depth++] = context;
  return 0;
}

int cuCtxPushCurrent_v2(Word context) {
  const int status = context && depth < DEPTH ? watched(__func__) : INVALID_VALUE;
  if (!status) stack[depth++] = context;
  return status;
}

int cuCtxPopCurrent_v2(Word *context) {
  if (!depth) return INVALID_CONTEXT;
  depth--;
  if (context) *context = stack[depth];
  return watched(__func__);
}

static int unsupported(void) { return 801; }

/* Clients ask for every name of their CUDA version at once, and fail if one is missing. */
int cuGetProcAddress_v2(const char *name, void **function, int version, Word flags, int *found) {
  (void)version, (void)flags;
  Dl_info self;
  char newer[256];
  snprintf(newer, sizeof newer, "%s_v2", name);
  dladdr((void *)unsupported, &self);
  void *library = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  if (!(*function = dlsym(library, newer)) && !(*function = dlsym(library, name)))
    *function = (void *)unsupported;
  if (found) *found = 0;
  return 0;
}

/* Calls into the program's libomp, which the stand-in cannot link to: it is built without one. */
#include "standin.h"

#include <dlfcn.h>
#include <unistd.h>

/* libomp's kmp_depend_info. */
struct dependence {
  void *address;
  size_t length;
  uint8_t flags;
};

static void *find_libomp(void) {
  Dl_info owner;
  void *function = dlsym(RTLD_DEFAULT, "__kmpc_global_thread_num");
  /* A library opened with RTLD_LOCAL keeps its libomp out of the global scope. */
  const char *names[] = {function && dladdr(function, &owner) ? owner.dli_fname : "libomp.so.5",
                         "libomp.so", "libiomp5.so"};
  void *library = NULL;
  for (size_t i = 0; i < LENGTH(names) && !library; i++)
    library = dlopen(names[i], RTLD_LAZY | RTLD_NOLOAD);
  return library;
}

static void *_Atomic libomp;

/* Its threads outlive the library that brought it in, so it must never be unloaded. */
void hold_libomp(void) {
  if (!libomp) libomp = find_libomp();
}

/* Returns null while the process has no libomp. */
void *libomp_function(const char *name) {
  static char *empty[] = {NULL};
  if (!environ) environ = empty; /* After clearenv. libomp would crash on null as it starts. */
  hold_libomp();
  return libomp ? dlsym(libomp, name) : NULL;
}

static struct ident here = {{0, 2, 0, 22}, ";unknown;unknown;0;0;;"};

void wait_for_tasks(void) {
  int (*thread_number)(struct ident *) = libomp_function("__kmpc_global_thread_num");
  int (*wait)(struct ident *, int) = libomp_function("__kmpc_omp_taskwait");
  if (thread_number && wait) wait(&here, thread_number(&here));
}

void wait_for_dependences(int count, void *records) {
  if (count <= 0) return;
  int (*thread_number)(struct ident *) = libomp_function("__kmpc_global_thread_num");
  void (*wait)(struct ident *, int, int, void *, int, void *) =
      libomp_function("__kmpc_omp_wait_deps");
  if (!thread_number || !wait)
    die("task dependences need LLVM's libomp, which is not in the process; link with -fopenmp");
  wait(&here, thread_number(&here), count, records, 0, NULL);
}

void wait_for_depobjs(int count, void *const *depobjs) {
  for (int i = 0; i < count; i++) {
    /* The record before the first holds their number. libomp gets copies, since it edits them. */
    const struct dependence *records = depobjs[i];
    for (word j = 0; j < WORD(records[-1].address); j++) {
      struct dependence copy = records[j];
      wait_for_dependences(1, &copy);
    }
  }
}

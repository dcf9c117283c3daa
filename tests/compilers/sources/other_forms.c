// Preloaded, it changes a program's launches as a compiler that we do not know might have them.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct arguments {
  int32_t version, count;
  void *bases;
  int64_t **begins, *sizes, *types;
};

int __tgt_target_kernel(void *ident, int64_t device, int teams, int threads, void *region,
                        struct arguments *a) {
  const char *change = getenv("CHANGE");
  int64_t types[a->count];
  a->types = memcpy(types, a->types, sizeof types);
  if (!strcmp(change, "type")) types[0] |= 0x40000;
  if (!strcmp(change, "version")) a->version = 4;
  for (int i = 0; i < a->count; i++)
    if (types[i] == 0x800 && !strcmp(change, "step")) a->begins[i][3] = 2;
  if (!strncmp(change, "omp", 3)) ((void (*)(void))dlsym(RTLD_DEFAULT, change))();
  __typeof__(__tgt_target_kernel) *launch = dlsym(RTLD_NEXT, __func__);
  return launch(ident, device, teams, threads, region, a);
}

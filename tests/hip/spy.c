/* Stands between the backend and the real HIP, to count its calls and to fail some. spy.py
 * puts a FORWARD for each function that the backend declares in the place of exports.h. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct spied {
  atomic_int calls, successes;
  /* The calls from the first to the last, counted from 1, return the status and do nothing. */
  int first_failure, last_failure, status;
};

static void *real(const char *name) { return dlsym(dlopen(REAL_HIP, RTLD_NOW), name); }

/* Gives the first GPU the processor in SPY_HIP_PROCESSOR. The offset is that of gcnArchName. */
static void pretend(const char *function, char *properties, int ordinal) {
  if (strcmp(function, "hipGetDevicePropertiesR0600") || ordinal) return;
  const char *processor = getenv("SPY_HIP_PROCESSOR");
  if (processor) strcpy(properties + 1160, processor);
}

/* No function has more arguments than these, or a floating-point one. */
typedef uintptr_t w;
#define PARAMETERS w a, w b, w c, w d, w e, w f, w g, w h, w i, w j, w k
#define FORWARD(name)                                                                \
  struct spied spied_##name;                                                         \
  w name(PARAMETERS) {                                                               \
    struct spied *spied = &spied_##name;                                             \
    const int number = ++spied->calls;                                               \
    if (number >= spied->first_failure && number <= spied->last_failure)             \
      return spied->status;                                                          \
    const w result = ((w(*)(PARAMETERS))real(#name))(a, b, c, d, e, f, g, h, i, j, k); \
    spied->successes += !(int)result;                                                \
    pretend(#name, (char *)a, b);                                                   \
    return result;                                                                   \
  }
#include "exports.h"

int hipRuntimeGetVersion(int *version) {
  const char *pretended = getenv("SPY_HIP_VERSION");
  if (!pretended) return ((int (*)(int *))real("hipRuntimeGetVersion"))(version);
  *version = atoi(pretended);
  return 0;
}

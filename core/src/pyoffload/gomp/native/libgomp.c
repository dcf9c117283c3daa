/* Tells the releases of libgomp apart, and says why regions stay on the host under some. */
#include "gomp.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_SERVED = 12, NEWEST_SERVED = 14 };

/* Newest first: a function that a release was the first to have, and its GOMP_VERSION. */
static const struct {
  int release;
  const char *function;
  unsigned interface;
} RELEASES[] = {
    {15, "omp_get_uid_from_device", 3},
    {14, "GOMP_add_alloc", 3},
    {13, "omp_in_explicit_task", 2},
    {12, "GOMP_teams4", 1},
};

static struct libgomp *_Atomic known, *_Atomic served;

struct libgomp *served_libgomp(void) { return served; }

static struct libgomp *describe(void *handle, const char *path) {
  struct libgomp *libgomp = calloc(1, sizeof *libgomp);
  if (!libgomp) die("out of memory while examining %s", path);
  libgomp->path = path;
  libgomp->handle = handle;
  for (size_t i = 0; i < LENGTH(RELEASES) && !libgomp->release; i++)
    if (dlsym(handle, RELEASES[i].function)) libgomp->release = RELEASES[i].release;
  return libgomp;
}

/* Returns null if `code` is no libgomp's. One that is found stays loaded. */
struct libgomp *libgomp_at(const void *code) {
  Dl_info owner, definer;
  void *handle = dladdr(code, &owner) ? dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  if (!handle) return NULL;
  if (!dladdr(dlsym(handle, "GOMP_offload_register"), &definer) ||
      definer.dli_fbase != owner.dli_fbase) {
    dlclose(handle);
    return NULL;
  }
  for (;;) {
    struct libgomp *first = known;
    for (struct libgomp *each = first; each; each = each->next)
      if (each->handle == handle) return each;
    struct libgomp *new = describe(handle, owner.dli_fname);
    new->next = first;
    if (atomic_compare_exchange_strong(&known, &first, new)) return new;
    free(new);
  }
}

unsigned interface_version(const struct libgomp *libgomp) {
  for (size_t i = 0; libgomp && i < LENGTH(RELEASES); i++)
    if (libgomp->release == RELEASES[i].release) return RELEASES[i].interface;
  return 1;
}

bool is_served_release(const struct libgomp *libgomp) {
  return libgomp && libgomp->release >= OLDEST_SERVED && libgomp->release <= NEWEST_SERVED;
}

/* Called once for each libgomp, as it counts its devices for good. */
bool accept_libgomp(struct libgomp *libgomp) {
  struct libgomp *none = NULL;
  refresh_binaries();
  if (libgomp->release < OLDEST_SERVED)
    libgomp->refusal = "is older than GCC 12's";
  else if (libgomp->release > NEWEST_SERVED)
    libgomp->refusal = "is newer than GCC 14's";
  else if (!has_binaries())
    libgomp->refusal = "counted its devices before any code that offloads was loaded";
  else if (!atomic_compare_exchange_strong(&served, &none, libgomp))
    libgomp->refusal = "is the second libgomp to offload in this process";
  return !libgomp->refusal;
}

/* Has it load its plugins now, as the construct that comes next would. */
void count_devices(struct libgomp *libgomp) {
  if (libgomp->has_counted) return;
  int (*count)(void) = dlsym(libgomp->handle, "omp_get_num_devices");
  const int found = count ? count() : 0;
  if (!atomic_exchange(&libgomp->has_counted, true) && libgomp == served &&
      found < offered_devices())
    pyoffload_warn("%s has room for one type of device, so it has only the first %d of %d",
                   libgomp->path, found, offered_devices());
}

static bool policy_is(const char *policy) {
  const char *text = getenv("OMP_TARGET_OFFLOAD");
  return text && !strncasecmp(text + strspn(text, " \t"), policy, strlen(policy));
}

void refuse_region(struct libgomp *libgomp, const struct binary *binary) {
  if (libgomp->has_warned || policy_is("disabled")) return;
  char reason[1024];
  snprintf(reason, sizeof reason,
           "%s uses %s, which %s; pyoffload serves one libgomp, of GCC 12 to 14 and built with "
           "offloading as Debian's is, so put such a one in LD_PRELOAD, and load the code that "
           "offloads before asking for devices",
           binary && *binary->path ? binary->path : program_invocation_name, libgomp->path,
           libgomp->refusal ? libgomp->refusal : "was built to load no plugin");
  if (policy_is("mandatory")) die("OMP_TARGET_OFFLOAD is mandatory, but %s", reason);
  if (atomic_exchange(&libgomp->has_warned, true)) return;
  pyoffload_warn("offload regions run on the host, because %s", reason);
  pyoffload_record_escape();
}

/* Finds the loaded binaries that offload. Without an offload compiler GCC registers nothing, so
   they are known by what they import. */
#include "gomp.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_GAP = 1 << 16 };

struct record {
  struct binary binary;
  unsigned long seen;
  struct hidden_function functions[MOST_HIDDEN_FUNCTIONS];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct binary *_Atomic binaries;
static atomic_ulong changes, scanned;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }

__attribute__((constructor)) static void survive_forks(void) {
  pthread_atfork(take_lock, drop_lock, drop_lock);
}

struct binary *pyoffload_gomp_binaries(void) { return binaries; }
bool has_binaries(void) { return binaries; }

bool has_loaded_libraries(void) {
  for (const struct binary *each = binaries; each; each = each->next)
    if (*each->path && !each->unloaded) return true;
  return false;
}

struct binary *binary_at(const void *address) {
  for (struct binary *each = binaries; each; each = each->next)
    if ((uintptr_t)address - each->begin < each->end - each->begin && !each->unloaded) return each;
  return NULL;
}

void note_unloaded(void *library) {
  struct binary *binary = binary_at(library);
  if (!binary || !*binary->path) return;
  binary->unloaded = true;
  if (!program_is_ending()) changes++; /* At exit it stays in memory, and its data stays mapped. */
}

static bool starts_with(const char *name, const char *prefix) {
  return !strncmp(name, prefix, strlen(prefix));
}

static bool imports_offloading(uintptr_t bias, const ElfW(Dyn) * tags) {
  const ElfW(Sym) *symbols = NULL;
  const char *names = NULL;
  const uint32_t *hash = NULL;
  size_t names_size = 0;
  for (const ElfW(Dyn) *tag = tags; tag->d_tag != DT_NULL; tag++) {
    /* The loader has added the bias, unless the table is read-only. */
    void *address = POINTER(tag->d_un.d_ptr + (tag->d_un.d_ptr < bias ? bias : 0));
    if (tag->d_tag == COPY_TAG) return false;
    if (tag->d_tag == DT_SYMTAB) symbols = address;
    if (tag->d_tag == DT_STRTAB) names = address;
    if (tag->d_tag == DT_STRSZ) names_size = tag->d_un.d_val;
    if (tag->d_tag == DT_HASH || (tag->d_tag == DT_GNU_HASH && !hash)) hash = address;
  }
  if (!symbols || !names || !hash) return false;
  /* The second word counts all symbols or, in GNU's table, those before the first that is defined.
     With none defined it says nothing, but then the names follow the symbols. */
  const bool is_empty = hash[1] <= 1 && (uintptr_t)(names - (const char *)symbols) < LARGEST_GAP;
  const size_t count = is_empty ? (names - (const char *)symbols) / sizeof *symbols : hash[1];
  bool needs_libgomp = false;
  for (const ElfW(Dyn) *tag = tags; tag->d_tag != DT_NULL; tag++)
    needs_libgomp |= tag->d_tag == DT_NEEDED && starts_with(names + tag->d_un.d_val, "libgomp");
  for (const ElfW(Sym) *symbol = symbols; symbol < symbols + count; symbol++) {
    const char *name = names + symbol->st_name;
    if (symbol->st_shndx != SHN_UNDEF || symbol->st_name >= names_size) continue;
    if (starts_with(name, "GOACC_") || starts_with(name, "GOMP_target") ||
        starts_with(name, "GOMP_offload_") ||
        (needs_libgomp && (starts_with(name, "acc_") || starts_with(name, "omp_target_"))))
      return true;
  }
  return false;
}

static int examine(struct dl_phdr_info *object, size_t size, void *scan) {
  (void)size;
  struct binary found = {.begin = UINTPTR_MAX, .bias = object->dlpi_addr};
  const ElfW(Dyn) *tags = NULL;
  for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
       at++) {
    const uintptr_t begin = found.bias + at->p_vaddr;
    if (at->p_type == PT_DYNAMIC) tags = POINTER(begin);
    if (at->p_type == PT_LOAD && begin < found.begin) found.begin = begin;
    if (at->p_type == PT_LOAD) found.end = begin + at->p_memsz;
  }
  struct record *record = (struct record *)binary_at(POINTER(found.begin));
  if (record && strcmp(record->binary.path, object->dlpi_name)) record = NULL;
  if (!record && tags && imports_offloading(found.bias, tags)) {
    if (!(record = calloc(1, sizeof *record)) || !(found.path = strdup(object->dlpi_name)))
      die("out of memory while examining %s", object->dlpi_name);
    found.next = binaries;
    record->binary = found;
    binaries = &record->binary;
    changes++;
  }
  if (record) record->seen = *(unsigned long *)scan;
  return 0;
}

static int count_loads(struct dl_phdr_info *object, size_t size, void *count) {
  (void)size;
  *(unsigned long *)count = object->dlpi_adds + object->dlpi_subs;
  return 1;
}

unsigned long refresh_binaries(void) {
  unsigned long scan = 0;
  dl_iterate_phdr(count_loads, &scan);
  /* At exit a library that has been finalised is still listed, and must not be taken for new. */
  if (scan == scanned || (scanned && program_is_ending())) return changes;
  take_lock();
  dl_iterate_phdr(examine, &scan);
  for (struct binary *each = binaries; each; each = each->next)
    if (!each->unloaded && ((struct record *)each)->seen != scan) each->unloaded = true, changes++;
  scanned = scan;
  drop_lock();
  return changes;
}

static void *defined_for(const char *library, const char *name) {
  void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  void *function = handle ? dlsym(handle, name) : NULL;
  if (handle) dlclose(handle);
  return function;
}

/* As the loader would search: the global scope, and then what the caller was opened with. */
static void *next_definition(const char *name, const void *caller) {
  Dl_info unused;
  struct link_map *owner;
  void *function = dlsym(RTLD_NEXT, name);
  if (!function && dladdr1(caller, &unused, (void **)&owner, RTLD_DL_LINKMAP) && *owner->l_name)
    function = defined_for(owner->l_name, name);
  if (!function && served_libgomp()) function = dlsym(served_libgomp()->handle, name);
  if (!function) function = defined_for("libgomp.so.1", name);
  if (!function) die("%s was called, but no libgomp has it; link with -fopenacc or -fopenmp", name);
  return function;
}

const struct hidden_function *hidden_function(int index, const char *name, const void *caller) {
  static struct record others; /* libgomp itself, and the callers of those who leave by a jump. */
  struct record *record = (struct record *)binary_at(caller);
  struct hidden_function *function = &(record ? record : &others)->functions[index];
  if (!function->address) {
    void *address = next_definition(name, caller);
    function->libgomp = libgomp_at(address);
    function->address = address;
  }
  return function;
}

/* GCC's GPU images are not executed, so libgomp must not hear of them. Python finds them in the
   file. From GCC 13 on, `image` starts with the binary's requirements. */
EXPORTED void GOMP_offload_register_ver(unsigned version, const void *table, int type,
                                        const uintptr_t *image) {
  (void)table, (void)type;
  refresh_binaries();
  struct binary *binary = binary_at(image);
  if (binary && version >> 16 > 1) binary->requirements = *image;
}

EXPORTED void GOMP_offload_unregister_ver(void) {}

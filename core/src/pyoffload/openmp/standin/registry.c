/* Queues registrations for Python. They arrive under the loader's lock, where running Python can
   deadlock, and they are copied because the library may be gone by the time Python looks. */
#include "standin.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { ENTRY_VERSION = 1, KIND_OPENMP = 1, FLAG_REQUIRES = 0x10 };

struct device_image {
  const char *start, *end, *entries, *entries_end;
};

struct descriptor {
  int32_t image_count;
  const struct device_image *images;
  const char *entries, *entries_end;
};

/* The two layouts of an entry. A row of _native/abis.py names its own by the size. */
struct short_entry {
  void *address;
  const char *name;
  uint64_t size;
  uint32_t flags, data;
};

struct long_entry {
  uint64_t zero;
  uint16_t version, kind;
  uint32_t flags;
  void *address;
  const char *name;
  uint64_t size, data;
  void *spare;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct change *_Atomic changes;
static atomic_int registered;
static atomic_long total;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }

__attribute__((constructor)) static void survive_forks(void) {
  pthread_atfork(take_lock, drop_lock, drop_lock);
}

bool registry_has_changes(void) { return changes != NULL; }
bool registry_is_empty(void) { return registered == 0; }
bool registry_was_used(void) { return total > 0; }
long registry_total(void) { return total; }

static void *allocated(size_t count, size_t size) {
  void *memory = calloc(count + 1, size);
  if (!memory) die("out of memory while registering device images");
  return memory;
}

static char *copied(const char *bytes, size_t size) {
  return memcpy(allocated(size, 1), bytes, size);
}

static void add_entry(struct change *change, void *address, const char *name, word size, word flags,
                      word data) {
  change->entries[change->entry_count++] =
      (struct offload_entry){WORD(address), copied(name, strlen(name)), size, flags, data};
}

/* The new layout starts with a zero, but so does an old `requires` record. */
static bool has_old_layout(const struct short_entry *first) {
  return first->address || (first->size == 0 && first->flags == FLAG_REQUIRES);
}

static void copy_entries(struct change *change, const char *at, const char *end) {
  change->entries =
      allocated((end - at) / sizeof(struct short_entry), sizeof(struct offload_entry));
  if (at < end && has_old_layout((const void *)at)) {
    change->entry_size = sizeof(struct short_entry);
    for (const struct short_entry *entry = (const void *)at; (const char *)entry < end; entry++)
      add_entry(change, entry->address, entry->name, entry->size, entry->flags, entry->data);
    return;
  }
  if (at < end) change->entry_size = sizeof(struct long_entry);
  for (const struct long_entry *entry = (const void *)at; (const char *)entry < end; entry++) {
    if (entry->version > ENTRY_VERSION) {
      change->unknown_version = entry->version;
      return;
    }
    if (entry->kind == KIND_OPENMP)
      add_entry(change, entry->address, entry->name, entry->size, entry->flags, entry->data);
  }
}

static void discard(struct change *change) {
  for (size_t i = 0; i < change->image_count; i++)
    free(change->images[i].bytes);
  for (size_t i = 0; i < change->entry_count; i++)
    free(change->entries[i].name);
  free(change->images);
  free(change->entries);
  free(change->path);
  free(change->soname);
  free(change);
}

/* Appends `change`, unless it cancels a registration that Python has not seen. */
static void enqueue(struct change *change) {
  take_lock();
  struct change *previous = NULL, *at = changes;
  while (at && (change->path || !at->path || at->seen || at->descriptor != change->descriptor)) {
    previous = at;
    at = at->next;
  }
  struct change *successor = at ? at->next : change;
  if (previous)
    previous->next = successor;
  else
    changes = successor;
  drop_lock();
  if (at) {
    discard(at);
    discard(change);
  }
}

/* Returns the name under which a binary asked the loader for libomptarget, or "". */
static const char *needed_soname(const struct link_map *binary) {
  ElfW(Addr) strings = 0;
  for (const ElfW(Dyn) *tag = binary->l_ld; tag->d_tag != DT_NULL; tag++)
    if (tag->d_tag == DT_STRTAB) strings = tag->d_un.d_ptr;
  if (strings < binary->l_addr) strings += binary->l_addr; /* A read-only table is not relocated. */
  for (const ElfW(Dyn) *tag = binary->l_ld; tag->d_tag != DT_NULL; tag++) {
    const char *name = (const char *)strings + tag->d_un.d_val;
    if (tag->d_tag == DT_NEEDED && !strncmp(name, "libomptarget.so", strlen("libomptarget.so")))
      return name;
  }
  return "";
}

/* A binary's constructors make this call, once for each source file, before they register it. */
static _Thread_local uint64_t requirements;

void __tgt_register_requires(int64_t flags) { requirements |= flags; }

void __tgt_register_lib(const struct descriptor *descriptor) {
  Dl_info owner;
  struct link_map *binary;
  const bool found = dladdr1(descriptor, &owner, (void **)&binary, RTLD_DL_LINKMAP);
  const char *path = found ? owner.dli_fname : "the program";
  const char *soname = found ? needed_soname(binary) : "";
  struct change *change = allocated(0, sizeof *change);
  change->descriptor = WORD(descriptor);
  change->path = copied(path, strlen(path));
  change->soname = copied(soname, strlen(soname));
  change->requirements = requirements;
  requirements = 0;
  change->image_count = descriptor->image_count;
  change->images = allocated(descriptor->image_count, sizeof(struct image));
  for (int32_t i = 0; i < descriptor->image_count; i++) {
    const struct device_image *image = &descriptor->images[i];
    word size = image->end - image->start;
    change->images[i] = (struct image){copied(image->start, size), size};
  }
  copy_entries(change, descriptor->entries, descriptor->entries_end);
  hold_libomp();
  total++;
  registered++;
  enqueue(change);
}

void __tgt_unregister_lib(const struct descriptor *descriptor) {
  /* At exit the library stays in memory, and other threads may still be launching its regions. */
  if (!process_is_exiting()) {
    struct change *change = allocated(0, sizeof *change);
    change->descriptor = WORD(descriptor);
    enqueue(change);
  }
  registered--;
  close_if_exiting();
}

/* A change stays queued until Python has acted on it, so that no other thread overtakes it. */
struct change *pyoffload_first_change(void) {
  take_lock();
  struct change *first = changes;
  if (first) first->seen = true;
  drop_lock();
  return first;
}

void pyoffload_drop_first_change(void) {
  take_lock();
  struct change *first = changes;
  changes = first->next;
  drop_lock();
  discard(first);
}

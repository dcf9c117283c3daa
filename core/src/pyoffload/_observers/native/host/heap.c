/* Remembers the blocks that malloc gives out, and notices the release of mapped memory.
 *
 * A block has one slot, by its size class and its address. A block that takes another's slot makes
 * that one unknown, which costs a check and never causes a finding. So nothing here locks. */
#include "host.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIZE_CLASSES = 44, SLOTS = 1 << 15 };

bool pyoffload_is_serving(void) __attribute__((weak));

static struct shadow_block blocks[SIZE_CLASSES][SLOTS];

static struct {
  __typeof__(malloc) *malloc;
  __typeof__(calloc) *calloc;
  __typeof__(realloc) *realloc;
  __typeof__(free) *free;
  __typeof__(malloc_usable_size) *usable_size;
} next;

/* Returns false to the allocations of dlsym itself, which does without. */
static bool find_allocator(void) {
  static THREAD_LOCAL volatile bool searching;
  if (LIKELY(__atomic_load_n(&next.free, __ATOMIC_ACQUIRE))) return true;
  if (searching) return false;
  searching = true;
  next.malloc = dlsym(RTLD_NEXT, "malloc");
  next.calloc = dlsym(RTLD_NEXT, "calloc");
  next.realloc = dlsym(RTLD_NEXT, "realloc");
  /* An allocator that lacks this function would get libc's. */
  void *usable_size = dlsym(RTLD_NEXT, "malloc_usable_size");
  Dl_info one, other;
  if (dladdr(usable_size, &one) && dladdr(next.malloc, &other) && one.dli_fbase == other.dli_fbase)
    next.usable_size = usable_size;
  __atomic_store_n(&next.free, dlsym(RTLD_NEXT, "free"), __ATOMIC_RELEASE);
  searching = false;
  return true;
}

static size_t room_of(void *block) {
  return block && next.usable_size ? next.usable_size(block) : 0;
}

/* Blocks of one class lie at least 2 to its power apart, and span less than twice that. */
static struct shadow_block *slot_of(uintptr_t begin, size_t room) {
  const unsigned size_class = (63 - __builtin_clzl(room)) % SIZE_CLASSES;
  return &blocks[size_class][(begin >> size_class) % SLOTS];
}

static void *remember(void *block, size_t size) {
  const uintptr_t begin = (uintptr_t)block;
  /* The runtime's own blocks would only take the program's slots. */
  const size_t room = pyoffload_is_serving && pyoffload_is_serving() ? 0 : room_of(block);
  if (room) *slot_of(begin, room) = (struct shadow_block){begin, begin + size};
  return block;
}

static void forget(uintptr_t begin, size_t room) {
  if (room && slot_of(begin, room)->begin == begin) slot_of(begin, room)->begin = 0;
}

struct shadow_block shadow_heap_block(uintptr_t address) {
  for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++) {
    for (size_t back = 0; back <= 2; back++) {
      const struct shadow_block block =
          blocks[size_class][((address >> size_class) - back) % SLOTS];
      /* Two threads that share a slot can leave the ends of different blocks in it. */
      const bool is_whole = block.begin && block.end - block.begin < (size_t)2 << size_class;
      if (is_whole && block.begin <= address && address < block.end) return block;
    }
  }
  return (struct shadow_block){0};
}

bool shadow_is_memory(uintptr_t begin, size_t size) {
  const size_t lead = begin % getpagesize();
  return msync((void *)(begin - lead), size + lead, MS_ASYNC) == 0 || errno != ENOMEM;
}

void *malloc(size_t size) { return find_allocator() ? remember(next.malloc(size), size) : NULL; }

void *calloc(size_t count, size_t size) {
  return find_allocator() ? remember(next.calloc(count, size), count * size) : NULL;
}

void *realloc(void *block, size_t size) {
  if (!find_allocator()) return NULL;
  const uintptr_t begin = (uintptr_t)block;
  const size_t room = room_of(block);
  forget(begin, room);
  void *moved = next.realloc(block, size);
  if ((uintptr_t)moved != begin && (moved || !size)) note_release(begin, room, CALLER);
  return remember(moved, size);
}

void free(void *block) {
  if (!block || !find_allocator()) return;
  const size_t room = room_of(block);
  forget((uintptr_t)block, room);
  note_release((uintptr_t)block, room, CALLER);
  next.free(block);
}

void *aligned_alloc(size_t alignment, size_t size) {
  return find_allocator() ? remember(NEXT(aligned_alloc)(alignment, size), size) : NULL;
}

void *memalign(size_t alignment, size_t size) {
  return find_allocator() ? remember(NEXT(memalign)(alignment, size), size) : NULL;
}

int posix_memalign(void **block, size_t alignment, size_t size) {
  const int error = find_allocator() ? NEXT(posix_memalign)(block, alignment, size) : ENOMEM;
  if (!error) remember(*block, size);
  return error;
}

int munmap(void *begin, size_t size) {
  note_release((uintptr_t)begin, size, CALLER);
  return NEXT(munmap)(begin, size);
}

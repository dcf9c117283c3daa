/* Makes the shadow, and keeps its table of regions. The lock is never held across a callback. */
#include "host.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SIZE_CLASSES = 48, SMALLEST_CLASS = 6, QUARANTINE = 64 };
enum { MOST_ENDED = 256, ENDED_BYTES_ALWAYS_KEPT = 1 << 20 };

TAILQ_HEAD(region_list, shadow_region);

struct shadow_callbacks callbacks;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int descriptor;
static struct stat identity;
static struct registry {
  uintptr_t frontier;
  struct region_list live, ended, idle[SIZE_CLASSES];
  size_t idle_count[SIZE_CLASSES], ended_count, live_bytes, ended_bytes, peak_bytes;
} registry;

static size_t rounded_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

static bool still_has_file(void) {
  struct stat now;
  return !fstat(descriptor, &now) && now.st_dev == identity.st_dev && now.st_ino == identity.st_ino;
}

/* A child has none of its parent's devices, and must not write to their shadow. */
static void leave_to_parent(void) {
  lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  struct shadow *inherited = shadow;
  shadow = NULL;
  thread.in_flight = NULL;
  if (!inherited) return;
  munmap(inherited, inherited->size);
  if (still_has_file()) close(descriptor);
}

static int create(uint32_t poison) {
  /* Below the devices' arenas, and above where sanitizers keep their own shadow. */
  const size_t space = (size_t)2 << (63 - __builtin_clzl(getauxval(AT_RANDOM)));
  const size_t size = space / 128;
  const int first = memfd_create("pyoffload-shadow", MFD_CLOEXEC);
  if (first < 0) return errno;
  /* A standard stream that the program has closed must stay closed. */
  descriptor = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(first);
  struct shadow *made = MAP_FAILED;
  if (!ftruncate(descriptor, size) && !fstat(descriptor, &identity))
    made = mmap((void *)(space / 16 * 3), size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
                descriptor, 0);
  if (made == MAP_FAILED) {
    const int error = errno;
    close(descriptor);
    return error;
  }
  madvise(made, size, MADV_DONTDUMP);
  made->size = size, made->poison = poison;
  registry = (struct registry){.frontier = (uintptr_t)(made + 1)};
  TAILQ_INIT(&registry.live);
  TAILQ_INIT(&registry.ended);
  for (size_t i = 0; i < SIZE_CLASSES; i++)
    TAILQ_INIT(&registry.idle[i]);
  __atomic_store_n(&shadow, made, __ATOMIC_RELEASE);
  return 0;
}

int shadow_open(const struct shadow_callbacks *given, uint32_t poison) {
  static atomic_flag watches_forks = ATOMIC_FLAG_INIT;
  if (!atomic_flag_test_and_set(&watches_forks)) pthread_atfork(NULL, NULL, leave_to_parent);
  pthread_mutex_lock(&lock);
  callbacks = *given;
  const int error = shadow ? 0 : create(poison);
  pthread_mutex_unlock(&lock);
  return error;
}

bool shadow_share(uint32_t device, struct shadow_settings *settings) {
  if (!still_has_file()) return false;
  char self[16] = ""; /* Not getpid, whose number another namespace's /proc may not know. */
  if (readlink("/proc/self", self, sizeof self - 1) < 0) return false;
  *settings = (struct shadow_settings){.address = (uintptr_t)shadow, .device = device};
  snprintf(settings->path, sizeof settings->path, "/proc/%s/fd/%d", self, descriptor);
  return shadow->sees_kernels = true;
}

bool shadow_sees_host(void) { return sees_host; }

/* Locked. A region keeps the layout of its size class through all its uses. */
static struct shadow_region *take_region(size_t positions) {
  const unsigned size_class = 64 - __builtin_clzl((positions - 1) | ((1 << SMALLEST_CLASS) - 1));
  if (size_class >= SIZE_CLASSES) return NULL;
  const size_t capacity = (size_t)1 << size_class, pages = capacity / PAGE + 4;
  const size_t unit = capacity < PAGE ? 64 : (size_t)getpagesize();
  const uintptr_t begin = rounded_up(registry.frontier, 64);
  const uintptr_t cells =
      rounded_up(begin + sizeof(struct shadow_region) + 2 * pages * sizeof(struct page), unit);
  const uintptr_t end = rounded_up(cells + 2 * capacity, unit);
  const bool full = end > (uintptr_t)shadow + shadow->size;
  struct shadow_region *region = TAILQ_FIRST(&registry.idle[size_class]);
  if (region && (full || registry.idle_count[size_class] >
                             QUARANTINE * PAGE / larger(capacity / 256, PAGE))) {
    TAILQ_REMOVE(&registry.idle[size_class], region, link);
    registry.idle_count[size_class]--;
    return region;
  }
  if (full) return NULL;
  registry.frontier = end;
  region = (struct shadow_region *)begin;
  region->size_class = size_class;
  region->host_pages = (struct page *)(region + 1);
  region->device_pages = region->host_pages + pages;
  region->cells = (cell *)cells;
  region->host_sums = (uint16_t *)(cells + capacity);
  region->device_sums = (uint8_t *)(cells + capacity + capacity / 2);
  return region;
}

/* Locked. Enters one side's pages into the table, with `guards` more at each end. */
static size_t link_pages(struct shadow_region *region, struct page *pages, uint32_t side,
                         uintptr_t begin, size_t guards) {
  const uintptr_t end = begin + region->mapping.size;
  struct page *page = pages;
  for (uintptr_t at = (begin / PAGE - guards) * PAGE; at < end + guards * PAGE;
       at += PAGE, page++) {
    const uintptr_t first = larger(at, begin), last = smaller(at + PAGE, end);
    const size_t position = first < last ? first - begin + region->first : 0;
    struct page *_Atomic *chain = chain_of(table_start(side), at);
    *page = (struct page){.begin = first < last ? first : at,
                          .size = first < last ? last - first : 0,
                          .position = (char *)region->cells + position,
                          .next = *chain,
                          .region = region};
    atomic_store_explicit(chain, page, memory_order_release);
  }
  return page - pages;
}

static void unlink_pages(struct page *pages, size_t *count, uint32_t side) {
  for (struct page *page = pages; page < pages + *count; page++) {
    struct page *_Atomic *link = chain_of(table_start(side), page->begin);
    while (*link != page)
      link = &(*link)->next;
    atomic_store_explicit(link, page->next, memory_order_release);
  }
  *count = 0;
}

/* Locked. */
static void drop(struct shadow_region *region) {
  unlink_pages(region->host_pages, &region->host_page_count, HOST);
  unlink_pages(region->device_pages, &region->device_page_count, region->mapping.device);
  TAILQ_REMOVE(region->ended ? &registry.ended : &registry.live, region, link);
  *(region->ended ? &registry.ended_bytes : &registry.live_bytes) -= region->mapping.size;
  registry.ended_count -= region->ended;
  const size_t size = (size_t)2 << region->size_class;
  if (size < 2 * PAGE || madvise(region->cells, size, MADV_REMOVE)) memset(region->cells, 0, size);
  TAILQ_INSERT_TAIL(&registry.idle[region->size_class], region, link);
  registry.idle_count[region->size_class]++;
}

#define FOR_EACH_REGION(region, list)                                                              \
  for (struct shadow_region *region = TAILQ_FIRST(list), *following;                               \
       region && (following = TAILQ_NEXT(region, link), true); region = following)

static void drop_ended_in(uintptr_t begin, size_t size) {
  FOR_EACH_REGION(region, &registry.ended)
    if (region->mapping.host < begin + size && begin < region->mapping.host + region->mapping.size)
      drop(region);
}

/* Ended regions may add an eighth to the most that was ever mapped. The oldest go first. */
static void limit_ended(void) {
  const size_t room = larger(registry.peak_bytes / 8 * 9, ENDED_BYTES_ALWAYS_KEPT);
  while (registry.ended_count > MOST_ENDED ||
         (registry.ended_count && registry.live_bytes + registry.ended_bytes > room))
    drop(TAILQ_FIRST(&registry.ended));
}

struct shadow_region *shadow_track(const struct shadow_mapping *mapping) {
  const size_t first = mapping->host % WORD;
  pthread_mutex_lock(&lock);
  drop_ended_in(mapping->host, mapping->size);
  struct shadow_region *region = take_region(first + mapping->size);
  if (region) {
    region->mapping = *mapping;
    region->first = first, region->end = first + mapping->size;
    region->written = region->ended = region->is_unmapped = false;
    region->freed_at = 0;
    region->stack_owner = NULL;
    if (!mapping->is_too_long)
      region->host_page_count = link_pages(region, region->host_pages, HOST, mapping->host, 0);
    region->device_page_count = link_pages(region, region->device_pages, mapping->device,
                                           mapping->address, mapping->origin == SHADOW_MAPPED);
    TAILQ_INSERT_TAIL(&registry.live, region, link);
    registry.live_bytes += mapping->size;
    registry.peak_bytes = larger(registry.peak_bytes, registry.live_bytes);
    limit_ended();
  }
  pthread_mutex_unlock(&lock);
  if (region) set_initial_state(region);
  return region;
}

struct shadow_region *shadow_region_at(uint32_t device, uintptr_t address) {
  struct shadow_region *found = NULL;
  pthread_mutex_lock(&lock);
  FOR_EACH_PAGE(page, table_start(device), address)
    if (address - page->begin < page->size) found = page->region;
  pthread_mutex_unlock(&lock);
  return found;
}

/* Returns the call of this thread's whose variable lies at an address, or 0 if there is none. */
static unsigned depth_of_owner(uintptr_t address) {
  static THREAD_LOCAL uintptr_t stack_end;
  pthread_attr_t attributes;
  if (!stack_end && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    void *stack;
    size_t size;
    pthread_attr_getstack(&attributes, &stack, &size);
    pthread_attr_destroy(&attributes);
    stack_end = (uintptr_t)stack + size;
  }
  if (address < (uintptr_t)&attributes || address >= stack_end) return 0;
  unsigned depth = thread.depth;
  while (depth > 1 && thread.depth - depth < FRAME_COUNT - 1 &&
         thread.frames[(depth - 1) % FRAME_COUNT] <= address)
    depth--;
  return depth;
}

void shadow_unmapped(struct shadow_region *region) { region->is_unmapped = true; }

void shadow_untrack(struct shadow_region *region, bool may_be_read) {
  const bool stays = may_be_read && sees_host && !region->freed_at && keep_only_losses(region);
  const unsigned depth = stays ? depth_of_owner(region->mapping.host) : 0;
  pthread_mutex_lock(&lock);
  if (stays) {
    unlink_pages(region->device_pages, &region->device_page_count, region->mapping.device);
    TAILQ_REMOVE(&registry.live, region, link);
    TAILQ_INSERT_TAIL(&registry.ended, region, link);
    registry.live_bytes -= region->mapping.size, registry.ended_bytes += region->mapping.size;
    registry.ended_count++;
    region->ended = true;
    region->stack_owner = depth ? &thread : NULL, region->stack_depth = depth;
    thread.owning_depth = larger(thread.owning_depth, depth);
    limit_ended();
  } else {
    drop(region);
  }
  pthread_mutex_unlock(&lock);
}

void shadow_forget_device(uint32_t device) {
  pthread_mutex_lock(&lock);
  FOR_EACH_REGION(region, &registry.live)
    if (region->mapping.device == device) drop(region);
  FOR_EACH_REGION(region, &registry.ended)
    if (region->mapping.device == device) drop(region);
  /* Each device uses other pages of the table. */
  if (shadow && TAILQ_EMPTY(&registry.live) && TAILQ_EMPTY(&registry.ended))
    madvise(shadow->table, sizeof shadow->table, MADV_REMOVE);
  pthread_mutex_unlock(&lock);
}

/* The thread's innermost call is returning. */
void forget_returned_frames(void) {
  thread.owning_depth = 0;
  if (!shadow) return;
  pthread_mutex_lock(&lock);
  FOR_EACH_REGION(region, &registry.ended) {
    if (region->stack_owner != &thread) continue;
    if (region->stack_depth >= thread.depth)
      drop(region);
    else
      thread.owning_depth = larger(thread.owning_depth, region->stack_depth);
  }
  pthread_mutex_unlock(&lock);
}

/* The program gives host memory back. Python may be the caller, so it hears of a finding later. */
void note_release(uintptr_t begin, size_t size, uintptr_t site) {
  if (!shadow || !(registry.live_bytes || registry.ended_count)) return;
  const int error = errno;
  bool has_ended_region = false;
  const uintptr_t end = begin + smaller(size, (size_t)TABLE_SIZE * PAGE);
  for (uintptr_t at = begin; at < end; at += within_page(at, end)) {
    FOR_EACH_PAGE(page, table_start(HOST), at) {
      struct shadow_region *region = span_in(page, at, within_page(at, end)).region;
      has_ended_region |= region && region->ended;
      if (!region || region->ended || region->freed_at) continue;
      region->freed_at = site;
      if (!region->is_unmapped) report(SHADOW_FREED, region, region->first, site, 0);
    }
  }
  if (has_ended_region) {
    pthread_mutex_lock(&lock);
    drop_ended_in(begin, size);
    pthread_mutex_unlock(&lock);
  }
  errno = error;
}

size_t shadow_list_written(uint32_t device, struct shadow_region **list, size_t room) {
  size_t count = 0;
  pthread_mutex_lock(&lock);
  FOR_EACH_REGION(region, &registry.live) {
    if (!region->written || region->mapping.device != device || count == room) continue;
    region->written = false;
    list[count++] = region;
  }
  pthread_mutex_unlock(&lock);
  return count;
}

// Allocations, and the check of each access against them.
//
// On a checked device an address lies in an inaccessible reservation, between two guards, and the
// bytes lie elsewhere. So the host cannot use the address, and it still names its allocation for a
// long time after that is freed.
#include "internal.h"

#include <search.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GUARD = 1 << 20, HUGE_PAGE = 2 << 20 };

typedef struct Allocation {
  u64 low, high; // With the guards.
  u64 padding;
  ptx_region region;
} Allocation;

static int compare(const void *left, const void *right) {
  const Allocation *a = left, *b = right;
  return a->high <= b->low ? -1 : b->high <= a->low;
}

static Allocation *around(ptx_device *device, u64 address) {
  Allocation key = {.low = address, .high = address + 1};
  Allocation **found = tfind(&key, &device->allocations, compare);
  return found ? *found : NULL;
}

static ptx_region usable(const Allocation *a) {
  ptx_region region = a->region;
  region.begin += a->padding, region.data += a->padding, region.size -= a->padding;
  return region;
}

static bool is_reserved(const Allocation *a) { return a->low != a->region.begin; }

static void release_bytes(Allocation *a) {
  ptx_region *region = &a->region;
  if (is_reserved(a) && region->kind == PTX_HOST_VISIBLE)
    mmap(region->data, region->size, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  else
    free(region->data);
  region->freed = true;
}

static void destroy(void *allocation) {
  Allocation *a = allocation;
  if (!a->region.freed) release_bytes(a);
  if (is_reserved(a)) munmap((void *)a->low, a->high - a->low);
  free(a);
}

static bool provide(Allocation *a, bool checked, u64 alignment) {
  ptx_region *region = &a->region;
  if (checked) {
    u64 length = region->size + 2 * GUARD + alignment;
    void *low = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (low == MAP_FAILED) return false;
    a->low = (u64)low, a->high = a->low + length;
    region->begin = (a->low + GUARD + alignment - 1) & -alignment;
    if (region->kind == PTX_HOST_VISIBLE) {
      region->data = (u8 *)region->begin;
      return !mprotect(region->data, region->size, PROT_READ | PROT_WRITE);
    }
  }
  bool huge = region->size >= 2 * HUGE_PAGE && alignment <= HUGE_PAGE;
  if (posix_memalign((void **)&region->data, huge ? HUGE_PAGE : alignment, region->size))
    return false;
  if (huge) madvise(region->data, region->size, MADV_HUGEPAGE);
  if (!checked) a->low = region->begin = (u64)region->data, a->high = a->low + region->size;
  return true;
}

void ptx_fill(u8 *data, u64 size, const u8 *pattern, u64 pattern_size) {
  u64 done = size < pattern_size ? size : pattern_size, step = done;
  memcpy(data, pattern, done);
  while (done < size) {
    if (step < 32768) step = done; // Then the source stays in the cache.
    u64 part = size - done < step ? size - done : step;
    memcpy(data + done, data, part);
    done += part;
  }
}

u64 ptx_allocate(ptx_device *device, u64 size, u64 alignment, enum ptx_memory kind) {
  // The system would promise more than it has, and then kill the process that uses it.
  if (size > (u64)sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE)) return 0;
  Allocation *a = calloc(1, sizeof *a);
  if (!a) return 0;
  a->region = (ptx_region){.size = size ? size : 1, .kind = kind};
  bool done = provide(a, device->checked, alignment);
  if (done) {
    if (device->checked) ptx_fill(a->region.data, size, (u8 *)&device->poison, 4);
    pthread_mutex_lock(&device->memory_lock);
    done = tsearch(a, &device->allocations, compare);
    pthread_mutex_unlock(&device->memory_lock);
  }
  if (done) return a->region.begin;
  destroy(a);
  return 0;
}

static void forget(ptx_device *device, Allocation *a) {
  tdelete(a, &device->allocations, compare);
  destroy(a);
}

static void quarantine(ptx_device *device, Allocation *a) {
  for (int i = 0; i < device->most_workers; i++) {
    Worker *worker = device->workers[i];
    for (u32 site = 0; worker && site < worker->reach_count; site++) {
      Reach *reach = &worker->block.uniform.reaches[site];
      if (reach->begin - a->low < a->high - a->low) reach->count = 0;
    }
  }
  release_bytes(a);
  Allocation **oldest = &device->freed[device->freed_count++ % QUARANTINE];
  if (*oldest) forget(device, *oldest);
  *oldest = a;
}

int ptx_free(ptx_device *device, u64 address, int from_kernel) {
  pthread_mutex_lock(&device->memory_lock);
  Allocation *a = around(device, address);
  bool valid = a && !a->region.freed && a->region.begin == address &&
               (a->region.kind == PTX_HEAP) == from_kernel;
  if (valid) (device->checked ? quarantine : forget)(device, a);
  pthread_mutex_unlock(&device->memory_lock);
  return valid;
}

void ptx_narrow(ptx_device *device, u64 address, u64 padding) {
  pthread_mutex_lock(&device->memory_lock);
  Allocation *a = around(device, address);
  if (a && padding <= a->region.size) a->padding = padding;
  pthread_mutex_unlock(&device->memory_lock);
}

int ptx_find(ptx_device *device, u64 address, ptx_region *found) {
  pthread_mutex_lock(&device->memory_lock);
  Allocation *a = around(device, address);
  if (a) *found = usable(a);
  pthread_mutex_unlock(&device->memory_lock);
  return a != NULL;
}

void free_all_memory(ptx_device *device) { tdestroy(device->allocations, destroy); }

u64 heap_allocate(Block *block, u64 size) {
  return ptx_allocate(((Worker *)block)->device, size, 16, PTX_HEAP);
}

void heap_release(Block *block, Thread *thread, u32 site, u64 address) {
  Worker *worker = (Worker *)block;
  if (!address || ptx_free(worker->device, address, true)) return;
  ptx_find(worker->device, address, &worker->fault.near);
  fail(block, thread, site, PTX_BAD_FREE, address);
}

bool reset_reaches(Worker *worker, u32 count) {
  Reach *fresh = count ? calloc(count, sizeof *fresh) : NULL;
  pthread_mutex_lock(&worker->device->memory_lock);
  free(worker->block.uniform.reaches);
  worker->block.uniform.reaches = fresh;
  worker->reach_count = fresh ? count : 0;
  pthread_mutex_unlock(&worker->device->memory_lock);
  return fresh || !count;
}

static ptx_region window(const u8 *data, u64 size) {
  return (ptx_region){.begin = (u64)data, .size = size, .data = (u8 *)data};
}

static ptx_region nearest_shared(const Block *block, u64 address) {
  s64 offset = address - (u64)block->uniform.shared;
  const ptx_span *span = block->launch->shared, *last = span + block->launch->shared_count - 1;
  while (span < last && 2 * offset >= (s64)span->offset + span->size + span[1].offset)
    span++;
  return window(block->uniform.shared + span->offset, span->size);
}

static enum ptx_space space_of(const Worker *worker, u64 address) {
  if (address - (u64)worker->block.uniform.shared < PTX_SHARED_WINDOW) return PTX_SHARED;
  if (address - (u64)worker->stacks < worker->stacks_size) return PTX_LOCAL;
  if (address - (u64)worker->launch->parameters < worker->launch->parameter_size)
    return PTX_PARAMETERS;
  return PTX_GLOBAL;
}

// Returns where the bytes of an access are, or ends the launch. An alignment of 0 keeps the answer
// from being remembered for the site.
u8 *resolve(Block *block, Thread *thread, u32 site, enum ptx_space space, u64 address, u64 size,
            u64 alignment) {
  Worker *worker = (Worker *)block;
  if (!worker->device->checked) return (u8 *)address;
  if (space == PTX_GENERIC) space = space_of(worker, address);
  ptx_region near = {0};
  u64 origin = 0;
  if (space == PTX_SHARED) {
    near = nearest_shared(block, address), origin = (u64)block->uniform.shared;
  } else if (space == PTX_LOCAL) {
    near = window(thread->local, thread->top), origin = near.begin;
  } else if (space == PTX_PARAMETERS) {
    near = window(block->launch->parameters, block->launch->parameter_size), origin = near.begin;
  } else {
    pthread_mutex_lock(&worker->device->memory_lock);
    Allocation *a = around(worker->device, address);
    if (a) near = usable(a);
  }
  bool inside = !near.freed && size <= near.size && address - near.begin <= near.size - size;
  bool aligned = !alignment || !(address & (alignment - 1));
  // The next thread to come here has other local memory.
  if (inside && aligned && alignment && space != PTX_LOCAL) {
    u64 first = (near.begin + alignment - 1) & -alignment;
    u64 count = (near.begin + near.size - size - first) / alignment + 1;
    block->uniform.reaches[site] = (Reach){first, count, (u64)near.data - near.begin};
  }
  if (space == PTX_GLOBAL) pthread_mutex_unlock(&worker->device->memory_lock);
  if (inside && aligned) return near.data + (address - near.begin);
  near.begin -= origin;
  worker->fault.space = space, worker->fault.near = near;
  fail(block, thread, site, inside ? PTX_MISALIGNED : PTX_BAD_ACCESS, address - origin);
}

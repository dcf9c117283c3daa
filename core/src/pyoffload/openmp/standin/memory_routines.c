/* OpenMP's routines for device memory. Each reports through its result what OpenMP lets it. */
#include "standin.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { FAILED = -1, INITIAL_DEVICE = -1 };
/* Up to this size, a fill or a copy between devices is quicker through the host than in Python. */
enum { MOST_STAGED = 256 << 10 };

struct routine {
  const char *name;
  struct origin origin;
};
#define ROUTINE(name) (&(const struct routine){name, CALLER})

/* Gives the call its engine, or none for the host. Returns false if the routine is to do nothing. */
static bool prepare(struct engine_call *call, int device, const struct routine *routine) {
  call->engine = ready_engine(device);
  /* A tool is told where each routine was called, which takes the way through Python. */
  if (call->engine && !engine_has_option(call->engine, ENGINE_SEE_CONSTRUCTS)) return true;
  if (calls_may_go_ahead() && (device == INITIAL_DEVICE || device == device_count())) return true;
  const enum place place =
      FORWARD_FROM(routine->origin, "prepare routine", WORD(routine->name), device);
  call->engine = place == ON_DEVICE ? published_engine(device) : NULL;
  return place != SKIPPED;
}

/* Python words a failure, and decides whether it is fatal. */
static bool succeeded(struct engine_call *call, const struct routine *routine) {
  if (call->failed)
    FORWARD_FROM(routine->origin, "routine failed", WORD(routine->name), WORD(call));
  return !call->failed;
}

static void *allocate(size_t size, int device, enum engine_kind kind,
                      const struct routine *routine) {
  struct engine_call call = {0};
  if (!prepare(&call, device, routine) || !size || size > PTRDIFF_MAX) return NULL;
  if (!call.engine) return malloc(size);
  const uintptr_t address = engine_allocate(&call, kind, size);
  return succeeded(&call, routine) ? POINTER(address) : NULL;
}

#define ALLOCATOR(symbol, kind)                                                                    \
  void *symbol(size_t size, int device) { return allocate(size, device, kind, ROUTINE(#symbol)); }

ALLOCATOR(omp_target_alloc, ENGINE_DEVICE)
ALLOCATOR(llvm_omp_target_alloc_device, ENGINE_DEVICE)
ALLOCATOR(llvm_omp_target_alloc_host, ENGINE_HOST)
ALLOCATOR(llvm_omp_target_alloc_shared, ENGINE_SHARED)
/* Intel's names for the same. */
ALLOCATOR(omp_target_alloc_device, ENGINE_DEVICE)
ALLOCATOR(omp_target_alloc_host, ENGINE_HOST)
ALLOCATOR(omp_target_alloc_shared, ENGINE_SHARED)

static void release(void *address, int device, const struct routine *routine) {
  struct engine_call call = {0};
  /* Closing the runtime has already released whatever a late destructor gives back. */
  if (!address || runtime_has_closed() || !prepare(&call, device, routine)) return;
  if (call.engine && engine_free(&call, WORD(address))) return;
  /* libomp frees host and shared memory on the device that is the default by then. */
  for (int other = 0; other < device_count(); other++) {
    struct engine *engine = published_engine(other);
    if (!engine || !engine_visible(engine, WORD(address), 1)) continue;
    if (call.engine && call.fault.status != ENGINE_NOT_ALLOCATED) break;
    call = (struct engine_call){.engine = engine};
    engine_free(&call, WORD(address));
    break;
  }
  if (call.engine)
    succeeded(&call, routine);
  else
    free(address);
}

#define RELEASER(symbol)                                                                           \
  void symbol(void *address, int device) { release(address, device, ROUTINE("omp_target_free")); }

RELEASER(omp_target_free)
RELEASER(llvm_omp_target_free_device)
RELEASER(llvm_omp_target_free_host)
RELEASER(llvm_omp_target_free_shared)

int omp_target_is_present(const void *host, int device) {
  struct engine_call call = {0};
  if (!prepare(&call, device, ROUTINE(__func__)) || !host) return false;
  if (!call.engine) return true;
  const bool present = engine_translate(&call, WORD(host));
  return succeeded(&call, ROUTINE(__func__)) && present;
}

int omp_target_is_accessible(const void *host, size_t size, int device) {
  struct engine_call call = {0};
  if (!prepare(&call, device, ROUTINE(__func__)) || !host) return false;
  return !call.engine || reaches_host_memory(device) ||
         engine_visible(call.engine, WORD(host), size);
}

void *omp_get_mapped_ptr(const void *host, int device) {
  struct engine_call call = {0};
  if (device < INITIAL_DEVICE || device > device_count()) return NULL;
  if (!prepare(&call, device, ROUTINE(__func__))) return NULL;
  if (!call.engine) return (void *)host;
  const uintptr_t address = engine_translate(&call, WORD(host));
  if (!succeeded(&call, ROUTINE(__func__))) return NULL;
  return address || !engine_has_option(call.engine, ENGINE_UNIFIED) ? POINTER(address)
                                                                    : (void *)host;
}

int omp_target_associate_ptr(const void *host, const void *address, size_t size, size_t offset,
                             int device) {
  struct engine_call call = {0};
  if (!prepare(&call, device, ROUTINE(__func__)) || !call.engine) return FAILED;
  if (!host || !address || !size || size > PTRDIFF_MAX) return FAILED;
  const struct engine_item item = {.base = WORD(host), .begin = WORD(host), .size = size};
  engine_associate(&call, &item, WORD(address) + offset);
  return succeeded(&call, ROUTINE(__func__)) ? 0 : FAILED;
}

int omp_target_disassociate_ptr(const void *host, int device) {
  struct engine_call call = {0};
  if (runtime_has_closed()) return 0;
  if (!prepare(&call, device, ROUTINE(__func__)) || !call.engine) return FAILED;
  engine_disassociate(&call, WORD(host));
  return succeeded(&call, ROUTINE(__func__)) ? 0 : FAILED;
}

/* The two ends of a copy. */
struct route {
  struct engine_call to, from;
  int to_device, from_device;
  const struct routine *routine;
};

static bool prepare_route(struct route *route) {
  return prepare(&route->to, route->to_device, route->routine) &&
         prepare(&route->from, route->from_device, route->routine);
}

static bool copy(struct route *route, uintptr_t target, uintptr_t source, size_t size) {
  struct engine_call *to = &route->to, *from = &route->from;
  void *staging;
  if (!to->engine && !from->engine) {
    if (size) memmove(POINTER(target), POINTER(source), size);
  } else if (!to->engine) {
    engine_copy(from, target, source, size, ENGINE_TO_HOST);
  } else if (!from->engine || from->engine == to->engine) {
    engine_copy(to, target, source, size, from->engine ? ENGINE_ON_DEVICE : ENGINE_TO_DEVICE);
  } else if (size <= MOST_STAGED && engine_copies_natively(to->engine) &&
             engine_copies_natively(from->engine) && (staging = malloc(size))) {
    if (engine_copy(from, WORD(staging), source, size, ENGINE_TO_HOST))
      engine_copy(to, target, WORD(staging), size, ENGINE_TO_DEVICE);
    free(staging);
  } else {
    return FORWARD_FROM(route->routine->origin, route->routine->name, target, route->to_device,
                        source, route->from_device, size);
  }
  return succeeded(to, route->routine) && succeeded(from, route->routine);
}

#define COPY_PARAMETERS                                                                            \
  void *target, const void *source, size_t size, size_t target_offset, size_t source_offset,       \
      int target_device, int source_device
#define COPY_ARGUMENTS target, source, size, target_offset, source_offset, target_device, source_device

static int copy_range(const struct routine *routine, COPY_PARAMETERS) {
  struct route route = {.to_device = target_device, .from_device = source_device, routine};
  if (!prepare_route(&route) || size > PTRDIFF_MAX || (size && !(target && source))) return FAILED;
  return copy(&route, WORD(target) + target_offset, WORD(source) + source_offset, size) ? 0
                                                                                        : FAILED;
}

int omp_target_memcpy(COPY_PARAMETERS) { return copy_range(ROUTINE(__func__), COPY_ARGUMENTS); }

int omp_target_memcpy_async(COPY_PARAMETERS, int depobj_count, void **depobjs) {
  wait_for_depobjs(depobj_count, depobjs);
  return copy_range(ROUTINE("omp_target_memcpy"), COPY_ARGUMENTS);
}

/* One end of a rectangular copy, from some dimension inwards. */
struct box {
  uintptr_t address;
  const size_t *corner, *shape;
};

static struct box slice(struct box box, size_t index, int rank, size_t element_size) {
  size_t stride = element_size;
  for (int axis = 1; axis < rank; axis++)
    stride *= box.shape[axis];
  return (struct box){box.address + (*box.corner + index) * stride, box.corner + 1, box.shape + 1};
}

static bool copy_rows(struct route *route, struct box to, struct box from, const size_t *volume,
                      int rank, size_t element_size) {
  for (size_t i = 0; i < *volume; i++) {
    const struct box target = slice(to, i, rank, element_size);
    const struct box source = slice(from, i, rank, element_size);
    if (rank == 1) return copy(route, target.address, source.address, *volume * element_size);
    if (!copy_rows(route, target, source, volume + 1, rank - 1, element_size)) return false;
  }
  return true;
}

#define BOX_PARAMETERS                                                                             \
  void *target, const void *source, size_t element_size, int rank, const size_t *volume,           \
      const size_t *target_corner, const size_t *source_corner, const size_t *target_shape,        \
      const size_t *source_shape, int target_device, int source_device
#define BOX_ARGUMENTS                                                                              \
  target, source, element_size, rank, volume, target_corner, source_corner, target_shape,          \
      source_shape, target_device, source_device

static int copy_box(const struct routine *routine, BOX_PARAMETERS) {
  if (!target && !source) return INT_MAX; /* The question is how many dimensions it takes. */
  struct route route = {.to_device = target_device, .from_device = source_device, routine};
  if (!prepare_route(&route) || !target || !source || !element_size || rank <= 0) return FAILED;
  if (!volume || !target_corner || !source_corner || !target_shape || !source_shape) return FAILED;
  const struct box to = {WORD(target), target_corner, target_shape};
  const struct box from = {WORD(source), source_corner, source_shape};
  return copy_rows(&route, to, from, volume, rank, element_size) ? 0 : FAILED;
}

int omp_target_memcpy_rect(BOX_PARAMETERS) { return copy_box(ROUTINE(__func__), BOX_ARGUMENTS); }

int omp_target_memcpy_rect_async(BOX_PARAMETERS, int depobj_count, void **depobjs) {
  wait_for_depobjs(depobj_count, depobjs);
  return copy_box(ROUTINE("omp_target_memcpy_rect"), BOX_ARGUMENTS);
}

/* Intel's libomp has these two under its own version, and looks for libomptarget's only in the
   libraries after itself. They are no aliases, for which the linker would drop LLVM's version. */
int omp_intel_memcpy_async(COPY_PARAMETERS, int depobj_count, void **depobjs) {
  return omp_target_memcpy_async(COPY_ARGUMENTS, depobj_count, depobjs);
}

int omp_intel_memcpy_rect_async(BOX_PARAMETERS, int depobj_count, void **depobjs) {
  return omp_target_memcpy_rect_async(BOX_ARGUMENTS, depobj_count, depobjs);
}

__asm__(".symver omp_intel_memcpy_async, omp_target_memcpy_async@VERSION");
__asm__(".symver omp_intel_memcpy_rect_async, omp_target_memcpy_rect_async@VERSION");

static void *fill(void *target, int value, size_t size, int device, const struct routine *routine) {
  struct engine_call call = {0};
  if (!prepare(&call, device, routine)) return NULL;
  if (!target || !size || size > PTRDIFF_MAX) return target;
  if (!call.engine) return memset(target, value, size);
  void *staging = size <= MOST_STAGED && engine_copies_natively(call.engine) ? malloc(size) : NULL;
  if (!staging)
    return POINTER(FORWARD_FROM(routine->origin, routine->name, WORD(target), value, size, device));
  engine_copy(&call, WORD(target), WORD(memset(staging, value, size)), size, ENGINE_TO_DEVICE);
  free(staging);
  return succeeded(&call, routine) ? target : NULL;
}

void *omp_target_memset(void *target, int value, size_t size, int device) {
  return fill(target, value, size, device, ROUTINE(__func__));
}

void *omp_target_memset_async(void *target, int value, size_t size, int device, int depobj_count,
                              void **depobjs) {
  wait_for_depobjs(depobj_count, depobjs);
  return fill(target, value, size, device, ROUTINE("omp_target_memset"));
}

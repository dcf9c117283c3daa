/* Contexts, and device, host and shared memory.
 *
 * Allocations come from one reserved range whose addresses are never reused, each just before an
 * inaccessible page. So a stale pointer is recognised, and a kernel that overruns crashes. */
#include "driver.h"

#include <sys/mman.h>
#include <unistd.h>

enum { MIN_ALIGNMENT = 64, REPORTED_PAGE_SIZE = 64 << 10, POISON = 0xcd, POISON_LIMIT = 1 << 20 };

static char *arena;
static size_t arena_size, arena_used;

static char *reserve(void *at, size_t size) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
  void *pages = mmap(at, size, PROT_NONE, flags, -1, 0);
  return pages == MAP_FAILED ? NULL : pages;
}

static char *take_pages(size_t size, size_t page_size) {
  for (size_t wanted = 1ull << 40; !arena && wanted; wanted /= 2)
    if ((arena = reserve(NULL, wanted))) arena_size = wanted;
  char *pages = arena + arena_used;
  if (size + page_size > arena_size - arena_used || mprotect(pages, size, PROT_READ | PROT_WRITE))
    return NULL;
  arena_used += size + page_size;
  return pages;
}

struct allocation *allocation_at(const void *pointer) {
  FOR_EACH(allocation, allocation)
  if (contains(allocation->start, allocation->size, pointer)) return allocation;
  return NULL;
}

ze_result_t check_range(const struct object *context, const void *pointer, size_t size,
                        struct object **owner) {
  REQUIRE(pointer, INVALID_NULL_POINTER, "the pointer is null");
  REQUIRE(size > 0, INVALID_SIZE, "the size is 0");
  struct module *module;
  struct allocation *allocation = allocation_at(pointer);
  const struct symbol *variable = allocation ? NULL : variable_at(pointer, &module);
  *owner = allocation ? &allocation->object : variable ? &module->object : NULL;
  if (!*owner) {
    REQUIRE(!contains(arena, arena_size, pointer), INVALID_ARGUMENT,
            "%p was freed, or is outside its allocation", pointer);
    FOR_EACH(host_import, import)
    if (contains(import->start, import->size, pointer)) *owner = &import->object;
    return ZE_RESULT_SUCCESS;
  }
  const char *end = allocation ? allocation->start + allocation->size
                               : (char *)variable->address + variable->size;
  size_t room = end - (const char *)pointer;
  REQUIRE(size <= room, INVALID_SIZE, "%zu bytes at %p, where there are %zu", size, pointer, room);
  REQUIRE((*owner)->parent == context, INVALID_ARGUMENT, "%p belongs to another context", pointer);
  return ZE_RESULT_SUCCESS;
}

ze_result_t check_device(const struct context *context, const struct device *device) {
  REQUIRE(device->object.parent == context->object.parent, INVALID_ARGUMENT,
          "the device and the context belong to different drivers");
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeContextCreate(ze_driver_handle_t driver_handle, const ze_context_desc_t *desc,
                            ze_context_handle_t *handle) {
  ENTER();
  RESOLVE(driver, driver, driver_handle);
  REQUIRE_TYPE(desc, CONTEXT_DESC);
  *handle = (ze_context_handle_t)CREATE(context, &driver->object);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeContextDestroy(ze_context_handle_t handle) {
  ENTER_DEFERRING(injected);
  RESOLVE(context, context, handle);
  TRY(destroy_object(&context->object));
  return injected;
}

static ze_result_t check_residency_request(ze_context_handle_t context_handle,
                                           ze_device_handle_t device_handle, const void *pointer,
                                           size_t size) {
  RESOLVE(context, context, context_handle);
  RESOLVE(device, device, device_handle);
  TRY(check_device(context, device));
  struct object *owner;
  TRY(check_range(&context->object, pointer, size, &owner));
  REQUIRE(owner, INVALID_ARGUMENT, "%p is not the driver's memory", pointer);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeContextMakeMemoryResident(ze_context_handle_t context, ze_device_handle_t device,
                                        void *pointer, size_t size) {
  ENTER();
  return check_residency_request(context, device, pointer, size);
}

ze_result_t zeContextEvictMemory(ze_context_handle_t context, ze_device_handle_t device,
                                 void *pointer, size_t size) {
  ENTER();
  return check_residency_request(context, device, pointer, size);
}

static bool relaxes_limits(const ze_base_desc_t *extension) {
  for (; extension; extension = extension->pNext)
    if (extension->stype == ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC)
      return ((const ze_relaxed_allocation_limits_exp_desc_t *)extension)->flags &
             ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE;
  return false;
}

static ze_result_t allocate_memory(ze_memory_type_t type, ze_context_handle_t context_handle,
                                   ze_device_handle_t device_handle, const void *extensions,
                                   size_t size, size_t alignment, void **pointer) {
  RESOLVE(context, context, context_handle);
  REQUIRE(size > 0, UNSUPPORTED_SIZE, "the size is 0");
  REQUIRE(!(alignment & (alignment - 1)), UNSUPPORTED_ALIGNMENT,
          "the alignment %zu is not a power of two", alignment);
  ze_result_t exhausted = type == ZE_MEMORY_TYPE_HOST ? ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY
                                                      : ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
  if (device_handle || type == ZE_MEMORY_TYPE_DEVICE) {
    RESOLVE(device, device, device_handle);
    TRY(check_device(context, device));
    REQUIRE(size <= device->max_allocation || relaxes_limits(extensions), UNSUPPORTED_SIZE,
            "%zu bytes exceed maxMemAllocSize, and the limit is not relaxed", size);
    if (size > device->capacity - device->allocated) return exhausted;
  } else {
    const struct device *first = ((const struct driver *)context->object.parent)->devices[0];
    REQUIRE(!first || size <= first->max_allocation || relaxes_limits(extensions), UNSUPPORTED_SIZE,
            "%zu bytes exceed the first device's maxMemAllocSize, and the limit is not relaxed",
            size);
  }
  if (size > SIZE_MAX / 4 || alignment > SIZE_MAX / 4) return exhausted;
  if (alignment < MIN_ALIGNMENT) alignment = MIN_ALIGNMENT;
  size_t page_size = sysconf(_SC_PAGESIZE);
  size_t pages_size = (size + alignment + page_size - 1) & ~(page_size - 1);
  char *pages = take_pages(pages_size, page_size);
  if (!pages) return exhausted;

  struct allocation *allocation = CREATE(allocation, &context->object);
  allocation->type = type;
  allocation->device = (struct device *)device_handle;
  allocation->pages = pages;
  allocation->pages_size = pages_size;
  allocation->start = (char *)((uintptr_t)(pages + pages_size - size) & ~(alignment - 1));
  allocation->size = size;
  if (allocation->device) allocation->device->allocated += size;
  *pointer = memset(allocation->start, POISON, size < POISON_LIMIT ? size : POISON_LIMIT);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeMemAllocDevice(ze_context_handle_t context, const ze_device_mem_alloc_desc_t *desc,
                             size_t size, size_t alignment, ze_device_handle_t device,
                             void **pointer) {
  ENTER();
  REQUIRE_TYPE(desc, DEVICE_MEM_ALLOC_DESC);
  return allocate_memory(ZE_MEMORY_TYPE_DEVICE, context, device, desc->pNext, size, alignment,
                         pointer);
}

ze_result_t zeMemAllocHost(ze_context_handle_t context, const ze_host_mem_alloc_desc_t *desc,
                           size_t size, size_t alignment, void **pointer) {
  ENTER();
  REQUIRE_TYPE(desc, HOST_MEM_ALLOC_DESC);
  return allocate_memory(ZE_MEMORY_TYPE_HOST, context, NULL, desc->pNext, size, alignment, pointer);
}

ze_result_t zeMemAllocShared(ze_context_handle_t context, const ze_device_mem_alloc_desc_t *desc,
                             const ze_host_mem_alloc_desc_t *host_desc, size_t size,
                             size_t alignment, ze_device_handle_t device, void **pointer) {
  ENTER();
  REQUIRE_TYPE(desc, DEVICE_MEM_ALLOC_DESC);
  REQUIRE_TYPE(host_desc, HOST_MEM_ALLOC_DESC);
  return allocate_memory(ZE_MEMORY_TYPE_SHARED, context, device, desc->pNext, size, alignment,
                         pointer);
}

ze_result_t zeMemFree(ze_context_handle_t context_handle, void *pointer) {
  ENTER_DEFERRING(injected);
  RESOLVE(context, context, context_handle);
  struct allocation *allocation = allocation_at(pointer);
  REQUIRE(
      allocation && allocation->start == pointer && allocation->object.parent == &context->object,
      INVALID_ARGUMENT, "%p is not a live allocation of this context", pointer);
  TRY(destroy_object(&allocation->object));
  move_to_host(allocation->pages);
  reserve(allocation->pages, allocation->pages_size);
  if (allocation->device) allocation->device->allocated -= allocation->size;
  return injected;
}

ze_result_t zeMemGetAllocProperties(ze_context_handle_t context_handle, const void *pointer,
                                    ze_memory_allocation_properties_t *out,
                                    ze_device_handle_t *device) {
  ENTER();
  RESOLVE(context, context, context_handle);
  REQUIRE_TYPE(out, MEMORY_ALLOCATION_PROPERTIES);
  const struct allocation *allocation = allocation_at(pointer);
  if (allocation)
    ANSWER(out, .type = allocation->type, .id = (uintptr_t)allocation,
           .pageSize = REPORTED_PAGE_SIZE);
  else
    ANSWER(out, .type = ZE_MEMORY_TYPE_UNKNOWN);
  if (device) *device = allocation ? (ze_device_handle_t)allocation->device : NULL;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeMemGetAddressRange(ze_context_handle_t context_handle, const void *pointer,
                                 void **start, size_t *size) {
  ENTER();
  RESOLVE(context, context, context_handle);
  const struct allocation *allocation = allocation_at(pointer);
  if (!allocation) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
  if (start) *start = allocation->start;
  if (size) *size = allocation->size;
  return ZE_RESULT_SUCCESS;
}

ze_result_t import_host_memory(ze_driver_handle_t handle, void *start, size_t size) {
  ENTER_NEWER("zexDriverImportExternalPointer", injected);
  TRY(injected);
  RESOLVE(driver, driver, handle);
  REQUIRE(start && size, INVALID_ARGUMENT, "the range is null or empty");
  FOR_EACH(host_import, other) {
    bool overlaps =
        contains(start, size, other->start) || contains(other->start, other->size, start);
    REQUIRE(!overlaps || other->object.parent != &driver->object, INVALID_ARGUMENT,
            "the range overlaps one that is already imported");
  }
  struct host_import *import = CREATE(host_import, &driver->object);
  import->start = start;
  import->size = size;
  return ZE_RESULT_SUCCESS;
}

ze_result_t release_host_memory(ze_driver_handle_t handle, void *start) {
  ENTER_NEWER("zexDriverReleaseImportedPointer", injected);
  RESOLVE(driver, driver, handle);
  FOR_EACH(host_import, import) {
    if (import->start == start && import->object.parent == &driver->object) {
      TRY(destroy_object(&import->object));
      return injected;
    }
  }
  return violation(ZE_RESULT_ERROR_INVALID_ARGUMENT, "%p is not imported", start);
}

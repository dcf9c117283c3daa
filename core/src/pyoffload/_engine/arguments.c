/* What a kernel gets apart from the table: firstprivate copies, and the captures of lambdas. */
#include "internal.h"

/* For `this`, clang gives the field's address where it means the field's value. */
uintptr_t captured_address(const struct engine_item *item) {
  return item->begin == item->base ? pointer_at(item->base) : item->begin;
}

static bool needs_private_copy(const struct engine_item *item) {
  const uint64_t wanted = MAP_FIRSTPRIVATE | MAP_TARGET_PARAM;
  return (item->type & (wanted | MAP_LITERAL)) == wanted && item->size;
}

/* For a private pointer, the base is the variable and the begin is what it points to. */
static uintptr_t private_begin(const struct engine_item *item) {
  return item->type & MAP_ATTACH ? item->base : item->begin;
}

struct engine_item *private_closure(const struct engine_call *call,
                                    const struct engine_item *capture) {
  for (struct engine_item *item = call->items; item < capture; item++)
    if (needs_private_copy(item) && capture->base - private_begin(item) < (size_t)item->size)
      return item;
  return NULL;
}

static bool make_private_copy(struct engine_call *call, struct engine_item *item) {
  struct engine_memory memory = {.kind = ENGINE_DEVICE, .size = item->size, .name = ""};
  if (!allocate(call, &memory)) return false;
  const uintptr_t begin = private_begin(item);
  item->scratch = memory.allocation;
  item->value = memory.address + item->base - begin;
  if (item->type & (MAP_TO | MAP_ATTACH) &&
      !copy_range(call, memory.address, begin, item->size, ENGINE_TO_DEVICE, item, NULL))
    return false;
  return !item->entry ||
         store_pointer(call, item, NULL, memory.address, host_base(item) + item->entry->offset);
}

bool make_private_copies(struct engine_call *call) {
  if (!(call->map_types & MAP_FIRSTPRIVATE)) return true;
  for (struct engine_item *item = call->items; item < call->items + call->count; item++) {
    if (needs_private_copy(item) && !make_private_copy(call, item)) return false;
    const struct engine_item *closure;
    if (!is_capture(item) || !item->entry || !(closure = private_closure(call, item))) continue;
    const uintptr_t field =
        allocation_address(closure->scratch) + item->base - private_begin(closure);
    if (!store_pointer(call, item, NULL, field, captured_address(item) + item->entry->offset))
      return false;
  }
  return true;
}

/* It points to the buffer of a reduction across teams, which follows it, aligned for any type. */
bool make_launch_environment(struct engine_call *call, uint64_t *address) {
  const size_t head = 256;
  struct engine_memory memory = {
      .kind = ENGINE_DEVICE, .size = head + call->kernel.region.reduction_size, .name = ""};
  if (!allocate(call, &memory)) return false;
  call->reduction = memory.allocation, *address = memory.address;
  call->launch_environment[0] = 0, call->launch_environment[1] = memory.address + head;
  return copy_range(call, memory.address, (uintptr_t)call->launch_environment,
                    sizeof call->launch_environment, ENGINE_TO_DEVICE, NULL, NULL);
}

void free_private_copies(struct engine_call *call) {
  if (call->reduction) deallocate(call, call->reduction, 0, "");
  call->reduction = NULL;
  if (!(call->map_types & MAP_FIRSTPRIVATE)) return;
  for (struct engine_item *item = call->items; item < call->items + call->count; item++)
    if (item->scratch) deallocate(call, item->scratch, 0, "");
}

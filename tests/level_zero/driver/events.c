/* Event pools, and events as the host sees them. */
#include "driver.h"

ze_result_t zeEventPoolCreate(ze_context_handle_t context_handle, const ze_event_pool_desc_t *desc,
                              uint32_t device_count, ze_device_handle_t *devices,
                              ze_event_pool_handle_t *handle) {
  ENTER();
  RESOLVE(context, context, context_handle);
  REQUIRE_TYPE(desc, EVENT_POOL_DESC);
  REQUIRE(desc->count > 0, INVALID_SIZE, "the pool has no room for an event");
  for (uint32_t i = 0; i < device_count; i++) {
    RESOLVE(device, device, devices[i]);
    TRY(check_device(context, device));
  }
  struct event_pool *pool = CREATE(event_pool, &context->object);
  pool->flags = desc->flags;
  pool->capacity = desc->count;
  *handle = (ze_event_pool_handle_t)pool;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeEventPoolDestroy(ze_event_pool_handle_t handle) {
  ENTER_DEFERRING(injected);
  RESOLVE(event_pool, pool, handle);
  TRY(destroy_object(&pool->object));
  return injected;
}

ze_result_t zeEventCreate(ze_event_pool_handle_t pool_handle, const ze_event_desc_t *desc,
                          ze_event_handle_t *handle) {
  ENTER();
  RESOLVE(event_pool, pool, pool_handle);
  REQUIRE_TYPE(desc, EVENT_DESC);
  REQUIRE(desc->index < pool->capacity, INVALID_ARGUMENT, "index %u in a pool of %u", desc->index,
          pool->capacity);
  FOR_EACH(event, other)
  REQUIRE(other->object.parent != &pool->object || other->index != desc->index, INVALID_ARGUMENT,
          "index %u of the pool is taken", desc->index);
  struct event *event = CREATE(event, &pool->object);
  event->index = desc->index;
  *handle = (ze_event_handle_t)event;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeEventDestroy(ze_event_handle_t handle) {
  ENTER_DEFERRING(injected);
  RESOLVE(event, event, handle);
  TRY(destroy_object(&event->object));
  return injected;
}

static bool pool_has(const struct event *event, ze_event_pool_flags_t flag) {
  return ((const struct event_pool *)event->object.parent)->flags & flag;
}

static ze_result_t await_event(ze_event_handle_t handle, uint64_t timeout, ze_result_t injected) {
  RESOLVE(event, event, handle);
  REQUIRE(pool_has(event, ZE_EVENT_POOL_FLAG_HOST_VISIBLE), INVALID_SYNCHRONIZATION_OBJECT,
          "the event's pool is not visible to the host");
  if (injected) {
    if (event->signaller) abandon_work(event->signaller, injected);
    return injected;
  }
  uint64_t deadline = deadline_after(timeout);
  event->object.users++;
  while (!event->signalled && await_change(deadline))
    continue;
  event->object.users--;
  if (!event->signalled) return ZE_RESULT_NOT_READY;
  if (event->failed_list) report_failure(event->failed_list);
  return event->failure;
}

ze_result_t zeEventHostSynchronize(ze_event_handle_t handle, uint64_t timeout) {
  ENTER_DEFERRING(injected);
  return await_event(handle, timeout, injected);
}

ze_result_t zeEventQueryStatus(ze_event_handle_t handle) {
  ENTER_DEFERRING(injected);
  return await_event(handle, 0, injected);
}

ze_result_t zeEventHostSignal(ze_event_handle_t handle) {
  ENTER();
  RESOLVE(event, event, handle);
  REQUIRE(!event->signaller, INVALID_SYNCHRONIZATION_OBJECT,
          "a queued command is to signal the event");
  event->signalled = true;
  announce_change();
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeEventHostReset(ze_event_handle_t handle) {
  ENTER();
  RESOLVE(event, event, handle);
  REQUIRE(event->object.users == 0, HANDLE_OBJECT_IN_USE,
          "the event is still to be signalled or waited for");
  *event = (struct event){.object = event->object, .index = event->index};
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeEventQueryKernelTimestamp(ze_event_handle_t handle,
                                        ze_kernel_timestamp_result_t *out) {
  ENTER();
  RESOLVE(event, event, handle);
  REQUIRE(pool_has(event, ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP), INVALID_SYNCHRONIZATION_OBJECT,
          "the event's pool keeps no timestamps");
  if (!event->signalled) return ZE_RESULT_NOT_READY;
  out->global = out->context = event->ticks;
  return ZE_RESULT_SUCCESS;
}

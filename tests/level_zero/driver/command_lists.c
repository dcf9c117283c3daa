/* Immediate command lists, and every append but a launch. */
#include "driver.h"

enum { IN_ORDER_FLAG = 2 }; /* ZE_COMMAND_QUEUE_FLAG_IN_ORDER, which the 1.8 headers lack */

ze_result_t zeCommandListCreateImmediate(ze_context_handle_t context_handle,
                                         ze_device_handle_t device_handle,
                                         const ze_command_queue_desc_t *desc,
                                         ze_command_list_handle_t *handle) {
  ENTER();
  RESOLVE(context, context, context_handle);
  RESOLVE(device, device, device_handle);
  TRY(check_device(context, device));
  REQUIRE_TYPE(desc, COMMAND_QUEUE_DESC);
  REQUIRE(desc->ordinal <= COMPUTE_GROUP && desc->index == 0, INVALID_ARGUMENT,
          "there is no queue %u in group %u", desc->index, desc->ordinal);
  struct command_list *list = CREATE(command_list, &context->object);
  list->device = device;
  list->computes =
      desc->ordinal == COMPUTE_GROUP || !is_offered("zeDeviceGetCommandQueueGroupProperties");
  /* Like an old driver, one that hides the newer calls takes the flag and ignores it. */
  list->in_order = desc->flags & IN_ORDER_FLAG && !newer_calls_hidden;
  list->synchronous = desc->mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
  if (pthread_create(&list->thread, NULL, run_command_list, list)) {
    destroy_object(&list->object);
    return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
  }
  *handle = (ze_command_list_handle_t)list;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeCommandListDestroy(ze_command_list_handle_t handle) {
  ENTER_DEFERRING(injected);
  RESOLVE(command_list, list, handle);
  REQUIRE(!list->queued && !list->running, HANDLE_OBJECT_IN_USE,
          "the list has unfinished commands");
  TRY(destroy_object(&list->object));
  list->closing = true;
  announce_change();
  pthread_mutex_unlock(&driver_lock);
  pthread_join(list->thread, NULL);
  pthread_mutex_lock(&driver_lock);
  return injected;
}

ze_result_t list_host_synchronize(ze_command_list_handle_t handle, uint64_t timeout) {
  ENTER_NEWER("zeCommandListHostSynchronize", injected);
  RESOLVE(command_list, list, handle);
  if (!injected) return await_list(list, timeout);
  abandon_work(list, injected);
  return injected;
}

ze_result_t zeCommandListAppendMemoryCopy(ze_command_list_handle_t handle, void *destination,
                                          const void *source, size_t size, ze_event_handle_t signal,
                                          uint32_t wait_count, ze_event_handle_t *waits) {
  ENTER();
  RESOLVE(command_list, list, handle);
  struct object *owners[2];
  TRY(check_range(list->object.parent, destination, size, &owners[0]));
  TRY(check_range(list->object.parent, source, size, &owners[1]));
  uintptr_t to = (uintptr_t)destination, from = (uintptr_t)source;
  REQUIRE((to > from ? to - from : from - to) >= size, OVERLAPPING_REGIONS,
          "the source and the destination overlap");
  struct command copy = {COPY, .destination = destination, .source = source, .size = size};
  return submit(list, &copy, (struct events){signal, wait_count, waits}, owners, 2);
}

ze_result_t zeCommandListAppendMemoryFill(ze_command_list_handle_t handle, void *destination,
                                          const void *pattern, size_t pattern_size, size_t size,
                                          ze_event_handle_t signal, uint32_t wait_count,
                                          ze_event_handle_t *waits) {
  ENTER();
  RESOLVE(command_list, list, handle);
  struct object *owner;
  TRY(check_range(list->object.parent, destination, size, &owner));
  REQUIRE(owner, INVALID_ARGUMENT, "%p is not the driver's memory", destination);
  bool power_of_two = pattern_size && !(pattern_size & (pattern_size - 1));
  REQUIRE(power_of_two && pattern_size <= MAX_FILL_PATTERN && size % pattern_size == 0,
          INVALID_SIZE, "a pattern of %zu bytes cannot fill %zu", pattern_size, size);
  struct command fill = {FILL, .destination = destination, .size = size,
                         .pattern_size = pattern_size};
  memcpy(fill.pattern, pattern, pattern_size);
  return submit(list, &fill, (struct events){signal, wait_count, waits}, &owner, 1);
}

ze_result_t zeCommandListAppendWriteGlobalTimestamp(ze_command_list_handle_t handle,
                                                    uint64_t *destination, ze_event_handle_t signal,
                                                    uint32_t wait_count, ze_event_handle_t *waits) {
  ENTER();
  RESOLVE(command_list, list, handle);
  struct object *owner;
  TRY(check_range(list->object.parent, destination, sizeof *destination, &owner));
  struct command timestamp = {TIMESTAMP, .destination = destination};
  return submit(list, &timestamp, (struct events){signal, wait_count, waits}, &owner, 1);
}

static ze_result_t append_ordering(ze_command_list_handle_t handle, enum operation operation,
                                   struct events events) {
  RESOLVE(command_list, list, handle);
  return submit(list, &(struct command){.operation = operation}, events, NULL, 0);
}

ze_result_t zeCommandListAppendBarrier(ze_command_list_handle_t handle, ze_event_handle_t signal,
                                       uint32_t wait_count, ze_event_handle_t *waits) {
  ENTER();
  return append_ordering(handle, BARRIER, (struct events){signal, wait_count, waits});
}

ze_result_t zeCommandListAppendSignalEvent(ze_command_list_handle_t handle,
                                           ze_event_handle_t signal) {
  ENTER();
  RESOLVE(event, event, signal);
  return append_ordering(handle, SIGNAL, (struct events){.signal = signal});
}

ze_result_t zeCommandListAppendWaitOnEvents(ze_command_list_handle_t handle, uint32_t wait_count,
                                            ze_event_handle_t *waits) {
  ENTER();
  return append_ordering(handle, WAIT, (struct events){NULL, wait_count, waits});
}

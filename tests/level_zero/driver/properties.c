/* What drivers and devices say about themselves. */
#include "driver.h"

/* ze_device_ip_version_ext_t, which the 1.8 headers lack. */
enum { IP_VERSION_STRUCTURE = 0x1000f };
struct ip_version {
  ze_base_properties_t base;
  uint32_t version;
};

ze_result_t zeDriverGetApiVersion(ze_driver_handle_t handle, ze_api_version_t *version) {
  ENTER();
  RESOLVE(driver, driver, handle);
  *version = ZE_MAKE_VERSION(1, (newer_calls_hidden ? 4 : 14));
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDriverGetProperties(ze_driver_handle_t handle, ze_driver_properties_t *out) {
  ENTER();
  RESOLVE(driver, driver, handle);
  ANSWER(out, .driverVersion = driver->version);
  /* Intel's driver puts the time of its start in the UUID, so no two processes see the same. */
  memcpy(out->uuid.id, &driver->started, sizeof driver->started);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDriverGetExtensionProperties(ze_driver_handle_t handle, uint32_t *count,
                                           ze_driver_extension_properties_t *out) {
  static const ze_driver_extension_properties_t extensions[] = {
      {ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME, ZE_MAKE_VERSION(1, 0)},
      {"ZE_extension_device_ip_version", ZE_MAKE_VERSION(1, 0)},
  };
  ENTER();
  RESOLVE(driver, driver, handle);
  for (uint32_t i = items_to_write(count, out, LENGTH(extensions)); i-- > 0;)
    out[i] = extensions[i];
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetProperties(ze_device_handle_t handle, ze_device_properties_t *out) {
  ENTER();
  RESOLVE(device, device, handle);
  bool wants_frequency = out->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
  if (!wants_frequency) REQUIRE_TYPE(out, DEVICE_PROPERTIES);
  if (device->broken) return ZE_RESULT_ERROR_DEVICE_LOST;
  const struct driver *driver = (struct driver *)device->object.parent;
  ANSWER(
      out, .type = device->is_gpu ? ZE_DEVICE_TYPE_GPU : ZE_DEVICE_TYPE_VPU, .vendorId = 0x8086,
      .deviceId = device->id, .flags = device->integrated ? ZE_DEVICE_PROPERTY_FLAG_INTEGRATED : 0,
      .coreClockRate = 1000, .maxMemAllocSize = device->max_allocation, .maxHardwareContexts = 1024,
      .numThreadsPerEU = 8, .physicalEUSimdWidth = 16, .numEUsPerSubslice = 8,
      .numSubslicesPerSlice = 4, .numSlices = 2,
      .timerResolution = wants_frequency ? 1000000000 / NANOSECONDS_PER_TICK : NANOSECONDS_PER_TICK,
      .timestampValidBits = 64, .kernelTimestampValidBits = 64,
      .uuid = {{0x86, 0x80, device->id & 0xff, device->id >> 8, driver->index, device->index}});
  snprintf(out->name, sizeof out->name, "Software %s GPU %u.%u",
           device->integrated ? "integrated" : "discrete", driver->index, device->index);
  for (ze_base_properties_t *extension = out->pNext; extension; extension = extension->pNext)
    if ((uint32_t)extension->stype == IP_VERSION_STRUCTURE)
      ((struct ip_version *)extension)->version = device->ip_version;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetComputeProperties(ze_device_handle_t handle,
                                         ze_device_compute_properties_t *out) {
  ENTER();
  RESOLVE(device, device, handle);
  REQUIRE_TYPE(out, DEVICE_COMPUTE_PROPERTIES);
  ANSWER(out, .maxTotalGroupSize = MAX_GROUP_SIZE, .maxGroupSizeX = MAX_GROUP_SIZE,
         .maxGroupSizeY = MAX_GROUP_SIZE, .maxGroupSizeZ = MAX_GROUP_SIZE,
         .maxGroupCountX = UINT32_MAX, .maxGroupCountY = MAX_GROUP_COUNT_YZ,
         .maxGroupCountZ = MAX_GROUP_COUNT_YZ, .maxSharedLocalMemory = 32 << 10,
         .numSubGroupSizes = 2, .subGroupSizes = {SUBGROUP_SIZE / 2, SUBGROUP_SIZE});
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetModuleProperties(ze_device_handle_t handle,
                                        ze_device_module_properties_t *out) {
  ENTER();
  RESOLVE(device, device, handle);
  REQUIRE_TYPE(out, DEVICE_MODULE_PROPERTIES);
  ze_device_fp_flags_t ieee = ZE_DEVICE_FP_FLAG_DENORM | ZE_DEVICE_FP_FLAG_INF_NAN |
                              ZE_DEVICE_FP_FLAG_ROUND_TO_NEAREST | ZE_DEVICE_FP_FLAG_FMA;
  ANSWER(out, .spirvVersionSupported = ZE_MAKE_VERSION(1, 5),
         .flags = ZE_DEVICE_MODULE_FLAG_FP16 | ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS |
                  (device->has_fp64 ? ZE_DEVICE_MODULE_FLAG_FP64 : 0),
         .fp16flags = ieee, .fp32flags = ieee, .fp64flags = device->has_fp64 ? ieee : 0,
         .maxArgumentsSize = 1024, .printfBufferSize = 1 << 20);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetCommandQueueGroupProperties(ze_device_handle_t handle, uint32_t *count,
                                                   ze_command_queue_group_properties_t *out) {
  ENTER();
  RESOLVE(device, device, handle);
  for (uint32_t i = items_to_write(count, out, COMPUTE_GROUP + 1); i-- > 0;) {
    REQUIRE_TYPE(&out[i], COMMAND_QUEUE_GROUP_PROPERTIES);
    ANSWER(&out[i], .numQueues = 1, .maxMemoryFillPatternSize = MAX_FILL_PATTERN,
           .flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY |
                    (i == COMPUTE_GROUP ? ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE : 0));
  }
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetMemoryProperties(ze_device_handle_t handle, uint32_t *count,
                                        ze_device_memory_properties_t *out) {
  ENTER();
  RESOLVE(device, device, handle);
  if (items_to_write(count, out, 1)) {
    REQUIRE_TYPE(out, DEVICE_MEMORY_PROPERTIES);
    ANSWER(out, .maxClockRate = 1000, .maxBusWidth = 64, .totalSize = device->capacity,
           .name = "DDR");
  }
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetMemoryAccessProperties(ze_device_handle_t handle,
                                              ze_device_memory_access_properties_t *out) {
  ENTER();
  RESOLVE(device, device, handle);
  REQUIRE_TYPE(out, DEVICE_MEMORY_ACCESS_PROPERTIES);
  ze_memory_access_cap_flags_t access =
      ZE_MEMORY_ACCESS_CAP_FLAG_RW | ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC;
  ANSWER(out, .hostAllocCapabilities = access, .deviceAllocCapabilities = access,
         .sharedSingleDeviceAllocCapabilities = access);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetCacheProperties(ze_device_handle_t handle, uint32_t *count,
                                       ze_device_cache_properties_t *out) {
  ENTER();
  RESOLVE(device, device, handle);
  if (items_to_write(count, out, 1)) {
    REQUIRE_TYPE(out, DEVICE_CACHE_PROPERTIES);
    ANSWER(out, .cacheSize = 4 << 20);
  }
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetImageProperties(ze_device_handle_t handle,
                                       ze_device_image_properties_t *out) {
  ENTER();
  RESOLVE(device, device, handle);
  REQUIRE_TYPE(out, DEVICE_IMAGE_PROPERTIES);
  ANSWER(out, .maxImageDims1D = 0); /* and every other limit: there are no images */
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetGlobalTimestamps(ze_device_handle_t handle, uint64_t *host_nanoseconds,
                                        uint64_t *device_ticks) {
  ENTER();
  RESOLVE(device, device, handle);
  *host_nanoseconds = now();
  *device_ticks = *host_nanoseconds / NANOSECONDS_PER_TICK;
  return ZE_RESULT_SUCCESS;
}

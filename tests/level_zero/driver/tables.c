/* How the loader and its clients reach the entry points. */
#include "driver.h"

#include <level_zero/ze_ddi.h>

/* The 1.8 headers have no slots for these. A loader that asks for the version has them. */
static const struct newer_call {
  const char *name;
  void *function;
  uint32_t version, command_list_slot; /* 0: in no table */
} newer_calls[] = {
    {"zeCommandListHostSynchronize", list_host_synchronize, ZE_MAKE_VERSION(1, 6), 28},
    {"zeCommandListAppendLaunchKernelWithArguments", launch_with_arguments, ZE_MAKE_VERSION(1, 14),
     37},
    {"zexKernelGetArgumentSize", kernel_argument_size, 0, 0},
    {"zexDriverImportExternalPointer", import_host_memory, 0, 0},
    {"zexDriverReleaseImportedPointer", release_host_memory, 0, 0},
};

ze_result_t zeDriverGetExtensionFunctionAddress(ze_driver_handle_t handle, const char *name,
                                                void **function) {
  ENTER();
  RESOLVE(driver, driver, handle);
  for (size_t i = 0; !newer_calls_hidden && i < LENGTH(newer_calls); i++) {
    if (!strcmp(name, newer_calls[i].name)) {
      *function = newer_calls[i].function;
      return ZE_RESULT_SUCCESS;
    }
  }
  return ZE_RESULT_ERROR_INVALID_ARGUMENT;
}

/* SOFTWARE_ZE_ONLY lists the calls whose slots are filled, each between commas. */
bool is_offered(const char *name) {
  const char *only = getenv("SOFTWARE_ZE_ONLY");
  char item[64];
  snprintf(item, sizeof item, ",%s,", name);
  return !only || strstr(only, item);
}

#define OFFER(slot, function) table->slot = is_offered(#function) ? function : NULL

#define TABLE(Name, type)                                                                          \
    ze_result_t zeGet##Name##ProcAddrTable(ze_api_version_t version __attribute__((unused)),       \
                                           type *table)

TABLE(Global, ze_global_dditable_t) {
  OFFER(pfnInit, zeInit);
  return ZE_RESULT_SUCCESS;
}

TABLE(Driver, ze_driver_dditable_t) {
  OFFER(pfnGet, zeDriverGet);
  OFFER(pfnGetApiVersion, zeDriverGetApiVersion);
  OFFER(pfnGetProperties, zeDriverGetProperties);
  OFFER(pfnGetExtensionProperties, zeDriverGetExtensionProperties);
  OFFER(pfnGetExtensionFunctionAddress, zeDriverGetExtensionFunctionAddress);
  return ZE_RESULT_SUCCESS;
}

TABLE(Device, ze_device_dditable_t) {
  OFFER(pfnGet, zeDeviceGet);
  OFFER(pfnGetSubDevices, zeDeviceGetSubDevices);
  OFFER(pfnGetProperties, zeDeviceGetProperties);
  OFFER(pfnGetComputeProperties, zeDeviceGetComputeProperties);
  OFFER(pfnGetModuleProperties, zeDeviceGetModuleProperties);
  OFFER(pfnGetCommandQueueGroupProperties, zeDeviceGetCommandQueueGroupProperties);
  OFFER(pfnGetMemoryProperties, zeDeviceGetMemoryProperties);
  OFFER(pfnGetMemoryAccessProperties, zeDeviceGetMemoryAccessProperties);
  OFFER(pfnGetImageProperties, zeDeviceGetImageProperties);
  OFFER(pfnGetCacheProperties, zeDeviceGetCacheProperties);
  OFFER(pfnGetGlobalTimestamps, zeDeviceGetGlobalTimestamps);
  OFFER(pfnCanAccessPeer, zeDeviceCanAccessPeer);
  return ZE_RESULT_SUCCESS;
}

TABLE(Context, ze_context_dditable_t) {
  OFFER(pfnCreate, zeContextCreate);
  OFFER(pfnDestroy, zeContextDestroy);
  OFFER(pfnMakeMemoryResident, zeContextMakeMemoryResident);
  OFFER(pfnEvictMemory, zeContextEvictMemory);
  return ZE_RESULT_SUCCESS;
}

TABLE(Mem, ze_mem_dditable_t) {
  OFFER(pfnAllocDevice, zeMemAllocDevice);
  OFFER(pfnAllocHost, zeMemAllocHost);
  OFFER(pfnAllocShared, zeMemAllocShared);
  OFFER(pfnFree, zeMemFree);
  OFFER(pfnGetAllocProperties, zeMemGetAllocProperties);
  OFFER(pfnGetAddressRange, zeMemGetAddressRange);
  return ZE_RESULT_SUCCESS;
}

TABLE(Module, ze_module_dditable_t) {
  OFFER(pfnCreate, zeModuleCreate);
  OFFER(pfnDestroy, zeModuleDestroy);
  OFFER(pfnDynamicLink, zeModuleDynamicLink);
  OFFER(pfnGetProperties, zeModuleGetProperties);
  OFFER(pfnGetNativeBinary, zeModuleGetNativeBinary);
  OFFER(pfnGetKernelNames, zeModuleGetKernelNames);
  OFFER(pfnGetGlobalPointer, zeModuleGetGlobalPointer);
  OFFER(pfnGetFunctionPointer, zeModuleGetFunctionPointer);
  return ZE_RESULT_SUCCESS;
}

TABLE(ModuleBuildLog, ze_module_build_log_dditable_t) {
  OFFER(pfnGetString, zeModuleBuildLogGetString);
  OFFER(pfnDestroy, zeModuleBuildLogDestroy);
  return ZE_RESULT_SUCCESS;
}

TABLE(Kernel, ze_kernel_dditable_t) {
  OFFER(pfnCreate, zeKernelCreate);
  OFFER(pfnDestroy, zeKernelDestroy);
  OFFER(pfnGetProperties, zeKernelGetProperties);
  OFFER(pfnGetName, zeKernelGetName);
  OFFER(pfnSetArgumentValue, zeKernelSetArgumentValue);
  OFFER(pfnSetGroupSize, zeKernelSetGroupSize);
  OFFER(pfnSetIndirectAccess, zeKernelSetIndirectAccess);
  OFFER(pfnGetIndirectAccess, zeKernelGetIndirectAccess);
  return ZE_RESULT_SUCCESS;
}

TABLE(EventPool, ze_event_pool_dditable_t) {
  OFFER(pfnCreate, zeEventPoolCreate);
  OFFER(pfnDestroy, zeEventPoolDestroy);
  return ZE_RESULT_SUCCESS;
}

TABLE(Event, ze_event_dditable_t) {
  OFFER(pfnCreate, zeEventCreate);
  OFFER(pfnDestroy, zeEventDestroy);
  OFFER(pfnHostSignal, zeEventHostSignal);
  OFFER(pfnHostSynchronize, zeEventHostSynchronize);
  OFFER(pfnQueryStatus, zeEventQueryStatus);
  OFFER(pfnHostReset, zeEventHostReset);
  OFFER(pfnQueryKernelTimestamp, zeEventQueryKernelTimestamp);
  return ZE_RESULT_SUCCESS;
}

TABLE(CommandList, ze_command_list_dditable_t) {
  OFFER(pfnCreateImmediate, zeCommandListCreateImmediate);
  OFFER(pfnDestroy, zeCommandListDestroy);
  OFFER(pfnAppendMemoryCopy, zeCommandListAppendMemoryCopy);
  OFFER(pfnAppendMemoryFill, zeCommandListAppendMemoryFill);
  OFFER(pfnAppendLaunchKernel, zeCommandListAppendLaunchKernel);
  OFFER(pfnAppendBarrier, zeCommandListAppendBarrier);
  OFFER(pfnAppendSignalEvent, zeCommandListAppendSignalEvent);
  OFFER(pfnAppendWaitOnEvents, zeCommandListAppendWaitOnEvents);
  OFFER(pfnAppendWriteGlobalTimestamp, zeCommandListAppendWriteGlobalTimestamp);
  for (const struct newer_call *call = newer_calls; call < newer_calls + LENGTH(newer_calls);
       call++)
    if (call->command_list_slot && (uint32_t)version >= call->version && is_offered(call->name))
      ((void **)table)[call->command_list_slot] = call->function;
  return ZE_RESULT_SUCCESS;
}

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

#define TABLE(Name, type)                                                                          \
    ze_result_t zeGet##Name##ProcAddrTable(ze_api_version_t version __attribute__((unused)),       \
                                           type *table)

TABLE(Global, ze_global_dditable_t) {
    table->pfnInit = zeInit;
    return ZE_RESULT_SUCCESS;
}

TABLE(Driver, ze_driver_dditable_t) {
    table->pfnGet = zeDriverGet;
    table->pfnGetApiVersion = zeDriverGetApiVersion;
    table->pfnGetProperties = zeDriverGetProperties;
    table->pfnGetExtensionProperties = zeDriverGetExtensionProperties;
    table->pfnGetExtensionFunctionAddress = zeDriverGetExtensionFunctionAddress;
    return ZE_RESULT_SUCCESS;
}

TABLE(Device, ze_device_dditable_t) {
    table->pfnGet = zeDeviceGet;
    table->pfnGetSubDevices = zeDeviceGetSubDevices;
    table->pfnGetProperties = zeDeviceGetProperties;
    table->pfnGetComputeProperties = zeDeviceGetComputeProperties;
    table->pfnGetModuleProperties = zeDeviceGetModuleProperties;
    table->pfnGetCommandQueueGroupProperties = zeDeviceGetCommandQueueGroupProperties;
    table->pfnGetMemoryProperties = zeDeviceGetMemoryProperties;
    table->pfnGetMemoryAccessProperties = zeDeviceGetMemoryAccessProperties;
    table->pfnGetImageProperties = zeDeviceGetImageProperties;
    table->pfnGetCacheProperties = zeDeviceGetCacheProperties;
    table->pfnGetGlobalTimestamps = zeDeviceGetGlobalTimestamps;
    table->pfnCanAccessPeer = zeDeviceCanAccessPeer;
    return ZE_RESULT_SUCCESS;
}

TABLE(Context, ze_context_dditable_t) {
    table->pfnCreate = zeContextCreate;
    table->pfnDestroy = zeContextDestroy;
    table->pfnMakeMemoryResident = zeContextMakeMemoryResident;
    table->pfnEvictMemory = zeContextEvictMemory;
    return ZE_RESULT_SUCCESS;
}

TABLE(Mem, ze_mem_dditable_t) {
    table->pfnAllocDevice = zeMemAllocDevice;
    table->pfnAllocHost = zeMemAllocHost;
    table->pfnAllocShared = zeMemAllocShared;
    table->pfnFree = zeMemFree;
    table->pfnGetAllocProperties = zeMemGetAllocProperties;
    table->pfnGetAddressRange = zeMemGetAddressRange;
    return ZE_RESULT_SUCCESS;
}

TABLE(Module, ze_module_dditable_t) {
    table->pfnCreate = zeModuleCreate;
    table->pfnDestroy = zeModuleDestroy;
    table->pfnDynamicLink = zeModuleDynamicLink;
    table->pfnGetProperties = zeModuleGetProperties;
    table->pfnGetNativeBinary = zeModuleGetNativeBinary;
    table->pfnGetKernelNames = zeModuleGetKernelNames;
    table->pfnGetGlobalPointer = zeModuleGetGlobalPointer;
    table->pfnGetFunctionPointer = zeModuleGetFunctionPointer;
    return ZE_RESULT_SUCCESS;
}

TABLE(ModuleBuildLog, ze_module_build_log_dditable_t) {
    table->pfnGetString = zeModuleBuildLogGetString;
    table->pfnDestroy = zeModuleBuildLogDestroy;
    return ZE_RESULT_SUCCESS;
}

TABLE(Kernel, ze_kernel_dditable_t) {
    table->pfnCreate = zeKernelCreate;
    table->pfnDestroy = zeKernelDestroy;
    table->pfnGetProperties = zeKernelGetProperties;
    table->pfnGetName = zeKernelGetName;
    table->pfnSetArgumentValue = zeKernelSetArgumentValue;
    table->pfnSetGroupSize = zeKernelSetGroupSize;
    table->pfnSetIndirectAccess = zeKernelSetIndirectAccess;
    table->pfnGetIndirectAccess = zeKernelGetIndirectAccess;
    return ZE_RESULT_SUCCESS;
}

TABLE(EventPool, ze_event_pool_dditable_t) {
    table->pfnCreate = zeEventPoolCreate;
    table->pfnDestroy = zeEventPoolDestroy;
    return ZE_RESULT_SUCCESS;
}

TABLE(Event, ze_event_dditable_t) {
    table->pfnCreate = zeEventCreate;
    table->pfnDestroy = zeEventDestroy;
    table->pfnHostSignal = zeEventHostSignal;
    table->pfnHostSynchronize = zeEventHostSynchronize;
    table->pfnQueryStatus = zeEventQueryStatus;
    table->pfnHostReset = zeEventHostReset;
    table->pfnQueryKernelTimestamp = zeEventQueryKernelTimestamp;
    return ZE_RESULT_SUCCESS;
}

TABLE(CommandList, ze_command_list_dditable_t) {
    table->pfnCreateImmediate = zeCommandListCreateImmediate;
    table->pfnDestroy = zeCommandListDestroy;
    table->pfnAppendMemoryCopy = zeCommandListAppendMemoryCopy;
    table->pfnAppendMemoryFill = zeCommandListAppendMemoryFill;
    table->pfnAppendLaunchKernel = zeCommandListAppendLaunchKernel;
    table->pfnAppendBarrier = zeCommandListAppendBarrier;
    table->pfnAppendSignalEvent = zeCommandListAppendSignalEvent;
    table->pfnAppendWaitOnEvents = zeCommandListAppendWaitOnEvents;
    table->pfnAppendWriteGlobalTimestamp = zeCommandListAppendWriteGlobalTimestamp;
    for (const struct newer_call *call = newer_calls; call < newer_calls + LENGTH(newer_calls);
         call++)
        if (call->command_list_slot && (uint32_t)version >= call->version)
            ((void **)table)[call->command_list_slot] = call->function;
    return ZE_RESULT_SUCCESS;
}

/* The part of ze_api.h that the plugin uses, for cffi. A test checks it against the real header.
   Enumerations that only travel as numbers are declared as uint32_t, and handles as void *. */

typedef enum {
  ZE_RESULT_SUCCESS = 0,
  ZE_RESULT_NOT_READY = 1,
  ZE_RESULT_ERROR_DEVICE_LOST = 0x70000001,
  ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY = 0x70000002,
  ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY = 0x70000003,
  ZE_RESULT_ERROR_MODULE_BUILD_FAILURE = 0x70000004,
  ZE_RESULT_ERROR_MODULE_LINK_FAILURE = 0x70000005,
  ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET = 0x70000006,
  ZE_RESULT_ERROR_DEVICE_IN_LOW_POWER_STATE = 0x70000007,
  ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS = 0x70010000,
  ZE_RESULT_ERROR_NOT_AVAILABLE = 0x70010001,
  ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE = 0x70020000,
  ZE_RESULT_ERROR_UNINITIALIZED = 0x78000001,
  ZE_RESULT_ERROR_UNSUPPORTED_VERSION = 0x78000002,
  ZE_RESULT_ERROR_UNSUPPORTED_FEATURE = 0x78000003,
  ZE_RESULT_ERROR_INVALID_ARGUMENT = 0x78000004,
  ZE_RESULT_ERROR_INVALID_NULL_HANDLE = 0x78000005,
  ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE = 0x78000006,
  ZE_RESULT_ERROR_INVALID_NULL_POINTER = 0x78000007,
  ZE_RESULT_ERROR_INVALID_SIZE = 0x78000008,
  ZE_RESULT_ERROR_UNSUPPORTED_SIZE = 0x78000009,
  ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT = 0x7800000a,
  ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT = 0x7800000b,
  ZE_RESULT_ERROR_INVALID_ENUMERATION = 0x7800000c,
  ZE_RESULT_ERROR_UNSUPPORTED_ENUMERATION = 0x7800000d,
  ZE_RESULT_ERROR_INVALID_NATIVE_BINARY = 0x7800000f,
  ZE_RESULT_ERROR_INVALID_GLOBAL_NAME = 0x78000010,
  ZE_RESULT_ERROR_INVALID_KERNEL_NAME = 0x78000011,
  ZE_RESULT_ERROR_INVALID_FUNCTION_NAME = 0x78000012,
  ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION = 0x78000013,
  ZE_RESULT_ERROR_INVALID_GLOBAL_WIDTH_DIMENSION = 0x78000014,
  ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX = 0x78000015,
  ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE = 0x78000016,
  ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED = 0x78000018,
  ZE_RESULT_ERROR_OVERLAPPING_REGIONS = 0x7800001a,
  ZE_RESULT_ERROR_UNKNOWN = 0x7ffffffe
} ze_result_t;

#define ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES 0x1
#define ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES 0x3
#define ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES 0x4
#define ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES 0x5
#define ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES 0x6
#define ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES 0x7
#define ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES 0x8
#define ZE_STRUCTURE_TYPE_DEVICE_IMAGE_PROPERTIES 0xa
#define ZE_STRUCTURE_TYPE_CONTEXT_DESC 0xd
#define ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC 0xe
#define ZE_STRUCTURE_TYPE_EVENT_POOL_DESC 0x10
#define ZE_STRUCTURE_TYPE_EVENT_DESC 0x11
#define ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC 0x15
#define ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC 0x16
#define ZE_STRUCTURE_TYPE_MODULE_DESC 0x1b
#define ZE_STRUCTURE_TYPE_MODULE_PROPERTIES 0x1c
#define ZE_STRUCTURE_TYPE_KERNEL_DESC 0x1d
#define ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES 0x1e
#define ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC 0x20001

#define ZE_DEVICE_TYPE_GPU 1
#define ZE_DEVICE_PROPERTY_FLAG_INTEGRATED 1
#define ZE_DEVICE_MODULE_FLAG_FP16 1
#define ZE_DEVICE_MODULE_FLAG_FP64 2
#define ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS 4
#define ZE_MEMORY_ACCESS_CAP_FLAG_RW 1
#define ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE 1
#define ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS 1
#define ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS 2
#define ZE_EVENT_POOL_FLAG_HOST_VISIBLE 1
#define ZE_EVENT_SCOPE_FLAG_HOST 4
#define ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE 1
#define ZE_MODULE_FORMAT_IL_SPIRV 0
#define ZE_MODULE_FORMAT_NATIVE 1
#define ZE_MODULE_PROPERTY_FLAG_IMPORTS 1
#define ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST 1
#define ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE 2
#define ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED 4

typedef uint32_t ze_api_version_t;
typedef void *ze_driver_handle_t, *ze_device_handle_t, *ze_context_handle_t,
    *ze_command_list_handle_t, *ze_event_pool_handle_t, *ze_event_handle_t, *ze_module_handle_t,
    *ze_module_build_log_handle_t, *ze_kernel_handle_t;

/* Drivers and devices */

typedef struct {
  uint32_t stype;
  void *pNext;
  uint8_t uuid[16];
  uint32_t driverVersion;
} ze_driver_properties_t;

typedef struct {
  char name[256];
  uint32_t version;
} ze_driver_extension_properties_t;

typedef struct {
  uint32_t stype;
  void *pNext;
  uint32_t type, vendorId, deviceId, flags, subdeviceId, coreClockRate;
  uint64_t maxMemAllocSize;
  uint32_t maxHardwareContexts, maxCommandQueuePriority, numThreadsPerEU, physicalEUSimdWidth;
  uint32_t numEUsPerSubslice, numSubslicesPerSlice, numSlices;
  uint64_t timerResolution;
  uint32_t timestampValidBits, kernelTimestampValidBits;
  uint8_t uuid[16];
  char name[256];
} ze_device_properties_t;

typedef struct {
  uint32_t stype;
  void *pNext;
  uint32_t maxTotalGroupSize, maxGroupSizeX, maxGroupSizeY, maxGroupSizeZ;
  uint32_t maxGroupCountX, maxGroupCountY, maxGroupCountZ;
  uint32_t maxSharedLocalMemory, numSubGroupSizes, subGroupSizes[8];
} ze_device_compute_properties_t;

typedef struct {
  uint32_t stype;
  void *pNext;
  uint32_t spirvVersionSupported, flags, fp16flags, fp32flags, fp64flags;
  uint32_t maxArgumentsSize, printfBufferSize;
  uint8_t nativeKernelSupported[16];
} ze_device_module_properties_t;

typedef struct {
  uint32_t stype;
  void *pNext;
  uint32_t flags;
  size_t maxMemoryFillPatternSize;
  uint32_t numQueues;
} ze_command_queue_group_properties_t;

typedef struct {
  uint32_t stype;
  void *pNext;
  uint32_t flags, maxClockRate, maxBusWidth;
  uint64_t totalSize;
  char name[256];
} ze_device_memory_properties_t;

typedef struct {
  uint32_t stype;
  void *pNext;
  uint32_t hostAllocCapabilities, deviceAllocCapabilities, sharedSingleDeviceAllocCapabilities;
  uint32_t sharedCrossDeviceAllocCapabilities, sharedSystemAllocCapabilities;
} ze_device_memory_access_properties_t;

typedef struct {
  uint32_t stype;
  void *pNext;
  uint32_t maxImageDims1D, maxImageDims2D, maxImageDims3D;
  uint64_t maxImageBufferSize;
  uint32_t maxImageArraySlices, maxSamplers, maxReadImageArgs, maxWriteImageArgs;
} ze_device_image_properties_t;

typedef struct {
  uint32_t stype;
  const void *pNext;
  uint32_t flags;
} ze_context_desc_t;

ze_result_t zeDriverGet(uint32_t *, ze_driver_handle_t *);
ze_result_t zeDriverGetApiVersion(ze_driver_handle_t, ze_api_version_t *);
ze_result_t zeDriverGetProperties(ze_driver_handle_t, ze_driver_properties_t *);
ze_result_t zeDriverGetExtensionProperties(ze_driver_handle_t, uint32_t *,
                                           ze_driver_extension_properties_t *);
ze_result_t zeDriverGetExtensionFunctionAddress(ze_driver_handle_t, const char *, void **);
ze_result_t zeDeviceGet(ze_driver_handle_t, uint32_t *, ze_device_handle_t *);
ze_result_t zeDeviceGetProperties(ze_device_handle_t, ze_device_properties_t *);
ze_result_t zeDeviceGetComputeProperties(ze_device_handle_t, ze_device_compute_properties_t *);
ze_result_t zeDeviceGetModuleProperties(ze_device_handle_t, ze_device_module_properties_t *);
ze_result_t zeDeviceGetCommandQueueGroupProperties(ze_device_handle_t, uint32_t *,
                                                   ze_command_queue_group_properties_t *);
ze_result_t zeDeviceGetMemoryProperties(ze_device_handle_t, uint32_t *,
                                        ze_device_memory_properties_t *);
ze_result_t zeDeviceGetMemoryAccessProperties(ze_device_handle_t,
                                              ze_device_memory_access_properties_t *);
ze_result_t zeDeviceGetImageProperties(ze_device_handle_t, ze_device_image_properties_t *);
ze_result_t zeDeviceCanAccessPeer(ze_device_handle_t, ze_device_handle_t, uint8_t *);
ze_result_t zeContextCreate(ze_driver_handle_t, const ze_context_desc_t *, ze_context_handle_t *);
ze_result_t zeContextDestroy(ze_context_handle_t);

/* Memory */

typedef struct {
  uint32_t stype;
  const void *pNext;
  uint32_t flags, ordinal;
} ze_device_mem_alloc_desc_t;

typedef struct {
  uint32_t stype;
  const void *pNext;
  uint32_t flags;
} ze_host_mem_alloc_desc_t;

typedef struct {
  uint32_t stype;
  const void *pNext;
  uint32_t flags;
} ze_relaxed_allocation_limits_exp_desc_t;

ze_result_t zeMemAllocDevice(ze_context_handle_t, const ze_device_mem_alloc_desc_t *, size_t,
                             size_t, ze_device_handle_t, void **);
ze_result_t zeMemAllocHost(ze_context_handle_t, const ze_host_mem_alloc_desc_t *, size_t, size_t,
                           void **);
ze_result_t zeMemAllocShared(ze_context_handle_t, const ze_device_mem_alloc_desc_t *,
                             const ze_host_mem_alloc_desc_t *, size_t, size_t, ze_device_handle_t,
                             void **);
ze_result_t zeMemFree(ze_context_handle_t, void *);
ze_result_t zeContextMakeMemoryResident(ze_context_handle_t, ze_device_handle_t, void *, size_t);

/* Modules and kernels */

typedef struct {
  uint32_t stype;
  const void *pNext;
  uint32_t format;
  size_t inputSize;
  const uint8_t *pInputModule;
  const char *pBuildFlags;
  const void *pConstants;
} ze_module_desc_t;

typedef struct {
  uint32_t stype;
  void *pNext;
  uint32_t flags;
} ze_module_properties_t;

typedef struct {
  uint32_t stype;
  const void *pNext;
  uint32_t flags;
  const char *pKernelName;
} ze_kernel_desc_t;

typedef struct {
  uint32_t stype;
  void *pNext;
  uint32_t numKernelArgs, requiredGroupSizeX, requiredGroupSizeY, requiredGroupSizeZ;
  uint32_t requiredNumSubGroups, requiredSubgroupSize, maxSubgroupSize, maxNumSubgroups;
  uint32_t localMemSize, privateMemSize, spillMemSize;
  uint8_t uuid[32];
} ze_kernel_properties_t;

ze_result_t zeModuleCreate(ze_context_handle_t, ze_device_handle_t, const ze_module_desc_t *,
                           ze_module_handle_t *, ze_module_build_log_handle_t *);
ze_result_t zeModuleDestroy(ze_module_handle_t);
ze_result_t zeModuleDynamicLink(uint32_t, ze_module_handle_t *, ze_module_build_log_handle_t *);
ze_result_t zeModuleBuildLogGetString(ze_module_build_log_handle_t, size_t *, char *);
ze_result_t zeModuleBuildLogDestroy(ze_module_build_log_handle_t);
ze_result_t zeModuleGetProperties(ze_module_handle_t, ze_module_properties_t *);
ze_result_t zeModuleGetNativeBinary(ze_module_handle_t, size_t *, uint8_t *);
ze_result_t zeModuleGetGlobalPointer(ze_module_handle_t, const char *, size_t *, void **);
ze_result_t zeModuleGetFunctionPointer(ze_module_handle_t, const char *, void **);
ze_result_t zeModuleGetKernelNames(ze_module_handle_t, uint32_t *, const char **);
ze_result_t zeKernelCreate(ze_module_handle_t, const ze_kernel_desc_t *, ze_kernel_handle_t *);
ze_result_t zeKernelDestroy(ze_kernel_handle_t);
ze_result_t zeKernelGetProperties(ze_kernel_handle_t, ze_kernel_properties_t *);
ze_result_t zeKernelSetIndirectAccess(ze_kernel_handle_t, uint32_t);
ze_result_t zeKernelSetGroupSize(ze_kernel_handle_t, uint32_t, uint32_t, uint32_t);
ze_result_t zeKernelSetArgumentValue(ze_kernel_handle_t, uint32_t, size_t, const void *);

/* Events and command lists */

typedef struct {
  uint32_t stype;
  const void *pNext;
  uint32_t flags, count;
} ze_event_pool_desc_t;

typedef struct {
  uint32_t stype;
  const void *pNext;
  uint32_t index, signal, wait;
} ze_event_desc_t;

typedef struct {
  uint32_t stype;
  const void *pNext;
  uint32_t ordinal, index, flags, mode, priority;
} ze_command_queue_desc_t;

typedef struct {
  uint32_t groupCountX, groupCountY, groupCountZ;
} ze_group_count_t;

ze_result_t zeEventPoolCreate(ze_context_handle_t, const ze_event_pool_desc_t *, uint32_t,
                              ze_device_handle_t *, ze_event_pool_handle_t *);
ze_result_t zeEventPoolDestroy(ze_event_pool_handle_t);
ze_result_t zeEventCreate(ze_event_pool_handle_t, const ze_event_desc_t *, ze_event_handle_t *);
ze_result_t zeEventDestroy(ze_event_handle_t);
ze_result_t zeEventHostSynchronize(ze_event_handle_t, uint64_t);
ze_result_t zeEventHostSignal(ze_event_handle_t);
ze_result_t zeEventHostReset(ze_event_handle_t);
ze_result_t zeEventQueryStatus(ze_event_handle_t);
ze_result_t zeCommandListCreateImmediate(ze_context_handle_t, ze_device_handle_t,
                                         const ze_command_queue_desc_t *,
                                         ze_command_list_handle_t *);
ze_result_t zeCommandListDestroy(ze_command_list_handle_t);
ze_result_t zeCommandListAppendBarrier(ze_command_list_handle_t, ze_event_handle_t, uint32_t,
                                       ze_event_handle_t *);
ze_result_t zeCommandListAppendMemoryCopy(ze_command_list_handle_t, void *, const void *, size_t,
                                          ze_event_handle_t, uint32_t, ze_event_handle_t *);
ze_result_t zeCommandListAppendMemoryFill(ze_command_list_handle_t, void *, const void *, size_t,
                                          size_t, ze_event_handle_t, uint32_t, ze_event_handle_t *);
ze_result_t zeCommandListAppendLaunchKernel(ze_command_list_handle_t, ze_kernel_handle_t,
                                            const ze_group_count_t *, ze_event_handle_t, uint32_t,
                                            ze_event_handle_t *);

/* From loader/ze_loader.h */

#define ZEL_HANDLE_DRIVER 0
#define ZEL_HANDLE_CONTEXT 2
#define ZEL_HANDLE_KERNEL 11

typedef struct {
  char component_name[64];
  ze_api_version_t spec_version;
  int component_lib_version[3];
} zel_component_version_t;

ze_result_t zelLoaderGetVersions(size_t *, zel_component_version_t *);
ze_result_t zelLoaderTranslateHandle(uint32_t, void *, void **);

/* Newer than loader 1.8 */

#define ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT 0x1000f

typedef struct {
  uint32_t stype;
  const void *pNext;
  uint32_t ipVersion;
} ze_device_ip_version_ext_t;

typedef struct {
  uint32_t groupSizeX, groupSizeY, groupSizeZ;
} ze_group_size_t;

ze_result_t zeCommandListHostSynchronize(ze_command_list_handle_t, uint64_t);
ze_result_t zeCommandListAppendLaunchKernelWithArguments(ze_command_list_handle_t,
                                                         ze_kernel_handle_t, const ze_group_count_t,
                                                         const ze_group_size_t, void **,
                                                         const void *, ze_event_handle_t, uint32_t,
                                                         ze_event_handle_t *);

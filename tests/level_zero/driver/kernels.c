/* Kernels, their arguments and their launch. */
#include "driver.h"

struct argument *copy_arguments(const struct argument *arguments, const struct symbol *kernel) {
  struct argument *copy = duplicate(arguments, kernel->parameter_count * sizeof *copy);
  for (uint32_t i = 0; i < kernel->parameter_count; i++)
    if (copy[i].value) copy[i].value = duplicate(copy[i].value, copy[i].size);
  return copy;
}

void free_arguments(struct argument *arguments, const struct symbol *kernel) {
  for (uint32_t i = 0; i < kernel->parameter_count; i++)
    free(arguments[i].value);
  free(arguments);
}

ze_result_t zeKernelCreate(ze_module_handle_t module_handle, const ze_kernel_desc_t *desc,
                           ze_kernel_handle_t *handle) {
  ENTER();
  RESOLVE(module, module, module_handle);
  REQUIRE_TYPE(desc, KERNEL_DESC);
  if (!module->program) return ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED;
  const struct symbol *symbol = find_symbol(module->spirv, KERNEL, desc->pKernelName);
  if (!symbol) return ZE_RESULT_ERROR_INVALID_KERNEL_NAME;
  struct kernel *kernel = CREATE(kernel, &module->object);
  kernel->symbol = symbol;
  kernel->arguments = allocate(symbol->parameter_count * sizeof *kernel->arguments);
  *handle = (ze_kernel_handle_t)kernel;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeKernelDestroy(ze_kernel_handle_t handle) {
  ENTER_DEFERRING(injected);
  RESOLVE(kernel, kernel, handle);
  TRY(destroy_object(&kernel->object));
  free_arguments(kernel->arguments, kernel->symbol);
  return injected;
}

ze_result_t zeKernelGetProperties(ze_kernel_handle_t handle, ze_kernel_properties_t *out) {
  ENTER();
  RESOLVE(kernel, kernel, handle);
  REQUIRE_TYPE(out, KERNEL_PROPERTIES);
  const uint32_t *required = kernel->symbol->required_group_size;
  ANSWER(out, .numKernelArgs = kernel->symbol->parameter_count, .requiredGroupSizeX = required[0],
         .requiredGroupSizeY = required[1], .requiredGroupSizeZ = required[2],
         .maxSubgroupSize = SUBGROUP_SIZE, .maxNumSubgroups = MAX_GROUP_SIZE / SUBGROUP_SIZE);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeKernelGetName(ze_kernel_handle_t handle, size_t *size, char *name) {
  ENTER();
  RESOLVE(kernel, kernel, handle);
  return copy_out(kernel->symbol->name, strlen(kernel->symbol->name) + 1, size, name);
}

static ze_result_t check_index(const struct kernel *kernel, uint32_t index) {
  REQUIRE(index < kernel->symbol->parameter_count, INVALID_KERNEL_ARGUMENT_INDEX,
          "%s has no argument %u", kernel->symbol->name, index);
  return ZE_RESULT_SUCCESS;
}

ze_result_t kernel_argument_size(ze_kernel_handle_t handle, uint32_t index, uint32_t *size) {
  ENTER_NEWER("zexKernelGetArgumentSize", injected);
  TRY(injected);
  RESOLVE(kernel, kernel, handle);
  TRY(check_index(kernel, index));
  *size = kernel->symbol->parameters[index].size;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t set_argument(struct kernel *kernel, uint32_t index, size_t size,
                                const void *value) {
  TRY(check_index(kernel, index));
  const struct parameter *parameter = &kernel->symbol->parameters[index];
  if (parameter->passing == LOCAL_MEMORY) {
    REQUIRE(size > 0 && !value, INVALID_KERNEL_ARGUMENT_SIZE,
            "argument %u is local memory: it takes a size and no value", index);
  } else {
    REQUIRE(size == parameter->size, INVALID_KERNEL_ARGUMENT_SIZE,
            "argument %u of %s has %zu bytes, not %zu", index, kernel->symbol->name,
            parameter->size, size);
    REQUIRE(value || parameter->passing == POINTER, INVALID_NULL_POINTER,
            "argument %u has no value", index);
  }
  struct argument *argument = &kernel->arguments[index];
  free(argument->value);
  *argument = (struct argument){.size = size};
  if (parameter->passing != LOCAL_MEMORY)
    argument->value = value ? duplicate(value, size) : allocate(size);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeKernelSetArgumentValue(ze_kernel_handle_t handle, uint32_t index, size_t size,
                                     const void *value) {
  ENTER();
  RESOLVE(kernel, kernel, handle);
  return set_argument(kernel, index, size, value);
}

static ze_result_t set_group_size(struct kernel *kernel, uint32_t x, uint32_t y, uint32_t z) {
  REQUIRE(x && y && z && z <= MAX_GROUP_SIZE / x / y, INVALID_GROUP_SIZE_DIMENSION,
          "a group of %u x %u x %u is empty or too large", x, y, z);
  const uint32_t size[] = {x, y, z}, *required = kernel->symbol->required_group_size;
  REQUIRE(!required[0] || !memcmp(size, required, sizeof size), INVALID_GROUP_SIZE_DIMENSION,
          "%s requires groups of %u x %u x %u", kernel->symbol->name, required[0], required[1],
          required[2]);
  memcpy(kernel->group_size, size, sizeof size);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeKernelSetGroupSize(ze_kernel_handle_t handle, uint32_t x, uint32_t y, uint32_t z) {
  ENTER();
  RESOLVE(kernel, kernel, handle);
  return set_group_size(kernel, x, y, z);
}

ze_result_t zeKernelSetIndirectAccess(ze_kernel_handle_t handle,
                                      ze_kernel_indirect_access_flags_t flags) {
  ENTER();
  RESOLVE(kernel, kernel, handle);
  kernel->indirect_access = flags;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeKernelGetIndirectAccess(ze_kernel_handle_t handle,
                                      ze_kernel_indirect_access_flags_t *flags) {
  ENTER();
  RESOLVE(kernel, kernel, handle);
  *flags = kernel->indirect_access;
  return ZE_RESULT_SUCCESS;
}

/* A real GPU would wrap the offset in silence. Meteor Lake (12.70) is of the older kind. */
static bool can_address(const struct module *module, const struct allocation *allocation) {
  uint32_t architecture = module->device->ip_version >> 22,
           release = module->device->ip_version >> 14 & 0xff;
  bool xe_hpc_or_later = architecture > 12 || (architecture == 12 && release / 10 == 6);
  return allocation->size <= 1ull << 32 || xe_hpc_or_later || module->options & WIDE_OFFSETS;
}

static ze_result_t append_launch(ze_command_list_handle_t list_handle, struct kernel *kernel,
                                 ze_group_count_t groups, struct events events) {
  RESOLVE(command_list, list, list_handle);
  const struct module *module = (struct module *)kernel->object.parent;
  const struct symbol *symbol = kernel->symbol;
  uint32_t x = groups.groupCountX, y = groups.groupCountY, z = groups.groupCountZ;
  REQUIRE(list->computes, INVALID_COMMAND_LIST_TYPE, "the list's queue group only copies");
  REQUIRE(module->device == list->device && module->object.parent == list->object.parent,
          INVALID_ARGUMENT, "%s was built for another device or context", symbol->name);
  for (size_t i = 0; i < module->linked.count; i++)
    REQUIRE(find_object(KIND_module, module->linked.modules[i]), INVALID_MODULE_UNLINKED,
            "a module that %s was linked with has been destroyed", symbol->name);
  REQUIRE(kernel->group_size[0], INVALID_GROUP_SIZE_DIMENSION, "no group size was set");
  REQUIRE(x && y && z && y <= MAX_GROUP_COUNT_YZ && z <= MAX_GROUP_COUNT_YZ,
          INVALID_GLOBAL_WIDTH_DIMENSION, "%u x %u x %u groups are none or too many", x, y, z);

  struct object *needs[symbol->parameter_count + 1];
  needs[symbol->parameter_count] = &kernel->object;
  for (uint32_t i = 0; i < symbol->parameter_count; i++) {
    const struct argument *argument = &kernel->arguments[i];
    REQUIRE(argument->size, INVALID_ARGUMENT, "argument %u of %s was not set", i, symbol->name);
    /* Any address is legal here: OpenMP passes the base of an array that is only part mapped.
         */
    bool is_pointer = symbol->parameters[i].passing == POINTER;
    needs[i] = is_pointer ? (struct object *)allocation_at(*(void **)argument->value) : NULL;
    REQUIRE(!needs[i] || can_address(module, (struct allocation *)needs[i]), INVALID_ARGUMENT,
            "argument %u of %s is in an allocation above 4 GiB, which it cannot address", i,
            symbol->name);
  }
  struct command command = {
      LAUNCH, .launch = {module->program, symbol, kernel->arguments, .group_count = {x, y, z},
                         .indirect_access = kernel->indirect_access}};
  memcpy(command.launch.group_size, kernel->group_size, sizeof kernel->group_size);
  return submit(list, &command, events, needs, LENGTH(needs));
}

ze_result_t zeCommandListAppendLaunchKernel(ze_command_list_handle_t list,
                                            ze_kernel_handle_t handle,
                                            const ze_group_count_t *count, ze_event_handle_t signal,
                                            uint32_t wait_count, ze_event_handle_t *waits) {
  ENTER();
  RESOLVE(kernel, kernel, handle);
  return append_launch(list, kernel, *count, (struct events){signal, wait_count, waits});
}

ze_result_t launch_with_arguments(ze_command_list_handle_t list, ze_kernel_handle_t handle,
                                  ze_group_count_t count, struct group_size size, void **values,
                                  const void *extensions, ze_event_handle_t signal,
                                  uint32_t wait_count, ze_event_handle_t *waits) {
  ENTER_NEWER("zeCommandListAppendLaunchKernelWithArguments", injected);
  TRY(injected);
  RESOLVE(kernel, kernel, handle);
  if (extensions) return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
  TRY(set_group_size(kernel, size.x, size.y, size.z));
  for (uint32_t i = 0; i < kernel->symbol->parameter_count; i++) {
    REQUIRE(values && values[i], INVALID_NULL_POINTER, "argument %u has no value", i);
    const struct parameter *parameter = &kernel->symbol->parameters[i];
    if (parameter->passing == LOCAL_MEMORY)
      TRY(set_argument(kernel, i, *(const size_t *)values[i], NULL));
    else
      TRY(set_argument(kernel, i, parameter->size, values[i]));
  }
  return append_launch(list, kernel, count, (struct events){signal, wait_count, waits});
}

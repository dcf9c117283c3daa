/* Modules: building, linking, build logs and symbol lookup. */
#include "driver.h"

struct log {
  FILE *stream;
  char *text;
  size_t size;
};

static FILE *open_log(struct log *log) {
  return log->stream = open_memstream(&log->text, &log->size);
}

/* The client gets a log, and must destroy it, whether or not the build worked. */
static void hand_over_log(struct log *log, ze_module_build_log_handle_t *handle) {
  fclose(log->stream);
  if (handle) {
    struct build_log *build_log = CREATE(build_log, NULL);
    build_log->text = log->text;
    *handle = (ze_module_build_log_handle_t)build_log;
  } else {
    free(log->text);
  }
}

static ze_result_t log_injected(ze_result_t injected, FILE *log) {
  fputs("error: injected failure\n", log);
  return injected;
}

ze_result_t copy_out(const void *bytes, size_t size, size_t *out_size, void *out) {
  if (out) {
    REQUIRE(*out_size >= size, INVALID_SIZE, "room for %zu bytes of %zu", *out_size, size);
    memcpy(out, bytes, size);
  }
  *out_size = size;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeModuleBuildLogGetString(ze_module_build_log_handle_t handle, size_t *size,
                                      char *text) {
  ENTER();
  RESOLVE(build_log, log, handle);
  return copy_out(log->text, strlen(log->text) + 1, size, text);
}

ze_result_t zeModuleBuildLogDestroy(ze_module_build_log_handle_t handle) {
  ENTER_DEFERRING(injected);
  RESOLVE(build_log, log, handle);
  TRY(destroy_object(&log->object));
  free(log->text);
  return injected;
}

/* Other threads may use the driver meanwhile. */
static bool build_unlocked(struct module *module, struct context *context, FILE *log) {
  context->object.users++;
  pthread_mutex_unlock(&driver_lock);
  bool built = build_program(&module, 1, log);
  pthread_mutex_lock(&driver_lock);
  context->object.users--;
  return built;
}

static uint32_t read_options(const char *text) {
  if (!text) return 0;
  return (strstr(text, "-library-compilation") ? KEEPS_FUNCTIONS : 0) |
         (strstr(text, "-greater-than-4GB-buffer-required") ? WIDE_OFFSETS : 0);
}

struct symbol *find_export(const struct module *module, enum symbol_type type, const char *name) {
  if (type == FUNCTION && !(module->options & KEEPS_FUNCTIONS)) return NULL;
  return find_symbol(module->spirv, type, name);
}

static ze_result_t create_module(struct context *context, struct device *device,
                                 const ze_module_desc_t *desc, ze_module_handle_t *handle,
                                 FILE *log) {
  bool from_spirv = desc->format == ZE_MODULE_FORMAT_IL_SPIRV;
  record_build(from_spirv, desc->pBuildFlags);
  size_t size = desc->inputSize;
  uint32_t options = read_options(desc->pBuildFlags);
  const void *bytes = from_spirv ? desc->pInputModule
                                 : read_native(desc->pInputModule, &size, device, &options, log);
  if (!bytes) return ZE_RESULT_ERROR_INVALID_NATIVE_BINARY;
  struct module draft = {
      .device = device, .spirv = read_spirv(bytes, size, log), .options = options};
  REQUIRE(draft.spirv, MODULE_BUILD_FAILURE, "malformed SPIR-V reached the driver");
  const ze_module_constants_t *constants = from_spirv ? desc->pConstants : NULL;
  for (uint32_t i = 0; constants && i < constants->numConstants; i++)
    specialize(draft.spirv, constants->pConstantIds[i], constants->pConstantValues[i]);

  bool supported = device->has_fp64 || !draft.spirv->uses_fp64;
  if (!supported) fputs("error: double type is not supported on this device\n", log);
  if (!supported || (!has_imports(draft.spirv) && !build_unlocked(&draft, context, log))) {
    free_spirv(draft.spirv);
    return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
  }
  struct module *module = CREATE(module, &context->object);
  draft.object = module->object;
  *module = draft;
  *handle = (ze_module_handle_t)module;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeModuleCreate(ze_context_handle_t context_handle, ze_device_handle_t device_handle,
                           const ze_module_desc_t *desc, ze_module_handle_t *handle,
                           ze_module_build_log_handle_t *log_handle) {
  ENTER_DEFERRING(injected);
  RESOLVE(context, context, context_handle);
  RESOLVE(device, device, device_handle);
  TRY(check_device(context, device));
  REQUIRE_TYPE(desc, MODULE_DESC);
  REQUIRE(desc->pInputModule && desc->inputSize, INVALID_SIZE, "the module is empty");
  struct log log;
  FILE *stream = open_log(&log);
  ze_result_t result = injected ? log_injected(injected, stream)
                                : create_module(context, device, desc, handle, stream);
  hand_over_log(&log, log_handle);
  return result;
}

ze_result_t zeModuleDestroy(ze_module_handle_t handle) {
  ENTER_DEFERRING(injected);
  RESOLVE(module, module, handle);
  TRY(destroy_object(&module->object));
  if (module->program) release_program(module->program);
  free_spirv(module->spirv);
  free(module->linked.modules);
  return injected;
}

static void add_to_set(struct module_set *set, struct module *module) {
  for (size_t i = 0; i < set->count; i++)
    if (set->modules[i] == module) return;
  set->modules = reallocarray(set->modules, set->count + 1, sizeof *set->modules);
  set->modules[set->count++] = module;
}

static struct module *provider_of(const struct symbol *import, struct module_set offered) {
  for (size_t i = 0; i < offered.count; i++)
    if (find_object(KIND_module, offered.modules[i]) &&
        find_export(offered.modules[i], import->type, import->name))
      return offered.modules[i];
  return NULL;
}

/* Resolves the imports of the needed modules, and adds the providers to them. */
static bool gather_providers(struct module_set *needed, struct module_set offered, FILE *log) {
  FOR_EACH(module, module)
  FOR_EACH_SYMBOL(module->spirv, symbol)
  symbol->wanted = false;
  bool resolved = true;
  for (size_t i = 0; i < needed->count; i++) {
    const struct module *module = needed->modules[i];
    FOR_EACH_SYMBOL(module->spirv, import) {
      if (import->linkage != IMPORTED) continue;
      struct module *provider = provider_of(import, module->program ? module->linked : offered);
      if (!provider) {
        fprintf(log, "error: unresolved external symbol %s\n", import->name);
        resolved = false;
        continue;
      }
      struct symbol *definition = find_symbol(provider->spirv, import->type, import->name);
      definition->wanted = true;
      import->address = definition->address;
      add_to_set(needed, provider);
    }
  }
  return resolved;
}

/* Builds the module together with all that it needs. A module that is already built lends a copy of
 * its code and keeps its variables, so their addresses and values hold across the link. */
static bool build_with_providers(struct module *module, struct module_set offered, FILE *log) {
  struct module_set needed = {0};
  add_to_set(&needed, module);
  bool built =
      gather_providers(&needed, offered, log) && build_program(needed.modules, needed.count, log);
  for (size_t i = 0; built && i < needed.count; i++)
    if (needed.modules[i]->program == module->program)
      for (size_t j = 0; j < needed.count; j++)
        add_to_set(&needed.modules[i]->linked, needed.modules[j]);
  free(needed.modules);
  return built;
}

/* Providers go first, so only modules that import from each other end up sharing a program. */
static bool link_module(struct module *module, struct module_set offered, FILE *log) {
  if (module->program || module->linking) return true;
  bool linked = true;
  module->linking = true;
  FOR_EACH_SYMBOL(module->spirv, symbol) {
    struct module *provider = symbol->linkage == IMPORTED ? provider_of(symbol, offered) : NULL;
    linked = linked && (!provider || link_module(provider, offered, log));
  }
  module->linking = false;
  return linked && (module->program || build_with_providers(module, offered, log));
}

ze_result_t zeModuleDynamicLink(uint32_t count, ze_module_handle_t *handles,
                                ze_module_build_log_handle_t *log_handle) {
  ENTER_DEFERRING(injected);
  struct module_set offered = {(struct module **)handles, count};
  for (uint32_t i = 0; i < count; i++) {
    RESOLVE(module, module, handles[i]);
    REQUIRE(module->device == offered.modules[0]->device, INVALID_ARGUMENT,
            "the modules were built for different devices");
  }
  struct log log;
  FILE *stream = open_log(&log);
  ze_result_t result = injected ? log_injected(injected, stream) : ZE_RESULT_SUCCESS;
  for (uint32_t i = 0; !injected && i < count; i++)
    if (!link_module(offered.modules[i], offered, stream))
      result = ZE_RESULT_ERROR_MODULE_LINK_FAILURE;
  hand_over_log(&log, log_handle);
  return result;
}

ze_result_t zeModuleGetProperties(ze_module_handle_t handle, ze_module_properties_t *out) {
  ENTER();
  RESOLVE(module, module, handle);
  REQUIRE_TYPE(out, MODULE_PROPERTIES);
  out->flags = has_imports(module->spirv) ? ZE_MODULE_PROPERTY_FLAG_IMPORTS : 0;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeModuleGetNativeBinary(ze_module_handle_t handle, size_t *out_size, uint8_t *out) {
  ENTER();
  RESOLVE(module, module, handle);
  size_t size;
  void *bytes = write_native(module, &size);
  ze_result_t result = copy_out(bytes, size, out_size, out);
  free(bytes);
  return result;
}

ze_result_t zeModuleGetKernelNames(ze_module_handle_t handle, uint32_t *count, const char **names) {
  ENTER();
  RESOLVE(module, module, handle);
  uint32_t kernels = 0;
  FOR_EACH_SYMBOL(module->spirv, symbol)
  kernels += symbol->type == KERNEL;
  uint32_t wanted = items_to_write(count, names, kernels), written = 0;
  FOR_EACH_SYMBOL(module->spirv, symbol)
  if (symbol->type == KERNEL && written < wanted) names[written++] = symbol->name;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeModuleGetGlobalPointer(ze_module_handle_t handle, const char *name, size_t *size,
                                     void **pointer) {
  ENTER();
  RESOLVE(module, module, handle);
  const struct symbol *variable = find_symbol(module->spirv, VARIABLE, name);
  if (!variable) return ZE_RESULT_ERROR_INVALID_GLOBAL_NAME;
  if (!module->program) return ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED;
  if (size) *size = variable->size;
  if (pointer) *pointer = variable->address;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeModuleGetFunctionPointer(ze_module_handle_t handle, const char *name,
                                       void **pointer) {
  ENTER();
  RESOLVE(module, module, handle);
  const struct symbol *function = find_export(module, FUNCTION, name);
  if (!function && !(function = find_symbol(module->spirv, KERNEL, name)))
    return module->options & KEEPS_FUNCTIONS ? ZE_RESULT_ERROR_INVALID_FUNCTION_NAME
                                             : ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
  if (!module->program) return ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED;
  *pointer = function_address(module->program, function);
  return ZE_RESULT_SUCCESS;
}

const struct symbol *variable_at(const void *pointer, struct module **owner) {
  FOR_EACH(module, module) {
    FOR_EACH_SYMBOL(module->spirv, symbol) {
      if (symbol->address && symbol->linkage != IMPORTED &&
          contains(symbol->address, symbol->size, pointer)) {
        *owner = module;
        return symbol;
      }
    }
  }
  return NULL;
}

/* Builds and runs programs on a CPU OpenCL runtime, which shares the process's memory. */
#include "driver.h"

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <dlfcn.h>

struct variable {
  void *address, *initial_value;
  size_t size;
};

/* Builds are slow, so a program outlives its modules and serves later ones with the same source. */
struct program {
  struct program *next;
  cl_program built;
  char *source; /* the SPIR-V of each of its modules, end to end */
  size_t source_size;
  struct variable *variables;
  size_t variable_count;
  _Atomic unsigned users;
};

static pthread_mutex_t build_lock = PTHREAD_MUTEX_INITIALIZER;
static struct program *programs;

static const cl_icd_dispatch *cl;
static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_int (*get_function_pointer)(cl_device_id, cl_program, const char *, cl_ulong *);

/* Goes straight to the runtime's dispatch table, so no ICD loader has to be configured. */
static bool open_runtime(FILE *log) {
  if (context) return true;
  const char *path = getenv("SOFTWARE_ZE_OPENCL");
  void *library = path ? dlopen(path, RTLD_NOW) : NULL;
  void *(*find)(const char *) = library ? dlsym(library, "clGetExtensionFunctionAddress") : NULL;
  cl_int (*get_platforms)(cl_uint, cl_platform_id *, cl_uint *) =
      find ? find("clIcdGetPlatformIDsKHR") : NULL;
  if (get_platforms && get_platforms(1, &platform, NULL) == CL_SUCCESS) {
    cl = *(const cl_icd_dispatch **)platform;
    get_function_pointer =
        cl->clGetExtensionFunctionAddressForPlatform(platform, "clGetDeviceFunctionPointerINTEL");
    if (cl->clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL) == CL_SUCCESS)
      context = cl->clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  }
  if (!context)
    fprintf(log, "error: SOFTWARE_ZE_OPENCL names no usable CPU OpenCL runtime: %s\n",
            path && !library ? dlerror()
            : path           ? path
                             : "it is not set");
  return context;
}

static cl_int set_arguments(cl_kernel kernel, const struct launch *launch) {
  cl_int error = CL_SUCCESS;
  for (uint32_t i = 0; !error && i < launch->symbol->parameter_count; i++) {
    const struct argument *argument = &launch->arguments[i];
    if (launch->symbol->parameters[i].passing == POINTER)
      error = cl->clSetKernelArgSVMPointer(kernel, i, *(void **)argument->value);
    else
      error = cl->clSetKernelArg(kernel, i, argument->size, argument->value);
  }
  return error;
}

static cl_int run_to_completion(cl_kernel kernel, const struct launch *launch) {
  size_t global[3], local[3];
  for (int i = 0; i < 3; i++) {
    local[i] = launch->group_size[i];
    global[i] = local[i] * launch->group_count[i];
  }
  cl_int error;
  cl_command_queue queue = cl->clCreateCommandQueueWithProperties(context, device, NULL, &error);
  if (error) return error;
  error = cl->clEnqueueNDRangeKernel(queue, kernel, 3, NULL, global, local, 0, NULL, NULL);
  if (!error) error = cl->clFinish(queue);
  cl->clReleaseCommandQueue(queue);
  return error;
}

ze_result_t run_launch(const struct launch *launch) {
  cl_int error;
  cl_kernel kernel = cl->clCreateKernel(launch->program->built, launch->symbol->name, &error);
  if (!error) {
    error = set_arguments(kernel, launch);
    if (!error) error = run_to_completion(kernel, launch);
    cl->clReleaseKernel(kernel);
  }
  if (error) fprintf(stderr, "software driver: %s: OpenCL error %d\n", launch->symbol->name, error);
  return error ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_SUCCESS;
}

static bool succeeded(cl_int error, cl_program program, FILE *log) {
  if (!error) return true;
  size_t size = 0;
  if (program) cl->clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *text = allocate(size + 1);
  if (size) cl->clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, text, NULL);
  fprintf(log, "error: the OpenCL runtime refused the module (%d)\n%s", error, text);
  free(text);
  return false;
}

static cl_program load(const char *bytes, size_t size, cl_int *error, FILE *log) {
  struct spirv *spirv = get_function_pointer ? NULL : read_spirv(bytes, size, log);
  if (!spirv) return cl->clCreateProgramWithIL(context, bytes, size, error);
  char *emulated;
  FILE *out = open_memstream(&emulated, &size);
  emulate_function_pointers(spirv, out);
  fclose(out);
  cl_program program = cl->clCreateProgramWithIL(context, emulated, size, error);
  free(emulated);
  free_spirv(spirv);
  return program;
}

/* Part i of the source lies between offsets[i] and offsets[i + 1]. */
static cl_program compile(const char *source, const size_t *offsets, size_t count, FILE *log) {
  cl_program parts[count], built = NULL;
  cl_int error;
  bool good = true;
  size_t made = 0;
  for (; good && made < count; made++) {
    cl_program part = parts[made] =
        load(source + offsets[made], offsets[made + 1] - offsets[made], &error, log);
    if (!error && count == 1)
      error = cl->clBuildProgram(part, 1, &device, "", NULL, NULL);
    else if (!error)
      error = cl->clCompileProgram(part, 1, &device, "", 0, NULL, NULL, NULL, NULL);
    good = succeeded(error, part, log);
  }
  if (good && count == 1) return parts[0];
  if (good) {
    built = cl->clLinkProgram(context, 1, &device, "", count, parts, NULL, NULL, &error);
    good = succeeded(error, built, log);
  }
  while (made-- > 0)
    if (parts[made]) cl->clReleaseProgram(parts[made]);
  if (!good && built) cl->clReleaseProgram(built);
  return good ? built : NULL;
}

struct probe_name {
  char text[48];
};

static struct probe_name probe_name(size_t module_index) {
  struct probe_name name;
  snprintf(name.text, sizeof name.text, "software_driver_probe_%zu", module_index);
  return name;
}

/* Learns where the program keeps a module's variables, and what they hold before any kernel runs.
 */
static bool probe_variables(struct program *program, const struct spirv *spirv, const char *probe) {
  size_t count = 0;
  FOR_EACH_SYMBOL(spirv, symbol)
  count += needs_storage(symbol);
  if (count == 0) return true;
  void *addresses[count], **next_address = addresses;
  struct parameter parameter = {POINTER, sizeof next_address};
  struct symbol kernel = {.name = probe, .parameters = &parameter, .parameter_count = 1};
  struct argument argument = {sizeof next_address, &next_address};
  if (run_launch(&(struct launch){program, &kernel, &argument, {1, 1, 1}, {1, 1, 1}, 0}))
    return false;
  program->variables =
      reallocarray(program->variables, program->variable_count + count, sizeof *program->variables);
  FOR_EACH_SYMBOL(spirv, symbol) {
    if (needs_storage(symbol)) {
      void *address = *next_address++;
      program->variables[program->variable_count++] =
          (struct variable){address, duplicate(address, symbol->size), symbol->size};
    }
  }
  return true;
}

static struct program *create_program(struct module *const *modules, size_t count,
                                      const char *source, const size_t *offsets, FILE *log) {
  struct program program = {.next = programs, .source_size = offsets[count]};
  if (!open_runtime(log) || !(program.built = compile(source, offsets, count, log))) return NULL;
  for (size_t i = 0; i < count; i++) {
    if (!probe_variables(&program, modules[i]->spirv, probe_name(i).text)) {
      fputs("error: the OpenCL runtime cannot run the module\n", log);
      cl->clReleaseProgram(program.built);
      return NULL;
    }
  }
  program.source = duplicate(source, program.source_size);
  return programs = duplicate(&program, sizeof program);
}

static struct program *idle_program(const char *source, size_t size) {
  struct program *found = NULL;
  /* The oldest, so that a repeated scenario gets the same addresses and its links are reused. */
  for (struct program *program = programs; program; program = program->next)
    if (!program->users && program->source_size == size && !memcmp(program->source, source, size))
      found = program;
  return found;
}

static void adopt(struct program *program, struct module *const *modules, size_t count) {
  const struct variable *variable = program->variables;
  for (size_t i = 0; i < count; i++) {
    if (modules[i]->program) continue;
    modules[i]->program = program;
    program->users++;
    FOR_EACH_SYMBOL(modules[i]->spirv, symbol) {
      if (!needs_storage(symbol)) continue;
      /* A constant may be in read-only memory. */
      if (memcmp(variable->address, variable->initial_value, variable->size))
        memcpy(variable->address, variable->initial_value, variable->size);
      symbol->address = variable++->address;
    }
  }
}

bool build_program(struct module *const *modules, size_t count, FILE *log) {
  HOLD(build_lock);
  char *source;
  size_t size, offsets[count + 1];
  FILE *out = open_memstream(&source, &size);
  offsets[0] = 0;
  for (size_t i = 0; i < count; i++) {
    write_for_opencl(modules[i]->spirv, modules[i]->program ? NULL : probe_name(i).text, out);
    offsets[i + 1] = ftell(out);
  }
  fclose(out);
  struct program *program = idle_program(source, size);
  if (!program) program = create_program(modules, count, source, offsets, log);
  if (program) adopt(program, modules, count);
  free(source);
  return program;
}

void release_program(struct program *program) { program->users--; }

void *function_address(const struct program *program, const struct symbol *function) {
  cl_ulong found = 0;
  if (!get_function_pointer ||
      get_function_pointer(device, program->built, function->name, &found) || !found)
    found = emulated_address(function->id);
  return (void *)(uintptr_t)found;
}

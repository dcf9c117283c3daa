/* An OMPT tool that prints each callback. PRINTER_FORM is classic, emi or both. */
#include <inttypes.h>
#include <omp-tools.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SAY(format, ...) printf("ompt " format "\n", __VA_ARGS__)

static atomic_ulong next_id = 1000;

static void device_initialize(int device, const char *type, ompt_device_t *handle,
                              ompt_function_lookup_t lookup, const char *documentation) {
  SAY("device_initialize device=%d type=%d handle=%d tracing=%d", device, strlen(type) > 0,
      handle != NULL, lookup != NULL);
}

static void device_finalize(int device) { SAY("device_finalize device=%d", device); }

static void device_load(int device, const char *file, int64_t offset, void *vma, size_t bytes,
                        void *image, void *device_address, uint64_t module) {
  SAY("device_load device=%d bytes=%zu elf=%d module=%" PRIu64, device, bytes,
      !memcmp(image, "\177ELF", 4), module);
}

static void device_unload(int device, uint64_t module) {
  SAY("device_unload device=%d module=%" PRIu64, device, module);
}

static void print_target(const char *form, int kind, int endpoint, int device, ompt_data_t *task,
                         ompt_id_t id, const void *code) {
  SAY("target%s kind=%d endpoint=%d device=%d task=%d code=%d target=%" PRIu64, form, kind,
      endpoint, device, task != NULL, code != NULL, id);
}

static void target(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                   ompt_data_t *task, ompt_id_t id, const void *code) {
  print_target("", kind, endpoint, device, task, id, code);
}

static void target_emi(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                       ompt_data_t *task, ompt_data_t *target_task, ompt_data_t *data,
                       const void *code) {
  if (endpoint == ompt_scope_begin) target_task->value = data->value = next_id++;
  print_target("_emi", kind, endpoint, device, task, data->value, code);
}

static void print_data_op(const char *form, int endpoint, ompt_id_t id, ompt_id_t op, int kind,
                          void *source, int from, void *destination, int to, size_t bytes,
                          const void *code) {
  int first = kind == ompt_target_data_transfer_to_device ? *(unsigned char *)source : -1;
  SAY("data_op%s kind=%d endpoint=%d from=%d to=%d bytes=%zu first=%d code=%d source=%" PRIuPTR
      " destination=%" PRIuPTR " target=%" PRIu64 " op=%" PRIu64,
      form, kind, endpoint, from, to, bytes, first, code != NULL, (uintptr_t)source,
      (uintptr_t)destination, id, op);
}

static void data_op(ompt_id_t id, ompt_id_t op, ompt_target_data_op_t kind, void *source, int from,
                    void *destination, int to, size_t bytes, const void *code) {
  print_data_op("", 0, id, op, kind, source, from, destination, to, bytes, code);
}

static void data_op_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *target_task, ompt_data_t *data,
                        ompt_id_t *op, ompt_target_data_op_t kind, void *source, int from,
                        void *destination, int to, size_t bytes, const void *code) {
  if (endpoint == ompt_scope_begin) *op = next_id++;
  print_data_op("_emi", endpoint, data->value, *op, kind, source, from, destination, to, bytes,
                code);
}

static void submit(ompt_id_t id, ompt_id_t op, unsigned teams) {
  SAY("submit teams=%u target=%" PRIu64 " op=%" PRIu64, teams, id, op);
}

static void submit_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *data, ompt_id_t *op,
                       unsigned teams) {
  if (endpoint == ompt_scope_begin) *op = next_id++;
  SAY("submit_emi endpoint=%d teams=%u target=%" PRIu64 " op=%" PRIu64, endpoint, teams,
      data->value, *op);
}

static void print_map(const char *form, ompt_id_t id, unsigned count, void **host, void **device,
                      size_t *bytes, unsigned *flags) {
  for (unsigned i = 0; i < count; i++)
    SAY("map%s bytes=%zu flags=%u source=%" PRIuPTR " destination=%" PRIuPTR " target=%" PRIu64,
        form, bytes[i], flags[i], (uintptr_t)host[i], (uintptr_t)device[i], id);
}

static void map(ompt_id_t id, unsigned count, void **host, void **device, size_t *bytes,
                unsigned *flags, const void *code) {
  print_map("", id, count, host, device, bytes, flags);
}

static void map_emi(ompt_data_t *data, unsigned count, void **host, void **device, size_t *bytes,
                    unsigned *flags, const void *code) {
  print_map("_emi", data->value, count, host, device, bytes, flags);
}

static int initialize(ompt_function_lookup_t lookup, int initial_device, ompt_data_t *data) {
  ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
#define REGISTER(name, function)                                                                   \
  SAY("register %s=%d", #name, set(ompt_callback_##name, (ompt_callback_t)function))
  REGISTER(device_initialize, device_initialize);
  REGISTER(device_finalize, device_finalize);
  REGISTER(device_load, device_load);
  REGISTER(device_unload, device_unload);
  if (strcmp(getenv("PRINTER_FORM"), "emi")) {
    REGISTER(target, target);
    REGISTER(target_data_op, data_op);
    REGISTER(target_submit, submit);
    REGISTER(target_map, map);
  }
  if (strcmp(getenv("PRINTER_FORM"), "classic")) {
    REGISTER(target_emi, target_emi);
    REGISTER(target_data_op_emi, data_op_emi);
    REGISTER(target_submit_emi, submit_emi);
    REGISTER(target_map_emi, map_emi);
  }
  return 1;
}

static void finalize(ompt_data_t *data) { puts("ompt finalize"); }

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t result = {initialize, finalize, {0}};
  return &result;
}

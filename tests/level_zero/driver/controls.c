/* What tests set and observe: injected failures, held execution, counters and violations. */
#include "driver.h"

#include <stdarg.h>

/* Fails the calls, or the commands, called `name` ("*": any), once `skip` of them have passed. */
struct fault {
  bool of_commands;
  char name[64];
  unsigned skip, times;
  ze_result_t result;
};

struct counter {
  const char *name;
  unsigned long count;
};

bool newer_calls_hidden;
long commands_allowed = -1;

static struct fault faults[16];
static size_t fault_count;
static struct counter calls[128];
static unsigned long compilations, native_loads;
static char last_launch[512];
static _Thread_local const char *current_call;

/* The lines of the report that are kept in order of occurrence. */
static FILE *history;
static char *history_text;
static size_t history_size;

static ze_result_t due_fault(bool of_commands, const char *name) {
  ze_result_t result = ZE_RESULT_SUCCESS;
  for (struct fault *fault = faults; fault < faults + fault_count; fault++) {
    bool named = !strcmp(fault->name, "*") || !strcmp(fault->name, name);
    if (fault->of_commands != of_commands || !named || fault->times == 0) continue;
    if (fault->skip > 0) {
      fault->skip--;
    } else {
      fault->times--;
      result = fault->result;
    }
  }
  if (result != ZE_RESULT_SUCCESS) fprintf(history, "injected %s\n", name);
  return result;
}

ze_result_t count_call(const char *function) {
  struct counter *counter = calls;
  while (counter->name && strcmp(counter->name, function))
    counter++;
  counter->name = current_call = function;
  counter->count++;
  return due_fault(false, function);
}

ze_result_t count_command(const char *kind) { return due_fault(true, kind); }

ze_result_t violation(ze_result_t result, const char *format, ...) {
  char message[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  fprintf(history, "violation %s: %s\n", current_call, message);
  fprintf(stderr, "software driver: %s: %s\n", current_call, message);
  return result;
}

void record_build(bool from_spirv, const char *options) {
  if (from_spirv) {
    compilations++;
    fputs("options ", history);
    for (const char *letter = options; letter && *letter; letter++)
      fputc(*letter == '\n' ? ' ' : *letter, history);
    fputc('\n', history);
  } else {
    native_loads++;
  }
}

void record_launch(const struct launch *launch) {
  const uint32_t *count = launch->group_count, *size = launch->group_size;
  snprintf(last_launch, sizeof last_launch, "launch %u %u %u %u %u %u %u %.400s\n", count[0],
           count[1], count[2], size[0], size[1], size[2], launch->indirect_access,
           launch->symbol->name);
}

static void write_report(FILE *out) {
  HOLD(driver_lock);
  for (const struct counter *counter = calls; counter->name; counter++)
    fprintf(out, "call %s %lu\n", counter->name, counter->count);
  for (enum kind kind = KIND_context; kind < KIND_COUNT; kind++) {
    unsigned count = 0;
    for (const struct object *object = live_objects[kind]; object; object = object->next)
      count++;
    if (count) fprintf(out, "live %s %u\n", kind_names[kind], count);
  }
  unsigned pending = 0;
  FOR_EACH(command_list, list) {
    pending += list->running != NULL;
    for (const struct command *command = list->queued; command; command = command->next)
      pending++;
  }
  fflush(history);
  fprintf(out, "pending %u\ncompilations %lu\nnative_loads %lu\n%s%s", pending, compilations,
          native_loads, last_launch, history_text);
}

/* The text is valid until this thread asks again. */
const char *software_ze_report(void) {
  static _Thread_local char *text;
  size_t size;
  free(text);
  FILE *out = open_memstream(&text, &size);
  write_report(out);
  fclose(out);
  return text;
}

bool software_ze_fail(bool of_commands, const char *name, unsigned nth, unsigned times,
                      ze_result_t result) {
  HOLD(driver_lock);
  if (nth == 0 || fault_count == LENGTH(faults) || strlen(name) >= sizeof faults->name)
    return false;
  struct fault *fault = &faults[fault_count++];
  *fault = (struct fault){of_commands, "", nth - 1, times, result};
  strcpy(fault->name, name);
  return true;
}

void software_ze_clear_faults(void) {
  HOLD(driver_lock);
  fault_count = 0;
}

void software_ze_allow_commands(long count) {
  HOLD(driver_lock);
  commands_allowed = count;
  announce_change();
}

void software_ze_hide_newer_calls(bool hidden) {
  HOLD(driver_lock);
  newer_calls_hidden = hidden;
}

bool software_ze_configure(const char *description) {
  HOLD(driver_lock);
  return configure_machine(description);
}

void software_ze_clear_records(void) {
  HOLD(driver_lock);
  memset(calls, 0, sizeof calls);
  compilations = native_loads = 0;
  last_launch[0] = '\0';
  if (history) fclose(history);
  free(history_text);
  history = open_memstream(&history_text, &history_size);
}

static void reject_variable(const char *name) {
  fprintf(stderr, "software driver: cannot use %s=%s; see its README\n", name, getenv(name));
  abort();
}

static void read_fault(const char *variable, bool of_commands) {
  const char *text = getenv(variable);
  char name[64];
  unsigned nth, result;
  if (text && (sscanf(text, "%63[^:]:%u:%x", name, &nth, &result) != 3 ||
               !software_ze_fail(of_commands, name, nth, 1, result)))
    reject_variable(variable);
}

__attribute__((constructor)) static void read_environment(void) {
  software_ze_clear_records();
  if (!software_ze_configure(getenv("SOFTWARE_ZE_MACHINE"))) reject_variable("SOFTWARE_ZE_MACHINE");
  newer_calls_hidden = getenv("SOFTWARE_ZE_HIDE_NEWER_CALLS") != NULL;
  read_fault("SOFTWARE_ZE_FAIL_CALL", false);
  read_fault("SOFTWARE_ZE_FAIL_COMMAND", true);
}

__attribute__((destructor)) static void save_report(void) {
  const char *path = getenv("SOFTWARE_ZE_REPORT");
  if (!path) return;
  FILE *out = fopen(path, "a");
  if (!out) reject_variable("SOFTWARE_ZE_REPORT");
  write_report(out);
  fclose(out);
}

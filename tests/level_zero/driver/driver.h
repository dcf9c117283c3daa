/* The objects of the software driver, and the steps with which every entry point starts. */
#pragma once

#include <level_zero/ze_api.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "spirv.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

enum {
  MAX_DRIVERS = 8,
  MAX_DEVICES = 8,
  MAX_GROUP_SIZE = 1024,
  SUBGROUP_SIZE = 32,
  MAX_GROUP_COUNT_YZ = 65535,
  MAX_FILL_PATTERN = 128,
  NANOSECONDS_PER_TICK = 10,
  /* The copy engine comes first, to catch a client that assumes ordinal 0 can compute. */
  COPY_GROUP = 0,
  COMPUTE_GROUP = 1,
};

/* objects.c: handles, the lock and the clock */

enum kind {
  KIND_driver,
  KIND_device,
  KIND_context,
  KIND_allocation,
  KIND_host_import,
  KIND_module,
  KIND_build_log,
  KIND_kernel,
  KIND_command_list,
  KIND_event_pool,
  KIND_event,
  KIND_COUNT,
};

/* The first member of everything that has a handle. */
struct object {
  enum kind kind;
  struct object *next; /* of the same kind */
  struct object *parent;
  unsigned users; /* live children, and queued commands that need it */
};

extern const char *const kind_names[KIND_COUNT];
extern struct object *live_objects[KIND_COUNT];

void *allocate(size_t size); /* zeroed; aborts when the host is out of memory */
void *duplicate(const void *bytes, size_t size);
void *create_object(enum kind kind, size_t size, struct object *parent);
void *find_object(enum kind kind, const void *handle);
ze_result_t destroy_object(struct object *object);

/* One lock guards all state, and one condition announces every change to it. */
extern pthread_mutex_t driver_lock;
void announce_change(void);
bool await_change(uint64_t deadline); /* false once the deadline has passed */
uint64_t deadline_after(uint64_t nanoseconds);
uint64_t now(void);

#define CREATE(type, parent)                                                                       \
    ((struct type *)create_object(KIND_##type, sizeof(struct type), parent))
#define FOR_EACH(type, name)                                                                       \
    for (struct type *name = (struct type *)live_objects[KIND_##type]; name;                       \
         name = (struct type *)name->object.next)

/* controls.c: what tests set and observe */

struct launch;
extern bool newer_calls_hidden;
bool is_offered(const char *name);
extern long commands_allowed; /* negative: no limit */

ze_result_t count_call(const char *function); /* returns the failure to inject, if any */
ze_result_t count_command(const char *kind);  /* likewise */
ze_result_t violation(ze_result_t result, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void record_build(bool from_spirv, const char *options);
void record_launch(const struct launch *launch);

static inline void unlock_at_exit(pthread_mutex_t **lock) { pthread_mutex_unlock(*lock); }

/* Holds a lock until the end of the enclosing block. */
#define HOLD(lock)                                                                                 \
    pthread_mutex_t *held __attribute__((cleanup(unlock_at_exit), unused)) = &(lock);              \
    pthread_mutex_lock(&(lock))

#define TRY(call)                                                                                  \
    do {                                                                                           \
        ze_result_t tried = (call);                                                                \
        if (tried != ZE_RESULT_SUCCESS)                                                            \
            return tried;                                                                          \
    } while (0)

/* Starts an entry point that does nothing when a failure is injected. */
#define ENTER()                                                                                    \
    HOLD(driver_lock);                                                                             \
    TRY(count_call(__func__))

/* Starts an entry point that still has work to do before it returns `injected`. */
#define ENTER_DEFERRING(injected)                                                                  \
    HOLD(driver_lock);                                                                             \
    ze_result_t injected = count_call(__func__)

/* Refuses the call, and counts it as the client's mistake, unless the condition holds. */
#define REQUIRE(condition, error, ...)                                                             \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return violation(ZE_RESULT_ERROR_##error, __VA_ARGS__);                                \
    } while (0)

/* Declares `name` as the live object behind a handle. */
#define RESOLVE(type, name, handle)                                                                \
    struct type *name = find_object(KIND_##type, handle);                                          \
    REQUIRE(name, INVALID_NULL_HANDLE, "%p is not a live " #type, (const void *)(handle))

/* Overwrites a properties structure, but not its type or its chain of extensions. */
#define ANSWER(out, ...)                                                                           \
    (*(out) = (__typeof__(*(out))){.stype = (out)->stype, .pNext = (out)->pNext, __VA_ARGS__})

#define REQUIRE_TYPE(structure, type)                                                              \
    REQUIRE((structure)->stype == ZE_STRUCTURE_TYPE_##type, INVALID_ARGUMENT,                      \
            "stype is %#x, not " #type, (structure)->stype)

/* The count-then-array protocol: updates *count, and returns how many items to write. */
static inline uint32_t items_to_write(uint32_t *count, const void *items, uint32_t available) {
  bool only_counting = *count == 0 || !items;
  if (only_counting || *count > available) *count = available;
  return only_counting ? 0 : *count;
}

/* machine.c: which drivers and devices exist */

struct device {
  struct object object; /* parent: its driver */
  uint32_t index, id, ip_version;
  bool is_gpu, integrated, has_fp64, broken;
  uint64_t capacity, max_allocation, allocated;
};

struct driver {
  struct object object;
  uint32_t index, version, device_count;
  uint64_t started;
  bool broken;
  struct device *devices[MAX_DEVICES];
};

bool configure_machine(const char *description);
ze_result_t answer_for_hidden_call(void);

/* memory.c: contexts and allocations */

struct context {
  struct object object; /* parent: its driver */
};

struct allocation {
  struct object object; /* parent: its context */
  ze_memory_type_t type;
  struct device *device; /* or NULL */
  char *start, *pages;
  size_t size, pages_size;
  struct allocation *next_on_device; /* see migration.c */
};

struct host_import {
  struct object object; /* parent: its driver */
  char *start;
  size_t size;
};

static inline bool contains(const void *start, size_t size, const void *pointer) {
  return (uintptr_t)pointer - (uintptr_t)start < size;
}

ze_result_t check_device(const struct context *context, const struct device *device);
struct allocation *allocation_at(const void *pointer);
/* Checks a range that a command touches. *owner is its allocation, module or import, or NULL. */
ze_result_t check_range(const struct object *context, const void *pointer, size_t size,
                        struct object **owner);

/* modules.c and kernels.c */

struct module_set {
  struct module **modules;
  size_t count;
};

/* The build options that have an effect. A native binary keeps those that it was built with. */
enum { KEEPS_FUNCTIONS = 1, WIDE_OFFSETS = 2 };

struct module {
  struct object object; /* parent: its context */
  struct device *device;
  struct spirv *spirv;      /* its variables have addresses once there is a program */
  struct program *program;  /* NULL until its imports are linked */
  struct module_set linked; /* those whose code or variables its program uses */
  uint32_t options;
  bool linking;
};

struct build_log {
  struct object object;
  char *text;
};

struct argument {
  size_t size; /* 0 until set */
  void *value; /* NULL for local memory */
};

struct kernel {
  struct object object; /* parent: its module */
  const struct symbol *symbol;
  struct argument *arguments;
  uint32_t group_size[3];
  ze_kernel_indirect_access_flags_t indirect_access;
};

/* A kernel's state at the moment of an append. */
struct launch {
  struct program *program;
  const struct symbol *symbol;
  struct argument *arguments;
  uint32_t group_count[3], group_size[3];
  ze_kernel_indirect_access_flags_t indirect_access;
};

/* The size-then-bytes protocol. */
ze_result_t copy_out(const void *bytes, size_t size, size_t *out_size, void *out);
struct symbol *find_export(const struct module *module, enum symbol_type type, const char *name);
const struct symbol *variable_at(const void *pointer, struct module **owner);
struct argument *copy_arguments(const struct argument *arguments, const struct symbol *kernel);
void free_arguments(struct argument *arguments, const struct symbol *kernel);

/* events.c */

struct event_pool {
  struct object object; /* parent: its context */
  ze_event_pool_flags_t flags;
  uint32_t capacity;
};

struct event {
  struct object object; /* parent: its pool */
  uint32_t index;
  bool signalled;
  ze_result_t failure;
  struct command_list *signaller;   /* while a queued command is to signal it */
  struct command_list *failed_list; /* whose unreported failure it carries */
  ze_kernel_timestamp_data_t ticks;
};

/* execution.c: the thread behind each command list */

enum operation { COPY, FILL, LAUNCH, BARRIER, SIGNAL, WAIT, TIMESTAMP };

struct command {
  enum operation operation;
  struct command *next;
  void *destination;
  const void *source;
  size_t size, pattern_size;
  char pattern[MAX_FILL_PATTERN];
  struct launch launch;
  struct event *signal;
  struct object **needs; /* the events it waits for come first */
  size_t need_count, wait_count;
  ze_result_t injected; /* it fails when its turn comes */
  ze_result_t doomed;   /* it was queued behind a failure that has since been reported */
};

struct command_list {
  struct object object; /* parent: its context */
  struct device *device;
  bool computes, in_order, synchronous, closing;
  struct command *queued, *running;
  ze_result_t failure; /* until the host has seen it, commands are skipped */
  pthread_t thread;
};

struct events {
  ze_event_handle_t signal;
  uint32_t wait_count;
  ze_event_handle_t *waits;
};

void *run_command_list(void *list);
/* Queues a copy of the command, which keeps `needs` (NULL entries are ignored) in use. */
ze_result_t submit(struct command_list *list, const struct command *command, struct events events,
                   struct object *const *needs, size_t need_count);
ze_result_t await_list(struct command_list *list, uint64_t timeout);
ze_result_t report_failure(struct command_list *list);
void abandon_work(struct command_list *list, ze_result_t failure);

/* migration.c: shared memory on a discrete GPU */

void migrate_for(const struct command *command);
bool move_to_host(const void *address); /* false if it is not on the device */
/* These surround a command's work. `host_copies` has a slot for each of its needs. */
void begin_device_access(const struct command *command, void **host_copies);
void end_device_access(const struct command *command, void **host_copies);

/* Calls that are newer than the 1.8 headers, under names that no later header can clash with. */

struct group_size {
  uint32_t x, y, z;
};

#define ENTER_NEWER(function, injected)                                                            \
    HOLD(driver_lock);                                                                             \
    if (newer_calls_hidden)                                                                        \
        return answer_for_hidden_call();                                                           \
    ze_result_t injected = count_call(function)

ze_result_t list_host_synchronize(ze_command_list_handle_t handle, uint64_t timeout);
ze_result_t launch_with_arguments(ze_command_list_handle_t list_handle, ze_kernel_handle_t handle,
                                  ze_group_count_t count, struct group_size size, void **values,
                                  const void *extensions, ze_event_handle_t signal,
                                  uint32_t wait_count, ze_event_handle_t *waits);
ze_result_t kernel_argument_size(ze_kernel_handle_t handle, uint32_t index, uint32_t *size);
ze_result_t import_host_memory(ze_driver_handle_t handle, void *start, size_t size);
ze_result_t release_host_memory(ze_driver_handle_t handle, void *start);

/* native.c: the ELF form of a module */

void *write_native(const struct module *module, size_t *size);
/* Returns the SPIR-V inside, or NULL with the reason in the log. */
const void *read_native(const uint8_t *bytes, size_t *size, const struct device *device,
                        uint32_t *options, FILE *log);

/* opencl.c: programs on the CPU runtime. These do not need the driver's lock. */

/* Gives the modules one program, and their variables addresses and initial values. */
bool build_program(struct module *const *modules, size_t count, FILE *log);
void release_program(struct program *program);
void *function_address(const struct program *program, const struct symbol *function);
ze_result_t run_launch(const struct launch *launch);

/* What the files of the libomptarget stand-in share. Only exports.map makes a name public. */
#pragma once

#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Every value that crosses to Python is one word. */
typedef int64_t word;
#define WORD(pointer) ((word)(intptr_t)(pointer))
#define POINTER(value) ((void *)(intptr_t)(value))
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* Clang's ident_t. */
struct ident {
  int32_t reserved[4];
  const char *source;
};

/* A construct's map clauses, as parallel arrays. openmp/_items.py reads it. */
struct items {
  word count;
  void **bases, **begins;
  int64_t *sizes, *types;
  void **names, **mappers;
};

/* replay.c: says whether it served the construct. An update has no region and no geometry. */
struct construct {
  const struct items *items;
  word region, geometry[6], source;
  void *caller;
};
bool replay(int64_t device, const struct construct *construct);
int replays_in_flight(void);

/* trace.c: a draft holds one replay's records until they are written. */
struct trace_file;
struct draft {
  struct trace_file *file;
  word id;
  char *text, *at;
};
bool trace_is_open(const struct trace_file *file);
word next_trace_id(void);
void add_record(struct draft *draft, const char *record);
void flush_draft(struct draft *draft);

/* bridge.c: the one way into Python. */
typedef word server(const char *request, void *caller, const word *words, size_t count);
word forward(const char *request, void *caller, const word *words, size_t count);
#define FORWARD_AS(request, ...)                                                                   \
  forward(request, __builtin_return_address(0), (const word[]){__VA_ARGS__},                       \
          LENGTH(((const word[]){__VA_ARGS__})))
#define FORWARD(...) FORWARD_AS(__func__, __VA_ARGS__)
int device_count(void);
bool runtime_has_closed(void);
bool process_is_exiting(void);
void close_if_exiting(void);

/* messages.c */
void warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* python.c: finds or starts an interpreter, and has it call pyoffload_bind. */
void start_python(void);
bool python_is_embedded(void);

/* registry.c */
bool registry_has_changes(void);
bool registry_is_empty(void);
bool registry_was_used(void);

/* libomp.c */
void hold_libomp(void);
void *libomp_function(const char *name);
void wait_for_dependences(int count, void *records);
void wait_for_depobjs(int count, void *const *depobjs);

/* ompt.c */
void start_libomp(void);
void involve_tool(server *serve, void *caller);

/* default_device.c */
int64_t resolve_device(int64_t device);

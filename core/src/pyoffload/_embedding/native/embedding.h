/* What every C ABI that pyoffload serves has in common: one Python, one exit, one verdict. */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

/* Every value that crosses to Python is one word. */
typedef int64_t word;
#define WORD(pointer) ((word)(intptr_t)(pointer))
#define POINTER(value) ((void *)(intptr_t)(value))
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* These symbols are in every process of a run, so none may have a name that a program might use. */
#define PREFIXED(name) __asm__("pyoffload_" #name)

/* frontends.c: the library that serves one ABI. It adds itself from a constructor. */
struct frontend {
  bool (*was_used)(void);          /* Whether the process has had code that offloads through it. */
  bool (*is_needed)(void);         /* At exit: whether a binary's destructors may still offload. */
  void (*withdraw)(void);          /* No call may go straight to an engine any more. */
  void (*finish)(void);            /* Optional. The runtime is about to close. */
  void (*unloaded)(void *library); /* Optional. The destructors of its `__dso_handle` have run. */
  struct frontend *next;
};

void add_frontend(struct frontend *) PREFIXED(add_frontend);
struct frontend *first_frontend(void) PREFIXED(first_frontend);
bool any_frontend_was_used(void) PREFIXED(any_frontend_was_used);
void pyoffload_note_unloaded(void *library);

/* requests.c. Once the runtime has closed, `begin_request` returns only if the request can be
   dropped, and then false. */
bool begin_request(const char *name, bool can_be_dropped) PREFIXED(begin_request);
void end_request(void) PREFIXED(end_request);
bool runtime_has_closed(void) PREFIXED(runtime_has_closed);
bool runtime_is_open(void) PREFIXED(runtime_is_open);
void close_runtime(void) PREFIXED(close_runtime);
/* How many offload calls this thread is inside. This model makes counting them one instruction. */
extern _Thread_local int call_depth PREFIXED(call_depth) __attribute__((tls_model("initial-exec")));
bool pyoffload_is_serving(void);

/* exit.c */
void watch_for_exit(void) PREFIXED(watch_for_exit);
bool process_is_exiting(void) PREFIXED(process_is_exiting);
void close_if_exiting(void) PREFIXED(close_if_exiting);
bool pyoffload_awaits_close(void);
void pyoffload_call_after_close(void (*)(void));

/* messages.c */
#define FORMATTED __attribute__((format(printf, 1, 2)))
void pyoffload_warn(const char *format, ...) FORMATTED;
void complain(const char *format, ...) PREFIXED(complain) FORMATTED;
_Noreturn void die(const char *format, ...) PREFIXED(die) FORMATTED;
_Noreturn void pyoffload_abort(void);

/* python.c. `start_python` finds or starts an interpreter, and calls the `start` of a module. */
void start_python(const char *module) PREFIXED(start_python);
void pyoffload_keep_settings(char **variables);
bool pyoffload_has_embedded_python(void);
_Noreturn void pyoffload_refuse_second_python(void);

/* ranks.c: 0 unless the run binds ranks to devices. */
long pyoffload_local_rank(void);

/* verdict.c. An escape is code that pyoffload does not serve. It fails a run under --strict. */
void pyoffload_prepare_exec(void);
void pyoffload_report_bug(const char *message);
void pyoffload_record_escape(void);
void pyoffload_report_escape(const char *program, const char *reason);

#pragma GCC visibility pop

/* What the stand-in does for the library in ../preload. */
#pragma once
#include <stdbool.h>

/* bridge.c: whether this thread is inside an offload call. */
bool pyoffload_is_serving(void);

/* exit.c */
bool pyoffload_awaits_close(void);
void pyoffload_call_after_close(void (*)(void));

/* messages.c */
void pyoffload_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* python.c */
void pyoffload_keep_settings(char **variables);
bool pyoffload_has_embedded_python(void);
_Noreturn void pyoffload_refuse_second_python(void);

/* verdict.c: says that LLVM's runtime serves `program`, which fails a run under --strict. */
void pyoffload_prepare_exec(void);
void pyoffload_report_escape(const char *program, const char *reason);

/* Messages for when Python cannot speak. */
#include "embedding.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void say(const char *severity, const char *format, va_list arguments) {
  char text[2048], line[sizeof text + 32];
  vsnprintf(text, sizeof text, format, arguments);
  /* One write, so that the lines of MPI ranks do not mix. No stream: a child of vfork gets here. */
  const int length = snprintf(line, sizeof line, "pyoffload: %s: %s\n", severity, text);
  (void)!write(STDERR_FILENO, line, length);
}

void complain(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  say("error", format, arguments);
  va_end(arguments);
}

void pyoffload_warn(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  say("warning", format, arguments);
  va_end(arguments);
}

/* Ends the process as LLVM's runtime does, but keeps what the program has printed. */
_Noreturn void pyoffload_abort(void) {
  if (ftrylockfile(stdout) == 0) fflush(stdout);
  abort();
}

void die(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  say("error", format, arguments);
  va_end(arguments);
  pyoffload_abort();
}

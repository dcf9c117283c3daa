/* Keeps a run in which nothing reached a device from passing in silence.

   Under --strict, processes append a byte to a ledger for what they did. The one that `pyoffload
   run` started reads it at exit, unless _cli/_supervisor.py is there to do so. A run inside another
   has several ledgers, its own first. */
#include "standin.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { CHECKED = 'c', ESCAPED = 'e' };

static pid_t started_program, judge;
static long earlier_child_faults;
static const char *ledgers = "";
static atomic_bool checked, escaped;

/* A count that grows whenever a child has been waited for. It survives exec. */
static long child_faults(void) {
  struct rusage children;
  return getrusage(RUSAGE_CHILDREN, &children) == 0 ? children.ru_minflt : 0;
}

/* Copies the first path of a list, and returns the rest. */
static const char *take_path(const char *list, char path[PATH_MAX]) {
  const size_t length = strcspn(list, ":");
  snprintf(path, PATH_MAX, "%.*s", (int)length, list);
  return list + length + (list[length] == ':');
}

/* The judge keeps its own entries in memory, so that its crash leaves no file behind. */
static void record(char entry) {
  char path[PATH_MAX];
  const char *rest = ledgers;
  if (getpid() == judge) {
    *(entry == CHECKED ? &checked : &escaped) = true;
    rest = take_path(rest, path);
  } else if (kill(judge, 0) != 0 && errno == ESRCH) {
    return; /* Nobody would read it, or remove it. */
  }
  while (*rest) {
    rest = take_path(rest, path);
    const int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0 || write(file, &entry, 1) != 1)
      pyoffload_warn("cannot tell `pyoffload run --strict` what was checked, in %s: %s; set TMPDIR "
                     "to a folder that all of its processes can write to",
                     path, strerror(errno));
    if (file >= 0) close(file);
  }
}

void pyoffload_report_check(void) { record(CHECKED); }

void pyoffload_report_escape(const char *program, const char *reason) {
  pyoffload_warn("%s runs on LLVM's runtime and not on pyoffload: %s", program, reason);
  record(ESCAPED);
}

static void read_ledger(void) {
  char path[PATH_MAX];
  take_path(ledgers, path);
  FILE *file = fopen(path, "re");
  if (!file) return;
  for (int entry; (entry = getc(file)) != EOF;)
    *(entry == CHECKED ? &checked : &escaped) = true;
  fclose(file);
  unlink(path);
}

static const char *verdict(void) {
  read_ledger();
  if (escaped) return "--strict did not check the whole run: a program escaped, as is said above";
  if (checked) return NULL;
  return "--strict checked nothing, because no program of this run used a strict device; build "
         "with -fopenmp -fopenmp-targets=TRIPLE for this machine, leave offloading enabled, and "
         "put `pyoffload run` after any launcher that is static or that leaves this machine";
}

/* Registered before the program starts, so it runs after every destructor. */
static void judge_run(int status, void *unused) {
  (void)unused;
  const char *failure = getpid() == judge ? verdict() : NULL;
  if (!failure || status & 0xff) return;
  fflush(NULL);
  complain("%s", failure);
  _exit(1);
}

static pid_t process_in(const char *variable) {
  const char *text = getenv(variable);
  return text ? atol(text) : 0;
}

__attribute__((constructor)) static void remember_start(void) {
  const char *paths = getenv("PYOFFLOAD_RUN_LEDGERS"), *copy = paths ? strdup(paths) : NULL;
  if (copy) ledgers = copy;
  started_program = process_in("PYOFFLOAD_RUN_PID");
  earlier_child_faults = child_faults();
  if ((judge = process_in("PYOFFLOAD_RUN_JUDGE")) == getpid()) on_exit(judge_run, NULL);
}

__attribute__((destructor)) static void warn_if_unused(void) {
  /* A shell, a test driver or mpirun leaves the offloading to its children. */
  bool ran_other_programs = child_faults() != earlier_child_faults;
  if (getpid() == started_program && !registry_was_used() && !ran_other_programs)
    pyoffload_warn(
        "%s registered no device image, so nothing ran on a device; build it with clang 19 or 22 "
        "and -fopenmp -fopenmp-targets=TRIPLE (GCC's offloading does not use libomptarget)",
        program_invocation_name);
}

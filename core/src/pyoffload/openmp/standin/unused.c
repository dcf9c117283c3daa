/* Warns when the program that `pyoffload run` started ends without having had any device code. */
#include "standin.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static pid_t started_program;
static long earlier_child_faults;

/* A count that grows whenever a child has been waited for. It survives exec. */
static long child_faults(void) {
  struct rusage children;
  return getrusage(RUSAGE_CHILDREN, &children) == 0 ? children.ru_minflt : 0;
}

__attribute__((constructor)) static void remember_start(void) {
  const char *pid = getenv("PYOFFLOAD_RUN_PID");
  started_program = pid ? atol(pid) : 0;
  earlier_child_faults = child_faults();
}

__attribute__((destructor)) static void warn_if_unused(void) {
  /* A shell, a test driver or mpirun leaves the offloading to its children. */
  bool ran_other_programs = child_faults() != earlier_child_faults;
  if (getpid() == started_program && !registry_was_used() && !ran_other_programs)
    warn("%s registered no device image, so nothing ran on a device; build it with clang 19 or 22 "
         "and -fopenmp -fopenmp-targets=TRIPLE (GCC's offloading does not use libomptarget)",
         program_invocation_name);
}

/* Keeps a run in which nothing reached a device from passing in silence, and fails one in which a
   check reported a bug and went on.

   Under --strict, processes append a byte to a ledger for what they did. The one that `pyoffload
   run` started reads it at exit, unless _cli/_supervisor.py is there to do so. A run inside another
   has several ledgers, its own first. */
#include "embedding.h"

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

enum { CHECKED = 'c', ESCAPED = 'e', BUG = 'b' };

static const char FOUND_BUGS[] = "the run fails for the mapping errors that are reported above";

static const char *const JOB_SIZES[] = {
    "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE",
    "PALS_LOCAL_SIZE",      "FLUX_JOB_SIZE",       "SLURM_STEP_NUM_TASKS",
};

static pid_t started_program, judge;
static long earlier_child_faults;
static const char *ledgers = "";
static atomic_bool checked, escaped, had_bug;
static _Atomic pid_t buggy_process; /* A forked child does not answer for its parent's. */

static atomic_bool *flag_of(int entry) {
  return entry == CHECKED ? &checked : entry == BUG ? &had_bug : &escaped;
}

static int number_in(const char *variable) {
  const char *text = getenv(variable);
  return text ? atoi(text) : 0;
}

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

static void append(const char *path, char entry) {
  const int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (file < 0 || write(file, &entry, 1) != 1)
    pyoffload_warn("cannot tell `pyoffload run --strict` what was checked, in %s: %s; set TMPDIR "
                   "to a folder that all of its processes can write to",
                   path, strerror(errno));
  if (file >= 0) close(file);
}

/* The judge keeps its own entries in memory, so that its crash leaves no file behind. */
static void record(char entry) {
  char path[PATH_MAX];
  const char *rest = ledgers;
  if (getpid() == judge) {
    *flag_of(entry) = true;
    rest = take_path(rest, path);
  } else if (kill(judge, 0) != 0 && errno == ESRCH) {
    return; /* Nobody would read it, or remove it. */
  }
  while (*rest) {
    rest = take_path(rest, path);
    append(path, entry);
  }
}

/* The program that the judge becomes takes over the verdict, but not its memory. */
void pyoffload_prepare_exec(void) {
  if (getpid() != judge) return;
  const size_t length = strcspn(ledgers, ":");
  char path[length + 1];
  *(char *)mempcpy(path, ledgers, length) = '\0';
  if (checked) append(path, CHECKED);
  if (escaped) append(path, ESCAPED);
  if (had_bug) append(path, BUG);
}

void pyoffload_report_check(void) { record(CHECKED); }
void pyoffload_record_escape(void) { record(ESCAPED); }

void pyoffload_report_bug(const char *message) {
  complain("%s", message);
  if (atomic_exchange(&buggy_process, getpid()) != getpid()) record(BUG);
}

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
    *flag_of(entry) = true;
  fclose(file);
  unlink(path);
}

/* A rank that only coordinates the others makes no offload call, and cannot know what they did. */
static bool is_idle_rank(void) {
  if (!any_frontend_was_used() || runtime_is_open() || runtime_has_closed()) return false;
  const char *offloading = getenv("OMP_TARGET_OFFLOAD");
  if (offloading && !strcasecmp(offloading, "disabled")) return false;
  for (size_t i = 0; i < LENGTH(JOB_SIZES); i++)
    if (number_in(JOB_SIZES[i]) > 1) return true;
  return false;
}

static const char *verdict(void) {
  read_ledger();
  if (had_bug) return FOUND_BUGS;
  if (escaped) return "--strict did not check the whole run: a program escaped, as is said above";
  if (checked) return NULL;
  if (is_idle_rank()) {
    pyoffload_warn("--strict checked nothing in this rank, which made no offload call");
    return NULL;
  }
  return "--strict checked nothing, because no program of this run used a strict device; build "
         "with clang's -fopenmp -fopenmp-targets=TRIPLE for this machine or with GCC, leave "
         "offloading enabled, and put `pyoffload run` after any launcher that is static or that "
         "leaves this machine";
}

/* Registered before the program starts, so it runs after every destructor. */
static void judge_run(int status, void *unused) {
  (void)unused;
  const char *failure = getpid() == judge ? verdict() : NULL;
  if (buggy_process == getpid()) failure = FOUND_BUGS;
  if (!failure || status & 0xff) return;
  fflush(NULL);
  complain("%s", failure);
  _exit(1);
}

__attribute__((constructor)) static void remember_start(void) {
  const char *paths = getenv("PYOFFLOAD_RUN_LEDGERS"), *copy = paths ? strdup(paths) : NULL;
  if (copy) ledgers = copy;
  started_program = number_in("PYOFFLOAD_RUN_PID");
  earlier_child_faults = child_faults();
  judge = number_in("PYOFFLOAD_RUN_JUDGE");
  if (started_program) on_exit(judge_run, NULL);
}

__attribute__((destructor)) static void warn_if_unused(void) {
  /* A shell, a test driver or mpirun leaves the offloading to its children. */
  bool ran_other_programs = child_faults() != earlier_child_faults;
  if (getpid() == started_program && !any_frontend_was_used() && !ran_other_programs)
    pyoffload_warn("%s registered no device image, so nothing ran on a device; build it with "
                   "-fopenmp -fopenmp-targets=TRIPLE, or with GCC's -fopenmp or -fopenacc",
                   program_invocation_name);
}

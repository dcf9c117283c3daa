// What the test programs share. A program is a list of named cases; it runs them all, or
// those named on its command line, prints "ok NAME" or "FAILED NAME" for each, and exits
// with 1 if any failed. The checks are for host code only.
#ifndef CHECK_H
#define CHECK_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define CHECK(condition) check_equal(!!(condition), 1, #condition, -1, __LINE__)
#define CHECK_EQ(got, want) check_equal((got), (want), #got, -1, __LINE__)
#define CHECK_INTS(got, ...)                                        \
    do {                                                            \
        const int want_[] = {__VA_ARGS__};                          \
        for (int i_ = 0; i_ < LENGTH(want_); i_++)                  \
            check_equal((got)[i_], want_[i_], #got, i_, __LINE__);  \
    } while (0)

#define CASE(function) {#function, function}
#define MAIN(...)                                            \
    int main(int argc, char **argv) {                        \
        const struct test_case cases[] = {__VA_ARGS__};      \
        return run_cases(cases, LENGTH(cases), argc, argv);  \
    }

struct test_case {
  const char *name;
  void (*run)(void);
};

static int failed_checks;

static inline void check_equal(long long got, long long want, const char *what, int index,
                               int line) {
  enum { MOST_REPORTS = 20 };
  if (got == want || __atomic_add_fetch(&failed_checks, 1, __ATOMIC_RELAXED) > MOST_REPORTS) return;
  if (index < 0)
    fprintf(stderr, "line %d: %s is %lld, not %lld\n", line, what, got, want);
  else
    fprintf(stderr, "line %d: %s[%d] is %lld, not %lld\n", line, what, index, got, want);
}

// Stores first, first + 1, and so on.
static inline void count_from(int first, int *values, int length) {
  for (int i = 0; i < length; i++)
    values[i] = first + i;
}

static inline int is_mapped(const void *host) {
  return omp_target_is_present(host, omp_get_default_device());
}

// The device's copy of a mapped int, as a kernel sees it.
static inline int on_device(const int *host) {
  int value = -1;
#pragma omp target map(present, alloc : host[0 : 1]) map(from : value)
  value = host[0];
  return value;
}

// `close` asks for a copy even under unified shared memory.
static inline int device_memory_is_separate(void) {
  int original = 1;
#pragma omp target map(close, to : original)
  original = 2;
  return original == 1;
}

// Names the library that the program's regions are launched through.
static inline void report_runtime(void) {
  Dl_info owner;
  if (getenv("REPORT_RUNTIME") && dladdr(dlsym(RTLD_DEFAULT, "__tgt_target_kernel"), &owner))
    fprintf(stderr, "runtime: %s\n", strrchr(owner.dli_fname, '/') + 1);
}

static inline int run_case(const struct test_case *test) {
  failed_checks = 0;
  test->run();
  printf("%s %s\n", failed_checks ? "FAILED" : "ok", test->name);
  fflush(stdout);
  return failed_checks != 0;
}

static inline int run_cases(const struct test_case *cases, int count, int argc, char **argv) {
  int status = 0;
  for (int i = 0; argc == 1 && i < count; i++)
    status |= run_case(&cases[i]);
  for (int argument = 1; argument < argc; argument++) {
    int i = 0;
    while (i < count && strcmp(cases[i].name, argv[argument]) != 0)
      i++;
    if (i == count) {
      fprintf(stderr, "no case is named %s\n", argv[argument]);
      return 2;
    }
    status |= run_case(&cases[i]);
  }
  report_runtime();
  // Last, so that each program's own first construct is the one that starts the runtime.
  if (!device_memory_is_separate()) {
    puts("FAILED: target regions ran in the host's memory");
    return 1;
  }
  return status;
}

#endif

/* Prints the seconds that one repetition of the work named by its argument takes, or bytes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SMALL = 1024, LARGE = 32 << 20, SYNCHRONOUS = -2 };
static double x[SMALL], y[SMALL], z[SMALL];

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static void region(int queue) {
#pragma acc parallel copyin(x, y) copy(z) async(queue)
  z[0] += x[0] * y[0];
}

static void synchronous(void) { region(SYNCHRONOUS); }
static void queued(void) { region(1); }

static void target(void) {
#pragma omp target map(to : x, y) map(z)
  z[0] += x[0] * y[0];
}

static double each(void (*work)(void), int count) {
  work();
#pragma acc wait
  const double start = now();
  for (int i = 0; i < count; i++)
    work();
#pragma acc wait
  return (now() - start) / count;
}

static double resident(void (*work)(void), int count) {
#pragma acc enter data copyin(x, y, z)
#pragma omp target enter data map(to : x, y, z)
  return each(work, count);
}

static double *large;
static long steps = 1 << 20;

static void copy(void) {
#pragma acc update device(large[0 : LARGE]) async(1)
}

static void kernel(void) {
#pragma acc serial present(z) async(2)
  {
    double value = z[0];
    for (long i = 0; i < steps; i++)
      value = value * 0.5 + 1;
    z[0] = value;
  }
}

static void together(void) {
  copy();
  kernel();
#pragma acc wait
}

static void in_turn(void) {
  copy();
#pragma acc wait
  kernel();
#pragma acc wait
}

/* The kernel is made as long as the copy, so the best possible ratio is 0.5. */
static double copy_and_kernel(void (*work)(void)) {
  large = memset(malloc(LARGE * sizeof *large), 1, LARGE * sizeof *large);
#pragma acc enter data copyin(large[0 : LARGE], z)
  steps *= each(copy, 3) / each(kernel, 3);
  return each(work, 5);
}

static long resident_bytes(void) {
  long pages = 0;
  FILE *file = fopen("/proc/self/statm", "r");
  if (fscanf(file, "%*d %ld", &pages) != 1) exit(1);
  fclose(file);
  return pages * getpagesize();
}

static double growth(void (*work)(void)) {
  each(work, 10000);
  const long before = resident_bytes();
  each(work, 1000000);
  return resident_bytes() - before;
}

static double measure(const char *work) {
  if (!strcmp(work, "resident")) return resident(synchronous, 200000);
  if (!strcmp(work, "target")) return resident(target, 200000);
  if (!strcmp(work, "queued")) return resident(queued, 5000);
  if (!strcmp(work, "copying")) return each(synchronous, 100000);
  if (!strcmp(work, "together")) return copy_and_kernel(together);
  if (!strcmp(work, "in_turn")) return copy_and_kernel(in_turn);
  if (!strcmp(work, "growth")) return growth(synchronous);
  resident(queued, 1);
  return growth(queued);
}

int main(int count, char **arguments) { printf("%g\n", measure(arguments[count - 1])); }

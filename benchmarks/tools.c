/* Kernels that use a set amount of CPU time. */
#include <time.h>

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

void milliseconds(int count) {
  for (double end = seconds() + count * 1e-3; seconds() < end;)
    ;
}

void nothing(void) {}

#ifdef _OPENMP
#include <stdio.h>
#include <stdlib.h>

enum { N = 1024, REGIONS = 51 };

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Prints the median CPU time of a region. The arguments are its length in milliseconds, and
   whether a data region holds its two arrays. */
int main(int count, char **arguments) {
  static double x[N], y[N], times[REGIONS];
  if (count != 3) return 2;
  int length = atoi(arguments[1]), held = atoi(arguments[2]);
#pragma omp target data map(to : x) map(tofrom : y) if (held)
  for (int i = 0; i < REGIONS; i++) {
    double start = seconds();
#pragma omp target map(to : x) map(tofrom : y)
    {
      milliseconds(length);
      y[0] += x[0];
    }
    times[i] = seconds() - start;
  }
  qsort(times, REGIONS, sizeof *times, ascending);
  printf("%.9f\n", times[REGIONS / 2]);
  return 0;
}
#endif

/* Times one kind of construct, and prints the seconds that each takes: overhead CASE [SIZE] */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  long length;
  double *data;
} vector;
#pragma omp declare mapper(vector v) map(v, v.data[0 : v.length])

static long n;
static double *a, *b, *c;
static vector *vectors;

static void empty(void) {
#pragma omp target
  {
  }
}

static void three_arrays(void) {
  double *x = a, *y = b, *z = c;
#pragma omp target map(to : x[0 : n], y[0 : n]) map(tofrom : z[0 : n])
  z[0] = x[0] + y[0];
}

static void one_array(void) {
  double *z = c;
#pragma omp target map(tofrom : z[0 : n])
  z[0] = 3;
}

static void triad(void) {
  double *x = a, *y = b, *z = c;
  const long count = n;
#pragma omp target teams distribute parallel for map(to : x[0 : n], y[0 : n]) map(from : z[0 : n])
  for (long i = 0; i < count; i++)
    z[i] = 2 * x[i] + 0.5 * y[i];
}

static void data_region(void) {
  double *x = a, *y = b, *z = c;
#pragma omp target data map(to : x[0 : n], y[0 : n]) map(tofrom : z[0 : n])
  three_arrays();
}

static void mapper(void) {
  vector *all = vectors;
#pragma omp target map(tofrom : all[0 : n])
  all[0].data[0] = 3;
}

static const struct {
  const char *name;
  void (*run)(void);
  int resident;
} CASES[] = {
    {"empty", empty, 0},     {"present", three_arrays, 1}, {"copied", three_arrays, 0},
    {"large", one_array, 0}, {"triad", triad, 1},          {"data", data_region, 0},
    {"mapper", mapper, 0},
};

static double *filled(double value) {
  double *array = malloc(n * sizeof *array);
  for (long i = 0; i < n; i++)
    array[i] = value;
  return array;
}

static double seconds_each(void (*run)(void)) {
  const double cold = omp_get_wtime();
  for (int i = 0; i < 3 && omp_get_wtime() - cold < 1; i++)
    run();
  for (long calls = 1;; calls *= 4) {
    const double start = omp_get_wtime();
    for (long i = 0; i < calls; i++)
      run();
    const double elapsed = omp_get_wtime() - start;
    if (elapsed > 0.05) return elapsed / calls;
  }
}

int main(int argc, char **argv) {
  n = argc > 2 ? atol(argv[2]) : 1;
  double *x = a = filled(1), *y = b = filled(2), *z = c = filled(0);
  if (argc < 2) { /* A one-region program, for timing from outside. */
    one_array();
    return z[0] != 3;
  }
  vectors = malloc(n * sizeof *vectors);
  for (long i = 0; i < n && strcmp(argv[1], "mapper") == 0; i++)
    vectors[i] = (vector){1, z + i};
  for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
    if (strcmp(argv[1], CASES[i].name) != 0) continue;
#pragma omp target data if (CASES[i].resident) map(to : x[0 : n], y[0 : n]) map(from : z[0 : n])
    printf("%g\n", seconds_each(CASES[i].run));
    return CASES[i].run != empty && z[0] != 3;
  }
  return 2;
}

/* Prints the mean seconds of a parallel target region on data that is already mapped. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { WARM_UP = 10, REPEAT = 100 };

int main(int count, char **arguments) {
  const long n = count > 1 ? atol(arguments[1]) : 0;
  float *a = calloc(n, sizeof *a);
  double start = 0;
#pragma omp target data map(to : a[0 : n])
  for (int round = 0; round < WARM_UP + REPEAT; round++) {
    if (round == WARM_UP) start = omp_get_wtime();
#pragma omp target teams distribute parallel for
    for (long i = 0; i < n; i++)
      for (int step = 0; step < 8; step++)
        a[i] = 3.5f * a[i] * (1 - a[i]);
    if (round == WARM_UP + REPEAT - 1) printf("%g\n", (omp_get_wtime() - start) / REPEAT);
  }
}

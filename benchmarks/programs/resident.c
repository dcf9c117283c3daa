/* Keeps N doubles mapped, with every byte written on both sides, until its input ends. */
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  double *values = calloc(N, sizeof *values);
#pragma omp target data map(tofrom : values[0 : N])
  {
    for (int i = 0; i < N; i++)
      values[i] = i;
#pragma omp target update to(values[0 : N])
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++)
      values[i] += 1;
    printf("%zu\n", N * sizeof *values);
    fflush(stdout);
    getchar();
  }
  return values[1] != 2;
}

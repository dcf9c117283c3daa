/* Jacobi iteration for heat on a square plate. Prints the seconds of the solve. */
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 512, STEPS = 1000, STEPS_PER_CHECK = 10 };

static void relax(const double *from, double *to) {
#pragma omp target teams distribute parallel for map(to : from[0 : N * N]) map(from : to[0 : N * N])
  for (int row = 1; row < N - 1; row++)
    for (int at = row * N + 1; at < row * N + N - 1; at++)
      to[at] = 0.25 * (from[at - 1] + from[at + 1] + from[at - N] + from[at + N]);
}

static double change(const double *from, const double *to) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum) \
    map(to : from[0 : N * N], to[0 : N * N])
  for (int at = 0; at < N * N; at++)
    sum += fabs(to[at] - from[at]);
  return sum;
}

int main(void) {
  double *from = calloc(N * N, sizeof *from), *to = calloc(N * N, sizeof *to);
  for (int at = 0; at < N; at++)
    from[at] = to[at] = 100;
  change(from, to); /* Starts the runtime and the threads. */

  double first = 0, last = 0;
  const double start = omp_get_wtime();
#pragma omp target data map(tofrom : from[0 : N * N], to[0 : N * N])
  for (int step = 0; step < STEPS; step++) {
    relax(from, to);
    if (step % STEPS_PER_CHECK == 0) last = change(from, to);
    if (step == 0) first = last;
    double *swapped = from;
    from = to;
    to = swapped;
  }
  printf("%g\n", omp_get_wtime() - start);
  return !(last < first / 10 && from[N + N / 2] > 90);
}

/* Conjugate gradients for Poisson's equation on a square. Prints the seconds of the solve. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 256, N = SIDE * SIDE, MOST_STEPS = 2000 };

static void laplace(const double *x, double *y) {
#pragma omp target teams distribute parallel for map(to : x[0 : N]) map(from : y[0 : N])
  for (int i = 0; i < N; i++)
    y[i] = 4 * x[i] - (i % SIDE ? x[i - 1] : 0) - ((i + 1) % SIDE ? x[i + 1] : 0) -
           (i >= SIDE ? x[i - SIDE] : 0) - (i < N - SIDE ? x[i + SIDE] : 0);
}

static double dot(const double *x, const double *y) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum) map(to : x[0 : N], y[0 : N])
  for (int i = 0; i < N; i++)
    sum += x[i] * y[i];
  return sum;
}

/* y = a x + b y */
static void combine(double a, const double *x, double b, double *y) {
#pragma omp target teams distribute parallel for map(to : x[0 : N]) map(tofrom : y[0 : N])
  for (int i = 0; i < N; i++)
    y[i] = a * x[i] + b * y[i];
}

int main(void) {
  double *x = calloc(4 * N, sizeof *x), *r = x + N, *p = r + N, *q = p + N;
  for (int i = 0; i < N; i++)
    r[i] = p[i] = 1;
  double residual = dot(r, r); /* Also starts the runtime and the threads. */

  int step = 0;
  const double start = omp_get_wtime();
#pragma omp target data map(tofrom : x[0 : N]) map(to : r[0 : N], p[0 : N]) map(alloc : q[0 : N])
  for (; step < MOST_STEPS && residual > 1e-18; step++) {
    laplace(p, q);
    const double alpha = residual / dot(p, q), previous = residual;
    combine(alpha, p, 1, x);
    combine(-alpha, q, 1, r);
    residual = dot(r, r);
    combine(1, r, residual / previous, p);
  }
  printf("%g\n", omp_get_wtime() - start);

  laplace(x, q);
  return !(step < MOST_STEPS && q[N / 2] > 0.999999 && q[N / 2] < 1.000001);
}

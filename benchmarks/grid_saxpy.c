/* One loop twice: as a grid kernel, and under OpenMP with -fopenmp. */
#ifdef _OPENMP
void saxpy(float a, const float *x, float *y, int n) {
#pragma omp parallel for
  for (int i = 0; i < n; i++)
    y[i] = a * x[i] + y[i];
}
#else
#include <pyoffload_kernel.h>

PYOFFLOAD_KERNEL(saxpy, float a, const float *x, float *y, int n) {
  long i = item.global.x;
  if (i < n) y[i] = a * x[i] + y[i];
}
#endif

#include <pyoffload_kernel.h>

PYOFFLOAD_KERNEL(saxpy, float a, const float *x, float *y, int n) {
  long i = item.global.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

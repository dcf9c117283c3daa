/* Kernels whose length is set by their size. */
#include <pyoffload_kernel.h>

PYOFFLOAD_KERNEL(triad, float *a, const float *b, const float *c) {
  a[item.global.x] = b[item.global.x] + 3 * c[item.global.x];
}

PYOFFLOAD_KERNEL(iterate, float *a) {
  float value = a[item.global.x];
  for (int step = 0; step < 8; step++)
    value = 3.5f * value * (1 - value);
  a[item.global.x] = value;
}

void serial(float *a, long steps) {
  float value = *a;
  while (steps--)
    value = 3.5f * value * (1 - value);
  *a = value;
}

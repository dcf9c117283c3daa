/* The kernels of `pyoffload conform host`. Simulated devices execute them too. */
#include <pyoffload_kernel.h>

PYOFFLOAD_KERNEL(conform_saxpy, float a, const float *x, float *y, int32_t n) {
  long i = item.global.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

PYOFFLOAD_KERNEL(conform_echo, int8_t a, int64_t b, int16_t c, float d, int32_t e, int64_t *out) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = (int32_t)(d * 4), out[4] = e;
}

PYOFFLOAD_KERNEL(conform_churn, uint32_t *state, uint32_t step, uint32_t rounds) {
  uint32_t value = *state;
  while (rounds--)
    value = value * 1664525u + step;
  *state = value;
}

PYOFFLOAD_KERNEL(conform_grid, int32_t *out, int32_t width, int32_t height) {
  out += 6 * ((item.global.z * height + item.global.y) * width + item.global.x);
  out[0] = item.group.x, out[1] = item.group.y, out[2] = item.group.z;
  out[3] = item.local.x, out[4] = item.local.y, out[5] = item.local.z;
}

int32_t conform_counter = 7;

PYOFFLOAD_KERNEL(conform_count, int32_t *out) { *out = ++conform_counter; }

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

PYOFFLOAD_KERNEL(conform_floats, double a, uint16_t half, float c, double d, double *out) {
  out[0] = a, *(uint16_t *)(out + 1) = half, *(float *)(out + 2) = c, out[3] = d;
}

PYOFFLOAD_KERNEL(conform_many, int64_t *out, int32_t a0, int64_t a1, int32_t a2, int64_t a3,
                 int32_t a4, int64_t a5, int32_t a6, int64_t a7, int32_t a8, int64_t a9,
                 int32_t a10, int64_t a11, int32_t a12, int64_t a13, int32_t a14, int64_t a15,
                 int32_t a16, int64_t a17, int32_t a18, int64_t a19) {
  const int64_t values[] = {a0,  a1,  a2,  a3,  a4,  a5,  a6,  a7,  a8,  a9,
                            a10, a11, a12, a13, a14, a15, a16, a17, a18, a19};
  __builtin_memcpy(out, values, sizeof values);
}

void __omp_offloading_0_0_conform_region_l1(void *environment, uint64_t value, uint64_t *out) {
  (void)environment;
  out[1] = out[0] + value;
}

static int32_t constructions;

__attribute__((constructor)) static void construct(void) { constructions++; }

PYOFFLOAD_KERNEL(conform_constructed, int32_t *out) { *out = constructions; }

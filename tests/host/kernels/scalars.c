#include <pyoffload_kernel.h>
#include <stdatomic.h>

PYOFFLOAD_KERNEL(grid_scalars, double *out, int8_t a, uint16_t b, int32_t c, uint64_t d, float e,
                 double f) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f;
}

void plain_scalars(double *out, int8_t a, uint16_t b, int32_t c, uint64_t d, float e, double f) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f;
}

PYOFFLOAD_KERNEL(count, int64_t *total) { atomic_fetch_add((_Atomic int64_t *)total, 1); }

/* The order of the launches shows in the result. */
PYOFFLOAD_KERNEL(digit, uint64_t *number, uint64_t next) { *number = *number * 31 + next; }

/* Says that it has begun, and writes once the host lets it. */
PYOFFLOAD_KERNEL(linger, int32_t *out, volatile int32_t *signals) {
  signals[0] = 1;
  while (!signals[1]) {
  }
  *out = 7;
}

#include <pyoffload_kernel.h>

typedef double real;

PYOFFLOAD_KERNEL(numbers, long *out, int n, unsigned u, signed char c) {
  out[0] = n, out[1] = u, out[2] = c;
}

PYOFFLOAD_KERNEL(pointers, const float *restrict x, unsigned counts[], double (*rows)[2],
                 real *hidden, void *any, float **table, float (*function)(float *)) {
  (void)x, (void)counts, (void)rows, (void)hidden, (void)any, (void)table, (void)function;
}

// The kernels of `pyoffload conform cuda_stub`. After a change, rebuild kernels.ptx:
//   clang-22 --cuda-device-only --offload-arch=sm_75 -nocudainc -nocudalib --cuda-feature=+ptx63 -O2 -S kernels.cu -o kernels.ptx
#include <__clang_cuda_builtin_vars.h>

#define KERNEL extern "C" __attribute__((global)) void
#define GLOBAL_ID(axis) (blockIdx.axis * blockDim.axis + threadIdx.axis)

KERNEL conform_saxpy(float a, const float *x, float *y, int n) {
  int i = GLOBAL_ID(x);
  if (i < n) y[i] = a * x[i] + y[i];
}

KERNEL conform_echo(signed char a, long b, short c, float d, int e, long *out) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = (int)(d * 4), out[4] = e;
}

KERNEL conform_churn(unsigned *state, unsigned step, unsigned rounds) {
  unsigned value = *state;
  while (rounds--) value = value * 1664525u + step;
  *state = value;
}

KERNEL conform_grid(int *out, int width, int height) {
  out += 6 * ((GLOBAL_ID(z) * height + GLOBAL_ID(y)) * width + GLOBAL_ID(x));
  out[0] = blockIdx.x, out[1] = blockIdx.y, out[2] = blockIdx.z;
  out[3] = threadIdx.x, out[4] = threadIdx.y, out[5] = threadIdx.z;
}

__attribute__((device)) int conform_counter = 7;

KERNEL conform_count(int *out) { *out = ++conform_counter; }

// The kernels of `pyoffload conform cuda_stub`. After a change, rebuild kernels.ptx:
//   clang-22 --cuda-device-only --offload-arch=sm_75 -nocudainc -nocudalib --cuda-feature=+ptx63 -fdollars-in-identifiers -O2 -S kernels.cu -o kernels.ptx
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

KERNEL conform_floats(double a, short half, float c, double d, double *out) {
  out[0] = a, *(short *)(out + 1) = half, *(float *)(out + 2) = c, out[3] = d;
}

KERNEL conform_many(long *out, int a0, long a1, int a2, long a3, int a4, long a5, int a6, long a7,
    int a8, long a9, int a10, long a11, int a12, long a13, int a14, long a15, int a16, long a17,
    int a18, long a19) {
  out[0] = a0, out[1] = a1, out[2] = a2, out[3] = a3, out[4] = a4, out[5] = a5,
  out[6] = a6, out[7] = a7, out[8] = a8, out[9] = a9, out[10] = a10, out[11] = a11,
  out[12] = a12, out[13] = a13, out[14] = a14, out[15] = a15, out[16] = a16, out[17] = a17,
  out[18] = a18, out[19] = a19;
}

KERNEL __omp_offloading_0_0_conform_region_l1(void *environment, long value, long *out) {
  out[1] = out[0] + value;
}

struct record {
  signed char tag;
  long wide;
  short parts[3];
};

KERNEL conform_struct(signed char a, struct record b, short c, long *out) {
  out[0] = a, out[1] = b.tag, out[2] = b.wide;
  out[3] = b.parts[0], out[4] = b.parts[1], out[5] = b.parts[2], out[6] = c;
}

KERNEL conform_group_memory(int *out, int count) {
  extern __attribute__((shared)) volatile int words[];
  for (int i = 0; i < count; i++) words[i] = blockIdx.x + i;
  for (int i = 0; i < count; i++) out[blockIdx.x] += words[i];
}

// CUDA has no constructors on the device, so this spells out what clang makes of OpenMP's.
extern "C" {
__attribute__((device)) int constructions;
__attribute__((device)) void construct() { constructions++; }
__attribute__((device)) void (*__init_array_object_construct_0_65535)() = construct;
__attribute__((device)) void (**__init_array_start)(), (**__init_array_end)();
}

KERNEL nvptx$device$init() {
  for (void (**each)() = __init_array_start; each < __init_array_end; each++) (*each)();
}

KERNEL conform_constructed(int *out) { *out = constructions; }

KERNEL conform_trap() { __builtin_trap(); }

/* Kernels for what the conformance suite does not ask. */
#include <gpuintrin.h>

#define VISIBLE __attribute__((visibility("protected")))

__gpu_kernel void store(int *target, int value) { *target = value; }

__gpu_kernel void trap(void) { __builtin_trap(); }

__gpu_kernel __attribute__((amdgpu_flat_work_group_size(1, 64))) void modest(int *out) {
  static __gpu_local volatile int words[100] __attribute__((loader_uninitialized));
  words[__gpu_thread_id_x()] = 1;
  __gpu_sync_threads();
  *out = words[0];
}

VISIBLE int *farewells;

__attribute__((destructor)) static void say_farewell(void) {
  if (farewells) ++*farewells;
}

__gpu_kernel void exotic(float *x) { *x = __builtin_amdgcn_cubeid(x[0], x[1], x[2]); }

// The kernels of `pyoffload conform amdgpu_stub`. After a change, rebuild kernels.hsaco:
//   clang-22 --target=amdgcn-amd-amdhsa -mcpu=gfx906 -nogpulib -cl-std=CL2.0 -O2 kernels.cl -o kernels.hsaco
// The hip plugin builds its own from this file too.

#define GROUP_ID(axis) __builtin_amdgcn_workgroup_id_##axis()
#define LOCAL_ID(axis) __builtin_amdgcn_workitem_id_##axis()
#define GLOBAL_ID(axis) (GROUP_ID(axis) * __builtin_amdgcn_workgroup_size_##axis() + LOCAL_ID(axis))

kernel void conform_saxpy(float a, global const float *x, global float *y, int n) {
  int i = GLOBAL_ID(x);
  if (i < n) y[i] = a * x[i] + y[i];
}

kernel void conform_echo(char a, long b, short c, float d, int e, global long *out) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = (int)(d * 4), out[4] = e;
}

kernel void conform_churn(global uint *state, uint step, uint rounds) {
  uint value = *state;
  while (rounds--) value = value * 1664525u + step;
  *state = value;
}

kernel void conform_grid(global int *out, int width, int height) {
  out += 6 * ((GLOBAL_ID(z) * height + GLOBAL_ID(y)) * width + GLOBAL_ID(x));
  out[0] = GROUP_ID(x), out[1] = GROUP_ID(y), out[2] = GROUP_ID(z);
  out[3] = LOCAL_ID(x), out[4] = LOCAL_ID(y), out[5] = LOCAL_ID(z);
}

__attribute__((visibility("protected"))) global int conform_counter = 7;

kernel void conform_count(global int *out) { *out = ++conform_counter; }

// Only the bits matter, and not every GPU has doubles or halves.
kernel void conform_floats(long a, short b, int c, long d, global long *out) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = d;
}

kernel void conform_many(global long *out, int a0, long a1, int a2, long a3, int a4, long a5, int
    a6, long a7, int a8, long a9, int a10, long a11, int a12, long a13, int a14, long a15, int
    a16, long a17, int a18, long a19) {
  out[0] = a0, out[1] = a1, out[2] = a2, out[3] = a3, out[4] = a4, out[5] = a5,
  out[6] = a6, out[7] = a7, out[8] = a8, out[9] = a9, out[10] = a10, out[11] = a11,
  out[12] = a12, out[13] = a13, out[14] = a14, out[15] = a15, out[16] = a16, out[17] = a17,
  out[18] = a18, out[19] = a19;
}

kernel void __omp_offloading_0_0_conform_region_l1(global void *environment, long value, global
    long *out) {
  out[1] = out[0] + value;
}

struct record {
  char tag;
  long wide;
  short parts[3];
};

kernel void conform_struct(char a, struct record b, short c, global long *out) {
  out[0] = a, out[1] = b.tag, out[2] = b.wide;
  out[3] = b.parts[0], out[4] = b.parts[1], out[5] = b.parts[2], out[6] = c;
}

global volatile int constructions = 0;

__attribute__((constructor)) void construct(void) { constructions = constructions + 1; }

kernel void conform_constructed(global int *out) { *out = constructions; }

kernel void conform_group_memory(global int *out, int count) {
  // Dynamic group memory follows the static, of which this kernel has none.
  local volatile int *words = (local int *)(size_t)__builtin_amdgcn_groupstaticsize();
  for (int i = 0; i < count; i++) words[i] = GROUP_ID(x) + i;
  for (int i = 0; i < count; i++) out[GROUP_ID(x)] += words[i];
}

#ifndef FOR_HIP
kernel void conform_trap(void) { __builtin_trap(); }
#endif

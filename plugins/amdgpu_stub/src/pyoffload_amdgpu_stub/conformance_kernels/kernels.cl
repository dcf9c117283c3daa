// The kernels of `pyoffload conform amdgpu_stub`. After a change, rebuild kernels.hsaco:
//   clang-22 --target=amdgcn-amd-amdhsa -mcpu=gfx906 -nogpulib -cl-std=CL2.0 -O2 kernels.cl -o kernels.hsaco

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

global int conform_counter = 7;

kernel void conform_count(global int *out) { *out = ++conform_counter; }

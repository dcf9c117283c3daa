// The kernels of `pyoffload conform opencl`. After a change, rebuild kernels.spv:
//   clang-22 --target=spirv64v1.2 -cl-std=CL2.0 -O2 -c kernels.cl -o kernels.spv

kernel void conform_saxpy(float a, global const float *x, global float *y, int n) {
  int i = get_global_id(0);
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
  out += 6 * ((get_global_id(2) * height + get_global_id(1)) * width + get_global_id(0));
  out[0] = get_group_id(0), out[1] = get_group_id(1), out[2] = get_group_id(2);
  out[3] = get_local_id(0), out[4] = get_local_id(1), out[5] = get_local_id(2);
}

global int conform_counter = 7;

kernel void conform_count(global int *out) { *out = ++conform_counter; }

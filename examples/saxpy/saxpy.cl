// y = a * x + y, for SPIR-V and for AMD GPUs.
#ifdef __AMDGCN__ // Without ROCm's device library, which would define this.
#define get_global_id(dimension)                                                                   \
  (__builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +                       \
   __builtin_amdgcn_workitem_id_x())
#endif

kernel void saxpy(float a, global const float *x, global float *y, int n) {
  int i = get_global_id(0);
  if (i < n) y[i] = a * x[i] + y[i];
}

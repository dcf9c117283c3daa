// Each kernel has one bug, on the line that ends with its name.
#define KERNEL extern "C" __global__ void
#define I (blockIdx.x * blockDim.x + threadIdx.x)
extern "C" { __device__ int totals[10]; }

KERNEL global_overrun(int *data) {
  data[I] = 1; // global_overrun
}
KERNEL shared_overrun(int *data) {
  __shared__ int tile[64], other[64];
  other[threadIdx.x] = data[0];
  tile[threadIdx.x + blockIdx.x] = 2; // shared_overrun
  __syncthreads();
  data[I] = tile[data[1] & 1] + other[data[1] & 1];
}
KERNEL dynamic_overrun(int *data) {
  extern __shared__ int staged[];
  staged[threadIdx.x] = data[0]; // dynamic_overrun
}
KERNEL variable_overrun(int *data) {
  atomicAdd(&totals[threadIdx.x], data[0]); // variable_overrun
}
KERNEL local_overrun(int *data) {
  volatile int mine[4];
  mine[threadIdx.x] = data[0]; // local_overrun
}
KERNEL misaligned(int *data) {
  data[64] = ((long long *)(data + (I == 70)))[0] >> 7; // misaligned
}
KERNEL use_after_free(int *data) {
  volatile int *mine = (int *)malloc(8);
  *mine = 1;
  free((void *)mine);
  *data = *mine; // use_after_free
}
KERNEL barriers(int *data) {
  if (threadIdx.x < 32) {
    asm volatile("bar.sync 1;"); // barriers
    data[0] = 1;
  } else {
    data[1] = 2;
    __syncthreads();
  }
}
KERNEL absent_lanes(int *data) {
  if (threadIdx.x < 16)
    data[I] = __shfl_down_sync(~0u, data[I], 1); // absent_lanes
  __syncthreads();
}
KERNEL spins(volatile int *data) {
  while (!*data) {} // spins
}

#define KERNEL extern "C" __global__ void

KERNEL saxpy(const float *x, float *y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += 2 * x[i];
}

KERNEL product(const float *x, float *y, int n) {
  __shared__ float left[16][16], right[16][16];
  int across = threadIdx.x, down = threadIdx.y;
  int row = blockIdx.y * 16 + down, column = blockIdx.x * 16 + across;
  float sum = 0;
  for (int k = 0; k < n; k += 16) {
    left[down][across] = x[row * n + k + across];
    right[down][across] = x[(k + down) * n + column];
    __syncthreads();
    for (int j = 0; j < 16; j++) sum += left[down][j] * right[j][across];
    __syncthreads();
  }
  y[row * n + column] = sum;
}

KERNEL shuffles(const float *x, float *y, int n) {
  float sum = x[blockIdx.x * blockDim.x + threadIdx.x];
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) atomicAdd(y, sum);
}

KERNEL tree(const float *x, float *y, int n) {
  __shared__ float sums[256];
  sums[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x];
  for (int step = 128; step; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) sums[threadIdx.x] += sums[threadIdx.x + step];
  }
  if (threadIdx.x == 0) atomicAdd(y, sums[0]);
}

// What ordinary kernels do with threads, memory and calls. nvcc and clang both build this.
#include <assert.h>
#include <stdio.h>
#define KERNEL extern "C" __global__ void
#define I (blockIdx.x * blockDim.x + threadIdx.x)
#define APART __device__ __attribute__((noinline))

KERNEL indices(unsigned *out) {
  unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x, lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] = block << 16 | thread << 5 | lane;
}

KERNEL product(const float *a, const float *b, float *c, int n) {
  __shared__ float left[16][16], right[16][16];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int k = 0; k < n; k += 16) {
    left[y][x] = a[row * n + k + x], right[y][x] = b[(k + y) * n + column];
    __syncthreads();
    for (int j = 0; j < 16; j++) sum += left[y][j] * right[j][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

KERNEL reverse(int *data) {
  extern __shared__ int staged[];
  __shared__ int bias;
  if (threadIdx.x == 0) bias = 1000;
  staged[threadIdx.x] = data[I];
  __syncthreads();
  data[I] = staged[blockDim.x - 1 - threadIdx.x] + bias;
}

KERNEL tallies(int *data) {
  int value = data[I];
  data[I] = __syncthreads_count(value) * 100 + __syncthreads_and(value) * 10 + __syncthreads_or(value);
}

KERNEL shuffles(const int *in, int *out, int width) {
  int value = in[I];
  out += 4 * I;
  out[0] = __shfl_up_sync(~0u, value, 3, width), out[1] = __shfl_down_sync(~0u, value, 3, width);
  out[2] = __shfl_xor_sync(~0u, value, 5, width), out[3] = __shfl_sync(~0u, value, 6, width);
}

// Even and odd lanes meet apart, and each at an instruction of its own.
KERNEL votes(const int *in, unsigned *out) {
  int value = in[I];
  unsigned mask = threadIdx.x % 2 ? 0xaaaaaaaa : 0x55555555;
  out += 6 * I;
  if (threadIdx.x % 2)
    out[0] = __ballot_sync(mask, value > 1);
  else
    out[0] = __ballot_sync(mask, value > 2);
  out[1] = __any_sync(mask, value == 3) * 2 + __all_sync(mask, value < 4);
  out[2] = __match_any_sync(mask, value), out[3] = __reduce_add_sync(mask, value);
  out[4] = __reduce_min_sync(mask, -value), out[5] = __reduce_xor_sync(mask, value);
}

KERNEL active(unsigned *out) {
  if (threadIdx.x % 4 == 3) return;
  if (threadIdx.x % 4 == 0) out[2 * I] = __activemask();
  __syncwarp();
  out[2 * I + 1] = __activemask();
}

// Written before Volta: it counts on a warp's lanes keeping in step.
KERNEL lockstep(int *data) {
  __shared__ volatile int sums[64];
  sums[threadIdx.x] = data[I], sums[threadIdx.x + 32] = 0;
  for (int step = 16; step; step /= 2) sums[threadIdx.x] += sums[threadIdx.x + step];
  data[I] = sums[0];
}

// Each thread waits for the next to finish, so the first to start is the last to end.
KERNEL relay(int *order) {
  __shared__ volatile int turn;
  if (threadIdx.x == 0) turn = blockDim.x - 1;
  __syncthreads();
  while (turn != threadIdx.x) {}
  order[threadIdx.x] = order[blockDim.x]++;
  __threadfence_block();
  turn = turn - 1;
}

KERNEL locked(int *state) {
  while (atomicCAS(state, 0, 1)) {}
  __threadfence();
  ((volatile int *)state)[1] += 1;
  __threadfence();
  atomicExch(state, 0);
}

KERNEL histogram(const int *in, unsigned *counts, double *total) {
  __shared__ unsigned local[16];
  if (threadIdx.x < 16) local[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&local[in[I]], 1), atomicAdd(total, 0.5 * in[I]);
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
}

// The first warp hands values to the second through named barriers.
KERNEL handover(int *out) {
  __shared__ int slot[32];
  for (int round = 0; round < 3; round++) {
    if (threadIdx.x < 32) {
      slot[threadIdx.x] = 100 * round + threadIdx.x;
      asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      out[32 * round + threadIdx.x - 32] = slot[63 - threadIdx.x];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
}

struct Pair { char tag; double weight; short parts[3]; };
APART Pair heavier(Pair pair, int which) { pair.parts[which] += pair.tag, pair.weight *= 2; return pair; }
KERNEL structures(Pair given, Pair *out) { out[I] = heavier(given, I % 3); }

// It waits at a barrier in the depth of a recursion, with a local array in each frame.
APART int descend(int depth, int *shared) {
  volatile int mine[3] = {depth, (int)threadIdx.x, 0};
  if (depth == 0) {
    shared[threadIdx.x] = threadIdx.x;
    __syncthreads();
    return shared[blockDim.x - 1 - threadIdx.x];
  }
  return descend(depth - 1, shared) * 2 + mine[0] + mine[1];
}
KERNEL recursion(int *out, int depth) { __shared__ int shared[64]; out[I] = descend(depth, shared); }

struct Shape { __device__ virtual int area(int side) = 0; };
struct Square : Shape { __device__ int area(int side) { return side * side; } };
struct Strip : Shape { __device__ int area(int side) { return side + 1; } };
APART int twice(int x) { return 2 * x; }
APART int thrice(int x) { return 3 * x; }
__device__ int (*const multiples[])(int) = {twice, thrice};
APART int measure(Shape *shape, int side) { return shape->area(side); }
KERNEL indirect(int *out) {
  Square square;
  Strip strip;
  out[I] = multiples[I / 2 % 2](measure(I % 2 ? (Shape *)&square : &strip, I));
}

extern "C" {
__constant__ short table[2][3] = {{1, -2}, {4, 5, 6}};
__device__ int counter = 40;
__device__ int *counter_address = &counter;
}
KERNEL variables(int *out) { out[I] = table[I / 3][I % 3] + ++*(I ? out + I : counter_address); }

KERNEL heap(int *out) {
  int *mine = (int *)malloc(4 * (threadIdx.x + 1));
  for (int i = 0; i <= threadIdx.x; i++) mine[i] = i;
  __syncthreads();
  for (int i = 0; i <= threadIdx.x; i++) out[I] += ((volatile int *)mine)[i];
  free(mine);
}

KERNEL prints(int *count) {
  char word[] = "local";
  *count = printf("%d %5.2f|%-4s|%c %lld %#x %hhu %e %% %.*s %*d\n", -7, 3.14159f, "ab", 'z', -1ll << 40, 255, 257, 1e-3, 3, word, 4, 5);
}

KERNEL asserts(int limit) { assert(threadIdx.x < limit); }

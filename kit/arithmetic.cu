// Operations whose results PTX defines exactly, so that a GPU and the PTX engine must agree on
// every bit. Each kernel turns two words into one.
#include <cuda_fp16.h>

typedef unsigned long long u64;

static __device__ u64 bits(float x) { return x != x ? 1 : __float_as_uint(x); } // Any NaN will do.
static __device__ u64 bits(double x) { return x != x ? 1 : __double_as_longlong(x); }

static __device__ u64 across_the_block(u64 value) {
  __shared__ u64 values[128];
  __shared__ unsigned sum;
  sum = 0, values[threadIdx.x] = value;
  __syncthreads();
  atomicAdd(&sum, (unsigned)value);
  __syncthreads();
  return values[127 - threadIdx.x] + sum;
}

#define KERNEL(name, expression)                                                  \
  extern "C" __global__ void name(const u64 *in, u64 *out) {                      \
    const int i = blockIdx.x * blockDim.x + threadIdx.x;                          \
    const u64 a = in[2 * i], b = in[2 * i + 1];                                   \
    [[maybe_unused]] const float f = __uint_as_float(a), g = __uint_as_float(b);  \
    [[maybe_unused]] const double x = __longlong_as_double(a), y = __longlong_as_double(b); \
    out[i] = expression;                                                          \
  }

KERNEL(multiply, a *b + __umul64hi(a, b) + __mulhi(a, b))
KERNEL(divide, a / (b | 1) + (unsigned)a % ((unsigned)b | 1))
KERNEL(shift, (a << (b & 63)) ^ ((long long)a >> (b & 63)) ^ __funnelshift_l(a, a >> 32, b))
KERNEL(count_bits, __popcll(a) + 100 * __clzll(b) + __brevll(a) + __byte_perm(a, b, b >> 32))
KERNEL(float_rounding,
       bits(__fadd_rz(f, g)) + 3 * bits(__fmul_ru(f, g)) + 5 * bits(__fmaf_rd(f, g, f)))
KERNEL(float_division, bits(f / g) + 3 * bits(sqrtf(f)) + 5 * bits(fminf(f, g)))
KERNEL(double_rounding, bits(__dadd_rd(x, y)) + 3 * bits(__dmul_rz(x, y)) + 5 * bits(fma(x, y, x)))
KERNEL(double_division, bits(x / y) + 3 * bits(sqrt(x)))
KERNEL(to_integer, __float2int_rn(f) + 3 * __float2uint_rz(g) + (x == x ? __double2ll_rd(x) : 0))
KERNEL(to_float, bits(__ll2float_rz(a)) + 3 * bits((float)x) + 5 * bits(__saturatef(f)))
KERNEL(halves, bits(__half2float(__hadd(__float2half(f), __ushort_as_half(b)))))
KERNEL(warps, __shfl_xor_sync(~0u, a, 5) + __shfl_up_sync(~0u, b, 3) + __ballot_sync(~0u, a & 1))
KERNEL(blocks, across_the_block(a))

// One source for the device and for the host, whose results must agree.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>
#include <stdint.h>
#define BOTH __host__ __device__

BOTH void integers(uint64_t a, uint64_t b, uint64_t *out) {
  unsigned __int128 wide = ((unsigned __int128)a << 64 | b) * (b | 1) + a;
  int32_t x = a, y = b | 1;
  *out++ = wide >> 64, *out++ = wide / (a | 1), *out++ = (int64_t)a / 1000003, *out++ = x % y;
  *out++ = a << (b & 63) | a >> (-b & 63), *out++ = (int8_t)a * (uint16_t)b, *out++ = x >> (b & 31);
  *out++ = (uint32_t)a / 7 + (x < y ? 1 : 2);
}

BOTH void halves(float a, float b, uint16_t *out) {
  __half x = a, y = b;
  __nv_bfloat16 p = a, q = b;
  __half2 pair = __hmul2(__floats2half2_rn(a, b), __half2half2(y));
  __half some[] = {x + y, x * y, __hmax(x, y), __float2half_rd(a), __float2half_ru(b),
                   __double2half((double)a * b), pair.x, pair.y};
  __nv_bfloat16 more[] = {p + q, p * q, __float2bfloat16_rz(a), __hmin(p, q)};
  for (__half_raw each : some) *out++ = each.x;
  for (__nv_bfloat16_raw each : more) *out++ = each.x;
}

template <class T> BOTH void functions(T a, T b, T *out) {
  T size = fabs(a);
  *out++ = sin(a), *out++ = cos(a * 1e6f), *out++ = tan(a), *out++ = exp(a), *out++ = log(size);
  *out++ = pow(size, b), *out++ = atan2(a, b), *out++ = erf(a), *out++ = cbrt(a), *out++ = tanh(a);
  *out++ = fmod(a, b), *out++ = sqrt(size), *out++ = a / b, *out++ = round(a), *out++ = log1p(size);
  *out++ = hypot(a, b);
}

#ifdef __CUDACC__
#define EXPORT(name, function, In, Out, count)              \
  extern "C" __global__ void name(const In *in, Out *out) { \
    int i = blockIdx.x * blockDim.x + threadIdx.x;          \
    function(in[2 * i], in[2 * i + 1], out + count * i);    \
  }
#else
#define EXPORT(name, function, In, Out, count)                                       \
  extern "C" void name##_on_host(const In *in, Out *out, int n) {                    \
    for (int i = 0; i < n; i++) function(in[2 * i], in[2 * i + 1], out + count * i); \
  }
#endif
EXPORT(of_integers, integers, uint64_t, uint64_t, 8)
EXPORT(of_halves, halves, float, uint16_t, 12)
EXPORT(of_floats, functions, float, float, 16)
EXPORT(of_doubles, functions, double, double, 16)

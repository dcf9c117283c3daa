// The instructions that are more than a C expression.
#pragma once
#include <fenv.h>

#include "block.h"

typedef unsigned __int128 u128;
typedef __int128 s128;
typedef float f32;
typedef double f64;

#define INLINE static inline __attribute__((always_inline))
#define REINTERPRET(From, To, value) ((union { From from; To to; }){value}.to)
#define as_f32(bits) REINTERPRET(u32, f32, bits)
#define as_f64(bits) REINTERPRET(u64, f64, bits)
#define bits_f32(value) REINTERPRET(f32, u32, value)
#define bits_f64(value) REINTERPRET(f64, u64, value)

// ---- Integers ----

INLINE s128 clamp(s128 value, s128 low, s128 high) {
  return value < low ? low : value > high ? high : value;
}

INLINE u32 at_most(u32 value, u32 limit) { return value < limit ? value : limit; }
INLINE u64 ones(u32 count) { return count < 64 ? (1ull << count) - 1 : ~0ull; }
INLINE u32 bit_length(u64 value) { return value ? 64 - __builtin_clzll(value) : 0; }

INLINE u64 reverse_bits(u64 v) {
  v = (v >> 1 & 0x5555555555555555) | (v & 0x5555555555555555) << 1;
  v = (v >> 2 & 0x3333333333333333) | (v & 0x3333333333333333) << 2;
  return __builtin_bswap64((v >> 4 & 0x0f0f0f0f0f0f0f0f) | (v & 0x0f0f0f0f0f0f0f0f) << 4);
}

INLINE u64 extract_bits(u64 value, u8 start, u8 length, u32 width, int is_signed) {
  u32 kept = start < width ? at_most(length, width - start) : 0;
  u64 field = kept ? value >> start & ones(kept) : 0;
  int negative = is_signed && length && value >> at_most(start + length - 1, width - 1) & 1;
  return negative ? field | ~ones(kept) : field;
}

INLINE u64 insert_bits(u64 field, u64 into, u8 start, u8 length) {
  return start < 64 ? (into & ~(ones(length) << start)) | (field & ones(length)) << start : into;
}

INLINE u32 permute(u32 low, u32 high, u32 selectors) {
  u32 result = 0;
  _Pragma("GCC unroll 4") for (int i = 0; i < 32; i += 8, selectors >>= 4) {
    s8 byte = ((u64)high << 32 | low) >> 8 * (selectors & 7);
    result |= (u32)(u8)(selectors & 8 ? byte >> 7 : byte) << i;
  }
  return result;
}

INLINE u32 look_up(u32 a, u32 b, u32 c, u8 table) {
  u32 result = 0;
  _Pragma("GCC unroll 8") for (int i = 0; i < 8; i++) {
    if (table >> i & 1) result |= (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
  }
  return result;
}

// The position of the `offset`th set bit from `base`, downwards if `offset` is negative.
static inline u32 nth_set_bit(u32 mask, u32 base, s32 offset) {
  if (!offset) return base < 32 && mask >> base & 1 ? base : ~0u;
  for (s32 step = offset > 0 ? 1 : -1; base < 32; base += step)
    if (mask >> base & 1 && !(offset -= step)) return base;
  return ~0u;
}

// ---- Floating point ----

enum Rounding { ROUND_rn, ROUND_rz, ROUND_rm, ROUND_rp, ROUND_rna };

INLINE void set_rounding(enum Rounding mode) {
#ifdef __x86_64__ // Several times faster than fesetround, which also sets the x87 unit.
  u32 control = 0x1f80 | (mode == ROUND_rz   ? 3
                          : mode == ROUND_rm ? 1
                          : mode == ROUND_rp ? 2
                                             : 0)
                             << 13;
  __asm__ volatile("ldmxcsr %0" : : "m"(control) : "memory");
#else
  fesetround((int[]){FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD}[mode]);
#endif
}

// The expression reads volatile parameters, which pins it between the two changes of mode. Were it
// inlined, the compiler could move the kernel's other arithmetic between them too.
#define ROUNDED(name, mode, T, parameters, expression)                                            \
  __attribute__((noinline)) static T name parameters {                                            \
    set_rounding(mode);                                                                           \
    volatile T rounded = expression;                                                              \
    set_rounding(ROUND_rn);                                                                       \
    return rounded;                                                                               \
  }

// A subnormal of a format whose least normal number is `least` becomes a zero of its sign.
#define FLUSH(T, name, least)                                                                     \
  INLINE T flush_##name(T value) { return value > -least && value < least ? value * 0 : value; }
FLUSH(f32, f32, 0x1p-126f);
FLUSH(f64, f64, 0x1p-1022);
FLUSH(f64, f16, 0x1p-14);
FLUSH(f64, bf16, 0x1p-126);

INLINE f64 saturate(f64 value) { return value > 1 ? 1 : value > 0 ? value : 0; }
INLINE f64 relu(f64 value) { return value <= 0 ? 0 : value; }

// A NaN loses to a number, and -0 is less than +0.
#define EXTREMES(T)                                                                               \
  INLINE T min_##T(T a, T b) { return a < b || b != b || (a == b && __builtin_signbit(a)) ? a : b; } \
  INLINE T max_##T(T a, T b) { return a > b || b != b || (a == b && __builtin_signbit(b)) ? a : b; }
EXTREMES(f32);
EXTREMES(f64);

// Halves are computed as doubles. An inexact double is rounded to odd, so that rounding it again
// gives what one rounding would have.
static inline f64 sum_to_odd(f64 a, f64 b) {
  f64 sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
  u64 bits = bits_f64(sum);
  if (!(error < 0 || error > 0) || bits & 1) return sum;
  return as_f64((error > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

INLINE f64 integer_to_odd(s128 value) {
  return sum_to_odd((f64)(s64)(value >> 32) * 0x1p32, (u32)value);
}

// Rounds to the bits of a format with that many bits of exponent and of fraction.
INLINE u32 narrow(f64 value, int exponent_bits, int fraction_bits, enum Rounding mode) {
  u64 bits = bits_f64(value), negative = bits >> 63;
  u32 sign = negative << (exponent_bits + fraction_bits);
  u32 infinity = ones(exponent_bits) << fraction_bits;
  if (value != value) return ones(exponent_bits + fraction_bits);
  if (value == 0 || __builtin_isinf(value)) return sign | (value ? infinity : 0);
  int exponent = (int)(bits >> 52 & 0x7ff) - 1023 + (int)ones(exponent_bits - 1);
  int dropped = at_most(52 - fraction_bits + (exponent < 1 ? 1 - exponent : 0), 60);
  u64 significand = (bits & ones(52)) | 1ull << 52, rest = significand & ones(dropped);
  u64 result = (significand >> dropped) + ((u64)(exponent < 1 ? 0 : exponent - 1) << fraction_bits);
  u64 half = 1ull << (dropped - 1);
  int outwards = mode == (negative ? ROUND_rm : ROUND_rp);
  int nearest = mode == ROUND_rn || mode == ROUND_rna;
  result += nearest ? rest > half || (rest == half && (result & 1 || mode == ROUND_rna))
                    : outwards && rest;
  return sign | (result < infinity ? result : nearest || outwards ? infinity : infinity - 1);
}

static inline u16 to_f16(f64 value, enum Rounding mode) { return narrow(value, 5, 10, mode); }
static inline u16 to_bf16(f64 value, enum Rounding mode) { return narrow(value, 8, 7, mode); }
INLINE f64 from_bf16(u16 bits) { return as_f32((u32)bits << 16); }

static inline f64 from_f16(u16 bits) {
  u64 sign = (u64)(bits >> 15) << 63, magnitude = bits & 0x7fff;
  if (magnitude >= 0x7c00) return as_f64(sign | 0x7ffull << 52 | magnitude << 42);
  if (magnitude < 0x400) return as_f64(sign | bits_f64((s32)magnitude * 0x1p-24));
  return as_f64(sign | ((magnitude << 42) + ((1023ull - 15) << 52)));
}

// What `.ftz`, and `.satfinite`, do to a half's bits.
INLINE u16 flush_half(u16 bits, u16 infinity) { return bits & infinity ? bits : bits & 0x8000; }
INLINE u16 finite_half(u16 bits, u16 infinity) { return bits - ((bits & 0x7fff) == infinity); }

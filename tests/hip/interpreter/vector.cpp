// The arithmetic that each enabled lane does, and the moves between lanes.
#include <algorithm>
#include <cmath>
#include <limits>

#include "wave.h"

namespace {

// A result whose carry goes to a mask, which is the second operand.
template <class T>
struct Carried {
  T value;
  bool carry;
};

Carried<u32> carried(u64 sum) { return {u32(sum), sum >> 32 != 0}; }

// The sources are the last operands. A bool, as a source or as the result, is a bit of a mask.
template <class Result, class... Sources>
Semantics lanewise(std::function<Result(Sources...)> compute) {
  return [compute](Wave &wave, const Instruction &instruction) {
    const auto &operands = instruction.operands;
    constexpr bool carries = std::is_class_v<Result>, compares = std::is_same_v<Result, bool>;
    if (operands.size() != 1 + carries + sizeof...(Sources))
      fatal("the interpreter lacks these operands:%s", instruction.text.c_str());
    u32 mask = 0;
    wave.each_lane([&](int lane) {
      const Operand *next = &operands[1 + carries];
      const auto source = [&]<class T>(T) { return wave.read<T>(*next++, lane); };
      const Result result = std::apply(compute, std::tuple<Sources...>{source(Sources())...});
      if constexpr (compares)
        mask |= u32(result) << lane;
      else if constexpr (carries)
        wave.write(operands[0], result.value, lane), mask |= u32(result.carry) << lane;
      else
        wave.write(operands[0], result, lane);
    });
    if (compares || carries) wave.write(operands[carries], mask);
  };
}

struct Adder {
  Table &table;
  void operator()(const std::string &name, auto compute) const {
    table["v_" + name] = lanewise(std::function(compute));
    if (name.starts_with("cmp_")) table["v_cmpx" + name.substr(3)] = table["v_" + name];
  }
};

u32 low24(u32 a) { return a & 0xffffff; }

void add_integers(Adder add) {
  add("mov_b32", [](u32 a) { return a; });
  add("cndmask_b32", [](u32 a, u32 b, bool second) { return second ? b : a; });
  add("add_nc_u32", [](u32 a, u32 b) { return a + b; });
  add("sub_nc_u32", [](u32 a, u32 b) { return a - b; });
  add("subrev_nc_u32", [](u32 a, u32 b) { return b - a; });
  add("add3_u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
  add("xad_u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
  add("add_co_u32", [](u32 a, u32 b) { return carried(u64(a) + b); });
  add("sub_co_u32", [](u32 a, u32 b) { return carried(u64(a) - b); });
  add("add_co_ci_u32", [](u32 a, u32 b, bool c) { return carried(u64(a) + b + c); });
  add("sub_co_ci_u32", [](u32 a, u32 b, bool c) { return carried(u64(a) - b - c); });
  add("subrev_co_ci_u32", [](u32 a, u32 b, bool c) { return carried(u64(b) - a - c); });
  add("mul_lo_u32", [](u32 a, u32 b) { return a * b; });
  add("mul_hi_u32", [](u32 a, u32 b) -> u32 { return u64(a) * b >> 32; });
  add("mul_hi_i32", [](i32 a, i32 b) -> i32 { return i64(a) * b >> 32; });
  add("mul_u32_u24", [](u32 a, u32 b) { return low24(a) * low24(b); });
  add("mad_u32_u24", [](u32 a, u32 b, u32 c) { return low24(a) * low24(b) + c; });
  add("mad_u64_u32",
      [](u32 a, u32 b, u64 c) { return Carried{u64(a) * b + c, u64(a) * b + c < c}; });
  add("mad_i64_i32", [](i32 a, i32 b, i64 c) {
    const __int128 sum = __int128(a) * b + c;
    return Carried{i64(sum), sum < 0};
  });
  add("min_u32", [](u32 a, u32 b) { return std::min(a, b); });
  add("min_i32", [](i32 a, i32 b) { return std::min(a, b); });
  add("max_u32", [](u32 a, u32 b) { return std::max(a, b); });
  add("max_i32", [](i32 a, i32 b) { return std::max(a, b); });

  add("not_b32", [](u32 a) { return ~a; });
  add("and_b32", [](u32 a, u32 b) { return a & b; });
  add("mbcnt_hi_u32_b32", [](u32, u32 b) { return b; }); // A wave of 32 lanes has no upper half.
  add("or_b32", [](u32 a, u32 b) { return a | b; });
  add("xor_b32", [](u32 a, u32 b) { return a ^ b; });
  add("or3_b32", [](u32 a, u32 b, u32 c) { return a | b | c; });
  add("and_or_b32", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
  add("lshlrev_b32", [](u32 a, u32 b) { return b << a % 32; });
  add("lshrrev_b32", [](u32 a, u32 b) { return b >> a % 32; });
  add("ashrrev_i32", [](u32 a, i32 b) { return b >> a % 32; });
  add("lshlrev_b64", [](u32 a, u64 b) { return b << a % 64; });
  add("lshrrev_b64", [](u32 a, u64 b) { return b >> a % 64; });
  add("ashrrev_i64", [](u32 a, i64 b) { return b >> a % 64; });
  add("lshl_or_b32", [](u32 a, u32 b, u32 c) { return a << b % 32 | c; });
  add("lshl_add_u32", [](u32 a, u32 b, u32 c) { return (a << b % 32) + c; });
  add("add_lshl_u32", [](u32 a, u32 b, u32 c) { return (a + b) << c % 32; });
  add("alignbit_b32", [](u32 a, u32 b, u32 c) -> u32 { return (u64(a) << 32 | b) >> c % 32; });
  add("bfi_b32", [](u32 mask, u32 a, u32 b) { return (mask & a) | (~mask & b); });
  add("bfe_u32", [](u32 a, u32 at, u32 width) { return a >> at % 32 & ((1u << width % 32) - 1); });
  add("bfe_i32", [](i32 a, u32 at, u32 width) {
    return width % 32 ? a >> at % 32 << -width % 32 >> -width % 32 : 0;
  });
  add("bfrev_b32", [](u32 a) {
    u32 reversed = 0;
    for (int bit = 0; bit < 32; bit++)
      reversed |= (a >> bit & 1) << (31 - bit);
    return reversed;
  });
  add("bcnt_u32_b32", [](u32 a, u32 b) { return std::popcount(a) + b; });
  add("ctz_i32_b32", [](u32 a) { return a ? std::countr_zero(a) : -1; });
  add("clz_i32_u32", [](u32 a) { return a ? std::countl_zero(a) : -1; });

  add("mov_b16", [](u16 a) { return a; });
  add("cndmask_b16", [](u16 a, u16 b, bool second) { return second ? b : a; });
  add("or_b16", [](u16 a, u16 b) -> u16 { return a | b; });
  add("and_b16", [](u16 a, u16 b) -> u16 { return a & b; });
  add("min_u16", [](u16 a, u16 b) { return std::min(a, b); });
  add("lshlrev_b16", [](u16 a, u16 b) -> u16 { return b << a % 16; });
  add("lshrrev_b16", [](u16 a, u16 b) -> u16 { return b >> a % 16; });
  add("sub_nc_u16", [](u16 a, u16 b) -> u16 { return a - b; });
  add("add_nc_u16", [](u16 a, u16 b) -> u16 { return a + b; });

  for (const auto &[name, bits] : INTEGER_TESTS) {
    const auto add_test = [&, stem = std::string(name), test = bits]<class T>(T, const char *type) {
      add("cmp_" + stem + type, [test](T a, T b) { return passes(test, a, b); });
    };
    add_test(u16(), "_u16"), add_test(u32(), "_u32"), add_test(u64(), "_u64");
    add_test(i16(), "_i16"), add_test(i32(), "_i32"), add_test(i64(), "_i64");
  }
}

template <class Integer, class Float>
Integer saturated(Float a) {
  using Limits = std::numeric_limits<Integer>;
  return std::isnan(a) ? 0 : std::clamp<double>(a, Limits::min(), Limits::max());
}

// The mask has a bit for each of two kinds of NaN, and then for each class from -inf to +inf.
template <class Float>
bool is_in_class(Float a, u32 mask) {
  if (std::isnan(a))
    return mask >> (bits_of(a) >> (std::numeric_limits<Float>::digits - 2) & 1) & 1;
  const int from_zero = std::isinf(a) ? 3 : std::isnormal(a) ? 2 : a != 0;
  return mask >> (std::signbit(a) ? 5 - from_zero : 6 + from_zero) & 1;
}

// 53 bits of 2/pi, from the place that the range reduction of `angle` needs.
double part_of_two_over_pi(double angle, u32 part) {
  constexpr std::string_view digits =
      "a2f9836e4e441529fc2757d1f534ddc0db6295993c439041fe5163abdebbc561b7246e3a424"
      "dd2e006492eea09d1921cfe1deb1cb129a73ee88235f52ebb4484e99c7026b45f7e413991d6"
      "39835339f49c845f8bbdf9283b1ff897ffde05980fef2f118b5a0a6d1f6d367ecf27cb09b74"
      "f463f669e5fea2d7527bac7ebe5f17b3d0739f78a5292ea6bfb5fb11f8d5d0856033046fc7b";
  const int exponent = bits_of(angle) >> 52 & 0x7ff;
  const size_t first = 53 * (part % 32) + std::max(exponent - 1077, 0);
  u64 bits = 0;
  for (size_t i = first; i < first + 53; i++) {
    const char digit = i / 4 < digits.size() ? digits[i / 4] : '0';
    bits = 2 * bits + ((isdigit(digit) ? digit - '0' : digit - 'a' + 10) >> (3 - i % 4) & 1);
  }
  return std::ldexp(bits, (exponent >= 1968 ? 128 : 0) - 53 - int(first));
}

// Reciprocals are rounded correctly here, while a GPU's are approximate.
template <class F>
void add_floats(Adder add, const std::string &type) {
  add("add" + type, [](F a, F b) { return a + b; });
  add("sub" + type, [](F a, F b) { return a - b; });
  add("mul" + type, [](F a, F b) { return a * b; });
  for (const char *name : {"fma", "fmac", "fmaak", "fmamk"})
    add(name + type, [](F a, F b, F c) { return std::fma(a, b, c); });
  for (const char *name : {"rcp", "rcp_iflag"})
    add(name + type, [](F a) { return 1 / a; });
  add("trunc" + type, [](F a) { return std::trunc(a); });
  add("rndne" + type, [](F a) { return std::nearbyint(a); });
  add("ldexp" + type, [](F a, i32 b) { return std::ldexp(a, b); });
  add("frexp_mant" + type, [](F a) {
    int exponent;
    return std::frexp(a, &exponent);
  });
  add("frexp_exp_i32" + type, [](F a) { return a && std::isfinite(a) ? std::ilogb(a) + 1 : 0; });
  add("cvt" + type + "_i32", [](i32 a) { return F(a); });
  add("cvt" + type + "_u32", [](u32 a) { return F(a); });
  add("cvt_i32" + type, saturated<i32, F>);
  add("cvt_u32" + type, saturated<u32, F>);
  add("cmp_class" + type, is_in_class<F>);
  int test = 0; // They are in the order of their bits.
  for (const std::string name :
       {"lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt"})
    add("cmp_" + name + type, [test = ++test](F a, F b) { return passes(test, a, b); });
}

void add_moves_between_lanes(Table &table) {
  table["v_readfirstlane_b32"] = [](Wave &wave, const Instruction &instruction) {
    const auto &operands = instruction.operands;
    wave.write(operands[0], wave.read<u32>(operands[1], std::countr_zero(wave.s[EXEC]) % LANES));
  };
  table["v_readlane_b32"] = [](Wave &wave, const Instruction &instruction) {
    const auto &operands = instruction.operands;
    wave.write(operands[0], wave.read<u32>(operands[1], wave.read<u32>(operands[2]) % LANES));
  };
  table["v_writelane_b32"] = [](Wave &wave, const Instruction &instruction) {
    const auto &operands = instruction.operands;
    wave.write(operands[0], wave.read<u32>(operands[1]), wave.read<u32>(operands[2]) % LANES);
  };
  table["v_mbcnt_lo_u32_b32"] = [](Wave &wave, const Instruction &instruction) {
    const auto &operands = instruction.operands;
    wave.each_lane([&](int lane) {
      const u32 below = wave.read<u32>(operands[1], lane) & ((1u << lane) - 1);
      wave.write(operands[0], std::popcount(below) + wave.read<u32>(operands[2], lane), lane);
    });
  };
  table["ds_bpermute_b32"] = [](Wave &wave, const Instruction &instruction) {
    const auto &operands = instruction.operands;
    u32 offered[LANES] = {};
    wave.each_lane([&](int lane) { offered[lane] = wave.read<u32>(operands[2], lane); });
    wave.each_lane([&](int lane) {
      const u32 address = wave.read<u32>(operands[1], lane) + instruction.offset;
      wave.write(operands[0], offered[address / 4 % LANES], lane);
    });
  };
}

} // namespace

void add_vector_instructions(Table &table) {
  const Adder add{table};
  add_integers(add);
  add_floats<float>(add, "_f32");
  add_floats<double>(add, "_f64");
  add("cvt_f64_f32", [](float a) { return double(a); });
  add("cvt_f32_f64", [](double a) { return float(a); });
  add("fract_f64", [](double a) { return std::min(a - std::floor(a), std::nextafter(1.0, 0.0)); });
  add("trig_preop_f64", part_of_two_over_pi);
  add_moves_between_lanes(table);
}

// The instructions that a wave executes once: scalar arithmetic and control flow.
#include "wave.h"

namespace {

// A result that also sets SCC. Any other leaves it alone.
template <class T>
struct Flagged {
  T value;
  bool scc;
};

template <class T>
Flagged<T> nonzero(T value) {
  return {value, value != 0};
}

Flagged<u32> carried(u64 sum) { return {u32(sum), sum >> 32 != 0}; }
Flagged<i32> overflowed(i64 sum) { return {i32(sum), sum != i32(sum)}; }

template <class T>
Flagged<T> field(T value, u32 place) {
  constexpr u32 BITS = 8 * sizeof(T);
  const u32 offset = place % BITS, width = std::min(place >> 16 & 127, BITS - offset);
  return nonzero<T>(width ? T(value << (BITS - offset - width)) >> (BITS - width) : 0);
}

// The sources are the last operands, so s_addk_i32 and its kin read their destination. A bool
// parameter gets SCC.
template <class Result, class... Sources>
Semantics once(std::function<Result(Sources...)> compute) {
  return [compute](Wave &wave, const Instruction &instruction) {
    const Operand *next = &*instruction.operands.end() - (0 + ... + !std::is_same_v<Sources, bool>);
    const auto source = [&]<class T>(T) {
      return std::is_same_v<T, bool> ? wave.scc : wave.read<T>(*next++);
    };
    const Result result = std::apply(compute, std::tuple<Sources...>{source(Sources())...});
    if constexpr (std::is_same_v<Result, bool>)
      wave.scc = result;
    else if constexpr (std::is_integral_v<Result>)
      wave.write(instruction.operands[0], result);
    else
      wave.write(instruction.operands[0], result.value), wave.scc = result.scc;
  };
}

void add_arithmetic(Table &table) {
  const auto add = [&](const std::string &name, auto compute) {
    table["s_" + name] = once(std::function(compute));
  };
  add("mov_b32", [](u32 a) { return a; });
  add("mov_b64", [](u64 a) { return a; });
  add("movk_i32", [](i16 a) -> i32 { return a; });
  add("sext_i32_i8", [](int8_t a) -> i32 { return a; });
  add("sext_i32_i16", [](i16 a) -> i32 { return a; });
  add("cselect_b32", [](u32 a, u32 b, bool scc) { return scc ? a : b; });
  add("cselect_b64", [](u64 a, u64 b, bool scc) { return scc ? a : b; });

  add("add_u32", [](u32 a, u32 b) { return carried(u64(a) + b); });
  add("addc_u32", [](u32 a, u32 b, bool scc) { return carried(u64(a) + b + scc); });
  add("sub_u32", [](u32 a, u32 b) { return carried(u64(a) - b); });
  add("subb_u32", [](u32 a, u32 b, bool scc) { return carried(u64(a) - b - scc); });
  add("add_i32", [](i32 a, i32 b) { return overflowed(i64(a) + b); });
  add("addk_i32", [](i32 a, i16 b) { return overflowed(i64(a) + b); });
  add("sub_i32", [](i32 a, i32 b) { return overflowed(i64(a) - b); });
  for (const int by : {1, 2, 3, 4})
    add("lshl" + std::to_string(by) + "_add_u32",
        [by](u32 a, u32 b) { return carried((u64(a) << by) + b); });
  add("abs_i32", [](i32 a) { return nonzero<u32>(std::abs(i64(a))); });
  add("mul_i32", [](u32 a, u32 b) { return a * b; });
  add("mulk_i32", [](u32 a, i16 b) { return a * b; });
  add("mul_hi_u32", [](u32 a, u32 b) -> u32 { return u64(a) * b >> 32; });
  add("mul_hi_i32", [](i32 a, i32 b) -> i32 { return i64(a) * b >> 32; });
  add("min_u32", [](u32 a, u32 b) { return Flagged{std::min(a, b), a < b}; });
  add("min_i32", [](i32 a, i32 b) { return Flagged{std::min(a, b), a < b}; });
  add("abs_i32", [](u32 a) { return nonzero(i32(a) < 0 ? -a : a); });
  add("max_u32", [](u32 a, u32 b) { return Flagged{std::max(a, b), a > b}; });
  add("max_i32", [](i32 a, i32 b) { return Flagged{std::max(a, b), a > b}; });

  const auto add_bitwise = [&]<class T>(T, const std::string &bits) {
    using Signed = std::make_signed_t<T>;
    add("not_b" + bits, [](T a) { return nonzero(~a); });
    add("and_b" + bits, [](T a, T b) { return nonzero(a & b); });
    add("or_b" + bits, [](T a, T b) { return nonzero(a | b); });
    add("xor_b" + bits, [](T a, T b) { return nonzero(a ^ b); });
    add("and_not1_b" + bits, [](T a, T b) { return nonzero(a & ~b); });
    add("or_not1_b" + bits, [](T a, T b) { return nonzero(a | ~b); });
    add("lshl_b" + bits, [](T a, u32 b) { return nonzero(a << b % (8 * sizeof a)); });
    add("lshr_b" + bits, [](T a, u32 b) { return nonzero(a >> b % (8 * sizeof a)); });
    add("ashr_i" + bits, [](Signed a, u32 b) { return nonzero(a >> b % (8 * sizeof a)); });
    add("bfe_u" + bits, field<T>);
    add("bfe_i" + bits, field<Signed>);
    add("bcnt1_i32_b" + bits, [](T a) { return nonzero(std::popcount(a)); });
    add("ctz_i32_b" + bits, [](T a) { return a ? std::countr_zero(a) : -1; });
  };
  add_bitwise(u32(), "32");
  add_bitwise(u64(), "64");
  add("bitset0_b32", [](u32 a, u32 b) { return a & ~(1u << b % 32); });
  add("bitset1_b32", [](u32 a, u32 b) { return a | 1u << b % 32; });
  add("bitcmp0_b32", [](u32 a, u32 b) -> bool { return ~a >> b % 32 & 1; });
  add("bitcmp1_b32", [](u32 a, u32 b) -> bool { return a >> b % 32 & 1; });

  for (const auto &[name, bits] : INTEGER_TESTS) {
    const std::string stem = name;
    const int test = bits;
    add("cmp_" + stem + "_u32", [test](u32 a, u32 b) { return passes(test, a, b); });
    add("cmp_" + stem + "_i32", [test](i32 a, i32 b) { return passes(test, a, b); });
    add("cmp_" + stem + "_u64", [test](u64 a, u64 b) { return passes(test, a, b); });
    add("cmpk_" + stem + "_u32", [test](u32 a, u16 b) { return passes<u32>(test, a, b); });
    add("cmpk_" + stem + "_i32", [test](i32 a, i16 b) { return passes<i32>(test, a, b); });
  }
}

void add_control_flow(Table &table) {
  const auto add_branch = [&](const char *name, bool (*is_taken)(Wave &)) {
    table[name] = [is_taken](Wave &wave, const Instruction &instruction) {
      if (is_taken(wave)) wave.pc += 4 * wave.read<i16>(instruction.operands[0]);
    };
  };
  add_branch("s_branch", [](Wave &) { return true; });
  add_branch("s_cbranch_scc0", [](Wave &wave) { return !wave.scc; });
  add_branch("s_cbranch_scc1", [](Wave &wave) { return wave.scc; });
  add_branch("s_cbranch_vccz", [](Wave &wave) { return wave.s[VCC] == 0; });
  add_branch("s_cbranch_vccnz", [](Wave &wave) { return wave.s[VCC] != 0; });
  add_branch("s_cbranch_execz", [](Wave &wave) { return wave.s[EXEC] == 0; });
  add_branch("s_cbranch_execnz", [](Wave &wave) { return wave.s[EXEC] != 0; });

  const auto add_saveexec = [&](const std::string &name, u32 (*combine)(u32, u32)) {
    table["s_" + name + "_saveexec_b32"] = [combine](Wave &wave, const Instruction &instruction) {
      const u32 before = wave.s[EXEC];
      wave.s[EXEC] = combine(wave.read<u32>(instruction.operands[1]), before);
      wave.scc = wave.s[EXEC] != 0;
      wave.write(instruction.operands[0], before);
    };
  };
  add_saveexec("and", [](u32 a, u32 exec) { return a & exec; });
  add_saveexec("or", [](u32 a, u32 exec) { return a | exec; });
  add_saveexec("xor", [](u32 a, u32 exec) { return a ^ exec; });
  add_saveexec("and_not1", [](u32 a, u32 exec) { return a & ~exec; });

  table["s_getpc_b64"] = [](Wave &wave, const Instruction &instruction) {
    wave.write(instruction.operands[0], wave.pc);
  };
  table["s_setpc_b64"] = [](Wave &wave, const Instruction &instruction) {
    wave.pc = wave.read<u64>(instruction.operands[0]);
  };
  table["s_swappc_b64"] = [](Wave &wave, const Instruction &instruction) {
    const u64 target = wave.read<u64>(instruction.operands[1]);
    if (!is_mapped(target)) fatal("memory fault: a kernel calls %#lx", target);
    wave.write(instruction.operands[0], std::exchange(wave.pc, target));
  };
  table["s_barrier"] = [](Wave &wave, const Instruction &) { wave.state = Wave::AT_BARRIER; };
  table["s_endpgm"] = [](Wave &wave, const Instruction &) { wave.state = Wave::ENDED; };
  table["s_trap"] = [](Wave &wave, const Instruction &) { wave.state = Wave::TRAPPED; };
}

} // namespace

void add_scalar_instructions(Table &table) {
  add_arithmetic(table);
  add_control_flow(table);
}

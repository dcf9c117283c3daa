// A decoded gfx1100 instruction, and the wave of 32 lanes that executes it.
#pragma once
#include <bit>
#include <cstring>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "../driver/driver.h"

constexpr int LANES = 32;
enum { VCC = 106, M0 = 125, EXEC = 126 }; // The scalar registers that have names.

struct Operand {
  enum Kind { NOTHING, SCALAR, VECTOR, INTEGER, LITERAL, FLOAT } kind = NOTHING;
  int first = 0, count = 1;               // Of its registers.
  enum { WHOLE, LOW, HIGH } half = WHOLE; // As in v1.l and v1.h.
  bool negated = false, absolute = false;
  i64 integer = 0;
  double number = 0;
};

struct Wave;
struct Instruction;
using Semantics = std::function<void(Wave &, const Instruction &)>;
using Table = std::map<std::string, Semantics>; // By mnemonic, less any _e32, _e64 or dual_.

struct Instruction {
  std::string bytes, text;
  Semantics execute;
  std::vector<Operand> operands;
  i64 offset = 0, second_offset = 0;
};

const Instruction &decode(u64 address);
void add_scalar_instructions(Table &);
void add_vector_instructions(Table &);
void add_memory_instructions(Table &);

// Which of less, equal, greater and unordered make a comparison true, as bits in that order.
inline constexpr std::pair<const char *, int> INTEGER_TESTS[] = {
    {"lt", 1}, {"eq", 2}, {"le", 3}, {"gt", 4}, {"ne", 5}, {"lg", 5}, {"ge", 6}};

template <class T>
bool passes(int test, T a, T b) {
  return test & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8);
}

template <class T>
u64 bits_of(T value) {
  u64 bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

struct Wave {
  enum State { RUNNING, AT_BARRIER, ENDED, TRAPPED } state;
  u64 pc;
  bool scc;
  u32 s[128], v[256][LANES];
  std::span<u8> lds, scratch; // Each lane has an equal share of the scratch memory.
  u64 checked_pages[64];      // Some that are known to be mapped, each plus one.

  // Calls `step` for each lane that EXEC enables.
  template <class Step>
  void each_lane(Step step) {
    for (u32 rest = s[EXEC]; rest; rest &= rest - 1)
      step(std::countr_zero(rest));
  }

  // As a bool, an operand is a mask with a bit for each lane.
  template <class T>
  T read(const Operand &operand, int lane = 0) const {
    u64 bits = 0;
    const int i = operand.first;
    const bool is_pair = sizeof(T) == 8 && operand.count > 1;
    switch (operand.kind) {
    case Operand::NOTHING: break;
    case Operand::SCALAR: bits = s[i] | (is_pair ? u64(s[i + 1]) << 32 : 0); break;
    case Operand::VECTOR: bits = v[i][lane] | (is_pair ? u64(v[i + 1][lane]) << 32 : 0); break;
    case Operand::INTEGER: bits = operand.integer; break;
    case Operand::LITERAL: bits = operand.integer << (std::is_same_v<T, double> ? 32 : 0); break;
    case Operand::FLOAT:
      bits = sizeof(T) == 8 ? bits_of(operand.number) : bits_of(float(operand.number));
    }
    if constexpr (std::is_same_v<T, bool>) return bits >> lane & 1;
    if (operand.half == Operand::HIGH) bits >>= 16;
    constexpr u64 sign = 1ull << (8 * sizeof(T) - 1);
    bits = (operand.absolute ? bits & ~sign : bits) ^ (operand.negated ? sign : 0);
    T value;
    memcpy(&value, &bits, sizeof value);
    return value;
  }

  template <class T>
  void write(const Operand &operand, T value, int lane = 0) {
    u64 bits = bits_of(value);
    if (operand.kind == Operand::NOTHING) return;
    for (int i = operand.first; i < operand.first + operand.count; i++, bits >>= 32) {
      u32 &word = operand.kind == Operand::SCALAR ? s[i] : v[i][lane];
      word = operand.half == Operand::LOW    ? (word & 0xffff0000) | u16(bits)
             : operand.half == Operand::HIGH ? (word & 0xffff) | bits << 16
                                             : bits;
    }
  }
};

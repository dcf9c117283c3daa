// Loads, stores and atomics, each checked against what the GPU was given.
#include <atomic>

#include "wave.h"

namespace {

struct Space {
  std::string name;
  u64 aperture; // Or 0, where addresses have 64 bits.
};

// Returns where the host has `size` bytes at a flat address.
u8 *locate(Wave &wave, const Instruction &instruction, int lane, u64 address, size_t size) {
  const u64 aperture = address >> 32 << 32, offset = u32(address);
  const size_t stack = wave.scratch.size() / LANES;
  if (aperture == LDS_APERTURE && offset + size <= wave.lds.size()) return &wave.lds[offset];
  if (aperture == SCRATCH_APERTURE && offset + size <= stack)
    return &wave.scratch[lane * stack + offset];
  for (const u64 page : {address / 4096, (address + size - 1) / 4096}) {
    u64 &checked = wave.checked_pages[page % std::size(wave.checked_pages)];
    if (checked != page + 1 && !is_mapped(page * 4096))
      fatal("memory fault at %#lx%s in:%s", address,
            aperture == LDS_APERTURE       ? ", beyond the group's memory,"
            : aperture == SCRATCH_APERTURE ? ", beyond the stack,"
                                           : "",
            instruction.text.c_str());
    checked = page + 1;
  }
  return (u8 *)address;
}

// `base` is the operand with each lane's address. In two spaces, the last operand is added to it.
u64 address_in(const Space &space, Wave &wave, const Instruction &instruction, int base, int lane,
               i64 offset) {
  u64 address = wave.read<u64>(instruction.operands[base], lane) + offset;
  if (space.name == "global" || space.name == "scratch")
    address += wave.read<u64>(instruction.operands.back());
  return space.aperture ? space.aperture + u32(address) : address;
}

void load(Wave &wave, Operand target, int lane, const u8 *source, size_t size, bool is_signed) {
  u32 words[4] = {};
  memcpy(words, source, size);
  if (is_signed) words[0] = size == 1 ? int8_t(words[0]) : i16(words[0]);
  target.count = 1;
  for (size_t i = 0; 4 * i < size; i++, target.first++)
    wave.write(target, words[i], lane);
}

void store(Wave &wave, Operand source, int lane, u8 *target, size_t size) {
  u32 words[4];
  for (size_t i = 0; 4 * i < size; i++, source.first++)
    words[i] = wave.read<u32>(source, lane);
  memcpy(target, words, size);
}

// `type` is as in the mnemonic, such as b64, i8 or d16_hi_b16.
void add_transfer(Table &table, const Space &space, const std::string &type) {
  const size_t digits = type.find_last_not_of("0123456789") + 1,
               size = stoi(type.substr(digits)) / 8;
  const bool is_signed = type[digits - 1] == 'i';
  const auto half = type.starts_with("d16_hi") ? Operand::HIGH
                    : type.starts_with("d16")  ? Operand::LOW
                                               : Operand::WHOLE;
  table[space.name + "_load_" + type] = [=](Wave &wave, const Instruction &instruction) {
    Operand target = instruction.operands[0];
    target.half = half;
    wave.each_lane([&](int lane) {
      const u64 address = address_in(space, wave, instruction, 1, lane, instruction.offset);
      load(wave, target, lane, locate(wave, instruction, lane, address, size), size, is_signed);
    });
  };
  table[space.name + "_store_" + type] = [=](Wave &wave, const Instruction &instruction) {
    Operand source = instruction.operands[1];
    source.half = half;
    wave.each_lane([&](int lane) {
      const u64 address = address_in(space, wave, instruction, 0, lane, instruction.offset);
      store(wave, source, lane, locate(wave, instruction, lane, address, size), size);
    });
  };
}

// These move two elements of LDS, whose offsets count elements.
void add_pair_transfer(Table &table, const Space &lds, size_t size) {
  const auto places = [=](Wave &wave, const Instruction &instruction, int base, int lane) {
    const auto place = [&](i64 index) {
      const u64 address = address_in(lds, wave, instruction, base, lane, index * size);
      return locate(wave, instruction, lane, address, size);
    };
    return std::pair(place(instruction.offset), place(instruction.second_offset));
  };
  const std::string type = "_2addr_b" + std::to_string(8 * size);
  table["ds_load" + type] = [=](Wave &wave, const Instruction &instruction) {
    const Operand low = instruction.operands[0], high{low.kind, int(low.first + size / 4)};
    wave.each_lane([&](int lane) {
      const auto [first, second] = places(wave, instruction, 1, lane);
      load(wave, low, lane, first, size, false), load(wave, high, lane, second, size, false);
    });
  };
  table["ds_store" + type] = [=](Wave &wave, const Instruction &instruction) {
    wave.each_lane([&](int lane) {
      const auto [first, second] = places(wave, instruction, 0, lane);
      store(wave, instruction.operands[1], lane, first, size);
      store(wave, instruction.operands[2], lane, second, size);
    });
  };
}

// `update` gets the old value, the data, and what a compare-and-swap expects.
template <class T>
Semantics atomic(const Space &space, T (*update)(T old, T data, T expected)) {
  return [=](Wave &wave, const Instruction &instruction) {
    const auto &operands = instruction.operands;
    const bool is_lds = space.name == "ds";
    const bool returns = instruction.text.find(is_lds ? "_rtn_" : " glc") != std::string::npos;
    const Operand data = operands[returns + 1];
    const Operand upper_half{data.kind, data.first + data.count / 2, data.count / 2};
    const Operand expected = is_lds ? operands.back() : upper_half;
    wave.each_lane([&](int lane) {
      const u64 address = address_in(space, wave, instruction, returns, lane, instruction.offset);
      std::atomic_ref place(*(T *)locate(wave, instruction, lane, address, sizeof(T)));
      T old = place;
      while (!place.compare_exchange_weak(
          old, update(old, wave.read<T>(data, lane), wave.read<T>(expected, lane)))) {
      }
      if (returns) wave.write(operands[0], old, lane);
    });
  };
}

template <class T>
void add_atomics(Table &table, const Space &space) {
  const auto add = [&](const std::string &name, const char *letter, T (*update)(T, T, T)) {
    const std::string type = letter + std::to_string(8 * sizeof(T));
    if (space.name == "ds")
      table["ds_" + name + type] = table["ds_" + name + "_rtn" + type] = atomic(space, update);
    else
      table[space.name + "_atomic_" + name + type] = atomic(space, update);
  };
  add("add", "_u", [](T old, T data, T) { return old + data; });
  add("or", "_b", [](T old, T data, T) { return old | data; });
  add("inc", "_u", [](T old, T data, T) { return old >= data ? 0 : old + 1; });
  add("swap", "_b", [](T, T data, T) { return data; });
  add(space.name == "ds" ? "cmpstore" : "cmpswap", "_b",
      [](T old, T data, T expected) { return old == expected ? data : old; });
}

} // namespace

void add_memory_instructions(Table &table) {
  const Space lds{"ds", LDS_APERTURE};
  for (const Space &space : {lds, {"scratch", SCRATCH_APERTURE}, {"flat", 0}, {"global", 0}}) {
    for (const char *type : {"b8", "u8", "i8", "b16", "u16", "i16", "b32", "b64", "b96", "b128",
                             "d16_u8", "d16_b16", "d16_hi_b8", "d16_hi_u8", "d16_hi_b16"})
      add_transfer(table, space, type);
    add_atomics<u32>(table, space);
    add_atomics<u64>(table, space);
  }
  table["ds_load_u8_d16"] = table["ds_load_d16_u8"]; // LDS has the words in another order.
  add_pair_transfer(table, lds, 4);
  add_pair_transfer(table, lds, 8);
  for (const size_t size : {4, 8, 16, 32, 64})
    table["s_load_b" + std::to_string(8 * size)] = [=](Wave &wave, const Instruction &instruction) {
      const auto &operands = instruction.operands;
      const i64 offset =
          operands[2].kind == Operand::SCALAR ? wave.read<u32>(operands[2]) : operands[2].integer;
      const u64 address = (wave.read<u64>(operands[1]) + offset + instruction.offset) & -4;
      memcpy(wave.s + operands[0].first, locate(wave, instruction, 0, address, size), size);
    };
}

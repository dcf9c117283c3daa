// LLVM disassembles each distinct instruction once, and this reads the text.
#include <dlfcn.h>

#include <algorithm>
#include <mutex>
#include <sstream>

#include "wave.h"

namespace {

void *disassembler;
size_t (*disassemble)(void *, u64 bytes, u64 size, u64 pc, char *text, size_t room);
Table &table = *new Table; // Never destroyed, since exit handlers still launch kernels.

bool strip_prefix(std::string &word, std::string_view prefix) {
  return word.starts_with(prefix) && (word.erase(0, prefix.size()), true);
}

bool strip_suffix(std::string &word, std::string_view suffix) {
  return word.ends_with(suffix) && (word.resize(word.size() - suffix.size()), true);
}

Operand operand_of(std::string word, const std::string &text) {
  static const std::pair<const char *, Operand> named[] = {
      {"null", {}},
      {"off", {}},
      {"vcc_lo", {Operand::SCALAR, VCC}},
      {"vcc_hi", {Operand::SCALAR, VCC + 1}},
      {"vcc", {Operand::SCALAR, VCC, 2}},
      {"m0", {Operand::SCALAR, M0}},
      {"exec_lo", {Operand::SCALAR, EXEC}},
      {"exec_hi", {Operand::SCALAR, EXEC + 1}},
      {"exec", {Operand::SCALAR, EXEC, 2}},
      {"src_shared_base", {.kind = Operand::INTEGER, .integer = LDS_APERTURE}},
      {"src_private_base", {.kind = Operand::INTEGER, .integer = SCRATCH_APERTURE}},
  };
  for (const auto &[name, operand] : named)
    if (word == name) return operand;
  Operand operand;
  if (strip_prefix(word, "lit(")) word.pop_back();
  operand.negated = !isdigit(word[1]) && strip_prefix(word, "-");
  operand.absolute = strip_prefix(word, "|") && strip_suffix(word, "|");
  if (strip_suffix(word, ".l")) operand.half = Operand::LOW;
  if (strip_suffix(word, ".h")) operand.half = Operand::HIGH;
  char file;
  int last;
  if (isdigit(word[word[0] == '-'])) {
    operand.kind = word.find('.') != word.npos ? Operand::FLOAT
                   : word.starts_with("0x")    ? Operand::LITERAL
                                               : Operand::INTEGER;
    operand.integer = strtoull(word.c_str(), nullptr, 0), operand.number = atof(word.c_str());
    return operand;
  }
  if (sscanf(word.c_str(), "%c[%d:%d]", &file, &operand.first, &last) == 3)
    operand.count = last - operand.first + 1;
  else if (sscanf(word.c_str(), "%c%d", &file, &operand.first) != 2)
    file = 0;
  if (file != 's' && file != 'v')
    fatal("the interpreter lacks %s in:%s", word.c_str(), text.c_str());
  operand.kind = file == 's' ? Operand::SCALAR : Operand::VECTOR;
  return operand;
}

// Timing and caches are not emulated, so these do nothing.
bool is_hint(const std::string &mnemonic, const std::string &text) {
  for (const char *start : {"s_nop", "s_waitcnt", "s_clause", "s_delay_alu", "s_sleep", "s_setprio",
                            "s_set_inst_prefetch", "s_dcache_inv", "buffer_gl0", "buffer_gl1"})
    if (mnemonic.starts_with(start)) return true;
  return text.ends_with("(MSG_DEALLOC_VGPRS)");
}

Instruction parse(const std::string &text) {
  Instruction instruction{.text = text};
  std::istringstream words(text);
  std::string mnemonic;
  words >> mnemonic;
  if (is_hint(mnemonic, text)) {
    instruction.execute = [](Wave &, const Instruction &) {};
    return instruction;
  }
  strip_suffix(mnemonic, "_e32") || strip_suffix(mnemonic, "_e64");
  if (strip_prefix(mnemonic, "v_dual_")) mnemonic = "v_" + mnemonic;
  if (!table.count(mnemonic)) fatal("the interpreter lacks the instruction:%s", text.c_str());
  instruction.execute = table[mnemonic];
  auto &operands = instruction.operands;
  for (std::string word; words >> word;) {
    strip_suffix(word, ",");
    if (strip_prefix(word, "offset:") || strip_prefix(word, "offset0:"))
      instruction.offset = strtoll(word.c_str(), nullptr, 0);
    else if (strip_prefix(word, "offset1:"))
      instruction.second_offset = strtoll(word.c_str(), nullptr, 0);
    else if (word != "glc" && word != "slc" && word != "dlc" && !word.starts_with("op_sel:"))
      operands.push_back(operand_of(word, text));
  }
  // Spell out the operands that the text implies.
  if (mnemonic.starts_with("v_fmac_")) operands.push_back(operands[0]);
  if (mnemonic == "v_cndmask_b32" && operands.size() == 3)
    operands.push_back({Operand::SCALAR, VCC});
  if (mnemonic.starts_with("v_cmpx_")) operands.insert(operands.begin(), {Operand::SCALAR, EXEC});
  return instruction;
}

// The two halves of a v_dual pair both read before either writes.
Instruction parse_pair(const std::string &text, size_t middle) {
  const Instruction x = parse(text.substr(0, middle)), y = parse(text.substr(middle + 2));
  const auto execute = [x, y](Wave &wave, const Instruction &) {
    auto &target = wave.v[x.operands[0].first];
    auto other = std::to_array(target);
    x.execute(wave, x);
    std::ranges::swap_ranges(target, other);
    y.execute(wave, y);
    std::ranges::swap_ranges(target, other);
  };
  return {.text = text, .execute = execute};
}

const Instruction &decode_anew(u64 address) {
  static std::mutex lock;
  static auto &known = *new std::map<std::string, Instruction>;
  const std::lock_guard guard(lock);
  char line[256];
  const size_t size = disassemble(disassembler, address, 12, 0, line, sizeof line);
  if (!size) fatal("%#x at %#lx is no gfx1100 instruction", *(u32 *)address, address);
  const std::string bytes((char *)address, size), text = line;
  if (!known.count(bytes)) {
    const size_t middle = text.find("::");
    (known[bytes] = middle == text.npos ? parse(text) : parse_pair(text, middle)).bytes = bytes;
  }
  return known[bytes];
}

} // namespace

void start_decoder() {
  void *llvm = dlopen("libLLVM.so.22.1", RTLD_LAZY);
  if (!llvm) fatal("%s", dlerror());
  for (const std::string part : {"TargetInfo", "TargetMC", "Disassembler"})
    ((void (*)())dlsym(llvm, ("LLVMInitializeAMDGPU" + part).c_str()))();
  using Create = void *(*)(const char *, const char *, void *, int, void *, void *);
  disassembler = ((Create)dlsym(llvm, "LLVMCreateDisasmCPU"))("amdgcn-amd-amdhsa", "gfx1100",
                                                              nullptr, 0, nullptr, nullptr);
  disassemble = (decltype(disassemble))dlsym(llvm, "LLVMDisasmInstruction");
  add_scalar_instructions(table);
  add_vector_instructions(table);
  add_memory_instructions(table);
}

const Instruction &decode(u64 address) {
  // The bytes are compared, since another image may since have been loaded at this address.
  static thread_local std::vector<const Instruction *> recent(1 << 14);
  const Instruction *&slot = recent[address / 4 % recent.size()];
  if (!slot || memcmp(slot->bytes.data(), (void *)address, slot->bytes.size()))
    slot = &decode_anew(address);
  return *slot;
}

/* Edits SPIR-V, so that variables can be found and shared on any OpenCL runtime. */
#include "driver.h"

#include <spirv/unified1/spirv.h>

struct writer {
  const struct spirv *spirv;
  FILE *out;
  uint32_t next_id;
  uint32_t void_type, address_type, slot_type, probe_type, probe, one;
};

void emit_words(FILE *out, uint32_t opcode, const uint32_t *words, size_t count) {
  uint32_t first = (count + 1) << 16 | opcode;
  fwrite(&first, sizeof first, 1, out);
  if (count) fwrite(words, sizeof *words, count, out);
}

void emit_header(const struct spirv *original, uint32_t bound, FILE *out) {
  uint32_t header[SPIRV_HEADER_WORDS];
  memcpy(header, original->words, sizeof header);
  header[SPIRV_BOUND_WORD] = bound;
  fwrite(header, sizeof header, 1, out);
}

static uint32_t words_in(const char *text) { return strlen(text) / sizeof(uint32_t) + 1; }

static void *fixed_address(const struct writer *writer, uint32_t id) {
  FOR_EACH_SYMBOL(writer->spirv, symbol)
  if (symbol->id == id) return symbol->address;
  return NULL;
}

/* The id of the module's own type, since a scalar type may be declared only once, or a new id. */
static uint32_t type_id(struct writer *writer, SpvOp opcode, uint32_t width) {
  FOR_EACH_INSTRUCTION(writer->spirv, at)
  if (OPCODE(at) == opcode && (!width || at[2] == width)) return at[1];
  return writer->next_id++;
}

static void emit_probe_entry(struct writer *writer, const char *name) {
  uint32_t *words = allocate((2 + words_in(name) + writer->next_id) * sizeof *words);
  words[0] = SpvExecutionModelKernel;
  words[1] = writer->probe;
  strcpy((char *)&words[2], name);
  size_t count = 2 + words_in(name);
  FOR_EACH_SYMBOL(writer->spirv, symbol)
  if (needs_storage(symbol)) words[count++] = symbol->id;
  emit_words(writer->out, SpvOpEntryPoint, words, count);
  free(words);
}

static void emit_added_types(struct writer *writer) {
  EMIT(writer->out, SpvOpTypeVoid, writer->void_type);
  EMIT(writer->out, SpvOpTypeInt, writer->address_type, 64, 0);
  EMIT(writer->out, SpvOpTypePointer, writer->slot_type, SpvStorageClassCrossWorkgroup,
       writer->address_type);
  EMIT(writer->out, SpvOpTypeFunction, writer->probe_type, writer->void_type, writer->slot_type);
  EMIT(writer->out, SpvOpConstant, writer->address_type, writer->one, 1, 0);
}

static void emit_probe(struct writer *writer) {
  uint32_t slot = writer->next_id++, label = writer->next_id++;
  EMIT(writer->out, SpvOpFunction, writer->void_type, writer->probe, 0, writer->probe_type);
  EMIT(writer->out, SpvOpFunctionParameter, writer->slot_type, slot);
  EMIT(writer->out, SpvOpLabel, label);
  FOR_EACH_SYMBOL(writer->spirv, symbol) {
    if (!needs_storage(symbol)) continue;
    uint32_t address = writer->next_id++, next_slot = writer->next_id++;
    EMIT(writer->out, SpvOpConvertPtrToU, writer->address_type, address, symbol->id);
    EMIT(writer->out, SpvOpStore, slot, address);
    EMIT(writer->out, SpvOpPtrAccessChain, writer->slot_type, next_slot, slot, writer->one);
    slot = next_slot;
  }
  emit_words(writer->out, SpvOpReturn, NULL, 0);
  emit_words(writer->out, SpvOpFunctionEnd, NULL, 0);
}

/* A kernel lists the variables that it uses, and a constant may not be among them. */
static void copy_entry(struct writer *writer, const uint32_t *at) {
  uint32_t *words = duplicate(at, WORD_COUNT(at) * sizeof *at);
  size_t count = 3 + words_in((const char *)&at[3]);
  for (size_t i = count; i < WORD_COUNT(at); i++)
    if (!fixed_address(writer, at[i])) words[count++] = at[i];
  emit_words(writer->out, SpvOpEntryPoint, words + 1, count - 1);
  free(words);
}

void emit_pointer_constant(FILE *out, const uint32_t *replaced, uint32_t address_type,
                           uint32_t new_id, uint64_t address) {
  EMIT(out, SpvOpConstant, address_type, new_id, address, address >> 32);
  EMIT(out, SpvOpSpecConstantOp, replaced[1], replaced[2], SpvOpConvertUToPtr, new_id);
}

static bool is_unwanted_export(const struct writer *writer, uint32_t id) {
  FOR_EACH_SYMBOL(writer->spirv, symbol)
  if (symbol->id == id) return symbol->linkage == EXPORTED && !symbol->wanted;
  return false;
}

static bool is_dropped(const struct writer *writer, const uint32_t *at, bool is_library) {
  switch (OPCODE(at)) {
  case SpvOpCapability: return at[1] == SpvCapabilityInt64;
  case SpvOpTypeVoid:
  case SpvOpTypeInt: return at[1] == writer->void_type || at[1] == writer->address_type;
  case SpvOpDecorate:
    if (at[2] != SpvDecorationLinkageAttributes) return fixed_address(writer, at[1]);
    __attribute__((fallthrough));
  case SpvOpName:
    return fixed_address(writer, at[1]) || (is_library && is_unwanted_export(writer, at[1]));
  case SpvOpEntryPoint:
  case SpvOpExecutionMode: return is_library;
  default: return false;
  }
}

void write_for_opencl(const struct spirv *spirv, const char *probe, FILE *out) {
  char *body;
  size_t body_size;
  struct writer writer = {spirv, open_memstream(&body, &body_size),
                          .next_id = spirv->words[SPIRV_BOUND_WORD]};
  writer.void_type = type_id(&writer, SpvOpTypeVoid, 0);
  writer.address_type = type_id(&writer, SpvOpTypeInt, 64);
  writer.slot_type = writer.next_id++;
  writer.probe_type = writer.next_id++;
  writer.probe = writer.next_id++;
  writer.one = writer.next_id++;

  EMIT(writer.out, SpvOpCapability, SpvCapabilityInt64);
  bool types_added = false;
  FOR_EACH_INSTRUCTION(spirv, at) {
    if (!types_added && OPCODE(at) >= SpvOpTypeVoid && OPCODE(at) <= SpvOpTypeForwardPointer) {
      emit_added_types(&writer);
      types_added = true;
    }
    if (is_dropped(&writer, at, !probe)) continue;
    if (OPCODE(at) == SpvOpEntryPoint)
      copy_entry(&writer, at);
    else if (OPCODE(at) == SpvOpVariable && fixed_address(&writer, at[2]))
      emit_pointer_constant(writer.out, at, writer.address_type, writer.next_id++,
                            (uintptr_t)fixed_address(&writer, at[2]));
    else
      fwrite(at, sizeof *at, WORD_COUNT(at), writer.out);
    if (OPCODE(at) == SpvOpMemoryModel && probe) emit_probe_entry(&writer, probe);
  }
  if (probe) emit_probe(&writer);
  fclose(writer.out);
  emit_header(spirv, writer.next_id, out);
  fwrite(body, body_size, 1, out);
  free(body);
}

static uint32_t bytes_in_scalar(const struct spirv *spirv, uint32_t type) {
  FOR_EACH_INSTRUCTION(spirv, at)
  if ((OPCODE(at) == SpvOpTypeInt || OPCODE(at) == SpvOpTypeFloat) && at[1] == type)
    return at[2] / 8;
  return 0;
}

void specialize(struct spirv *spirv, uint32_t constant_id, const void *value) {
  uint32_t target = 0;
  FOR_EACH_INSTRUCTION(spirv, at) {
    SpvOp opcode = OPCODE(at);
    if (opcode == SpvOpDecorate && at[2] == SpvDecorationSpecId && at[3] == constant_id)
      target = at[1];
    else if (opcode == SpvOpSpecConstant && at[2] == target)
      memcpy(&at[3], value, bytes_in_scalar(spirv, at[1]));
    else if ((opcode == SpvOpSpecConstantTrue || opcode == SpvOpSpecConstantFalse) &&
             at[2] == target)
      at[0] = 3 << 16 | (*(const char *)value ? SpvOpSpecConstantTrue : SpvOpSpecConstantFalse);
  }
}

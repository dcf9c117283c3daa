/* Emulates function pointers, which device constructors need and pocl miscompiles. */
#include "driver.h"

#define SPV_ENABLE_UTILITY_CODE
#include <spirv/unified1/spirv.h>

extern inline void SpvHasResultAndType(SpvOp opcode, bool *has_result, bool *has_type);

enum { CALL_TYPE = 1, CALL_RESULT, CALL_POINTER, CALL_ARGUMENTS };
enum { SIGNATURE_RESULT = 2, SIGNATURE_PARAMETERS };

/* The new module is written in three parts, because each call adds a type and a function. */
struct emulator {
  const struct spirv *spirv;
  FILE *declarations, *functions, *dispatchers;
  uint32_t next_id, address_type;
};

static const uint32_t *definition_of(const struct spirv *spirv, uint32_t id) {
  FOR_EACH_INSTRUCTION(spirv, at) {
    bool has_result, has_type;
    SpvHasResultAndType(OPCODE(at), &has_result, &has_type);
    if (has_result && at[has_type ? 2 : 1] == id) return at;
  }
  abort();
}

static uint32_t type_of(const struct spirv *spirv, uint32_t value) {
  return definition_of(spirv, value)[1];
}

static bool has_address(const struct spirv *spirv, uint32_t function) {
  FOR_EACH_INSTRUCTION(spirv, at) {
    if (OPCODE(at) == SpvOpConstantFunctionPointerINTEL && at[3] == function) return true;
    if (OPCODE(at) == SpvOpDecorate && at[1] == function &&
        at[2] == SpvDecorationReferencedIndirectlyINTEL)
      return true;
  }
  return false;
}

static bool may_reach(const struct spirv *spirv, const uint32_t *call, uint32_t function) {
  if (!has_address(spirv, function)) return false;
  const uint32_t *signature = definition_of(spirv, definition_of(spirv, function)[4]);
  uint32_t count = WORD_COUNT(call) - CALL_ARGUMENTS;
  bool fits = signature[SIGNATURE_RESULT] == call[CALL_TYPE] &&
              WORD_COUNT(signature) == SIGNATURE_PARAMETERS + count;
  for (uint32_t i = 0; fits && i < count; i++)
    fits = signature[SIGNATURE_PARAMETERS + i] == type_of(spirv, call[CALL_ARGUMENTS + i]);
  return fits;
}

static void emit_return(struct emulator *emulator, uint32_t type, uint32_t value) {
  if (OPCODE(definition_of(emulator->spirv, type)) == SpvOpTypeVoid)
    emit_words(emulator->dispatchers, SpvOpReturn, NULL, 0);
  else
    EMIT(emulator->dispatchers, SpvOpReturnValue, value);
}

/* Adds a function that takes an address and the call's arguments, and calls what is there. */
static uint32_t add_dispatcher(struct emulator *emulator, const uint32_t *call) {
  const struct spirv *spirv = emulator->spirv;
  FILE *out = emulator->dispatchers;
  uint32_t count = WORD_COUNT(call) - CALL_ARGUMENTS, result_type = call[CALL_TYPE];
  uint32_t dispatcher = emulator->next_id++, address = emulator->next_id++;
  /* The operands of its type, and of each direct call that it makes. */
  uint32_t signature[3 + count], direct[3 + count];
  signature[0] = emulator->next_id++;
  signature[1] = direct[0] = result_type;
  signature[2] = emulator->address_type;
  EMIT(out, SpvOpFunction, result_type, dispatcher, 0, signature[0]);
  EMIT(out, SpvOpFunctionParameter, emulator->address_type, address);
  for (uint32_t i = 0; i < count; i++) {
    signature[3 + i] = type_of(spirv, call[CALL_ARGUMENTS + i]);
    direct[3 + i] = emulator->next_id++;
    EMIT(out, SpvOpFunctionParameter, signature[3 + i], direct[3 + i]);
  }
  emit_words(emulator->declarations, SpvOpTypeFunction, signature, LENGTH(signature));

  EMIT(out, SpvOpLabel, emulator->next_id);
  emulator->next_id++;
  FOR_EACH_SYMBOL(spirv, function) {
    if (function->type != FUNCTION || !may_reach(spirv, call, function->id)) continue;
    uint32_t hit = emulator->next_id++, miss = emulator->next_id++;
    uint64_t target = emulated_address(function->id);
    direct[1] = emulator->next_id++;
    direct[2] = function->id;
    EMIT(out, SpvOpSwitch, address, miss, target, target >> 32, hit);
    EMIT(out, SpvOpLabel, hit);
    emit_words(out, SpvOpFunctionCall, direct, LENGTH(direct));
    emit_return(emulator, result_type, direct[1]);
    EMIT(out, SpvOpLabel, miss);
  }
  uint32_t zero = emulator->next_id++;
  if (OPCODE(definition_of(spirv, result_type)) != SpvOpTypeVoid)
    EMIT(emulator->declarations, SpvOpConstantNull, result_type, zero);
  emit_return(emulator, result_type, zero);
  emit_words(out, SpvOpFunctionEnd, NULL, 0);
  return dispatcher;
}

static void emulate_call(struct emulator *emulator, const uint32_t *call) {
  uint32_t count = WORD_COUNT(call) - CALL_ARGUMENTS, address = emulator->next_id++;
  uint32_t operands[4 + count];
  operands[0] = call[CALL_TYPE];
  operands[1] = call[CALL_RESULT];
  operands[2] = add_dispatcher(emulator, call);
  operands[3] = address;
  memcpy(&operands[4], &call[CALL_ARGUMENTS], count * sizeof *call);
  EMIT(emulator->functions, SpvOpConvertPtrToU, emulator->address_type, address,
       call[CALL_POINTER]);
  emit_words(emulator->functions, SpvOpFunctionCall, operands, LENGTH(operands));
}

void emulate_function_pointers(const struct spirv *spirv, FILE *out) {
  char *text[3];
  size_t size[3];
  struct emulator emulator = {
      .spirv = spirv,
      .declarations = open_memstream(&text[0], &size[0]),
      .functions = open_memstream(&text[1], &size[1]),
      .dispatchers = open_memstream(&text[2], &size[2]),
      .next_id = spirv->words[SPIRV_BOUND_WORD],
  };
  FILE *part = emulator.declarations;
  FOR_EACH_INSTRUCTION(spirv, at) {
    if (OPCODE(at) == SpvOpTypeInt && at[2] == 64)
      emulator.address_type = at[1];
    else if (OPCODE(at) == SpvOpFunction)
      part = emulator.functions;

    if (OPCODE(at) == SpvOpConstantFunctionPointerINTEL)
      emit_pointer_constant(emulator.declarations, at, emulator.address_type, emulator.next_id++,
                            emulated_address(at[3]));
    else if (OPCODE(at) == SpvOpFunctionPointerCallINTEL)
      emulate_call(&emulator, at);
    else
      fwrite(at, sizeof *at, WORD_COUNT(at), part);
  }
  fclose(emulator.declarations);
  fclose(emulator.functions);
  fclose(emulator.dispatchers);
  emit_header(spirv, emulator.next_id, out);
  for (size_t i = 0; i < LENGTH(text); i++) {
    fwrite(text[i], size[i], 1, out);
    free(text[i]);
  }
}

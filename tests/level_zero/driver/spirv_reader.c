/* Reads a SPIR-V module's kernels, functions and variables, with their sizes. */
#include "driver.h"

#include <spirv/unified1/spirv.h>

/* What is known about one id. */
struct definition {
  const uint32_t *instruction, *linkage;
  size_t size, alignment; /* of a type */
  bool packed;
};

struct reader {
  struct spirv *spirv;
  struct definition *definitions;
  struct symbol **next_symbol;
};

/* An operand that is missing reads as 0, and an id that is out of range as the unused id 0. */
static uint32_t operand(const uint32_t *instruction, uint32_t index) {
  return instruction && index < WORD_COUNT(instruction) ? instruction[index] : 0;
}

static struct definition *named_by(const struct reader *reader, const uint32_t *instruction,
                                   uint32_t index) {
  uint32_t id = operand(instruction, index);
  return &reader->definitions[id < reader->spirv->words[SPIRV_BOUND_WORD] ? id : 0];
}

static size_t round_up(size_t size, size_t alignment) {
  return alignment ? (size + alignment - 1) / alignment * alignment : size;
}

static void lay_out_type(const struct reader *reader, const uint32_t *at) {
  struct definition *type = named_by(reader, at, 1);
  const struct definition *element = named_by(reader, at, 2);
  type->instruction = at;
  switch (OPCODE(at)) {
  case SpvOpTypeBool: type->size = type->alignment = 1; break;
  case SpvOpTypeInt:
  case SpvOpTypeFloat: type->size = type->alignment = operand(at, 2) / 8; break;
  case SpvOpTypePointer:
  case SpvOpTypeForwardPointer: type->size = type->alignment = sizeof(void *); break;
  case SpvOpTypeVector:
    type->size = type->alignment = element->size * (operand(at, 3) == 3 ? 4 : operand(at, 3));
    break;
  case SpvOpTypeArray:
    type->size = element->size * operand(named_by(reader, at, 3)->instruction, 3);
    type->alignment = element->alignment;
    break;
  case SpvOpTypeStruct:
    type->alignment = 1;
    for (uint32_t i = 2; i < WORD_COUNT(at); i++) {
      const struct definition *member = named_by(reader, at, i);
      size_t alignment = type->packed ? 1 : member->alignment;
      type->size = round_up(type->size, alignment) + member->size;
      if (alignment > type->alignment) type->alignment = alignment;
    }
    type->size = round_up(type->size, type->alignment);
    break;
  }
}

static struct symbol *add_symbol(struct reader *reader, enum symbol_type type, uint32_t id) {
  struct symbol *symbol = *reader->next_symbol = allocate(sizeof *symbol);
  *symbol = (struct symbol){.type = type, .name = "", .id = id};
  reader->next_symbol = &symbol->next;
  return symbol;
}

static struct symbol *kernel_with_id(const struct reader *reader, uint32_t id) {
  FOR_EACH_SYMBOL(reader->spirv, symbol)
  if (symbol->type == KERNEL && symbol->id == id) return symbol;
  return NULL;
}

static bool is_built_in(const char *name) {
  /* Intel's OpenMP compiler calls OpenCL C's functions by their mangled names. */
  static const char *const OPENCL[] = {"get_",    "barrier",   "work_group_", "sub_group_",
                                       "atomic_", "mem_fence", "intel_"};
  const char *plain = strncmp(name, "_Z", 2) ? "" : name + 2 + strspn(name + 2, "0123456789");
  for (size_t i = 0; i < sizeof OPENCL / sizeof *OPENCL; i++)
    if (!strncmp(plain, OPENCL[i], strlen(OPENCL[i]))) return true;
  return strstr(name, "__spirv_") || !strncmp(name, "llvm.", 5);
}

/* Adds a function or a variable, unless it is one that the compiler supplies. */
static struct symbol *add_linkable(struct reader *reader, enum symbol_type type,
                                   const uint32_t *at) {
  const uint32_t *linkage = named_by(reader, at, 2)->linkage;
  const char *name = linkage ? (const char *)&linkage[3] : "";
  bool imported = linkage && linkage[WORD_COUNT(linkage) - 1] == SpvLinkageTypeImport;
  if (imported && is_built_in(name)) return NULL;
  struct symbol *symbol = add_symbol(reader, type, operand(at, 2));
  symbol->name = name;
  symbol->linkage = imported ? IMPORTED : linkage ? EXPORTED : INTERNAL;
  return symbol;
}

static void read_variable(struct reader *reader, const uint32_t *at) {
  bool named_constant =
      operand(at, 3) == SpvStorageClassUniformConstant && named_by(reader, at, 2)->linkage;
  if (operand(at, 3) != SpvStorageClassCrossWorkgroup && !named_constant) return;
  struct symbol *symbol = add_linkable(reader, VARIABLE, at);
  if (symbol) symbol->size = named_by(reader, named_by(reader, at, 1)->instruction, 3)->size;
}

static struct parameter describe_parameter(const struct reader *reader,
                                           const struct definition *type) {
  if (!type->instruction || OPCODE(type->instruction) != SpvOpTypePointer)
    return (struct parameter){VALUE, type->size};
  switch (operand(type->instruction, 2)) {
  case SpvStorageClassFunction: /* a structure passed by value */
    return (struct parameter){VALUE, named_by(reader, type->instruction, 3)->size};
  case SpvStorageClassWorkgroup: return (struct parameter){LOCAL_MEMORY, type->size};
  default: return (struct parameter){POINTER, type->size};
  }
}

static void read_function(struct reader *reader, const uint32_t *at) {
  struct symbol *kernel = kernel_with_id(reader, operand(at, 2));
  const uint32_t *signature = named_by(reader, at, 4)->instruction;
  if (!kernel) {
    add_linkable(reader, FUNCTION, at);
  } else if (!kernel->parameters && operand(signature, 2)) {
    kernel->parameter_count = WORD_COUNT(signature) - 3;
    kernel->parameters = allocate(kernel->parameter_count * sizeof *kernel->parameters);
    for (uint32_t i = 0; i < kernel->parameter_count; i++)
      kernel->parameters[i] = describe_parameter(reader, named_by(reader, signature, 3 + i));
  }
}

/* Returns what is wrong with the instruction, or NULL. */
static const char *read_instruction(struct reader *reader, const uint32_t *at) {
  struct symbol *kernel;
  switch (OPCODE(at)) {
  case SpvOpCapability: reader->spirv->uses_fp64 |= operand(at, 1) == SpvCapabilityFloat64; break;
  case SpvOpMemoryModel:
    if (operand(at, 1) != SpvAddressingModelPhysical64) return "it is not a 64-bit OpenCL module";
    break;
  case SpvOpEntryPoint:
    if (!operand(at, 3)) return "a kernel has no name";
    kernel = add_symbol(reader, KERNEL, at[2]);
    kernel->name = (const char *)&at[3];
    kernel->linkage = EXPORTED;
    break;
  case SpvOpExecutionMode:
    kernel = kernel_with_id(reader, operand(at, 1));
    if (kernel && operand(at, 2) == SpvExecutionModeLocalSize)
      for (int i = 0; i < 3; i++)
        kernel->required_group_size[i] = operand(at, 3 + i);
    break;
  case SpvOpDecorate:
    if (operand(at, 2) == SpvDecorationLinkageAttributes) named_by(reader, at, 1)->linkage = at;
    named_by(reader, at, 1)->packed |= operand(at, 2) == SpvDecorationCPacked;
    break;
  case SpvOpConstant: named_by(reader, at, 2)->instruction = at; break;
  case SpvOpVariable: read_variable(reader, at); break;
  case SpvOpFunction: read_function(reader, at); break;
  default:
    if (OPCODE(at) >= SpvOpTypeVoid && OPCODE(at) <= SpvOpTypeForwardPointer)
      lay_out_type(reader, at);
  }
  return NULL;
}

static const char *read_instructions(struct reader *reader) {
  const struct spirv *spirv = reader->spirv;
  bool in_function = false;
  FOR_EACH_INSTRUCTION(spirv, at) {
    if (WORD_COUNT(at) == 0 || WORD_COUNT(at) > spirv->words + spirv->word_count - at)
      return "an instruction is empty or cut short";
    const char *problem = read_instruction(reader, at);
    if (problem) return problem;
    if (OPCODE(at) == SpvOpFunction || OPCODE(at) == SpvOpFunctionEnd)
      in_function = OPCODE(at) == SpvOpFunction;
  }
  if (in_function) return "a function is cut short";
  FOR_EACH_SYMBOL(spirv, symbol)
  if (symbol->type == KERNEL && !symbol->parameters) return "a kernel has no code";
  return spirv->symbols ? NULL : "it defines nothing";
}

struct spirv *read_spirv(const void *bytes, size_t size, FILE *log) {
  enum { MAX_BOUND = 0x3fffff }; /* the specification's limit */
  struct spirv *spirv = allocate(sizeof *spirv);
  /* The extra word ends any string that the module leaves open. */
  spirv->words = memcpy(allocate(size + sizeof(uint32_t)), bytes, size);
  spirv->word_count = size / sizeof(uint32_t);
  const char *problem = "it has no valid header, or ends within a word";
  if (size % sizeof(uint32_t) == 0 && spirv->word_count > SPIRV_HEADER_WORDS &&
      spirv->words[0] == SpvMagicNumber && spirv->words[SPIRV_BOUND_WORD] <= MAX_BOUND) {
    struct reader reader = {spirv, .next_symbol = &spirv->symbols};
    reader.definitions =
        allocate((spirv->words[SPIRV_BOUND_WORD] + 1) * sizeof *reader.definitions);
    problem = read_instructions(&reader);
    free(reader.definitions);
  }
  if (!problem) return spirv;
  fprintf(log, "error: invalid SPIR-V: %s\n", problem);
  free_spirv(spirv);
  return NULL;
}

void free_spirv(struct spirv *spirv) {
  while (spirv->symbols) {
    struct symbol *symbol = spirv->symbols;
    spirv->symbols = symbol->next;
    free(symbol->parameters);
    free(symbol);
  }
  free(spirv->words);
  free(spirv);
}

struct symbol *find_symbol(const struct spirv *spirv, enum symbol_type type, const char *name) {
  FOR_EACH_SYMBOL(spirv, symbol)
  if (symbol->type == type && symbol->linkage == EXPORTED && !strcmp(symbol->name, name))
    return symbol;
  return NULL;
}

bool has_imports(const struct spirv *spirv) {
  FOR_EACH_SYMBOL(spirv, symbol)
  if (symbol->linkage == IMPORTED) return true;
  return false;
}

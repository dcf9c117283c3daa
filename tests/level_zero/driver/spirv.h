/* What the driver needs to know about a SPIR-V module, and the copy of it that OpenCL builds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { SPIRV_HEADER_WORDS = 5, SPIRV_BOUND_WORD = 3 };

#define OPCODE(instruction) ((instruction)[0] & 0xffff)
#define WORD_COUNT(instruction) ((instruction)[0] >> 16)
#define FOR_EACH_INSTRUCTION(spirv, at)                                                            \
    for (uint32_t *at = (spirv)->words + SPIRV_HEADER_WORDS;                                       \
         at < (spirv)->words + (spirv)->word_count; at += WORD_COUNT(at))
#define FOR_EACH_SYMBOL(spirv, name)                                                               \
    for (struct symbol *name = (spirv)->symbols; name; name = name->next)

struct parameter {
  enum { VALUE, POINTER, LOCAL_MEMORY } passing;
  size_t size;
};

enum symbol_type { KERNEL, FUNCTION, VARIABLE };

struct symbol {
  struct symbol *next;
  enum symbol_type type;
  enum { INTERNAL, EXPORTED, IMPORTED } linkage;
  const char *name; /* empty if internal */
  uint32_t id;
  bool wanted; /* by an import of the link under way */
  /* A variable's. An imported one takes the address of its definition. */
  size_t size;
  void *address;
  /* A kernel's. */
  struct parameter *parameters;
  uint32_t parameter_count, required_group_size[3];
};

struct spirv {
  uint32_t *words;
  size_t word_count;
  struct symbol *symbols;
  bool uses_fp64;
};

/* Returns NULL, with the reason in the log, unless the bytes are a whole 64-bit kernel module. */
struct spirv *read_spirv(const void *bytes, size_t size, FILE *log);
void free_spirv(struct spirv *spirv);
void specialize(struct spirv *spirv, uint32_t constant_id, const void *value);
/* Finds what the module defines for others. */
struct symbol *find_symbol(const struct spirv *spirv, enum symbol_type type, const char *name);
bool has_imports(const struct spirv *spirv);

/* Whether building the module gives the variable its storage. */
static inline bool needs_storage(const struct symbol *symbol) {
  return symbol->type == VARIABLE && symbol->linkage != IMPORTED && !symbol->address;
}

/* Writes the module for OpenCL. Variables that have an address become that constant. With a `probe`
 * name it gains a kernel that stores the addresses of the others, in order, in its argument;
 * without one it is a library, and loses its kernels and the exports that are not wanted. */
void write_for_opencl(const struct spirv *spirv, const char *probe, FILE *out);

/* For a runtime without function pointers: a function's address becomes a made-up number, and a
 * call through a pointer becomes a switch on it. Takes the output of write_for_opencl. */
void emulate_function_pointers(const struct spirv *spirv, FILE *out);

static inline uint64_t emulated_address(uint32_t function) {
  return 0xf00000000000 + 16ull * function;
}

void emit_words(FILE *out, uint32_t opcode, const uint32_t *words, size_t count);
void emit_header(const struct spirv *original, uint32_t bound, FILE *out);
/* Defines the result of an instruction as a constant address. */
void emit_pointer_constant(FILE *out, const uint32_t *replaced, uint32_t address_type,
                           uint32_t new_id, uint64_t address);

#define EMIT(out, opcode, ...)                                                                     \
    emit_words(out, opcode, (uint32_t[]){__VA_ARGS__}, LENGTH(((uint32_t[]){__VA_ARGS__})))

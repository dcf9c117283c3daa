/* Calls a function whose parameters are known only at run time. */
#include "launch.h"

/* Both ABIs fill integer and floating-point registers independently, in order, and give each
 * argument that is left over 8 bytes of stack. */
#if defined(__x86_64__)
enum { INTEGER_REGISTERS = 6 };
#elif defined(__aarch64__) && defined(__AARCH64EL__)
enum { INTEGER_REGISTERS = 8 };
#else
#error "host devices need x86-64 or little-endian AArch64"
#endif
enum { FLOAT_REGISTERS = 8 };

struct registers {
  int64_t integers[8], floats[FLOAT_REGISTERS];
};

/* C cannot pass a number of arguments that varies. `spilled` must be even. */
__attribute__((visibility("hidden"))) void pyoffload_call(void (*function)(void),
                                                          const struct registers *registers,
                                                          const int64_t *stack, size_t spilled);
__asm__(".pushsection .text\n"
        ".p2align 4\n"
        ".globl pyoffload_call\n"
        ".hidden pyoffload_call\n"
        ".type pyoffload_call, %function\n"
        "pyoffload_call:\n"
        ".cfi_startproc\n"
#if defined(__x86_64__)
        "  push %rbp\n"
        "  .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
        "  mov %rsp, %rbp\n"
        "  .cfi_def_cfa_register %rbp\n"
        "  mov %rdi, %r11; mov %rsi, %r10\n"
        "  jrcxz 2f\n"
        "1:pushq -8(%rdx,%rcx,8)\n"
        "  dec %rcx; jnz 1b\n"
        "2:mov 0(%r10), %rdi; mov 8(%r10), %rsi; mov 16(%r10), %rdx\n"
        "  mov 24(%r10), %rcx; mov 32(%r10), %r8; mov 40(%r10), %r9\n"
        "  movq 64(%r10), %xmm0; movq 72(%r10), %xmm1; movq 80(%r10), %xmm2\n"
        "  movq 88(%r10), %xmm3; movq 96(%r10), %xmm4; movq 104(%r10), %xmm5\n"
        "  movq 112(%r10), %xmm6; movq 120(%r10), %xmm7\n"
        "  mov $8, %eax\n"
        "  call *%r11\n"
        "  leave\n"
        "  .cfi_def_cfa %rsp, 8\n"
#else
        "  stp x29, x30, [sp, #-16]!\n"
        "  .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8\n"
        "  mov x29, sp\n"
        "  .cfi_def_cfa_register x29\n"
        "  mov x16, x0; mov x9, x1\n"
        "  add x2, x2, x3, lsl #3\n"
        "  cbz x3, 2f\n"
        "1:ldp x10, x11, [x2, #-16]!; stp x10, x11, [sp, #-16]!\n"
        "  subs x3, x3, #2; b.ne 1b\n"
        "2:ldp x0, x1, [x9]; ldp x2, x3, [x9, #16]; ldp x4, x5, [x9, #32]; ldp x6, x7, [x9, #48]\n"
        "  ldp d0, d1, [x9, #64]; ldp d2, d3, [x9, #80]\n"
        "  ldp d4, d5, [x9, #96]; ldp d6, d7, [x9, #112]\n"
        "  blr x16\n"
        "  mov sp, x29\n"
        "  ldp x29, x30, [sp], #16\n"
        "  .cfi_def_cfa sp, 0\n"
#endif
        "  ret\n"
        ".cfi_endproc\n"
        ".size pyoffload_call, . - pyoffload_call\n"
        ".popsection");

void pyoffload_call_once(void (*function)(void), size_t count, const pyoffload_slot_ *slots,
                         const char *types) {
  struct registers registers;
  int64_t stack[count + 1];
  size_t integers = 0, floats = 0, spilled = 0;
  for (size_t i = 0; i < count; i++) {
    const int64_t bits = slots[i].integer;
    const int is_float = types[i] == 'e' || types[i] == 'f' || types[i] == 'd';
    if (is_float && floats < FLOAT_REGISTERS)
      registers.floats[floats++] = bits;
    else if (!is_float && integers < INTEGER_REGISTERS)
      registers.integers[integers++] = bits;
    else
      stack[spilled++] = bits;
  }
  /* A kernel that was given too few arguments sees zeros, not an earlier launch's. */
  while (integers < INTEGER_REGISTERS)
    registers.integers[integers++] = 0;
  while (floats < FLOAT_REGISTERS)
    registers.floats[floats++] = 0;
  if (spilled % 2) stack[spilled++] = 0;
  pyoffload_call(function, &registers, stack, spilled);
}

/* Calls a kernel whose parameters are known only at run time. */
#include "launch.h"

#include <stddef.h>
#include <stdio.h>
#include <string.h>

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

static void call_once(void (*function)(void), size_t count, const pyoffload_slot_ *slots,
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

struct call {
  const struct kernel *kernel;
  const pyoffload_grid_ *grid;
  size_t count;
  const pyoffload_slot_ *slots;
  const char *types;
};

static void run_groups(const void *context, long first, long end) {
  const struct call *call = context;
  ((pyoffload_groups_ *)call->kernel->function)(call->grid, call->slots, first, end);
}

static void run_once(const void *context) {
  const struct call *call = context;
  call_once(call->kernel->function, call->count, call->slots, call->types);
}

static void run_with_array(const struct call *call) {
  const void *pointers[call->count + 1];
  for (size_t i = 0; i < call->count; i++)
    pointers[i] = &call->slots[i];
  ((void (*)(const void **))call->kernel->function)(pointers);
}

static void do_nothing(void) {}

/* icx leaves it to the runtime to tell libomp of num_teams and thread_limit. */
static void run_after_clauses(const struct call *call) {
  static struct {
    int32_t reserved[4];
    const char *source;
  } here = {{0, 2, 0, 22}, ";unknown;unknown;0;0;;"};
  const struct kernel *kernel = call->kernel;
  const int teams = call->grid->groups.x, threads = call->grid->group_size.x;
  if (teams <= 1 && !threads) return run_once(call);
  const int thread = kernel->thread_number(&here);
  kernel->push_teams(&here, thread, teams, threads);
  run_once(call);
  if (teams != 1) return;
  /* It may have had no teams construct, and the clauses must not reach the host's next one. */
  kernel->push_teams(&here, thread, 1, 1);
  kernel->fork_teams(&here, 0, do_nothing);
}

static void run(const struct call *call) {
  const struct kernel *kernel = call->kernel;
  const pyoffload_xyz *groups = &call->grid->groups;
  switch (kernel->style) {
  case CALLED_ONCE: return run_once(call);
  case CALLED_FOR_GROUPS:
    return pyoffload_parallel(run_groups, call, groups->x * groups->y * groups->z);
  case CALLED_WITH_ARRAY: return run_with_array(call);
  case CALLED_AFTER_CLAUSES: return run_after_clauses(call);
  case CALLED_IN_TEAMS:
    return kernel->run_teams(kernel->environment, groups->x, call->grid->group_size.x, run_once,
                             call);
  }
}

/* Two processes that share standard output keep its order by flushing before each hand-over. */
void pyoffload_flush_output(void) { fflush(stdout); }

void pyoffload_launch(const struct frame *frame) {
  run(&(struct call){&frame->kernel, &frame->grid, frame->count, frame->slots,
                     (const char *)(frame->slots + frame->count)});
}

static int64_t widened(const void *value, uint32_t size, char type) {
  if (size == sizeof(int64_t)) return *(const int64_t *)value;
  uint64_t bits = 0;
  memcpy(&bits, value, size);
  const uint64_t sign = (uint64_t)(type == 'b' || type == 'h' || type == 'i') << (8 * size - 1);
  return (bits ^ sign) - sign;
}

/* For NativeOps. These devices take no structs, so no argument is wider than a word. */
int pyoffload_native_launch(void *state, void *stream, const struct native_launch *launch) {
  (void)state, (void)stream;
  pyoffload_slot_ slots[launch->count + 1];
  for (size_t i = 0; i < launch->count; i++)
    slots[i].integer = widened(launch->values[i], launch->sizes[i], launch->types[i]);
  const uint32_t *groups = launch->groups, *size = launch->group_size;
  const pyoffload_grid_ grid = {{groups[0], groups[1], groups[2]}, {size[0], size[1], size[2]}};
  run(&(struct call){launch->kernel, &grid, launch->count, slots, launch->types});
  return 0;
}

/* Linked into a program and into its CPU image, in place of ThreadSanitizer's runtime.
 *
 * It passes each access on to pyoffload if that is in the process, and otherwise does nothing, so
 * the program needs no library of ours. Its symbols are weak, so linking it twice is harmless. */
#define _GNU_SOURCE
#include "hooks.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#define HOOK __attribute__((weak, visibility("hidden")))
#define SITE ((uintptr_t)__builtin_return_address(0))
#define STACK ((uintptr_t)__builtin_frame_address(0))

static void pass(uintptr_t first, uintptr_t second) { (void)first, (void)second; }
static void pass_stack(uintptr_t stack) { (void)stack; }
static void pass_range(uintptr_t address, size_t size, uintptr_t site) {
  (void)address, (void)size, (void)site;
}

static struct access_hooks hooks = {{pass, pass, pass, pass, pass},
                                    {pass, pass, pass, pass, pass},
                                    pass_range,
                                    pass_range,
                                    pass,
                                    pass_stack};

/* Each instrumented file calls this before its constructors. */
HOOK void __tsan_init(void) {
  static bool asked;
  if (asked) return;
  asked = true;
  __typeof__(pyoffload_access_hooks_1) *offer = dlsym(RTLD_DEFAULT, "pyoffload_access_hooks_1");
  if (offer)
    hooks = *offer();
  else
    dlerror(); /* The program must not find our failure there. */
}

HOOK void __tsan_func_entry(uintptr_t caller) { hooks.enter(caller, STACK); }
HOOK void __tsan_func_exit(void) { hooks.leave(STACK); }
HOOK void __tsan_ignore_thread_begin(void) {}
HOOK void __tsan_ignore_thread_end(void) {}

#define READ(size, address) hooks.read[__builtin_ctz(size)]((uintptr_t)(address), SITE)
#define WRITE(size, address) hooks.write[__builtin_ctz(size)]((uintptr_t)(address), SITE)

#define ACCESSES(prefix, size)                                                                     \
  HOOK void prefix##read##size(void *address) { READ(size, address); }                             \
  HOOK void prefix##write##size(void *address) { WRITE(size, address); }                           \
  HOOK void prefix##read_write##size(void *address) { READ(size, address), WRITE(size, address); }
#define ALL_ACCESSES(size) ACCESSES(__tsan_, size) ACCESSES(__tsan_unaligned_, size)

ALL_ACCESSES(1)
ALL_ACCESSES(2)
ALL_ACCESSES(4)
ALL_ACCESSES(8)
ALL_ACCESSES(16)

HOOK void __tsan_vptr_read(void **address) { READ(8, address); }
HOOK void __tsan_vptr_update(void **address, void *value) { (void)value, WRITE(8, address); }

HOOK void *__tsan_memset(void *target, int value, size_t size) {
  hooks.write_range((uintptr_t)target, size, SITE);
  return memset(target, value, size);
}

#define COPY(name)                                                                                 \
  HOOK void *__tsan_##name(void *target, const void *source, size_t size) {                        \
    hooks.read_range((uintptr_t)source, size, SITE);                                               \
    hooks.write_range((uintptr_t)target, size, SITE);                                              \
    return memmove(target, source, size);                                                          \
  }

COPY(memcpy)
COPY(memmove)

/* The compiler leaves an atomic operation to us. The strongest order serves for every other. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

HOOK void __tsan_atomic_thread_fence(int order) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
HOOK void __tsan_atomic_signal_fence(int order) {}

#define UPDATE(bits, type, name, result)                                                           \
  HOOK type __tsan_atomic##bits##_##name(type *address, type value, int order) {                   \
    READ(bits / 8, address), WRITE(bits / 8, address);                                             \
    type old = load##bits(address);                                                                \
    while (!replace##bits(address, &old, result)) {}                                               \
    return old;                                                                                    \
  }

#define ATOMICS(bits, type)                                                                        \
  HOOK type __tsan_atomic##bits##_load(type *address, int order) {                                 \
    READ(bits / 8, address);                                                                       \
    return load##bits(address);                                                                    \
  }                                                                                                \
  HOOK void __tsan_atomic##bits##_store(type *address, type value, int order) {                    \
    WRITE(bits / 8, address);                                                                      \
    for (type old = load##bits(address); !replace##bits(address, &old, value);) {}                 \
  }                                                                                                \
  HOOK type __tsan_atomic##bits##_compare_exchange_val(type *address, type old, type value,        \
                                                       int order, int failure_order) {             \
    READ(bits / 8, address);                                                                       \
    if (replace##bits(address, &old, value)) WRITE(bits / 8, address);                             \
    return old;                                                                                    \
  }                                                                                                \
  UPDATE(bits, type, exchange, value)                                                              \
  UPDATE(bits, type, fetch_add, old + value)                                                       \
  UPDATE(bits, type, fetch_sub, old - value)                                                       \
  UPDATE(bits, type, fetch_and, (old & value))                                                     \
  UPDATE(bits, type, fetch_or, old | value)                                                        \
  UPDATE(bits, type, fetch_xor, old ^ value)                                                       \
  UPDATE(bits, type, fetch_nand, ~(old & value))

#define NATIVE_ATOMICS(bits, type)                                                                 \
  static type load##bits(type *address) { return __atomic_load_n(address, __ATOMIC_SEQ_CST); }     \
  static bool replace##bits(type *address, type *old, type value) {                                \
    return __atomic_compare_exchange_n(address, old, value, false, __ATOMIC_SEQ_CST,               \
                                       __ATOMIC_SEQ_CST);                                          \
  }                                                                                                \
  ATOMICS(bits, type)

NATIVE_ATOMICS(8, uint8_t)
NATIVE_ATOMICS(16, uint16_t)
NATIVE_ATOMICS(32, uint32_t)
NATIVE_ATOMICS(64, uint64_t)

/* The compiler asks for these only where the processor has the instruction. */
#ifdef __x86_64__
__attribute__((target("cx16")))
#endif
static bool replace128(__uint128_t *address, __uint128_t *old, __uint128_t value) {
  const __uint128_t expected = *old;
  return (*old = __sync_val_compare_and_swap(address, expected, value)) == expected;
}

static __uint128_t load128(__uint128_t *address) {
  __uint128_t value = 0;
  replace128(address, &value, 0);
  return value;
}

ATOMICS(128, __uint128_t)

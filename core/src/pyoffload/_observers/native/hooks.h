/* What a program that was built with `pyoffload flags --for strict` calls. Such programs outlive a
 * release, so a change to this table needs a new name for the function that returns it. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* `site` is the return address of the compiler's call. */
typedef void sized_hook(uintptr_t address, uintptr_t site);
typedef void range_hook(uintptr_t address, size_t size, uintptr_t site);

struct access_hooks {
  sized_hook *read[5], *write[5]; /* Of 1, 2, 4, 8 and 16 bytes. */
  range_hook *read_range, *write_range;
  void (*enter)(uintptr_t caller, uintptr_t stack);
  void (*leave)(uintptr_t stack);
};

/* The host has one, and a strict device's process another. */
const struct access_hooks *pyoffload_access_hooks_1(void);

/* Defines `HOOKS` from the functions `on_read` and `on_write`, which get inlined for each size. */
#define SIZED_HOOKS(size)                                                                          \
  static void read##size(uintptr_t address, uintptr_t site) { on_read(address, size, site); }      \
  static void write##size(uintptr_t address, uintptr_t site) { on_write(address, size, site); }
#define DEFINE_HOOKS(read_range, write_range, enter, leave)                                        \
  SIZED_HOOKS(1) SIZED_HOOKS(2) SIZED_HOOKS(4) SIZED_HOOKS(8) SIZED_HOOKS(16)                      \
  static const struct access_hooks HOOKS = {{read1, read2, read4, read8, read16},                  \
                                            {write1, write2, write4, write8, write16},             \
                                            read_range, write_range, enter, leave}

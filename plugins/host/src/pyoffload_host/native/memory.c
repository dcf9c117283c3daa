/* Memory for devices that live in the application's process. */
#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 256, HUGE_PAGE = 2 << 20, FILL_BLOCK = 16 << 10 };

/* The word before each buffer holds the address to free. */
void *pyoffload_allocate(size_t size) {
  static atomic_uint large_buffers;
  const int large = size >= HUGE_PAGE;
  /* Arrays that all began on a huge page would compete for the same cache sets. */
  const size_t offset = ALIGNMENT + (large ? large_buffers++ % 16 * (4096 + ALIGNMENT) : 0);
  void *block;
  if (size > PTRDIFF_MAX || posix_memalign(&block, large ? HUGE_PAGE : ALIGNMENT, offset + size))
    return NULL;
  if (large) madvise(block, offset + size, MADV_HUGEPAGE);
  void **buffer = (void **)((char *)block + offset);
  buffer[-1] = block;
  return buffer;
}

void pyoffload_free(void **buffer) { free(buffer[-1]); }

void pyoffload_copy(void *target, const void *source, size_t size) { memcpy(target, source, size); }

/* For NativeOps. */
int pyoffload_native_copy(void *state, void *stream, void *target, const void *source, size_t size,
                          int direction) {
  (void)state, (void)stream, (void)direction;
  memcpy(target, source, size);
  return 0;
}

/* Doubles what is filled, up to a block that stays in the cache, and then repeats that. */
void pyoffload_fill(char *target, const char *pattern, size_t length, size_t size) {
  size_t block = length < size ? length : size;
  memcpy(target, pattern, block);
  for (size_t done = block; done < size;) {
    const size_t step = block < size - done ? block : size - done;
    memcpy(target + done, target, step);
    done += step;
    if (block < FILL_BLOCK) block = done;
  }
}

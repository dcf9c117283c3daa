/* Copies, launches and waits, for the engine and for Python alike. Each returns a CUresult. With a
 * null stream, the work has ended when the call returns. cffi reads this file too. */
#pragma once
#include <stddef.h>
#include <stdint.h>

struct gpu;

struct launch { /* As in the plugin API's manual. */
  uintptr_t kernel;
  uint32_t groups[3], group_size[3];
  uint64_t group_memory, trip_count;
  size_t count;
  void *const *values;
};

/* `driver` is a library that is already loaded. Returns null if there is no memory. */
struct gpu *gpu_open(const char *driver, uintptr_t context);
void gpu_close(struct gpu *);

int gpu_copy(struct gpu *, uintptr_t stream, uintptr_t target, uintptr_t source, size_t size,
             int direction);
int gpu_launch(struct gpu *, uintptr_t stream, const struct launch *);
int gpu_wait(struct gpu *, uintptr_t stream);
int gpu_query(struct gpu *, uintptr_t stream);

/* All that goes on a stream, for the engine and for Python alike. Each returns a hipError_t. With a
 * null stream, the work has ended when the call returns. cffi reads this file too. */
#pragma once
#include <stddef.h>
#include <stdint.h>

struct gpu;

/* A null stream is taken, so this stands for HIP's. It is hipStreamLegacy, which HIP 6.0 lacks. */
enum { GPU_DEFAULT_STREAM = 1 };

/* HIP reports too large a group as a fault, and lets too much group memory halt the queue. */
struct kernel {
  uintptr_t function;
  uint32_t largest_group, most_group_memory;
};

struct launch { /* As in the plugin API's manual. */
  const struct kernel *kernel;
  uint32_t groups[3], group_size[3];
  uint64_t group_memory, trip_count;
  size_t count;
  void *const *values;
};

/* `library` is already loaded. Returns null if there is no memory. */
struct gpu *gpu_open(const char *library, int ordinal);
int gpu_destroy_streams(struct gpu *);
void gpu_free(struct gpu *);

int gpu_copy(struct gpu *, uintptr_t stream, uintptr_t target, uintptr_t source, size_t size,
             int direction);
int gpu_copy_peer(struct gpu *, uintptr_t stream, uintptr_t target, int peer, uintptr_t source,
                  size_t size);
int gpu_fill(struct gpu *, uintptr_t stream, uintptr_t target, uint32_t value, int width,
             size_t count);
int gpu_launch(struct gpu *, uintptr_t stream, const struct launch *);
int gpu_wait(struct gpu *, uintptr_t stream);

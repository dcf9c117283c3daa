#include "ops.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "api.h"

#define FUNCTIONS(X)                                                                         \
  X(hipGetDevice) X(hipSetDevice) X(hipGetLastError) X(hipStreamCreateWithFlags)             \
  X(hipStreamDestroy) X(hipStreamSynchronize) X(hipMemcpyAsync) X(hipMemcpyPeerAsync)        \
  X(hipMemsetD8Async) X(hipMemsetD16Async) X(hipMemsetD32Async) X(hipModuleLaunchKernel)
#define DECLARE(name) __typeof__(name) *name;
#define LOOK_UP(name) gpu->name = dlsym(handle, #name);

/* For work without a queue, so that no thread waits for another's. HIP's per-thread streams cannot
 * serve: the main thread's is destroyed before the exit handlers that run an image's destructors. */
struct spare {
  hipStream_t stream;
  struct spare *next;
};

struct gpu {
  int ordinal;
  pthread_mutex_t lock;
  struct spare *spares;
  FUNCTIONS(DECLARE)
};

struct work {
  hipStream_t stream;
  struct spare *borrowed;
  int callers_device;
};

struct gpu *gpu_open(const char *library, int ordinal) {
  void *handle = dlopen(library, RTLD_NOW | RTLD_NOLOAD);
  struct gpu *gpu = handle ? malloc(sizeof *gpu) : NULL;
  if (!gpu) return NULL;
  *gpu = (struct gpu){.ordinal = ordinal, .lock = PTHREAD_MUTEX_INITIALIZER};
  FUNCTIONS(LOOK_UP)
  return gpu;
}

int gpu_destroy_streams(struct gpu *gpu) {
  hipError_t first = hipSuccess;
  for (struct spare *spare; (spare = gpu->spares); free(spare)) {
    gpu->spares = spare->next;
    const hipError_t status = gpu->hipStreamDestroy(spare->stream);
    if (!first) first = status;
  }
  if (first) gpu->hipGetLastError();
  return first;
}

void gpu_free(struct gpu *gpu) { free(gpu); }

static hipError_t borrow_stream(struct gpu *gpu, struct work *work) {
  pthread_mutex_lock(&gpu->lock);
  struct spare *spare = gpu->spares;
  if (spare) gpu->spares = spare->next;
  pthread_mutex_unlock(&gpu->lock);
  if (!spare) {
    if (!(spare = malloc(sizeof *spare))) return hipErrorOutOfMemory;
    const hipError_t status = gpu->hipStreamCreateWithFlags(&spare->stream, hipStreamDefault);
    if (status) return free(spare), status;
  }
  work->borrowed = spare, work->stream = spare->stream;
  return hipSuccess;
}

/* Makes the GPU this thread's current one. Whatever this returns, `end` must follow. */
static hipError_t begin(struct gpu *gpu, uintptr_t stream, struct work *work) {
  *work =
      (struct work){stream == GPU_DEFAULT_STREAM ? NULL : (hipStream_t)stream, NULL, gpu->ordinal};
  hipError_t status = gpu->hipGetDevice(&work->callers_device);
  if (!status && work->callers_device != gpu->ordinal) status = gpu->hipSetDevice(gpu->ordinal);
  return status || stream ? status : borrow_stream(gpu, work);
}

static int end(struct gpu *gpu, const struct work *work, hipError_t status) {
  if (work->borrowed) {
    /* Also after a failure, since a part of a copy may be under way. */
    const hipError_t waited = gpu->hipStreamSynchronize(work->stream);
    if (!status) status = waited;
    pthread_mutex_lock(&gpu->lock);
    work->borrowed->next = gpu->spares, gpu->spares = work->borrowed;
    pthread_mutex_unlock(&gpu->lock);
  }
  if (work->callers_device != gpu->ordinal) {
    const hipError_t restored = gpu->hipSetDevice(work->callers_device);
    if (!status) status = restored;
  }
  if (status) gpu->hipGetLastError(); /* Or another library would take the failure for its own. */
  return status;
}

/* HIP refuses a host range that starts in pinned memory and leaves it, so that goes in pieces. */
static hipError_t copy(struct gpu *gpu, hipStream_t stream, char *to, char *from, size_t size) {
  const hipError_t status = gpu->hipMemcpyAsync(to, from, size, hipMemcpyDefault, stream);
  if (status != hipErrorInvalidValue || size < 2) return status;
  gpu->hipGetLastError();
  const size_t half = size / 2;
  const hipError_t first = copy(gpu, stream, to, from, half);
  return first ? first : copy(gpu, stream, to + half, from + half, size - half);
}

int gpu_copy(struct gpu *gpu, uintptr_t stream, uintptr_t target, uintptr_t source, size_t size,
             int direction) {
  (void)direction; /* HIP tells by the addresses, which may also be pinned or managed. */
  struct work work;
  hipError_t status = begin(gpu, stream, &work);
  if (!status) status = copy(gpu, work.stream, (char *)target, (char *)source, size);
  return end(gpu, &work, status);
}

int gpu_copy_peer(struct gpu *gpu, uintptr_t stream, uintptr_t target, int peer, uintptr_t source,
                  size_t size) {
  struct work work;
  hipError_t status = begin(gpu, stream, &work);
  if (!status)
    status = gpu->hipMemcpyPeerAsync((void *)target, gpu->ordinal, (void *)source, peer, size,
                                     work.stream);
  return end(gpu, &work, status);
}

int gpu_fill(struct gpu *gpu, uintptr_t stream, uintptr_t target, uint32_t value, int width,
             size_t count) {
  struct work work;
  hipError_t status = begin(gpu, stream, &work);
  if (!status)
    status = width == 1   ? gpu->hipMemsetD8Async((void *)target, value, count, work.stream)
             : width == 2 ? gpu->hipMemsetD16Async((void *)target, value, count, work.stream)
                          : gpu->hipMemsetD32Async((void *)target, value, count, work.stream);
  return end(gpu, &work, status);
}

int gpu_launch(struct gpu *gpu, uintptr_t stream, const struct launch *launch) {
  const struct kernel *kernel = launch->kernel;
  const uint32_t *grid = launch->groups, *size = launch->group_size;
  if ((double)size[0] * size[1] * size[2] > kernel->largest_group ||
      launch->group_memory > kernel->most_group_memory)
    return hipErrorInvalidConfiguration;
  struct work work;
  hipError_t status = begin(gpu, stream, &work);
  if (!status)
    status = gpu->hipModuleLaunchKernel((hipFunction_t)kernel->function, grid[0], grid[1], grid[2],
                                        size[0], size[1], size[2], launch->group_memory,
                                        work.stream, (void **)launch->values, NULL);
  return end(gpu, &work, status);
}

int gpu_wait(struct gpu *gpu, uintptr_t stream) {
  if (!stream) return hipSuccess;
  struct work work;
  hipError_t status = begin(gpu, stream, &work);
  if (!status) status = gpu->hipStreamSynchronize(work.stream);
  return end(gpu, &work, status);
}

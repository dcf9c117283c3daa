#include "ops.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

#include "driver.h"

struct gpu {
  CUcontext context;
  __typeof__(cuCtxPushCurrent_v2) *push;
  __typeof__(cuCtxPopCurrent_v2) *pop;
  __typeof__(cuMemcpyAsync) *copy;
  __typeof__(cuLaunchKernel) *launch;
  __typeof__(cuStreamSynchronize) *wait;
  __typeof__(cuStreamQuery) *query;
};

struct gpu *gpu_open(const char *driver, uintptr_t context) {
  void *library = dlopen(driver, RTLD_NOW | RTLD_NOLOAD);
  struct gpu *gpu = library ? malloc(sizeof *gpu) : NULL;
  if (gpu)
    *gpu = (struct gpu){(CUcontext)context,
                        dlsym(library, "cuCtxPushCurrent_v2"),
                        dlsym(library, "cuCtxPopCurrent_v2"),
                        dlsym(library, "cuMemcpyAsync"),
                        dlsym(library, "cuLaunchKernel"),
                        dlsym(library, "cuStreamSynchronize"),
                        dlsym(library, "cuStreamQuery")};
  return gpu;
}

void gpu_close(struct gpu *gpu) { free(gpu); }

/* Work without a queue goes on the thread's own stream, so that no thread waits for another's. */
static CUstream or_own(uintptr_t stream) {
  return (CUstream)(stream ? stream : CU_STREAM_PER_THREAD);
}

static int leave(struct gpu *gpu, uintptr_t stream, CUresult status) {
  CUcontext ours;
  if (!status && !stream) status = gpu->wait(or_own(stream));
  const CUresult popped = gpu->pop(&ours);
  return status ? status : popped;
}

/* The driver refuses a host range that is only partly pinned, so such a one goes in pieces. */
static CUresult copy(struct gpu *gpu, CUstream stream, uintptr_t to, uintptr_t from, size_t size) {
  const CUresult status = gpu->copy(to, from, size, stream);
  if (status != CUDA_ERROR_INVALID_VALUE || size < 2) return status;
  const size_t half = size / 2;
  const CUresult first = copy(gpu, stream, to, from, half);
  return first ? first : copy(gpu, stream, to + half, from + half, size - half);
}

int gpu_copy(struct gpu *gpu, uintptr_t stream, uintptr_t target, uintptr_t source, size_t size,
             int direction) {
  (void)direction; /* The driver tells by the addresses, which may also be pinned or managed. */
  const CUresult status = gpu->push(gpu->context);
  if (status) return status;
  return leave(gpu, stream, copy(gpu, or_own(stream), target, source, size));
}

int gpu_launch(struct gpu *gpu, uintptr_t stream, const struct launch *launch) {
  if (launch->group_memory > UINT_MAX) return CUDA_ERROR_INVALID_VALUE;
  const uint32_t *grid = launch->groups, *block = launch->group_size;
  const CUresult status = gpu->push(gpu->context);
  if (status) return status;
  return leave(
      gpu, stream,
      gpu->launch((CUfunction)launch->kernel, grid[0], grid[1], grid[2], block[0], block[1],
                  block[2], launch->group_memory, or_own(stream), (void **)launch->values, NULL));
}

int gpu_wait(struct gpu *gpu, uintptr_t stream) {
  const CUresult status = gpu->push(gpu->context);
  if (status) return status;
  return leave(gpu, (uintptr_t)or_own(stream), gpu->wait(or_own(stream)));
}

int gpu_query(struct gpu *gpu, uintptr_t stream) {
  const CUresult status = gpu->push(gpu->context);
  return status ? (int)status : leave(gpu, stream, gpu->query((CUstream)stream));
}

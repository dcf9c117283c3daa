// A device's native threads, and the launches that they share out, block by block.
#include "internal.h"

#include <errno.h>
#include <fenv.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

enum { NATIVE_STACK = 64 << 20, NATIVE_RESERVE = 8 << 20 };

static u64 nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static u8 *map_zeros(size_t size) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  return data == MAP_FAILED ? NULL : data;
}

static u64 volume(const u32 *shape) { return (u64)shape[0] * shape[1] * shape[2]; }

void fail(Block *block, Thread *thread, u32 site, enum ptx_cause cause, u64 value) {
  Worker *worker = (Worker *)block;
  ptx_fault *fault = &worker->fault;
  fault->cause = cause, fault->site = site, fault->value = value;
  memcpy(fault->block, block->uniform.ctaid, sizeof fault->block);
  memcpy(fault->thread, thread->tid, sizeof fault->thread);
  longjmp(worker->abandon, 1);
}

// An odd number of cache lines, so that the threads' memories spread over the cache's sets.
static size_t stride(u32 size) { return size ? ((size + 63) / 64 | 1) * 64 : 0; }

static bool prepare(Worker *worker) {
  ptx_launch *launch = worker->launch;
  Uniform *uniform = &worker->block.uniform;
  const u32 *shape = launch->block, threads = volume(shape);
  size_t frame = stride(launch->frame_size), local = stride(launch->local_size);
  // Compilers count on a variable's alignment: they add an offset to its address with `or`.
  size_t alignment = launch->local_alignment;
  local = (local + alignment - 1) & -alignment;
  size_t copies = launch->waits ? threads : 1, needed = copies * (frame + local) + alignment + 64;
  if (needed > worker->stacks_size) {
    if (worker->stacks) munmap(worker->stacks, worker->stacks_size);
    worker->stacks = map_zeros(needed);
    worker->stacks_size = worker->stacks ? needed : 0;
  }
  if (!uniform->shared) uniform->shared = map_zeros(PTX_SHARED_WINDOW);
  if (!worker->stacks || !uniform->shared) return false;
  worker->warp_count = (threads + 31) / 32;
  u8 *locals = (u8 *)(((u64)worker->stacks + copies * frame + alignment - 1) & -alignment);
  u32 x = 0, y = 0, z = 0;
  for (u32 i = 0; i < 32 * worker->warp_count; i++) {
    size_t copy = launch->waits && i < threads ? i : 0;
    worker->threads[i] = (Thread){.tid = {x, y, z},
                                  .lane = i % 32,
                                  .frame = worker->stacks + copy * frame,
                                  .local = locals + copy * local,
                                  .warp = &worker->warps[i / 32]};
    if (++x == shape[0] && (x = 0, ++y == shape[1])) y = 0, z++;
  }
  memcpy(uniform->ntid, launch->block, sizeof uniform->ntid);
  memcpy(uniform->nctaid, launch->grid, sizeof uniform->nctaid);
  uniform->symbols = launch->symbols, uniform->stop = &launch->stop;
  worker->block.launch = launch;
  return !worker->device->checked || reset_reaches(worker, launch->sites);
}

static void poison_shared_memory(Worker *worker) {
  const ptx_span *spans = worker->launch->shared;
  for (const ptx_span *span = spans; span < spans + worker->launch->shared_count; span++)
    if (span->size)
      ptx_fill(worker->block.uniform.shared + span->offset, span->size,
               (u8 *)&worker->device->poison, 4);
}

// Blocks start in order, because some kernels wait for the blocks before theirs. Those that never
// wait take several at a time.
static void run_blocks(Worker *worker) {
  ptx_launch *launch = worker->launch;
  const u32 *grid = launch->grid;
  u32 *index = worker->block.uniform.ctaid;
  u64 total = volume(grid), share = total / 64 / worker->device->most_workers;
  u64 step = launch->waits || !share ? 1 : share < 64 ? share : 64;
  for (u64 at; (at = __atomic_fetch_add(&launch->next_block, step, __ATOMIC_RELAXED)) < total;) {
    index[0] = at % grid[0], index[1] = at / grid[0] % grid[1], index[2] = at / grid[0] / grid[1];
    for (u64 end = at + step < total ? at + step : total; at < end; at++) {
      if (*worker->block.uniform.stop) return;
      if (worker->device->checked) poison_shared_memory(worker);
      if (launch->waits)
        run_block(worker);
      else
        ((Code *)launch->code)(&worker->block, NULL, 0);
      if (++index[0] == grid[0] && (index[0] = 0, ++index[1] == grid[1])) index[1] = 0, index[2]++;
    }
  }
}

static void take_part(Worker *worker) {
  memset(&worker->fault, 0, sizeof worker->fault);
  if (!prepare(worker))
    worker->fault.cause = PTX_NO_MEMORY;
  else if (!setjmp(worker->abandon))
    run_blocks(worker);
  if (worker->device->checked) reset_reaches(worker, 0);
}

static void dequeue(ptx_device *device, ptx_launch *launch) {
  if (!launch->queued) return;
  ptx_launch **link = &device->queue;
  while (*link != launch)
    link = &(*link)->next;
  *link = launch->next, launch->queued = false;
}

static void *work(void *argument) {
  Worker *worker = argument;
  ptx_device *device = worker->device;
  fesetenv(FE_DFL_ENV); // The application may flush subnormals, or round otherwise.
  worker->block.stack_floor = (char *)__builtin_frame_address(0) - NATIVE_STACK + NATIVE_RESERVE;
  pthread_mutex_lock(&device->lock);
  while (!device->closing) {
    ptx_launch *launch = worker->launch = device->queue;
    if (!launch) {
      pthread_cond_wait(&device->work, &device->lock);
      continue;
    }
    if ((u64)++launch->busy >= volume(launch->grid)) dequeue(device, launch);
    device->idle_workers--;
    pthread_mutex_unlock(&device->lock);
    take_part(worker);
    pthread_mutex_lock(&device->lock);
    device->idle_workers++;
    dequeue(device, launch);
    if (worker->fault.cause && !launch->fault.cause) launch->fault = worker->fault;
    if (worker->fault.cause) __atomic_store_n(&launch->stop, true, __ATOMIC_RELAXED);
    if (!--launch->busy) pthread_cond_broadcast(&device->finished);
  }
  pthread_mutex_unlock(&device->lock);
  return NULL;
}

static int add_worker(ptx_device *device) {
  Worker *worker = calloc(1, sizeof *worker);
  if (!worker) return ENOMEM;
  worker->device = device;
  worker->block = (Block){.threads = worker->threads,
                          .worker = device->worker_count,
                          .workers = device->most_workers,
                          .resolve = resolve,
                          .fail = fail,
                          .allocate = heap_allocate,
                          .release = heap_release,
                          .print = print,
                          .assertion = assertion,
                          .clock = nanoseconds};
  for (int i = 0; i < MOST_THREADS / 32; i++)
    worker->warps[i].threads = worker->threads + 32 * i;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, NATIVE_STACK);
  // Signals for the process are the application's to take.
  sigset_t blocked, before;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV), sigdelset(&blocked, SIGBUS);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  int error = pthread_create(&worker->thread, &attributes, work, worker);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  if (error) return free(worker), error;
  pthread_mutex_lock(&device->memory_lock);
  device->workers[device->worker_count++] = worker, device->idle_workers++;
  pthread_mutex_unlock(&device->memory_lock);
  return 0;
}

int ptx_start(ptx_device *device, ptx_launch *launch) {
  pthread_mutex_lock(&device->lock);
  u64 blocks = volume(launch->grid), wanted = blocks;
  ptx_launch **link = &device->queue;
  for (; *link; link = &(*link)->next)
    wanted++;
  int error = 0;
  while (!error && (u64)device->idle_workers < wanted &&
         device->worker_count < device->most_workers)
    error = add_worker(device);
  if (device->worker_count) { // Fewer workers are only slower.
    error = 0, *link = launch, launch->queued = true;
    (blocks > 1 ? pthread_cond_broadcast : pthread_cond_signal)(&device->work);
  }
  pthread_mutex_unlock(&device->lock);
  return error;
}

enum ptx_progress ptx_wait(ptx_device *device, ptx_launch *launch, int milliseconds) {
  u64 end = nanoseconds() + milliseconds * 1000000ull;
  struct timespec deadline = {end / 1000000000, end % 1000000000};
  pthread_mutex_lock(&device->lock);
  for (int late = 0; (launch->queued || launch->busy) && !late;)
    late = pthread_cond_timedwait(&device->finished, &device->lock, &deadline);
  enum ptx_progress state = launch->busy ? PTX_RUNNING : launch->queued ? PTX_QUEUED : PTX_FINISHED;
  pthread_mutex_unlock(&device->lock);
  return state;
}

void ptx_finish(ptx_device *device, ptx_launch *launch) {
  pthread_mutex_lock(&device->lock);
  __atomic_store_n(&launch->stop, true, __ATOMIC_RELAXED);
  dequeue(device, launch);
  while (launch->busy)
    pthread_cond_wait(&device->finished, &device->lock);
  pthread_mutex_unlock(&device->lock);
}

ptx_device *ptx_open(int checked, int workers, u32 poison) {
  ptx_device *device = calloc(1, sizeof *device + workers * sizeof(Worker *));
  if (!device) return NULL;
  device->checked = checked, device->most_workers = workers, device->poison = poison;
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&device->finished, &monotonic);
  pthread_condattr_destroy(&monotonic);
  pthread_cond_init(&device->work, NULL);
  pthread_mutex_init(&device->lock, NULL);
  pthread_mutex_init(&device->memory_lock, NULL);
  return device;
}

void ptx_close(ptx_device *device) {
  pthread_mutex_lock(&device->lock);
  device->closing = true;
  pthread_cond_broadcast(&device->work);
  pthread_mutex_unlock(&device->lock);
  for (int i = 0; i < device->worker_count; i++) {
    Worker *worker = device->workers[i];
    pthread_join(worker->thread, NULL);
    if (worker->stacks) munmap(worker->stacks, worker->stacks_size);
    if (worker->block.uniform.shared) munmap(worker->block.uniform.shared, PTX_SHARED_WINDOW);
    free(worker);
  }
  free_all_memory(device);
  free(device);
}

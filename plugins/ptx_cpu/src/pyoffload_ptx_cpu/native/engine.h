// What Python calls. cffi reads this file too, less its preprocessor lines.
#pragma once
#include <stdint.h>

typedef struct ptx_device ptx_device;

enum ptx_memory {
  PTX_DEVICE_MEMORY, // On a checked device, the host cannot use its addresses.
  PTX_HOST_VISIBLE,
  PTX_HEAP, // From a kernel's malloc.
};

// An allocation. Kernels know it by `begin`, and its bytes are at `data`.
typedef struct {
  uint64_t begin, size;
  uint8_t *data;
  enum ptx_memory kind;
  int freed;
} ptx_region;

enum ptx_space { PTX_GENERIC, PTX_GLOBAL, PTX_SHARED, PTX_LOCAL, PTX_PARAMETERS };

enum ptx_cause {
  PTX_NO_FAULT,
  PTX_BAD_ACCESS,
  PTX_MISALIGNED,
  PTX_BAD_FREE,
  PTX_BAD_CALL,
  PTX_BAD_BRANCH,
  PTX_BAD_FORMAT,
  PTX_BAD_BARRIER,
  PTX_BAD_MASK,
  PTX_STUCK_AT_BARRIER,
  PTX_STUCK_IN_WARP,
  PTX_STACK_OVERFLOW,
  PTX_TRAP,
  PTX_ASSERTION,
  PTX_STOPPED,
  PTX_NO_MEMORY,
};

// The first thing that went wrong in a launch.
typedef struct {
  enum ptx_cause cause;
  uint32_t site, block[3], thread[3];
  uint64_t value;       // An address, a barrier's number or a mask of lanes.
  enum ptx_space space; // Shared, local and parameter addresses are given as offsets.
  ptx_region near;      // What the access was in or beside. Its `begin` is 0 if nothing.
  uint32_t other_site, other_thread[3]; // For a wait that cannot end, a thread that is elsewhere.
  int has_other;
  char text[1024];
} ptx_fault;

typedef struct {
  uint32_t offset, size;
} ptx_span;

typedef struct ptx_launch {
  void *code;
  int waits; // Whether a thread can pause, so that each needs its own frame and local memory.
  uint32_t grid[3], block[3];
  uint32_t frame_size, local_size, local_alignment, sites;
  const uint8_t *parameters;
  uint32_t parameter_size;
  const uint64_t *symbols; // The addresses of the variables and functions that the code names.
  const ptx_span *shared;  // The shared variables. The last is the dynamic memory.
  uint32_t shared_count;
  ptx_fault fault;
  // The rest is the engine's, and starts as zeros.
  uint64_t next_block;
  int stop, busy, queued;
  struct ptx_launch *next;
} ptx_launch;

enum ptx_progress { PTX_QUEUED, PTX_RUNNING, PTX_FINISHED };
enum { PTX_SHARED_WINDOW = 16777216 };

ptx_device *ptx_open(int checked, int workers, uint32_t poison);
void ptx_close(ptx_device *device);

uint64_t ptx_allocate(ptx_device *device, uint64_t size, uint64_t alignment, enum ptx_memory kind);
int ptx_free(ptx_device *device, uint64_t address, int from_kernel);
void ptx_narrow(ptx_device *device, uint64_t address, uint64_t padding);
// Finds the allocation that holds an address, or whose guards do.
int ptx_find(ptx_device *device, uint64_t address, ptx_region *found);
void ptx_fill(uint8_t *data, uint64_t size, const uint8_t *pattern, uint64_t pattern_size);

// Returns an errno. `ptx_finish` must follow, which stops the launch if it is still running.
int ptx_start(ptx_device *device, ptx_launch *launch);
enum ptx_progress ptx_wait(ptx_device *device, ptx_launch *launch, int milliseconds);
void ptx_finish(ptx_device *device, ptx_launch *launch);

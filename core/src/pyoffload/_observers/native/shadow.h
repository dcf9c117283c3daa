/* Shadow memory: which side has the current value of each byte that a strict device has mapped.
 *
 * The files that are named are in host/, but for findings.c.
 * Any thread may call any function. cffi reads this file too, less the lines with a hash. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A mapping. One that has ended stays on, while the host could read what was lost with it. */
struct shadow_region;

enum shadow_origin {
  SHADOW_MAPPED,    /* New device memory, which has its pages to itself and is full of poison. */
  SHADOW_VARIABLE,  /* A `declare target` variable, with its initial value. */
  SHADOW_ASSOCIATED /* Device memory of the program's, of which nothing is known. */
};

struct shadow_mapping {
  uint32_t device; /* From 1 to 65535. */
  uint32_t label;  /* What the caller knows the variable by. A place is reported once for each. */
  enum shadow_origin origin;
  uintptr_t base, host, address;
  size_t size;
  uintptr_t view;   /* Where this process can read the device's copy, or 0. */
  bool is_too_long; /* Its host range runs into other data. */
};

enum shadow_kind {
  SHADOW_STALE_ON_DEVICE,
  SHADOW_NEVER_COPIED,
  SHADOW_PERHAPS_PADDING, /* As the last, but beside bytes that have values. */
  SHADOW_LEFT_OUT,        /* As the last, in a variable that has values nearly everywhere. */
  SHADOW_READ_OUTSIDE,
  SHADOW_WRITE_OUTSIDE,
  SHADOW_STALE_ON_HOST,
  SHADOW_LOST, /* As the last, after the mapping has ended. */
  SHADOW_PERHAPS_PROBE,
  SHADOW_OVERWRITTEN,
  SHADOW_READ_IN_FLIGHT,
  SHADOW_WRITE_IN_FLIGHT,
  SHADOW_FREED,
};

/* A site is a return address, with its device's number above bit 48. It is 0 if unknown. */
struct shadow_finding {
  enum shadow_kind kind;
  uint32_t label;
  uint64_t site, writer, freed_at;
  uintptr_t base, host, address; /* All are the host's addresses. */
  size_t size;                   /* Of the mapping. */
};

struct shadow_callbacks {
  /* For a mapping with no view. */
  bool (*read_device)(uint32_t device, uintptr_t address, size_t size, void *bytes);
  /* The host's code has just made a finding. */
  void (*found)(void);
};

/* What kernel_accesses.c needs to find the shadow, from a device's process. */
struct shadow_settings {
  uintptr_t address;
  uint32_t device;
  char path[64];
};

/* regions.c. `open` returns errno, and may be repeated. `track` returns null if it has no room. */
int shadow_open(const struct shadow_callbacks *, uint32_t poison);
bool shadow_share(uint32_t device, struct shadow_settings *);
bool shadow_sees_host(void);
struct shadow_region *shadow_track(const struct shadow_mapping *);
struct shadow_region *shadow_region_at(uint32_t device, uintptr_t address);
/* Lists the live regions of a device that need `shadow_settle`, as many as fit. */
size_t shadow_list_written(uint32_t device, struct shadow_region **, size_t room);
/* Its mapping has left the table, so the host may free the data while the device keeps its own. */
void shadow_unmapped(struct shadow_region *);
void shadow_untrack(struct shadow_region *, bool may_be_read);
void shadow_forget_device(uint32_t device);

/* transfers.c. Ranges are the host's, and lie within the region. */
struct shadow_change {
  uintptr_t overwritten; /* The first byte that the host has changed and is about to lose, or 0. */
  uint64_t writer;
  bool changes_host;
};

void shadow_copied_in(struct shadow_region *, uintptr_t begin, size_t size);
struct shadow_change shadow_copying_back(struct shadow_region *, uintptr_t begin, size_t size,
                                         bool is_update);
void shadow_copied_back(struct shadow_region *, uintptr_t begin, size_t size, uintptr_t site);
void shadow_attached(struct shadow_region *, uintptr_t pointer);
void shadow_device_wrote(struct shadow_region *, uintptr_t begin, size_t size, uintptr_t site);
/* Before a launch: compares what the host has written since the last one with the device's. */
void shadow_settle(struct shadow_region *);
/* Returns the first byte that the device has changed since its last transfer, or 0. */
uintptr_t shadow_first_result(struct shadow_region *);
bool shadow_may_be_probe(struct shadow_region *);

/* accesses.c */
void shadow_host_wrote(uintptr_t begin, size_t size, uintptr_t site);

/* tasks.c: the nowait construct that this thread is performing, if any, copies a host range. */
void shadow_task_uses(uintptr_t base, uintptr_t begin, size_t size, bool writes, uint32_t label);
bool shadow_in_task(void);

/* findings.c */
bool shadow_next_finding(struct shadow_finding *);
bool shadow_saw_overrun(void);

/* heap.c. Both ends are 0 where no block of malloc's is known to hold the address. */
struct shadow_block {
  uintptr_t begin, end;
};

struct shadow_block shadow_heap_block(uintptr_t address);
bool shadow_is_memory(uintptr_t begin, size_t size);

/* What Python and the stand-in share. cffi reads this file too, less the lines with a hash. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* bridge.c. Python answers each request, given by name, with one word. */
typedef int64_t server(const char *request, void *caller, const int64_t *words, size_t count);
void pyoffload_bind(server *);
int pyoffload_default_device(void);

/* devices.c. A request that failed is answered with 0, so its construct or routine is skipped. */
enum place { SKIPPED, ON_HOST, ON_DEVICE };
enum { MOST_DEVICES = 1024 };
void pyoffload_set_device_count(int);
/* Lets calls for this number go straight to `engine`, which must then never be destroyed. */
void pyoffload_publish(int number, void *engine, bool reaches_host_memory);
/* Sends the next call for each device to Python, or for as long as `detour` is on, every call. */
void pyoffload_withdraw_devices(void);
void pyoffload_set_detour(bool detour);
/* Who answers for this thread's data constructs, and for those of the threads with nobody. */
void pyoffload_set_claimants(uint64_t own, uint64_t others);

/* constructs.c. The older calls have no version of their arguments. */
enum { NO_VERSION = 0, LLVM_MAP_TYPES = 0xf7ff };

/* strides.c. Where the registered binaries differ, Python is asked about each section. */
enum stride_unit { STRIDES_IN_ELEMENTS = 1, STRIDES_IN_BYTES = 2, STRIDES_IN_NOTHING = 4 };
void pyoffload_set_stride_units(int units);
enum stride_problem { STRIDES_UNDERSTOOD, STRIDES_UNKNOWN_FORM, STRIDES_AMBIGUOUS_MEMBER };

/* registry.c: a registration or, with no path, an unregistration. */
struct image {
  char *bytes;
  size_t size;
};

struct offload_entry {
  uintptr_t address;
  char *name;
  uint64_t size, flags, data;
};

struct change {
  uintptr_t descriptor;
  char *path, *soname; /* The binary, and the libomptarget that it needs if it names one. */
  unsigned entry_size, unknown_version;
  uint64_t requirements; /* From __tgt_register_requires. Newer compilers make them an entry. */
  size_t image_count, entry_count;
  struct image *images;
  struct offload_entry *entries;
  struct change *next;
  bool seen;
};

struct change *pyoffload_first_change(void);
void pyoffload_drop_first_change(void);

/* ompt.c */
uintptr_t pyoffload_ompt_caller(void);
bool pyoffload_ompt_is_nowait(void);

/* nowait.c: waits for the nowait constructs that this thread has left queued. */
void pyoffload_finish_queued(void);

/* verdict.c: tells `pyoffload run --strict` that it has something to check. */
void pyoffload_report_check(void);

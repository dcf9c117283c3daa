/* What Python and the libgomp plugin share. cffi reads this file too, less the lines with a hash. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* bridge.c. Python answers each request, given by name, with one word. */
typedef int64_t gomp_server(const char *request, const int64_t *words, size_t count);
void pyoffload_gomp_bind(gomp_server *);

/* devices.c. libgomp opens two plugins by name, and each has devices of one type. */
enum { PLUGINS = 2, MOST_DEVICES = 64 };
void pyoffload_gomp_offer(int plugin, int type, const char *name, int count);
/* Lets a device's synchronous work go straight to `engine`, or with null sends it to Python. */
void pyoffload_gomp_publish(int number, void *engine);
/* While a device has queued work, Python allocates, and decides when memory is freed. */
void pyoffload_gomp_set_busy(int number, bool busy);
/* The keys under which an engine knows the kernels of on_device/regions.c. */
enum { OPENACC_KERNEL = 1, OPENMP_KERNEL = 2 };

/* binaries.c: a program or library that calls libgomp's offloading. A record is never freed. */
struct binary {
  uintptr_t begin, end, bias;
  char *path;            /* Empty for the program. */
  uint32_t requirements; /* Its `omp requires`, which only a GPU image states. */
  bool unloaded;
  /* How far each device's copy lies from it, once the copy's regions may be launched from C. */
  uintptr_t shifts[MOST_DEVICES];
  struct binary *next;
};

struct binary *pyoffload_gomp_binaries(void);
/* A tag of the dynamic section that the loader ignores. It marks a device's copy of a binary. */
enum { COPY_TAG = 0x6000fe11 };

/* constructs.c: a directive or a data routine, as the program passed it to libgomp. */
enum construct_kind { TARGET, ENTER_DATA, EXIT_DATA, UPDATE, START_DATA, END_DATA, OTHER };

struct construct {
  enum construct_kind kind;
  bool is_openacc;
  bool is_routine;
  bool on_host;  /* Its `if` clause is false. */
  bool deferred; /* It waits for tasks, or becomes one, before it maps anything. */
  int device;    /* OpenMP's clause, or -1. */
  int async;
  uintptr_t caller, region;
  size_t count;
  void **addresses;
  size_t *sizes;
  unsigned short *kinds;
};

/* Tells Python of each construct from now on. */
void pyoffload_gomp_observe(void);

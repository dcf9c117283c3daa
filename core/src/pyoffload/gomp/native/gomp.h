/* What the files of the libgomp plugin share. Only EXPORTED names are public. */
#pragma once

#include "../../_embedding/native/embedding.h"

#include <stdatomic.h>

#define EXPORTED __attribute__((visibility("default")))
#pragma GCC visibility push(default)
#include "../../_engine/engine.h"
#include "bridge.h"
#pragma GCC visibility pop

#define CALLER __builtin_return_address(0)

/* bridge.c: the one way into Python. A dropped request returns 0. */
word forward(const char *request, bool can_be_dropped, const word *words, size_t count);
#define WORDS(...) (const word[]){__VA_ARGS__}, LENGTH(((const word[]){__VA_ARGS__}))
#define FORWARD(request, ...) forward(request, false, WORDS(__VA_ARGS__))
/* For what libgomp and destructors release after the devices have gone. */
#define FORWARD_IF_OPEN(request, ...) forward(request, true, WORDS(__VA_ARGS__))
bool program_is_ending(void);

/* libgomp.c. A process may hold several, such as the system's and a wheel's. */
struct libgomp {
  const char *path;
  void *handle;
  int release; /* GCC's, or 0 for one that is older than those served, or 15 for a newer. */
  bool has_loaded_plugin;
  const char *refusal; /* Why it has no devices, once it has asked for them. */
  atomic_bool has_counted, has_warned;
  struct libgomp *next;
};

struct libgomp *libgomp_at(const void *code);
struct libgomp *served_libgomp(void);
unsigned interface_version(const struct libgomp *);
bool is_served_release(const struct libgomp *);
bool accept_libgomp(struct libgomp *);
void count_devices(struct libgomp *);
void refuse_region(struct libgomp *, const struct binary *);

/* binaries.c */
enum { MOST_HIDDEN_FUNCTIONS = 48 };

/* One of libgomp's functions, as a binary would have been bound to it. */
struct hidden_function {
  void *_Atomic address;
  struct libgomp *libgomp; /* Null if it is another runtime's. */
};

/* Returns how many times the list has changed. */
unsigned long refresh_binaries(void);
struct binary *binary_at(const void *address);
const struct hidden_function *hidden_function(int index, const char *name, const void *caller);
bool has_binaries(void);
bool has_loaded_libraries(void);
void note_unloaded(void *library);

/* constructs.c */
const struct construct *current_construct(void);

/* devices.c: the plugin's work, for plugin.c. `number` counts through the devices of both. */
struct queue;
struct address_range {
  uintptr_t start, end;
};

struct offer {
  int type, first, count;
  char name[16];
};

int offered_devices(void);
void withdraw_devices(void);

struct plugin_work {
  unsigned (*version)(const void *caller);
  bool (*can_serve)(const void *caller);
  const struct offer *(*offer)(int plugin);
  int (*count)(int plugin, const void *caller);
  void (*open)(int number);
  int (*load)(int number, const void *table, struct address_range **);
  void (*unload)(int number, const void *table);
  void *(*allocate)(int number, size_t size);
  void (*release)(int number, void *address);
  void (*copy)(int number, struct queue *, void *to, const void *from, size_t,
               enum engine_direction);
  void (*run_openmp)(int number, void *region, void *data, void **clauses);
  void (*run_openacc)(int number, struct queue *, void *region, size_t, void **host, void **device);
  int (*test)(struct queue *);
  void (*close_queue)(struct queue *);
  word (*forward)(const char *request, bool can_be_dropped, const word *words, size_t count);
};

EXPORTED extern const struct plugin_work pyoffload_gomp_work;

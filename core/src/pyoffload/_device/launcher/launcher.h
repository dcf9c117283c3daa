/* `Kernel.launch` as a built-in function, for the launches that need no decision.
 *
 * Python checks each new combination of argument types, and then describes it here as a plan. A
 * call that fits no plan, or that something is wrong with, goes to the method in Python, so this
 * code words no error. Python owns every structure and keeps alive each object that one names. The
 * GIL guards them all. cffi reads this file too, less the lines that start with a hash. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct _object PyObject;

enum { LAUNCHER_MOST_WORDS = 64 };

enum slot_kind {
  SLOT_NULL,
  SLOT_BUFFER,
  SLOT_MAPPED,
  SLOT_INTEGER,
  SLOT_FLOAT,
  SLOT_DOUBLE,
  SLOT_BYTES
};

/* How one argument becomes a word or, as bytes, several. */
struct slot {
  PyObject *type;
  PyObject *dtype; /* Or null, if any will do. */
  enum slot_kind kind;
  bool boxed; /* A ctypes scalar, whose number is its `value`. */
  int64_t least, most;
  size_t word; /* Its first, in a request. */
};

struct plan {
  const struct plan *next;
  size_t count, words;
  const struct slot *slots;
  const uint32_t *sizes;
  const char *types;
};

struct launcher {
  PyObject *owner;  /* Has the methods `open_batch` and `report`. */
  PyObject *method; /* Takes the other calls. */
  PyObject *context, *module, *mapped, *queue_type;
  void *engine, *launch, *state; /* The last two are from NativeOps. */
  uintptr_t kernel;
  bool takes_group_memory;
  const struct plan *plans;
  unsigned forks;
};

/* One launch. In a lane's records, only the words of its plan are stored. */
struct request {
  const struct launcher *launcher;
  const struct plan *plan;
  uint32_t groups[3], group_size[3];
  uint64_t group_memory;
  uint64_t words[LAUNCHER_MOST_WORDS];
};

/* The tail of a queue, where launches join the open batch. */
struct lane {
  PyObject *context;
  PyObject *batch;         /* Null if none is open. */
  PyObject *held, *owners; /* The batch's sets of resources, and of launchers' owners. */
  uintptr_t stream;        /* Where a launch goes at once. If 0, it joins `records`. */
  char *records;
  size_t used, capacity, count;
  bool busy; /* A launch is on its way to the stream, and its thread has let go of the GIL. */
};

/* Needs the GIL. `self` is a tuple: the launcher's address, then what must outlive the function. */
PyObject *launcher_function(PyObject *self);

/* Needs no GIL. Returns the request that failed, or null. */
const struct request *launcher_replay(const char *records, size_t size, uintptr_t stream,
                                      int *status);

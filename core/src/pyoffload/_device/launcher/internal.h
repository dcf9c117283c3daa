/* What the launcher's two halves share. */
#pragma once
#include "launcher.h"
#include "stable_abi.h"

#define NONE (&_Py_NoneStruct)

#pragma GCC visibility push(hidden)

extern struct names {
  PyObject *groups, *group_size, *queue, *group_memory;
  PyObject *address, *begin, *closed, *context, *dtype, *lane, *memory, *offset, *users, *value;
} names;

/* A call of `Kernel.launch`, as far as it has been read. */
struct call {
  PyObject *queue; /* Borrowed, or null. */
  size_t count;
  PyObject *memory[LAUNCHER_MOST_WORDS]; /* The resources that the arguments point into. */
  struct request request;
};

/* arguments.c. Returns false for a call that Python must take, perhaps with an error set. Either
 * way the caller releases `call->memory`. */
bool read_call(const struct launcher *, PyObject *const *arguments, size_t count,
               PyObject *keywords, struct call *call);

#pragma GCC visibility pop

/* Returns an attribute that its object keeps alive, or null with an error set. */
static inline PyObject *attribute(PyObject *object, PyObject *name) {
  PyObject *value = PyObject_GetAttr(object, name);
  Py_DecRef(value);
  return value;
}

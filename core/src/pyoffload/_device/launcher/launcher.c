/* Holds what a launch uses, as _device/resource.py does, and hands the launch to the backend. */
#include <pthread.h>
#include <string.h>

#include "../../_engine/engine.h"
#include "internal.h"

enum outcome { FOR_PYTHON, NEEDS_BATCH, LAUNCHED };

struct names names;
static unsigned forks;

static void note_fork(void) { forks++; }

static size_t size_of(const struct request *request) {
  return offsetof(struct request, words) + request->plan->words * sizeof *request->words;
}

static int submit(const struct request *request, uintptr_t stream) {
  const struct launcher *launcher = request->launcher;
  const struct plan *plan = request->plan;
  void *values[plan->count + 1];
  for (size_t i = 0; i < plan->count; i++)
    values[i] = (void *)&request->words[plan->slots[i].word];
  values[plan->count] = NULL;
  struct engine_launch launch = {
      .kernel = launcher->kernel,
      .group_memory = request->group_memory,
      .count = plan->count,
      .values = values,
      .sizes = plan->sizes,
      .types = plan->types,
  };
  memcpy(launch.groups, request->groups, sizeof launch.groups);
  memcpy(launch.group_size, request->group_size, sizeof launch.group_size);
  const struct engine_native native = {.launch = (__typeof__(native.launch))launcher->launch};
  return native.launch(launcher->state, (void *)stream, &launch);
}

static int submit_without_gil(const struct request *request, uintptr_t stream) {
  PyThreadState *thread = PyEval_SaveThread();
  const int status = submit(request, stream);
  PyEval_RestoreThread(thread);
  return status;
}

const struct request *launcher_replay(const char *records, size_t size, uintptr_t stream,
                                      int *status) {
  for (const char *at = records; at < records + size; at += size_of((const void *)at))
    if ((*status = submit((const void *)at, stream))) return (const void *)at;
  return NULL;
}

static bool is_open(PyObject *resource) {
  PyObject *closed = attribute(resource, names.closed);
  return closed && !PyObject_IsTrue(closed);
}

/* Returns the resource's users, or null. No other thread runs between the look and the hold. */
static PyObject *hold(PyObject *resource, PyObject *user) {
  PyObject *users = is_open(resource) ? attribute(resource, names.users) : NULL;
  return users && !PySet_Add(users, user) ? users : NULL;
}

/* The last user of a closed resource releases it. Of several errors, the first is kept. */
static void let_go(PyObject *resource, PyObject *users, PyObject *user) {
  PySet_Discard(users, user);
  if (is_open(resource)) return;
  PyObject *type, *error, *trace;
  PyErr_Fetch(&type, &error, &trace);
  Py_DecRef(PyObject_CallMethod(resource, "release_if_unused", NULL));
  if (type) PyErr_Restore(type, error, trace);
}

static enum outcome launch_and_wait(const struct call *call, int *status) {
  const struct launcher *launcher = call->request.launcher;
  const size_t count = call->count + 2;
  PyObject *resources[count], *users[count];
  resources[0] = launcher->context, resources[1] = launcher->module;
  memcpy(resources + 2, call->memory, call->count * sizeof *resources);
  PyObject *user = PyType_GenericAlloc(&PyBaseObject_Type, 0);
  size_t held = 0;
  while (user && held < count && (users[held] = hold(resources[held], user)))
    held++;
  const enum outcome outcome = held == count ? LAUNCHED : FOR_PYTHON;
  if (outcome == LAUNCHED) *status = submit_without_gil(&call->request, 0);
  while (held--)
    let_go(resources[held], users[held], user);
  Py_DecRef(user);
  return outcome;
}

/* Closing the device or what the batch holds ends the batch, so neither needs another look. */
static bool hold_for_batch(const struct lane *lane, PyObject *resource) {
  if (PySet_Contains(lane->held, resource) == 1) return true;
  return hold(resource, lane->batch) && !PySet_Add(lane->held, resource);
}

static enum outcome join_batch(const struct call *call, int *status) {
  const struct request *request = &call->request;
  const struct launcher *launcher = request->launcher;
  PyObject *address = attribute(call->queue, names.lane);
  struct lane *lane = address ? PyLong_AsVoidPtr(address) : NULL;
  if (!lane || lane->context != launcher->context || lane->busy) return FOR_PYTHON;
  if (!lane->batch || (!lane->stream && lane->used + size_of(request) > lane->capacity))
    return NEEDS_BATCH;
  if (!hold_for_batch(lane, launcher->module) || PySet_Add(lane->owners, launcher->owner))
    return FOR_PYTHON;
  for (size_t i = 0; i < call->count; i++)
    if (!hold_for_batch(lane, call->memory[i])) return FOR_PYTHON;
  if (lane->stream) {
    lane->busy = true;
    *status = submit_without_gil(request, lane->stream);
    lane->busy = false;
  } else {
    memcpy(lane->records + lane->used, request, size_of(request));
    lane->used += size_of(request);
  }
  lane->count += !*status;
  return LAUNCHED;
}

static PyObject *call_method(PyObject *method, PyObject *const *arguments, ssize_t count,
                             PyObject *keywords) {
  PyObject *positional = PyTuple_New(count), *named = PyDict_New();
  bool is_ready = positional && named;
  for (ssize_t i = 0; is_ready && i < count; i++) {
    Py_IncRef(arguments[i]);
    PyTuple_SetItem(positional, i, arguments[i]);
  }
  for (ssize_t i = 0; is_ready && keywords && i < PyTuple_Size(keywords); i++)
    is_ready = !PyDict_SetItem(named, PyTuple_GetItem(keywords, i), arguments[count + i]);
  PyObject *result = is_ready ? PyObject_Call(method, positional, named) : NULL;
  Py_DecRef(positional), Py_DecRef(named);
  return result;
}

static PyObject *launch(PyObject *self, PyObject *const *arguments, ssize_t count,
                        PyObject *keywords) {
  const struct launcher *launcher = PyLong_AsVoidPtr(PyTuple_GetItem(self, 0));
  if (launcher->forks != forks || engine_has_option(launcher->engine, ENGINE_SEE_WORK))
    return call_method(launcher->method, arguments, count, keywords);
  struct call call;
  enum outcome outcome = FOR_PYTHON;
  int status = 0;
  if (read_call(launcher, arguments, count, keywords, &call))
    outcome = call.queue ? join_batch(&call, &status) : launch_and_wait(&call, &status);
  else
    PyErr_Clear(); /* Python meets the same fault, and words it. */
  if (outcome == NEEDS_BATCH) {
    Py_DecRef(PyObject_CallMethod(launcher->owner, "open_batch", "(O)", call.queue));
    if (!PyErr_Occurred()) outcome = join_batch(&call, &status);
  }
  while (call.count)
    Py_DecRef(call.memory[--call.count]);
  if (PyErr_Occurred()) return NULL;
  if (outcome != LAUNCHED) return call_method(launcher->method, arguments, count, keywords);
  if (status)
    return PyObject_CallMethod(launcher->owner, "report", "iKO", status,
                               (unsigned long long)(uintptr_t)&call.request,
                               call.queue ? call.queue : NONE);
  Py_IncRef(NONE);
  return NONE;
}

PyObject *launcher_function(PyObject *self) {
  static PyMethodDef definition = {
      "launch",
      (PyObject * (*)(PyObject *, PyObject *))(void (*)(void))launch,
      METH_FASTCALL | METH_KEYWORDS,
      "launch($self, /, *arguments, groups=None, group_size=None, queue=None, group_memory=0)\n"
      "--\n\nRun the kernel and wait for it, or put it on `queue`. See `Kernel.launch`.",
  };
  if (!names.value) {
#define NAME(text) PyUnicode_InternFromString(text)
    const struct names made = {
        .groups = NAME("groups"),
        .group_size = NAME("group_size"),
        .queue = NAME("queue"),
        .group_memory = NAME("group_memory"),
        .address = NAME("address"),
        .begin = NAME("begin"),
        .closed = NAME("closed"),
        .context = NAME("_context"),
        .dtype = NAME("dtype"),
        .lane = NAME("_lane"),
        .memory = NAME("_memory"),
        .offset = NAME("offset"),
        .users = NAME("users"),
        .value = NAME("value"),
    };
    if (PyErr_Occurred()) return NULL;
    names = made;
    pthread_atfork(NULL, NULL, note_fork);
  }
  ((struct launcher *)PyLong_AsVoidPtr(PyTuple_GetItem(self, 0)))->forks = forks;
  return PyCMethod_New(&definition, self, NULL, NULL);
}

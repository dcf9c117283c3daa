/* Reads a call's keywords, and turns its arguments into words by the first plan that fits. */
#include <math.h>
#include <string.h>

#include "internal.h"

/* The stable ABI fixes an object's head: its count of references, then its type. */
static const void *type_of(PyObject *object) { return ((const void **)object)[1]; }

static bool read_integer(PyObject *object, int64_t least, int64_t most, int64_t *number) {
  if (!object) return false;
  *number = PyLong_AsLongLong(object);
  return !(*number == -1 && PyErr_Occurred()) && least <= *number && *number <= most;
}

static bool read_size(PyObject *object, int64_t least, int64_t *size) {
  return type_of(object) == &PyLong_Type && read_integer(object, least, UINT32_MAX, size);
}

static bool read_extent(PyObject *object, uint32_t extent[3]) {
  if (object == NONE) return true;
  const bool is_tuple = type_of(object) == &PyTuple_Type;
  const ssize_t count = is_tuple ? PyTuple_Size(object) : 1;
  int64_t size, product = 1;
  for (ssize_t i = 0; i < count; i++) {
    if (i == 3 || !read_size(is_tuple ? PyTuple_GetItem(object, i) : object, 1, &size) ||
        __builtin_mul_overflow(product, size, &product))
      return false;
    extent[i] = size;
  }
  return count;
}

static bool read_keyword(PyObject *name, PyObject *value, struct call *call) {
  struct request *request = &call->request;
  if (name == names.groups) return read_extent(value, request->groups);
  if (name == names.group_size) return read_extent(value, request->group_size);
  if (name == names.queue) {
    call->queue = value == NONE ? NULL : value;
    return value == NONE || type_of(value) == request->launcher->queue_type;
  }
  int64_t bytes;
  if (name != names.group_memory || !read_size(value, 0, &bytes)) return false;
  request->group_memory = bytes;
  return !bytes || request->launcher->takes_group_memory;
}

/* Programs often spell a record's dtype anew for each value. */
static bool has_dtype(PyObject *argument, const struct slot *slot) {
  if (slot->kind != SLOT_BYTES) return attribute(argument, names.dtype) == slot->dtype;
  PyObject *dtype = PyObject_GetAttr(argument, names.dtype);
  const bool is_equal = dtype && PyObject_RichCompareBool(dtype, slot->dtype, Py_EQ) > 0;
  Py_DecRef(dtype);
  return is_equal;
}

static bool fits(const struct plan *plan, PyObject *const *arguments, size_t count) {
  if (plan->count != count) return false;
  for (size_t i = 0; i < count; i++) {
    const struct slot *slot = &plan->slots[i];
    if (type_of(arguments[i]) != slot->type) return false;
    if (slot->dtype && !has_dtype(arguments[i], slot)) return false;
  }
  return true;
}

static bool read_number(const struct slot *slot, PyObject *object, uint64_t *word) {
  if (slot->kind == SLOT_INTEGER)
    return read_integer(object, slot->least, slot->most, (int64_t *)word);
  const double wide = PyFloat_AsDouble(object);
  if (wide == -1 && PyErr_Occurred()) return false;
  if (slot->kind == SLOT_DOUBLE) return memcpy(word, &wide, sizeof wide);
  const float narrow = wide;
  memcpy(word, &narrow, sizeof narrow);
  return !isinf(narrow) || isinf(wide);
}

/* Adds an integer attribute to an address. */
static bool add(uint64_t *address, PyObject *object, PyObject *name) {
  int64_t number;
  if (!read_integer(attribute(object, name), INT64_MIN, INT64_MAX, &number)) return false;
  *address += number;
  return true;
}

static bool note_memory(struct call *call, PyObject *memory) {
  if (memory) Py_IncRef(call->memory[call->count++] = memory);
  return memory;
}

static PyObject *mapping_of(const struct launcher *launcher, PyObject *object) {
  PyObject *id = PyLong_FromVoidPtr(object);
  PyObject *entry = id ? PyDict_GetItem(launcher->mapped, id) : NULL;
  Py_DecRef(id);
  return entry;
}

static bool read_bytes(PyObject *object, size_t size, uint64_t *words) {
  PyObject *bytes = PyObject_Bytes(object);
  const bool is_read = bytes && (size_t)PyBytes_Size(bytes) == size;
  if (is_read) memcpy(words, PyBytes_AsString(bytes), size);
  Py_DecRef(bytes);
  return is_read;
}

static bool read_argument(const struct slot *slot, size_t size, PyObject *argument,
                          struct call *call) {
  const struct launcher *launcher = call->request.launcher;
  uint64_t *word = &call->request.words[slot->word];
  *word = 0;
  switch (slot->kind) {
  case SLOT_NULL: return true;
  case SLOT_BUFFER:
    return attribute(argument, names.context) == launcher->context &&
           note_memory(call, attribute(argument, names.memory)) &&
           add(word, argument, names.address);
  case SLOT_MAPPED: {
    PyObject *entry = mapping_of(launcher, argument);
    return note_memory(call, entry) && add(word, entry, names.begin) &&
           add(word, entry, names.offset);
  }
  case SLOT_BYTES: /* A mapped structure of a pointer's size may stand for its address. */
    return !(size == sizeof *word && mapping_of(launcher, argument)) &&
           read_bytes(argument, size, word);
  default: {
    if (!slot->boxed) return read_number(slot, argument, word);
    PyObject *value = PyObject_GetAttr(argument, names.value);
    const bool is_read = value && read_number(slot, value, word);
    Py_DecRef(value);
    return is_read;
  }
  }
}

bool read_call(const struct launcher *launcher, PyObject *const *arguments, size_t count,
               PyObject *keywords, struct call *call) {
  struct request *request = &call->request;
  call->queue = NULL, call->count = 0;
  request->launcher = launcher, request->group_memory = 0;
  for (int axis = 0; axis < 3; axis++)
    request->groups[axis] = request->group_size[axis] = 1;
  for (ssize_t i = keywords ? PyTuple_Size(keywords) : 0; i--;)
    if (!read_keyword(PyTuple_GetItem(keywords, i), arguments[count + i], call)) return false;
  const struct plan *plan = launcher->plans;
  while (plan && !fits(plan, arguments, count))
    plan = PyErr_Occurred() ? NULL : plan->next;
  for (size_t i = 0; plan && i < count; i++)
    if (!read_argument(&plan->slots[i], plan->sizes[i], arguments[i], call)) return false;
  return (request->plan = plan);
}

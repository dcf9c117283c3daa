/* What the launcher uses of CPython's stable ABI. Declaring it here lets one wheel serve every
 * Python, and lets it be built where Python's headers are not installed. */
#pragma once
#include <sys/types.h>

typedef struct _object PyObject;
typedef struct _typeobject PyTypeObject;
typedef struct _ts PyThreadState;

#ifndef Py_PYTHON_H /* A test compiles these declarations after the real ones. */
typedef struct {
  const char *name;
  PyObject *(*function)(PyObject *, PyObject *);
  int flags;
  const char *doc;
} PyMethodDef;
enum { METH_KEYWORDS = 0x2, METH_FASTCALL = 0x80, Py_EQ = 2 };
#endif

extern PyObject _Py_NoneStruct;
extern PyTypeObject PyBaseObject_Type, PyLong_Type, PyTuple_Type;

void Py_IncRef(PyObject *);
void Py_DecRef(PyObject *);
char *PyBytes_AsString(PyObject *);
ssize_t PyBytes_Size(PyObject *);
PyObject *PyCMethod_New(PyMethodDef *, PyObject *, PyObject *, PyTypeObject *);
PyObject *PyDict_GetItem(PyObject *, PyObject *);
PyObject *PyDict_New(void);
int PyDict_SetItem(PyObject *, PyObject *, PyObject *);
void PyErr_Clear(void);
void PyErr_Fetch(PyObject **, PyObject **, PyObject **);
PyObject *PyErr_Occurred(void);
void PyErr_Restore(PyObject *, PyObject *, PyObject *);
void PyEval_RestoreThread(PyThreadState *);
PyThreadState *PyEval_SaveThread(void);
double PyFloat_AsDouble(PyObject *);
long long PyLong_AsLongLong(PyObject *);
void *PyLong_AsVoidPtr(PyObject *);
PyObject *PyLong_FromVoidPtr(void *);
PyObject *PyObject_Bytes(PyObject *);
PyObject *PyObject_Call(PyObject *, PyObject *, PyObject *);
PyObject *PyObject_CallMethod(PyObject *, const char *, const char *, ...);
PyObject *PyObject_GetAttr(PyObject *, PyObject *);
int PyObject_IsTrue(PyObject *);
int PyObject_RichCompareBool(PyObject *, PyObject *, int);
int PySet_Add(PyObject *, PyObject *);
int PySet_Contains(PyObject *, PyObject *);
int PySet_Discard(PyObject *, PyObject *);
PyObject *PyTuple_GetItem(PyObject *, ssize_t);
PyObject *PyTuple_New(ssize_t);
int PyTuple_SetItem(PyObject *, ssize_t, PyObject *);
ssize_t PyTuple_Size(PyObject *);
PyObject *PyType_GenericAlloc(PyTypeObject *, ssize_t);
PyObject *PyUnicode_InternFromString(const char *);

/* The few functions of CPython's stable ABI that we call, found in the job at run time. */
#ifndef GMD_INJECTOR_ALLOCATORS_CUPY_PYTHON_API_H
#define GMD_INJECTOR_ALLOCATORS_CUPY_PYTHON_API_H

#include <stdbool.h>

typedef struct gmd_py_object gmd_py_object;

/* PyMethodDef. */
struct gmd_py_method {
    const char *name;
    gmd_py_object *(*call)(gmd_py_object *self, gmd_py_object *argument);
    int flags;
    const char *doc;
};

#define GMD_PY_METH_NOARGS 4
#define GMD_PY_METH_O 8
#define GMD_PY_EQ 2

#define GMD_PYTHON_FUNCTIONS(X)                                                                    \
    X(int, Py_IsInitialized, void)                                                                 \
    X(int, Py_AddPendingCall, int (*)(void *), void *)                                             \
    X(int, PyGILState_Ensure, void)                                                                \
    X(void, PyGILState_Release, int)                                                               \
    X(void *, PyEval_SaveThread, void)                                                             \
    X(void, PyEval_RestoreThread, void *)                                                          \
    X(gmd_py_object *, PySys_GetObject, const char *)                                              \
    X(gmd_py_object *, PyModule_GetDict, gmd_py_object *)                                          \
    X(gmd_py_object *, PyDict_GetItemString, gmd_py_object *, const char *)                        \
    X(gmd_py_object *, PyDict_Values, gmd_py_object *)                                             \
    X(gmd_py_object *, PyTuple_GetItem, gmd_py_object *, long)                                     \
    X(gmd_py_object *, PyList_GetItem, gmd_py_object *, long)                                      \
    X(gmd_py_object *, PyObject_GetAttrString, gmd_py_object *, const char *)                      \
    X(int, PyObject_SetAttrString, gmd_py_object *, const char *, gmd_py_object *)                 \
    X(gmd_py_object *, PyObject_CallFunctionObjArgs, gmd_py_object *, ...)                         \
    X(int, PyObject_RichCompareBool, gmd_py_object *, gmd_py_object *, int)                        \
    X(int, PyObject_IsTrue, gmd_py_object *)                                                       \
    X(gmd_py_object *, PyCFunction_NewEx, struct gmd_py_method *, gmd_py_object *, void *)         \
    X(gmd_py_object *, PyCapsule_New, void *, const char *, void (*)(gmd_py_object *))             \
    X(void *, PyCapsule_GetPointer, gmd_py_object *, const char *)                                 \
    X(gmd_py_object *, Py_BuildValue, const char *, ...)                                           \
    X(long long, PyLong_AsLongLong, gmd_py_object *)                                               \
    X(int, PyErr_ExceptionMatches, gmd_py_object *)                                                \
    X(void, PyErr_Fetch, gmd_py_object **, gmd_py_object **, gmd_py_object **)                     \
    X(void, PyErr_Restore, gmd_py_object *, gmd_py_object *, gmd_py_object *)                      \
    X(void, PyErr_Clear, void)                                                                     \
    X(void, Py_DecRef, gmd_py_object *)

#define GMD_PYTHON_POINTER(result, name, ...) result (*(name))(__VA_ARGS__);

struct gmd_cpython {
    GMD_PYTHON_FUNCTIONS(GMD_PYTHON_POINTER)
    gmd_py_object **PyExc_MemoryError;
};

extern struct gmd_cpython gmd_cpython;

/* Takes the loader's lock. False if the process has no CPython among its global symbols. */
bool gmd_cpython_init(void);

/*
 * The rest need the GIL, take NULL for an object that could not be had, and leave no exception set.
 * This one imports nothing and runs no code: it borrows from a module that the job has, or is NULL.
 */
gmd_py_object *gmd_cpython_global(const char *module, const char *name);

/* These two return a new reference or NULL. The argument is NULL if there is none. */
gmd_py_object *gmd_cpython_get(gmd_py_object *object, const char *name);
gmd_py_object *gmd_cpython_call(gmd_py_object *function, gmd_py_object *argument);

/* Drops the reference. Returns -1 for what is no number. */
long long gmd_cpython_take_number(gmd_py_object *number);

#endif

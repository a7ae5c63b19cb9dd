/* The few functions of CPython's stable ABI that we call, found in the job at run time. */
#ifndef GMD_INJECTOR_ALLOCATORS_TORCH_PYTHON_API_H
#define GMD_INJECTOR_ALLOCATORS_TORCH_PYTHON_API_H

#include <stdbool.h>
#include <sys/types.h>

typedef struct gmd_py_object gmd_py_object;

/* PyMethodDef. */
struct gmd_py_method {
    const char *name;
    gmd_py_object *(*call)(gmd_py_object *self, gmd_py_object *arguments);
    int flags;
    const char *doc;
};

#define GMD_PY_METH_VARARGS 1
#define GMD_PY_FILE_INPUT 257

#define GMD_PYTHON_FUNCTIONS(X)                                                                    \
    X(int, Py_IsInitialized, void)                                                                 \
    X(int, Py_AddPendingCall, int (*)(void *), void *)                                             \
    X(int, PyGILState_Ensure, void)                                                                \
    X(void, PyGILState_Release, int)                                                               \
    X(void *, PyEval_SaveThread, void)                                                             \
    X(void, PyEval_RestoreThread, void *)                                                          \
    X(gmd_py_object *, Py_CompileString, const char *, const char *, int)                          \
    X(gmd_py_object *, PyEval_EvalCode, gmd_py_object *, gmd_py_object *, gmd_py_object *)         \
    X(gmd_py_object *, PyImport_ImportModule, const char *)                                        \
    X(gmd_py_object *, PyDict_GetItemString, gmd_py_object *, const char *)                        \
    X(int, PyDict_SetItemString, gmd_py_object *, const char *, gmd_py_object *)                   \
    X(gmd_py_object *, PyCFunction_NewEx, struct gmd_py_method *, void *, void *)                  \
    X(gmd_py_object *, PyObject_CallFunction, gmd_py_object *, const char *, ...)                  \
    X(gmd_py_object *, Py_BuildValue, const char *, ...)                                           \
    X(int, PyArg_ParseTuple, gmd_py_object *, const char *, ...)                                   \
    X(int, PyBytes_AsStringAndSize, gmd_py_object *, char **, ssize_t *)                           \
    X(double, PyFloat_AsDouble, gmd_py_object *)                                                   \
    X(int, PyErr_ExceptionMatches, gmd_py_object *)                                                \
    X(void, PyErr_Clear, void)                                                                     \
    X(void, Py_DecRef, gmd_py_object *)

#define GMD_PYTHON_POINTER(result, name, ...) result (*(name))(__VA_ARGS__);

struct gmd_python_api {
    GMD_PYTHON_FUNCTIONS(GMD_PYTHON_POINTER)
    gmd_py_object **PyExc_Exception;
};

extern struct gmd_python_api gmd_py;

/* False if the process has no CPython among its global symbols. */
bool gmd_python_api_init(void);

#endif

#include "injector/allocators/cupy/python_api.h"

#include <dlfcn.h>
#include <string.h>

struct gmd_cpython gmd_cpython;

static bool find(void *out, const char *name)
{
    void *address = dlsym(RTLD_DEFAULT, name);
    memcpy(out, (void *)&address, sizeof(address));
    return address != NULL;
}

#define FIND(result, name, ...) &&find((void *)&gmd_cpython.name, #name)

bool gmd_cpython_init(void)
{
    return find((void *)&gmd_cpython.PyExc_MemoryError, "PyExc_MemoryError")
        GMD_PYTHON_FUNCTIONS(FIND);
}

static gmd_py_object *clear_error(gmd_py_object *result)
{
    if (!result)
        gmd_cpython.PyErr_Clear();
    return result;
}

gmd_py_object *gmd_cpython_global(const char *module, const char *name)
{
    gmd_py_object *modules = gmd_cpython.PySys_GetObject("modules");
    gmd_py_object *found = modules ? gmd_cpython.PyDict_GetItemString(modules, module) : NULL;
    gmd_py_object *members = found ? gmd_cpython.PyModule_GetDict(found) : NULL;

    return clear_error(members ? gmd_cpython.PyDict_GetItemString(members, name) : NULL);
}

gmd_py_object *gmd_cpython_get(gmd_py_object *object, const char *name)
{
    return clear_error(object ? gmd_cpython.PyObject_GetAttrString(object, name) : NULL);
}

gmd_py_object *gmd_cpython_call(gmd_py_object *function, gmd_py_object *argument)
{
    return clear_error(function ? gmd_cpython.PyObject_CallFunctionObjArgs(function, argument, NULL)
                                : NULL);
}

long long gmd_cpython_take_number(gmd_py_object *number)
{
    long long value = number ? gmd_cpython.PyLong_AsLongLong(number) : -1;

    if (value < 0)
        gmd_cpython.PyErr_Clear();
    gmd_cpython.Py_DecRef(number);
    return value < 0 ? -1 : value;
}

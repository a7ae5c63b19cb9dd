#include "injector/allocators/torch/python_api.h"

#include <dlfcn.h>
#include <string.h>

struct gmd_python_api gmd_py;

static bool find(void *out, const char *name)
{
    void *address = dlsym(RTLD_DEFAULT, name);
    memcpy(out, (void *)&address, sizeof(address));
    return address != NULL;
}

#define FIND(result, name, ...) has_all &= find((void *)&gmd_py.name, #name);

bool gmd_python_api_init(void)
{
    bool has_all = find((void *)&gmd_py.PyExc_Exception, "PyExc_Exception");

    GMD_PYTHON_FUNCTIONS(FIND)
    return has_all;
}

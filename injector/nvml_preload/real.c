/* The way past our own functions, to the real ones. */
#include <dlfcn.h>
#include <stddef.h>

#include "common/common.h"
#include "injector/nvml_preload/nvml_preload.h"

gmd_dlsym_fn *gmd_preload_dlsym(void)
{
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
    static gmd_dlsym_fn *_Atomic found;

    for (size_t i = 0; !found && i < GMD_COUNT(versions); i++)
        found = (gmd_dlsym_fn *)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    return found;
}

void *gmd_preload_real(const char *name)
{
    /* Each time, since the program may have closed it and opened it again. */
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *function = library ? gmd_preload_dlsym()(library, name) : NULL;

    if (library)
        dlclose(library);
    if (!function)
        dlerror();
    return function;
}

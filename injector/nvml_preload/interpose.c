/* nvidia-smi and pynvml look NVML's functions up in its own handle, which no preload is part of. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>

#include "common/array.h"
#include "injector/nvml_preload/nvml.h"

typedef void *dlsym_fn(void *handle, const char *name);

static dlsym_fn *real_dlsym(void)
{
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
    static dlsym_fn *_Atomic found;

    for (size_t i = 0; !found && i < GMD_COUNT(versions); i++)
        found = (dlsym_fn *)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    return found;
}

void *gmd_preload_real(const char *name)
{
    /* Each time, since the program may have closed it and opened it again. */
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *function = library ? real_dlsym()(library, name) : NULL;

    if (library)
        dlclose(library);
    if (!function)
        dlerror();
    return function;
}

static void *replacement(const char *name)
{
    if (strcmp(name, "nvmlDeviceGetMemoryInfo") == 0)
        return (void *)nvmlDeviceGetMemoryInfo;
    if (strcmp(name, "nvmlDeviceGetMemoryInfo_v2") == 0)
        return (void *)nvmlDeviceGetMemoryInfo_v2;
    return NULL;
}

__attribute__((visibility("default"))) void *dlsym(void *restrict handle, const char *restrict name)
{
    dlsym_fn *real = real_dlsym();
    void *ours = handle == RTLD_NEXT ? NULL : replacement(name);

    if (ours) {
        /* Finding our own does not mean that NVML is loaded, which the caller may be testing. */
        void *found = real(handle, name);
        if (found == ours && !gmd_preload_real(name))
            found = real(RTLD_NEXT, name); /* For dlerror's text, which ctypes relies on. */
        return found ? ours : NULL;
    }
    /* A tail call: glibc reads RTLD_NEXT and RTLD_DEFAULT relative to the return address. */
    return real(handle, name);
}

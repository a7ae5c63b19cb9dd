/* nvidia-smi and pynvml look NVML's functions up in its own handle, which no preload is part of. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>

#include "injector/nvml_preload/nvml_preload.h"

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
    gmd_dlsym_fn *real = gmd_preload_dlsym();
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

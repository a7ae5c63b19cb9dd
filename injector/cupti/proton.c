#include "injector/cupti/proton.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/common.h"
#include "cuda/cupti.h"
#include "injector/base/base.h"

#define VARIABLE "TRITON_CUPTI_LIB_PATH"

/* setenv may free the array that another thread's getenv is reading; this leaves it be. */
static bool add_to_environment(char *entry)
{
    static char **grown; /* Reachable for good, whatever the job does to environ next. */
    char **old = __atomic_load_n(&environ, __ATOMIC_ACQUIRE);
    size_t n_entries = 0;

    while (old && old[n_entries])
        n_entries++;
    grown = calloc(n_entries + 2, sizeof(*grown));
    if (!grown)
        return false;
    for (size_t i = 0; i < n_entries; i++)
        grown[i] = old[i];
    grown[n_entries] = entry;
    return __atomic_compare_exchange_n(&environ, &old, grown, false, __ATOMIC_RELEASE,
                                       __ATOMIC_RELAXED);
}

static const char *loaded_soname(void)
{
    static const char *const sonames[] = {"libcupti.so.13", "libcupti.so.12"};

    for (size_t i = 0; i < GMD_COUNT(sonames); i++)
        if (dlopen(sonames[i], RTLD_LAZY | RTLD_NOLOAD) == gmd_cupti.library)
            return sonames[i];
    return NULL;
}

void gmd_proton_invite(void)
{
    if (getenv(VARIABLE) || !gmd_host.own_folder || !dlsym(RTLD_DEFAULT, "Py_IsInitialized"))
        return;

    const char *soname = loaded_soname();
    char *entry;
    if (!soname || asprintf(&entry, VARIABLE "=%s/gpumemd/cupti-%s", gmd_host.own_folder,
                            strrchr(soname, '.') + 1) < 0)
        return;
    if (access(strchr(entry, '=') + 1, X_OK) < 0 || !add_to_environment(entry))
        free(entry);
}

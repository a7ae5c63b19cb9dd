#include "injector/kernels/functions.h"

#include <pthread.h>
#include <stdatomic.h>

#include "common/common.h"
#include "common/map.h"
#include "cuda/cuda.h"
#include "injector/base/dictionary.h"
#include "injector/base/gpus.h"
#include "injector/kernels/rows.h"

#define MAX_FUNCTIONS 262144U

struct function {
    bool is_kernel;
    uint32_t given_name; /* Only where the driver cannot be asked. */
    uint64_t generation; /* In which code was read; 0 if never. */
    struct gmd_code code;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gmd_map functions = GMD_MAP_INIT(struct function);
static _Atomic uint64_t generation = 1;

static struct function find(const void *handle)
{
    pthread_mutex_lock(&lock);
    const struct function *known = gmd_map_find(&functions, (uintptr_t)handle);
    struct function function = known ? *known : (struct function){0};
    pthread_mutex_unlock(&lock);
    return function;
}

static void keep(const void *handle, struct function function)
{
    pthread_mutex_lock(&lock);
    if (functions.n_entries >= MAX_FUNCTIONS)
        gmd_map_deinit(&functions);
    struct function *known = gmd_map_put(&functions, (uintptr_t)handle);
    if (known)
        *known = function;
    pthread_mutex_unlock(&lock);
}

/* Drivers before CUDA 12.3 have neither call. */
static bool can_ask_names(void)
{
    return gmd_driver.cuFuncGetName && gmd_driver.cuKernelGetName;
}

void gmd_functions_note(const void *handle, bool is_kernel, const char *name)
{
    if (gmd_rows_are_kept())
        keep(handle, (struct function){
                         .is_kernel = is_kernel,
                         .given_name = name && !can_ask_names() ? gmd_dictionary_text(name) : 0});
}

void gmd_functions_note_instance(const void *function, const void *kernel)
{
    if (gmd_rows_are_kept())
        keep(function, (struct function){.given_name = find(kernel).given_name});
}

void gmd_functions_forget_names(void)
{
    generation++;
}

static const char *ask_name(void *handle, bool is_kernel)
{
    const char *name = NULL;
    CUresult result = is_kernel ? gmd_driver.cuKernelGetName(&name, handle)
                                : gmd_driver.cuFuncGetName(&name, handle);
    return result == CUDA_SUCCESS ? name : NULL;
}

static void ask(struct function *function, void *handle, uint32_t gpu)
{
    const CUfunction_attribute local_size = CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES;
    const char *name = can_ask_names() ? ask_name(handle, function->is_kernel) : NULL;
    int local_bytes = 0;

    if (can_ask_names() && !name && (name = ask_name(handle, !function->is_kernel)))
        function->is_kernel = !function->is_kernel;
    if (function->is_kernel)
        gmd_driver.cuKernelGetAttribute(&local_bytes, local_size, handle,
                                        gmd_gpus_get(gpu)->ordinal);
    else
        gmd_driver.cuFuncGetAttribute(&local_bytes, local_size, handle);

    function->code = (struct gmd_code){.name = function->given_name
                                                   ? function->given_name
                                                   : gmd_dictionary_text(name ? name : "(unnamed)"),
                                       .local_bytes_per_thread = (uint32_t)GMD_MAX(local_bytes, 0)};
}

struct gmd_code gmd_functions_describe(void *handle, uint32_t gpu)
{
    uint64_t now = generation;
    struct function function = find(handle);
    CUstreamCaptureMode mode;

    if (function.generation == now)
        return function.code;
    if (!gmd_driver_relax(&mode))
        return (struct gmd_code){0};
    ask(&function, handle, gpu);
    gmd_driver_unrelax(mode);
    function.generation = now;
    keep(handle, function);
    return function.code;
}

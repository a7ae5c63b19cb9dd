/*
 * Calls that load code, or name it. With lazy loading, the default, most code reaches the GPU when
 * a function is first looked up or launched.
 */
#include <string.h>

#include "common/map.h"
#include "injector/calls/call.h"
#include "injector/calls/seen.h"
#include "injector/kernels/functions.h"
#include "injector/queries/owner.h"

static void before_load(struct gmd_call *call)
{
    gmd_load_begin(&call->load, NULL, true);
}

static void before_unload(struct gmd_call *call)
{
    gmd_seen_forget(GMD_HANDLE_CODE);
    gmd_functions_forget_names();
    gmd_load_begin(&call->load, NULL, true);
}

static void after_unload(struct gmd_call *call)
{
    (void)call;
    gmd_loads_note_release(true);
}

/* Libraries repeat a look-up for each launch, and only the first can load anything. */
static void measure_if_new(struct gmd_call *call, const void *handle, const char *name)
{
    uint64_t key = gmd_seen_key(GMD_HANDLE_CODE, handle, gmd_current_context());

    gmd_call_measure_first_use(call, name ? gmd_hash(name, strlen(name), key) : key, NULL, true);
}

static void before_module_function(struct gmd_call *call)
{
    const cuModuleGetFunction_params *params = call->params;
    measure_if_new(call, params->hmod, params->name);
}

static void after_module_function(struct gmd_call *call)
{
    const cuModuleGetFunction_params *params = call->params;
    if (call->first_use && call->result == CUDA_SUCCESS)
        gmd_functions_note(*params->hfunc, false, params->name);
}

static void after_library_kernel(struct gmd_call *call)
{
    const cuLibraryGetKernel_params *params = call->params;
    if (call->result == CUDA_SUCCESS)
        gmd_functions_note(*params->pKernel, true, params->name);
}

static void after_library_kernels(struct gmd_call *call)
{
    /* cuLibraryEnumerateKernels, which older headers lack. */
    const struct {
        CUkernel *kernels;
        unsigned n_kernels;
        CUlibrary library;
    } *params = call->params;
    unsigned n_written = 0;

    if (call->result == CUDA_SUCCESS && gmd_driver.cuLibraryGetKernelCount)
        gmd_driver.cuLibraryGetKernelCount(&n_written, params->library);
    for (unsigned i = 0; i < n_written && i < params->n_kernels; i++)
        gmd_functions_note(params->kernels[i], true, NULL);
}

static void before_kernel_function(struct gmd_call *call)
{
    measure_if_new(call, ((const cuKernelGetFunction_params *)call->params)->kernel, NULL);
}

static void after_kernel_function(struct gmd_call *call)
{
    const cuKernelGetFunction_params *params = call->params;
    if (call->first_use && call->result == CUDA_SUCCESS)
        gmd_functions_note_instance(*params->pFunc, params->kernel);
}

static void before_library_module(struct gmd_call *call)
{
    measure_if_new(call, ((const cuLibraryGetModule_params *)call->params)->library, NULL);
}

/* cuLibraryGetManaged's arguments are the same. */
static void before_library_variable(struct gmd_call *call)
{
    measure_if_new(call, ((const cuLibraryGetGlobal_params *)call->params)->library, NULL);
}

static void before_function_load(struct gmd_call *call)
{
    measure_if_new(call, gmd_call_first_pointer(call), NULL);
}

const struct gmd_handler gmd_handler_code_load = {.before = before_load};
const struct gmd_handler gmd_handler_code_unload = {.before = before_unload, .after = after_unload};
const struct gmd_handler gmd_handler_module_function = {.before = before_module_function,
                                                        .after = after_module_function};
const struct gmd_handler gmd_handler_library_kernel = {.after = after_library_kernel};
const struct gmd_handler gmd_handler_library_kernels = {.after = after_library_kernels};
const struct gmd_handler gmd_handler_kernel_function = {.before = before_kernel_function,
                                                        .after = after_kernel_function};
const struct gmd_handler gmd_handler_library_module = {.before = before_library_module};
const struct gmd_handler gmd_handler_library_variable = {.before = before_library_variable};
const struct gmd_handler gmd_handler_function_load = {.before = before_function_load};

/* What collecting counters needs of CUPTI and the driver, found at run time. Any thread. */
#ifndef GMD_COUNTERS_COLLECTOR_PROFILER_API_H
#define GMD_COUNTERS_COLLECTOR_PROFILER_API_H

#include "counters/collector/cupti_abi.h"
#include "counters/metrics/catalogue.h"

#define GMD_ANOTHER_PROFILER                                                                       \
    "another profiler in this process needs CUPTI's counters; run the job without it"

#define GMD_RANGE_POINTER(name, symbol, type) CUptiResult (*(name))(struct gmd_range_##type *);

struct gmd_profiler_api {
    void *cupti; /* A dlopen handle; borrowed. */
    GMD_RANGE_FUNCTIONS(GMD_RANGE_POINTER)
    __typeof__(cuptiGetCallbackName) *name_callback;
    CUresult (*synchronize)(void);
    CUresult (*get_context)(CUcontext *out);
    CUresult (*get_memory)(size_t *free_bytes, size_t *total_bytes);
    CUresult (*destroy_event)(CUevent event);
    /* NULL before CUDA 12.3. */
    CUresult (*name_function)(const char **out, CUfunction function);
    CUresult (*name_kernel)(const char **out, CUkernel kernel);
};

/* After gmd_driver_init and gmd_cupti_init. Returns 0 or -ENOSYS. */
__attribute__((warn_unused_result)) int gmd_profiler_api_init(struct gmd_profiler_api *api,
                                                              struct gmd_error *error);

/* The mangled name of what a launch was given, which may be a library's CUkernel; or NULL. */
const char *gmd_profiler_api_name(const struct gmd_profiler_api *api, CUfunction function);

/* Returns 0, or -ENOTSUP if the device's counters would not be this process's alone. */
__attribute__((warn_unused_result)) int gmd_profiler_api_check_device(uint32_t device,
                                                                      struct gmd_error *error);

/*
 * Puts the cause and the cure of a failure into words; `step` completes "CUPTI could not". Returns
 * -EACCES, -EBUSY, -ENOTSUP, -ENOMEM or -EIO.
 */
int gmd_profiler_api_explain(CUptiResult result, const char *step, struct gmd_error *error);

#endif

/* The memory limit of the job that this process is part of, and its use. Any thread. */
#ifndef GMD_INJECTOR_NVML_PRELOAD_VIEW_H
#define GMD_INJECTOR_NVML_PRELOAD_VIEW_H

#include <stdbool.h>
#include <stdint.h>

struct gmd_limit_view {
    uint64_t limit_bytes; /* 0 for none. */
    uint64_t used_bytes;
    bool has_use; /* False if no daemon answered. */
};

/* ordinal is CUDA's and index is NVML's; each may be -1. It waits at most 0.5 s for the daemon. */
struct gmd_limit_view gmd_limit_view_take(const char *uuid, int ordinal, int index);

#endif

/* What a launch runs: a kernel, or a whole graph. */
#ifndef GMD_INJECTOR_KERNELS_CODE_H
#define GMD_INJECTOR_KERNELS_CODE_H

#include <stdint.h>

struct gmd_code {
    uint32_t name; /* Text id; 0 if there was no room for it. */
    uint32_t local_bytes_per_thread;
    uint32_t is_graph;
    int32_t n_graph_kernels; /* -1 if they could not be counted. */
};

#endif

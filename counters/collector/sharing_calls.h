/* The driver's calls that let another GPU, another process or a network card write memory. */
#ifndef GMD_COUNTERS_COLLECTOR_SHARING_CALLS_H
#define GMD_COUNTERS_COLLECTOR_SHARING_CALLS_H

#include <stdbool.h>

enum gmd_sharing_kind {
    GMD_SHARING_PLAIN,
    GMD_SHARING_BETWEEN_GPUS, /* Only in a process that has contexts on several. */
    GMD_SHARING_MANAGED,      /* The same, but also if the second context comes later. */
};

struct gmd_sharing_call {
    const char *prefix; /* Of its name, as each CUDA release adds variants. */
    /* NULL if it always shares. True also when it cannot tell. */
    bool (*test)(const void *params);
    enum gmd_sharing_kind kind;
};

/* NULL if the call shares nothing. */
const struct gmd_sharing_call *gmd_sharing_call_find(const char *name);

#endif

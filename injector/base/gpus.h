/* The GPUs that the process uses, each defined in the dictionary at first sight. Any thread. */
#ifndef GMD_INJECTOR_BASE_GPUS_H
#define GMD_INJECTOR_BASE_GPUS_H

#include <stdint.h>

struct gmd_gpu {
    int ordinal;
    uint64_t n_resident_threads; /* Local memory is reserved for each. 0 if unknown. */
};

/* Returns the id of the GPU with CUDA's ordinal, or 0. May call the driver: hold no lock. */
uint32_t gmd_gpus_id(int ordinal);

/* As gmd_gpus_id, but 0 for a GPU not yet seen, and never calls the driver. */
uint32_t gmd_gpus_known_id(int ordinal);

/* The highest id so far. */
uint32_t gmd_gpus_count(void);

/* id is from 1 to gmd_gpus_count(). */
const struct gmd_gpu *gmd_gpus_get(uint32_t id);

#endif

/* Which GPU an injector means by a GPU id or a site id. Zero means empty. */
#ifndef GMD_DAEMON_PROCESS_GPU_NAMES_H
#define GMD_DAEMON_PROCESS_GPU_NAMES_H

#include "common/nvml_abi.h"
#include "proto/report.pb-c.h"

struct gmd_gpu_names {
    char (*uuids)[GMD_NVML_UUID_BYTES]; /* By id - 1. */
    size_t n_gpus;
    size_t gpus_capacity;
    uint16_t *site_gpus; /* By id - 1. */
    size_t n_sites;
    size_t sites_capacity;
};

/* Takes note of a definition that the model has accepted. Returns 0 or -ENOMEM. */
__attribute__((warn_unused_result)) int gmd_gpu_names_learn(struct gmd_gpu_names *names,
                                                            const Gmd__Definition *definition);

/* They return NULL and 0 for none. */
const char *gmd_gpu_names_uuid(const struct gmd_gpu_names *names, uint32_t gpu);
uint32_t gmd_gpu_names_site_gpu(const struct gmd_gpu_names *names, uint32_t site);

void gmd_gpu_names_deinit(struct gmd_gpu_names *names);

#endif

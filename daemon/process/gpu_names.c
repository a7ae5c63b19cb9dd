#include "daemon/process/gpu_names.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/common.h"

int gmd_gpu_names_learn(struct gmd_gpu_names *names, const Gmd__Definition *definition)
{
    int r = 0;
    /* Any other id repeats a definition after a reconnect. */
    if (definition->body_case == GMD__DEFINITION__BODY_GPU && definition->id == names->n_gpus + 1) {
        r = gmd_array_reserve(&names->uuids, &names->gpus_capacity, definition->id,
                              sizeof(*names->uuids));
        if (r == 0)
            snprintf(names->uuids[names->n_gpus++], sizeof(*names->uuids), "%s",
                     definition->gpu->uuid);
    } else if (definition->body_case == GMD__DEFINITION__BODY_SITE &&
               definition->id == names->n_sites + 1) {
        r = gmd_array_reserve(&names->site_gpus, &names->sites_capacity, definition->id,
                              sizeof(*names->site_gpus));
        if (r == 0)
            names->site_gpus[names->n_sites++] = (uint16_t)definition->site->gpu;
    }
    return r;
}

const char *gmd_gpu_names_uuid(const struct gmd_gpu_names *names, uint32_t gpu)
{
    return gpu >= 1 && gpu <= names->n_gpus ? names->uuids[gpu - 1] : NULL;
}

uint32_t gmd_gpu_names_site_gpu(const struct gmd_gpu_names *names, uint32_t site)
{
    return site >= 1 && site <= names->n_sites ? names->site_gpus[site - 1] : 0;
}

void gmd_gpu_names_deinit(struct gmd_gpu_names *names)
{
    free(names->uuids);
    free(names->site_gpus);
    *names = (struct gmd_gpu_names){0};
}

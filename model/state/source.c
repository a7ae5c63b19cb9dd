#include "model/state/source.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int gmd_source_new(struct gmd_source **out)
{
    struct gmd_source *source = malloc(sizeof(*source));
    if (!source)
        return -ENOMEM;

    *source = (struct gmd_source){.keys = GMD_MAP_INIT(uint32_t), .peak.bytes = GMD_NO_FIGURE};
    *out = source;
    return 0;
}

void gmd_source_free(struct gmd_source *source)
{
    if (!source)
        return;

    for (size_t i = 0; i < source->n_gpus; i++) {
        free(source->gpus[i]->holders);
        free(source->gpus[i]);
    }
    free(source->gpus);
    free(source->gpu_errors);
    gmd_map_deinit(&source->keys);
    free(source);
}

const char *gmd_source_holders_doubt(const struct gmd_source *source)
{
    if (*source->nvml_error)
        return source->nvml_error;
    if (!source->reading_finished_ns)
        return "NVML has given no reading";
    for (size_t i = 0; i < source->n_gpu_errors; i++)
        if (source->gpu_errors[i].is_failure)
            return source->gpu_errors[i].message;
    for (size_t i = 0; i < source->n_gpus; i++)
        if (!source->gpus[i]->is_gone && !source->gpus[i]->holders_known)
            return "NVML does not list the processes of every GPU";
    return NULL;
}

bool gmd_uuid_is_valid(const char *uuid)
{
    size_t length = 0;

    while (uuid[length] > ' ' && uuid[length] <= '~')
        length++;
    return length > 0 && length < GMD_UUID_BYTES && uuid[length] == '\0';
}

struct gmd_node_gpu *gmd_source_find_gpu(const struct gmd_source *source, const char *uuid)
{
    for (size_t i = 0; i < source->n_gpus; i++)
        if (strcmp(source->gpus[i]->uuid, uuid) == 0)
            return source->gpus[i];
    return NULL;
}

bool gmd_gpus_share_memory(const struct gmd_node_gpu *a, const struct gmd_node_gpu *b)
{
    return a->mig.parent_uuid[0] && !a->is_gone && !b->is_gone &&
           a->mig.gpu_instance == b->mig.gpu_instance &&
           strcmp(a->mig.parent_uuid, b->mig.parent_uuid) == 0;
}

#include "daemon/nvml/known_gpus.h"

#include <string.h>

#include "common/common.h"
#include "common/text.h"
#include "daemon/nvml/gpu_errors.h"

void gmd_known_gpus_list(struct gmd_known_gpus *known, unsigned index, const char *uuid,
                         unsigned n_counted)
{
    for (size_t i = 0; i < known->n; i++) {
        struct gmd_known_gpu *gpu = &known->items[i];
        /* An index tells which GPU it is only while none is missing from the count. */
        if (*uuid ? strcmp(gpu->uuid, uuid) == 0 : gpu->index == index && n_counted >= known->n) {
            gpu->index = index;
            gpu->is_listed = true;
            return;
        }
    }
    if (*uuid && known->n < GMD_COUNT(known->items)) {
        struct gmd_known_gpu *gpu = &known->items[known->n++];
        *gpu = (struct gmd_known_gpu){.index = index, .is_listed = true};
        gmd_text_copy(gpu->uuid, sizeof(gpu->uuid), uuid);
    }
}

void gmd_known_gpus_note_vanished(struct gmd_known_gpus *known, Gmd__Reading *reading)
{
    for (struct gmd_known_gpu *gpu = known->items; gpu < known->items + known->n; gpu++) {
        if (!gpu->is_listed)
            gmd_gpu_errors_note_vanished(reading, gpu->index, gpu->uuid);
        gpu->is_listed = false;
    }
}

#include "model/state/definitions.h"

#include <stdlib.h>

void gmd_proc_definitions_deinit(struct gmd_proc_definitions *defined)
{
    for (size_t i = 0; i < defined->texts.n; i++)
        free(defined->texts.items[i]);
    for (size_t i = 0; i < defined->modules.n; i++) {
        free(defined->modules.items[i].path);
        free(defined->modules.items[i].build_id);
    }
    for (size_t i = 0; i < defined->stacks.n; i++)
        free(defined->stacks.items[i].calls);
    for (size_t i = 0; i < defined->regions.n; i++)
        free(defined->regions.items[i].name);
    for (size_t i = 0; i < defined->labels.n; i++)
        free(defined->labels.items[i]);
    free(defined->gpus.items);
    free(defined->texts.items);
    free(defined->modules.items);
    free(defined->stacks.items);
    free(defined->sites.items);
    free(defined->works.items);
    free(defined->regions.items);
    free(defined->labels.items);
    free(defined->frames.items);
    gmd_map_deinit(&defined->frame_ids);
    *defined = (struct gmd_proc_definitions){0};
}

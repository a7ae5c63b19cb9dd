/* Draws an OOM. */
#ifndef GMD_CLI_RENDER_OOM_H
#define GMD_CLI_RENDER_OOM_H

#include "cli/render/label.h"

enum gmd_oom_detail {
    GMD_OOM_BRIEF, /* Without the driver's view, if the cause lies inside an allocator. */
    GMD_OOM_FULL,
    GMD_OOM_ALL_FRAMES,
};

void gmd_draw_oom(struct gmd_screen *screen, json_object *oom, enum gmd_oom_detail detail);

/* A list of them, one row each. */
void gmd_draw_oom_table(struct gmd_screen *screen, json_object *ooms, size_t first);

#endif

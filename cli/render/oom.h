/* Draws an OOM. */
#ifndef GMD_CLI_RENDER_OOM_H
#define GMD_CLI_RENDER_OOM_H

#include "cli/render/label.h"

void gmd_draw_oom(struct gmd_screen *screen, json_object *oom, bool all_frames);

/* A list of them, one row each. */
void gmd_draw_oom_table(struct gmd_screen *screen, json_object *ooms, size_t first);

#endif

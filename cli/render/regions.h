/* Draws the answers of stacks and kernels that are grouped by region or label. */
#ifndef GMD_CLI_RENDER_REGIONS_H
#define GMD_CLI_RENDER_REGIONS_H

#include "cli/render/label.h"

bool gmd_is_by_place(json_object *answer);

/* A row for each of the first `top` groups: bytes now, at the peak, and its own maximum. */
void gmd_draw_places(struct gmd_screen *screen, json_object *answer, size_t top);

/* A row for each of the first `top` groups, and under it its longest kernels. */
void gmd_draw_kernel_places(struct gmd_screen *screen, json_object *answer, size_t top);

#endif

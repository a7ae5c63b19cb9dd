/* Draws the answer of `stacks`. */
#ifndef GMD_CLI_RENDER_STACKS_H
#define GMD_CLI_RENDER_STACKS_H

#include "cli/render/render.h"

gmd_draw_fn gmd_draw_stacks;

/* Says how much of `other` is small tensors, in an answer of `stacks` by role. */
void gmd_draw_small_tensors_note(struct gmd_screen *screen, json_object *answer);

#endif

/* Draws the answer of `stacks`. */
#ifndef GMD_CLI_RENDER_STACKS_H
#define GMD_CLI_RENDER_STACKS_H

#include "cli/render/render.h"

gmd_draw_fn gmd_draw_stacks;

#endif

/* Draws the answer of `leaks`. */
#ifndef GMD_CLI_RENDER_LEAKS_H
#define GMD_CLI_RENDER_LEAKS_H

#include "cli/render/render.h"

gmd_draw_fn gmd_draw_leaks;

#endif

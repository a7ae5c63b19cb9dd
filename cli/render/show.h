/* Draws the answer of `show`. */
#ifndef GMD_CLI_RENDER_SHOW_H
#define GMD_CLI_RENDER_SHOW_H

#include "cli/render/render.h"

gmd_draw_fn gmd_draw_show;

#endif

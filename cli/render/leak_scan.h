/* Draws the answer of `leaks` for many processes. */
#ifndef GMD_CLI_RENDER_LEAK_SCAN_H
#define GMD_CLI_RENDER_LEAK_SCAN_H

#include "cli/render/render.h"

gmd_draw_fn gmd_draw_leak_scan;

#endif

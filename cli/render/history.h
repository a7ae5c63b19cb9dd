/* The answer of `history`: its tables, and the state of the daemon's file. */
#ifndef GMD_CLI_RENDER_HISTORY_H
#define GMD_CLI_RENDER_HISTORY_H

#include "cli/render/render.h"

gmd_draw_fn gmd_draw_history;
gmd_draw_fn gmd_draw_history_status;

#endif

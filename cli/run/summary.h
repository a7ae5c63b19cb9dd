/* Draws the summary of a run, whose fields docs/reference/json.md lists. */
#ifndef GMD_CLI_RUN_SUMMARY_H
#define GMD_CLI_RUN_SUMMARY_H

#include "cli/render/render.h"

gmd_draw_fn gmd_draw_summary;

#endif

/* The figures in the summary of a run: what its processes held, and the work that they ran. */
#ifndef GMD_CLI_RUN_FIGURES_H
#define GMD_CLI_RUN_FIGURES_H

#include "cli/render/render.h"

/* Of the GPU that had most. Draws nothing if no process had tensors. */
void gmd_draw_tensor_peak(struct gmd_screen *screen, json_object *processes, bool with_roles);

/* The table of processes, their peaks together, and their kernels. */
void gmd_draw_run_figures(struct gmd_screen *screen, json_object *summary);

#endif
